import keras
import numpy as np
import pytest
import tensorflow as tf
from pytest import approx

from drowsyd.config.schema import Config
from drowsyd.core.box import Box
from drowsyd.perception.model_directory import DEFAULT_MODEL_DIRECTORY, read_model_directory
from drowsyd.perception.tracking.crop import crop_image, normalize_pixels
from drowsyd.protocol.errors import ModelError
from drowsyd_export.conversion.onnx_export import export_onnx
from drowsyd_export.networks.blocks import DepthwiseConv3D
from drowsyd_export.settings import WEIGHTS_NAME
from support.footage import DEMO, sample_images


@pytest.mark.parametrize(
    ("frame_count", "time_stride", "stride"), [(2, 2, 1), (10, 1, 2), (3, 1, 1), (3, 2, 2)]
)
def test_depthwise_conv3d_equals_a_per_channel_3d_convolution(frame_count, time_stride, stride):
    x = np.random.default_rng(0).random((2, 10, 5, 5, 3), np.float32)
    layer = DepthwiseConv3D(frame_count, time_stride, stride)
    actual, kernel = layer(x).numpy(), layer.kernel.numpy().transpose(2, 0, 1, 3)
    padded = np.pad(x, ((0, 0), (0, 0), (1, 1), (1, 1), (0, 0)))
    dense = kernel[..., None] * np.eye(3, dtype="f4")
    assert actual == approx(
        tf.nn.conv3d(padded, dense, (1, time_stride, stride, stride, 1), "VALID").numpy(), abs=1e-5
    )


def test_shipped_onnx_model_matches_the_shipped_keras_weights(model):
    """Compares the int8 and float32 signals on 34 windows: blinks, a yawn and a closure."""
    encoder = read_model_directory(DEFAULT_MODEL_DIRECTORY, Config().model.threads).encoder
    images = sample_images(DEMO, 1 / 30, 341 / 30)
    crops = np.stack([crop_image(image, Box(160, 120, 120), 128) for image in images])
    clips = normalize_pixels(crops).reshape(34, 10, 128, 128, 1)
    windows = [
        np.stack([encoder.run(crop[None], ["features"])[0] for crop in clip], axis=1)
        for clip in clips
    ]
    signals = [model.infer_signals(window) for window in windows]
    expected = keras.saving.load_model(DEFAULT_MODEL_DIRECTORY / WEIGHTS_NAME)(clips).numpy()
    for name, expected_values in zip(signals[0], expected.T, strict=True):
        tolerance = 2 if name.endswith("_deg") else 0.03
        assert [row[name] for row in signals] == approx(expected_values, abs=tolerance), name


def test_every_window_slot_affects_the_prediction():
    temporal = keras.saving.load_model(DEFAULT_MODEL_DIRECTORY / WEIGHTS_NAME).get_layer("temporal")
    window = tf.random.stateless_uniform((1, *temporal.input_shape[1:]), (0, 0))
    with tf.GradientTape() as tape:
        tape.watch(window)
        shut = temporal(window)[0, 0]
    influence = np.abs(tape.gradient(shut, window)).sum((0, 2, 3, 4))
    assert influence.min() > 0.01 * influence.max()


def test_export_rejects_an_operator_that_onnx_lacks(tmp_path):
    with pytest.raises(ModelError, match="ONNX has no operator Digamma"):
        export_onnx(
            lambda x: {"y": tf.math.digamma(x)}, "x", np.ones((1, 4), "f4"), tmp_path / "a.onnx"
        )


def test_export_rejects_a_graph_that_fails_the_parity_check(tmp_path):
    with pytest.raises(ModelError, match="differs from the original"):
        export_onnx(
            lambda x: {"y": x + tf.random.uniform((1, 4))},
            "x",
            np.ones((1, 4), "f4"),
            tmp_path / "a.onnx",
        )
