"""Clones a network, with the same weights, so that it trains about twice as fast on a CPU."""

from pathlib import Path
from typing import Any

import keras
import tensorflow as tf

from drowsyd_export.networks.blocks import Tensor


class _FusedBatchNorm(keras.layers.BatchNormalization):
    """Uses one fused pass in training, where Keras's layer makes about twelve passes."""

    def call(self, x: Tensor, training: Any = None, mask: Any = None) -> Tensor:
        if not training:
            return super().call(x)
        images = tf.reshape(x, (-1, *x.shape[-3:]))  # Merge the time axis into the batch axis.
        y, mean, variance = tf.compat.v1.nn.fused_batch_norm(
            images, self.gamma.value, self.beta.value, epsilon=self.epsilon
        )
        for average, value in ((self.moving_mean, mean), (self.moving_variance, variance)):
            average.assign(self.momentum * average + (1 - self.momentum) * value)
        return tf.reshape(y, tf.shape(x))


def _has_bfloat16() -> bool:
    """Return true if the CPU has bfloat16 instructions. Without them, bfloat16 is not faster."""
    cpuinfo_path = Path("/proc/cpuinfo")
    return cpuinfo_path.exists() and "avx512_bf16" in cpuinfo_path.read_text()


def clone_for_training(model: keras.Model, use_bfloat16: bool = True) -> keras.Model:
    """Clone `model`. The outputs and the layers before the first convolution stay float32."""
    mixed_precision_types = (
        keras.layers.Conv2D,
        keras.layers.BatchNormalization,
        keras.layers.ReLU,
    )
    policy = "mixed_bfloat16" if use_bfloat16 and _has_bfloat16() else "float32"

    def clone_layer(layer: keras.Layer) -> keras.Layer:
        is_norm = isinstance(layer, keras.layers.BatchNormalization)
        config = layer.get_config() | (
            {"dtype": policy} if isinstance(layer, mixed_precision_types) else {}
        )
        return (_FusedBatchNorm if is_norm else type(layer)).from_config(config)

    clone = keras.models.clone_model(model, clone_function=clone_layer, recursive=True)
    clone.set_weights(model.get_weights())
    return clone
