"""Loads a saved network, and copies weights between networks."""

from pathlib import Path

import keras
import numpy as np

import drowsyd_export.networks.blocks  # noqa: F401  (registers our layers)
from drowsyd.protocol.errors import ModelError
from drowsyd.protocol.files import require_file


def _sort_weighted_layers(model: keras.Model) -> list[keras.Layer]:
    """Return the layers with weights, by type and then in creation order, as Keras numbers them."""

    def get_sort_key(layer: keras.Layer) -> tuple[str, int]:
        layer_type, _, suffix = layer.name.rpartition("_")
        return (layer_type, int(suffix)) if suffix.isdigit() else (layer.name, 0)

    return sorted((layer for layer in model.layers if layer.weights), key=get_sort_key)


def copy_weights(source: keras.Model, target: keras.Model) -> None:
    """`target` may have more channels or outputs than `source`. Their weights start at zero."""
    for source_layer, target_layer in zip(
        _sort_weighted_layers(source), _sort_weighted_layers(target), strict=True
    ):
        target_layer.set_weights(
            [
                np.pad(
                    values,
                    [
                        (0, target_size - source_size)
                        for target_size, source_size in zip(weight.shape, values.shape, strict=True)
                    ],
                )
                for values, weight in zip(
                    source_layer.get_weights(), target_layer.weights, strict=True
                )
            ]
        )


def load_keras_model(path: Path) -> keras.Model:
    require_file(path, ModelError)
    try:
        return keras.saving.load_model(path.absolute(), compile=False)
    except Exception as error:  # Keras raises whatever its zip, JSON or HDF5 reader did
        error_message = " ".join(str(error).split())[:200]
        raise ModelError(f"{path}: not a valid Keras model ({error_message})") from error
