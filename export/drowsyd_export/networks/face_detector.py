"""The face detector: MediaPipe's short-range BlazeFace, folded to one input channel."""

import keras
import numpy as np
from keras import layers, ops
from tensorflow.lite.tools import flatbuffer_utils

from drowsyd_export.networks.blocks import Tensor

INPUT_PX = 128
# Channels and stride of each block. The first eleven feed the fine grid of anchors.
_BLOCKS = (
    *((24, 1), (28, 1), (32, 2), (36, 1), (42, 1), (48, 2), (56, 1), (64, 1), (72, 1), (80, 1)),
    *((88, 1), (96, 2), (96, 1), (96, 1), (96, 1), (96, 1)),
)
_GRIDS = ((16, 2), (8, 6))  # (cells per side, anchors per cell)
ANCHORS = np.concatenate(
    [np.repeat((np.indices((n, n))[::-1].reshape(2, -1).T + 0.5) / n, k, axis=0) for n, k in _GRIDS]
).astype("f4")
# Our face box relative to BlazeFace's: the size ratio, and the downward shift in box sizes.
_BOX_RATIO, _BOX_Y_SHIFT = 1.06, -0.02


def build_blazeface(tflite: bytes, channels: int) -> keras.Model:
    """Map an image in 0..1 to [anchors, 17]: a logit, then the box and six key points in pixels."""
    source = flatbuffer_utils.read_model_from_bytearray(bytearray(tflite))
    tensors = {tensor.name.decode(): tensor for tensor in source.subgraphs[0].tensors}

    def read_tensor(name: str) -> np.ndarray:
        data = bytes(source.buffers[tensors[name].buffer].data)
        return np.frombuffer(data, np.float16).reshape(tensors[name].shape).astype("f4")

    def apply_pretrained(layer: keras.Layer, x: Tensor) -> Tensor:
        y, kernel = layer(x), read_tensor(f"{layer.name}/Kernel").transpose(1, 2, 3, 0)
        if x.shape[-1] == 1:
            kernel = kernel.sum(2, keepdims=True)
        layer.set_weights([kernel, read_tensor(f"{layer.name}/Bias")])
        return y

    image = keras.Input((INPUT_PX, INPUT_PX, channels), name="picture")
    x = image
    if channels == 1:  # Normalize the brightness.
        x = x / (ops.max(x, axis=(1, 2), keepdims=True) + 0.03)
    x = apply_pretrained(
        layers.Conv2D(24, 5, 2, "same", activation="relu", name="conv2d"), x * 2 - 1
    )
    feature_maps = []
    for index, (width, stride) in enumerate(_BLOCKS):
        name = f"depthwise_conv2d_{index}".removesuffix("_0")
        y = apply_pretrained(layers.DepthwiseConv2D(3, stride, "same", name=name), x)
        y = apply_pretrained(layers.Conv2D(width, 1, name=f"conv2d_{index + 1}"), y)
        x = layers.MaxPooling2D()(x) if stride == 2 else x
        if width > x.shape[-1]:
            x = ops.pad(x, ((0, 0), (0, 0), (0, 0), (0, width - x.shape[-1])))
        x = layers.ReLU()(x + y)
        feature_maps.append(x)
    grids = []
    for x, (grid_size, anchor_count) in zip(
        (feature_maps[10], feature_maps[-1]), _GRIDS, strict=True
    ):
        heads = [
            layers.Reshape((-1, size))(
                apply_pretrained(
                    layers.Conv2D(anchor_count * size, 1, name=f"{name}_{INPUT_PX // grid_size}"), x
                )
            )
            for name, size in (("classificator", 1), ("regressor", 16))
        ]
        grids.append(ops.concatenate(heads, axis=2))
    return keras.Model(image, ops.concatenate(grids, axis=1), name="finder")


def decode_boxes(raw_output: Tensor) -> Tensor:
    """Decode to [anchors, 5]: probability; x, y and size as fractions of the input; roll."""
    size, between_eyes = (
        raw_output[..., 3:4] / INPUT_PX,
        raw_output[..., 7:9] - raw_output[..., 5:7],
    )
    sine = between_eyes[..., 1:] * ops.rsqrt(ops.sum(between_eyes * between_eyes, -1, True) + 1e-3)
    centre = raw_output[..., 1:3] / INPUT_PX + ANCHORS + size * np.array([0, _BOX_Y_SHIFT], "f4")
    return ops.concatenate(
        [ops.sigmoid(raw_output[..., :1]), centre, size * _BOX_RATIO, sine], axis=-1
    )
