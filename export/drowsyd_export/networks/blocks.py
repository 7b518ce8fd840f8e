"""Layers and blocks that the networks share. Clips are [batch, time, height, width, channels]."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras import layers, ops

Tensor = Any
_use_native_3d = ContextVar("plain", default=False)


@contextmanager
def trace_native_3d() -> Iterator[None]:
    """Trace depthwise 3D layers as grouped convolutions, which only ONNX can run on a CPU."""
    token = _use_native_3d.set(True)
    try:
        yield
    finally:
        _use_native_3d.reset(token)


def _compute_image_mean(x: Tensor) -> Tensor:
    """Reduce one axis at a time: onnxruntime's single float32 sum fails the parity check."""
    return ops.mean(ops.mean(x, axis=2, keepdims=True), axis=1, keepdims=True)


@keras.saving.register_keras_serializable("drowsyd")
class Standardise(layers.Layer):
    """Brightens shadows, such as eyes behind a lens, and normalizes exposure and contrast."""

    def call(self, x: Tensor) -> Tensor:
        shape = (-1, *x.shape[1:])
        # Without the channel axis, the reduction is faster.
        x = ops.sqrt(ops.reshape(x, shape[:-1]) + 0.01)
        x = x - _compute_image_mean(x)
        return ops.reshape(x * ops.rsqrt(_compute_image_mean(x * x) + 1e-4), shape)


def _build_blur_matrix(side: int, kernel_size: int) -> np.ndarray:
    """Return the matrix that downsamples an axis by 4 and applies a box filter of `kernel_size`."""
    is_near = np.abs(np.arange(side // 4)[:, None] - np.arange(side) // 4) <= kernel_size // 2
    return (is_near / is_near.sum(axis=1, keepdims=True)).astype("f4")


def _build_upsampling_matrix(side: int) -> np.ndarray:
    """Return the matrix that linearly upsamples an axis by 4, to length `side`."""
    positions = np.clip((np.arange(side) + 0.5) / 4 - 0.5, 0, side // 4 - 1)
    return np.maximum(1 - np.abs(positions[:, None] - np.arange(side // 4)), 0).astype("f4")


def _resample_images(images: Tensor, rows: np.ndarray, columns: np.ndarray) -> Tensor:
    """On one channel, onnxruntime multiplies matrices much faster than it pools or resizes."""
    return tf.matmul(tf.matmul(rows[None], images), columns.T[None])


@keras.saving.register_keras_serializable("drowsyd")
class LocalContrast(layers.Layer):
    """Adds a channel with local contrast normalization.

    An eye in shadow or behind a tinted lens then resembles a well-lit eye. The neighbourhood is
    about one eye wide, and is computed at a quarter of the resolution, for speed.
    """

    def call(self, x: Tensor) -> Tensor:
        height, width = x.shape[1:3]
        x = ops.reshape(x, (-1, height, width))

        def compute_local_mean(values: Tensor, kernel_size: int) -> Tensor:
            return _resample_images(
                values,
                _build_blur_matrix(height, kernel_size),
                _build_blur_matrix(width, kernel_size),
            )

        def upsample(values: Tensor) -> Tensor:
            return _resample_images(
                values, _build_upsampling_matrix(height), _build_upsampling_matrix(width)
            )

        detail = x - upsample(compute_local_mean(x, 3))
        # The constant limits the gain, so that noise on smooth skin is not amplified.
        gain = upsample(ops.rsqrt(compute_local_mean(detail * detail, 5) + 0.02))
        return ops.transpose(ops.stack([x, detail * gain], axis=1), (0, 2, 3, 1))


@keras.saving.register_keras_serializable("drowsyd")
class DepthwiseConv3D(layers.Layer):
    """A depthwise convolution of `frames` x 3 x 3. Time is not padded.

    Keras's grouped Conv3D does not survive export, so this is a sum of 2D convolutions.
    """

    def __init__(self, frames: int, time_stride: int = 1, stride: int = 1, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.frames, self.time_stride, self.stride = frames, time_stride, stride

    def build(self, shape: tuple[int, ...]) -> None:
        initializer = keras.initializers.RandomNormal(stddev=(9 * self.frames) ** -0.5)
        self.kernel = self.add_weight(
            shape=(3, 3, self.frames, shape[-1]), initializer=initializer, name="kernel"
        )

    def compute_output_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        batch, length, height, width, channels = shape
        steps = (length - self.frames) // self.time_stride + 1
        return batch, steps, -(-height // self.stride), -(-width // self.stride), channels

    def call(self, x: Tensor) -> Tensor:
        _, steps, *output_shape = self.compute_output_shape(x.shape)
        if _use_native_3d.get():
            strides = (1, self.time_stride, self.stride, self.stride, 1)
            padding = [
                max((o - 1) * self.stride + 3 - i, 0)
                for o, i in zip(output_shape, x.shape[2:4], strict=False)
            ]
            x = ops.pad(x, ((0, 0), (0, 0), *((n // 2, n - n // 2) for n in padding), (0, 0)))
            kernel = ops.transpose(self.kernel, (2, 0, 1, 3))[..., None, :]
            return tf.nn.conv3d(x, kernel, strides, "VALID")
        frames, total = ops.unstack(x, axis=1), None
        for tap in range(self.frames):
            tap_frames = ops.stack(frames[tap :: self.time_stride][:steps], axis=1)
            part = ops.depthwise_conv(
                ops.reshape(tap_frames, (-1, *x.shape[2:])),
                self.kernel[:, :, tap, :, None],
                self.stride,
                "same",
            )
            total = part if total is None else total + part
        return ops.reshape(total, (-1, steps, *output_shape))

    def get_config(self) -> dict[str, Any]:
        layer_config = {
            "frames": self.frames,
            "time_stride": self.time_stride,
            "stride": self.stride,
        }
        return super().get_config() | layer_config


def rescale_input(x: Tensor) -> Tensor:
    """Map 0..1 to -1..1, the input range of the ImageNet weights."""
    return layers.Rescaling(2.0, -1.0)(x)


def pad_time_with_edges(x: Tensor, before: int, after: int) -> Tensor:
    """Pad time with the first and last frame. Zero padding would add motion to a static clip."""
    length = x.shape[1]
    return ops.take(x, [0] * before + list(range(length)) + [length - 1] * after, axis=1)


def apply_batch_norm(x: Tensor, name: str | None = None) -> Tensor:
    return layers.BatchNormalization(momentum=0.98, name=name)(x)


def apply_conv_block(
    x: Tensor, channels: int, size: int = 3, stride: int = 1, name: str | None = None
) -> Tensor:
    """Conv, batch norm and ReLU, which onnxruntime fuses. On a clip, the kernel is a cube."""
    x = apply_convolution(x, channels, size, stride, name)
    return layers.ReLU()(apply_batch_norm(x, name and f"{name}_BN"))


def apply_convolution(x: Tensor, channels: int, size: int, stride: int, name: str | None) -> Tensor:
    """Apply a 2D or 3D convolution that divides each dimension by `stride`."""
    if len(x.shape) == 4:
        return layers.Conv2D(channels, size, stride, "same", use_bias=False, name=name)(x)
    if size > 1:
        time, *space = (
            (padding // 2, padding - padding // 2)
            for padding in (max(size - (side % stride or stride), 0) for side in x.shape[1:4])
        )
        x = layers.ZeroPadding3D(((0, 0), *space))(pad_time_with_edges(x, *time))
    return layers.Conv3D(channels, size, stride, use_bias=False, name=name)(x)


def apply_bottleneck3d(
    x: Tensor,
    hidden_channels: int | None,
    channels: int,
    frame_count: int,
    time_stride: int = 1,
    stride: int = 1,
    name: str | None = None,
) -> Tensor:
    """Apply MobileNetV2's inverted residual block in 3D: expand, filter in space and time, project.

    If `name` is given, the layer names match those of Keras's MobileNetV2.
    """

    def build_layer_name(part: str) -> str | None:
        return name and f"{name}_{part}"

    y = x
    if hidden_channels:
        y = layers.ReLU(6)(
            apply_batch_norm(
                apply_convolution(y, hidden_channels, 1, 1, build_layer_name("expand")),
                build_layer_name("expand_BN"),
            )
        )
    y = DepthwiseConv3D(frame_count, time_stride, stride, name=build_layer_name("depthwise"))(y)
    y = layers.ReLU(6)(apply_batch_norm(y, build_layer_name("depthwise_BN")))
    y = apply_batch_norm(
        apply_convolution(y, channels, 1, 1, build_layer_name("project")),
        build_layer_name("project_BN"),
    )
    return layers.Add()([x, y]) if x.shape == y.shape else y
