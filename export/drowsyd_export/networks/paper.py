"""The paper's six networks. Each maps a clip of full grey frames to class probabilities."""

from collections.abc import Iterator

import keras
from keras import layers

from drowsyd_export.networks import inception, mobilenet
from drowsyd_export.settings import Architecture

_BACKBONES = {
    "early": mobilenet.apply_early_fusion,
    "late": mobilenet.apply_late_fusion,
    "slow": mobilenet.apply_slow_fusion,
    "mobilenet2d": mobilenet.apply_single_frame,
    "inception2d": inception.apply_single_frame,
    "i3d": inception.apply_i3d,
}
LOGITS_LAYER_NAME = "logits"


def iterate_weighted_layers(model: keras.Model) -> Iterator[keras.Layer]:
    for layer in model.layers:
        if isinstance(layer, keras.Model):
            yield from iterate_weighted_layers(layer)
        elif layer.weights:
            yield layer


def build_network(architecture: Architecture, class_count: int = 2) -> keras.Model:
    clip = keras.Input(
        (architecture.frame_count, architecture.size_px, architecture.size_px, 1), name="clip"
    )
    logits = layers.Dense(class_count, name=LOGITS_LAYER_NAME)(
        _BACKBONES[architecture.network](clip, architecture.width)
    )
    model = keras.Model(clip, layers.Softmax()(logits), name=architecture.network)
    for layer in iterate_weighted_layers(model):
        if isinstance(layer, layers.BatchNormalization):
            layer.momentum = 0.9  # MobileNetV2's default of 0.999 needs 10,000 steps to converge.
    return model


def zero_residual_branches(model: keras.Model) -> None:
    """Set the scale of each residual branch to 0, which speeds up training from random weights."""
    previous_shape = None
    for layer in iterate_weighted_layers(model):
        if layer.name.endswith("_project_BN"):
            if layer.output.shape == previous_shape:
                layer.gamma.assign(keras.ops.zeros_like(layer.gamma))
            previous_shape = layer.output.shape
