"""Initializes a network from 2D ImageNet weights or from an earlier run."""

from collections.abc import Mapping
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from keras import layers

from drowsyd.protocol.errors import ModelError
from drowsyd_export.networks.blocks import DepthwiseConv3D
from drowsyd_export.networks.paper import LOGITS_LAYER_NAME, iterate_weighted_layers
from drowsyd_export.settings import Architecture

Weights = Mapping[str, list[np.ndarray]]  # by the name of the layer


def get_weights_by_layer(model: keras.Model) -> Weights:
    return {layer.name: layer.get_weights() for layer in iterate_weighted_layers(model)}


def _read_slim_inception(checkpoint: Path) -> Weights:
    reader, weights = tf.train.load_checkpoint(str(checkpoint)), {}
    for variable in reader.get_variable_to_shape_map():
        scope, _, kind = variable.rpartition("/")
        if kind == "weights" and reader.has_tensor(f"{scope}/BatchNorm/beta"):
            name = scope.removeprefix("InceptionV1/").replace("/", ".")
            beta, mean, variance = (
                reader.get_tensor(f"{scope}/BatchNorm/{part}")
                for part in ("beta", "moving_mean", "moving_variance")
            )
            weights[name] = [reader.get_tensor(variable)]
            weights[f"{name}_BN"] = [np.ones_like(beta), beta, mean, variance]
    return weights


def load_imagenet_weights(architecture: Architecture, path: Path | None) -> Weights:
    """Load Keras's MobileNetV2 weights (downloaded if `path` is None) or TF-Slim's InceptionV1."""
    if architecture.is_inception and not path:
        raise ModelError("Keras has no InceptionV1; give --imagenet TF-Slim's inception_v1.ckpt")
    try:
        if path and architecture.is_inception:
            return _read_slim_inception(path)
        source = str(path) if path else "imagenet"
        return get_weights_by_layer(
            keras.applications.MobileNetV2(None, architecture.width, False, source)
        )
    except Exception as error:  # a failed download is a bare Exception
        raise ModelError(
            f"{path or 'ImageNet'}: cannot be loaded as 2D weights of width {architecture.width:g} "
            f"({' '.join(str(error).split())[:200]})"
        ) from error


def _inflate_kernel(layer: keras.Layer, kernel: np.ndarray) -> np.ndarray:
    """Repeat `kernel` over time and sum it over colour, preserving the output for a static grey
    clip.
    """
    target_shape = layer.weights[0].shape
    if kernel.shape == target_shape or kernel.ndim != 4:
        return kernel
    if isinstance(layer, DepthwiseConv3D):
        return np.repeat(kernel.transpose(0, 1, 3, 2), layer.frames, 2) / layer.frames
    if target_shape[-2] == 1:
        kernel = kernel.sum(2, keepdims=True)
    if isinstance(layer, layers.Conv3D):
        return np.repeat(kernel[None], target_shape[0], 0) / target_shape[0]
    return kernel


def load_inflated_weights(weights: Weights, model: keras.Model, source: object) -> None:
    """Set every layer of `model`. Only the classifier may be missing or have another shape."""
    for layer in iterate_weighted_layers(model):
        source_weights = list(weights.get(layer.name, ()))
        source_weights[:1] = [_inflate_kernel(layer, kernel) for kernel in source_weights[:1]]
        if [part.shape for part in source_weights] == [part.shape for part in layer.weights]:
            layer.set_weights(source_weights)
        elif layer.name != LOGITS_LAYER_NAME:
            raise ModelError(
                f"{source}: no weights match layer {layer.name}; check --network and --width"
            )
