import subprocess
import sys

import keras
import numpy as np
import pytest
from pytest import approx

from drowsyd.protocol.errors import DrowsydError
from drowsyd_export.training.loop import ConvMuon, compute_cross_entropy, fit_model


def train_model(directory, interrupted_epoch=None, learning_rate=0.03):
    keras.utils.set_random_seed(0)
    model = keras.Sequential(
        [
            keras.Input((4, 4, 1)),
            keras.layers.Conv2D(4, 3),
            keras.layers.BatchNormalization(),
            keras.layers.Flatten(),
            keras.layers.Dense(1),
        ]
    )

    def generate_epochs(epochs):
        for epoch in epochs:
            if epoch == interrupted_epoch:
                raise KeyboardInterrupt
            x = np.random.default_rng(epoch).normal(size=(20, 32, 4, 4, 1)).astype("f4")
            yield zip(x, (x[:, :, 1, 1] > 0).astype("f4"), strict=True)

    fit_model(
        model,
        lambda x, y: {"loss": compute_cross_entropy(y, model(x, training=True))},
        generate_epochs,
        6,
        ConvMuon(learning_rate, weight_decay=0.004),
        directory,
    )
    return model


def test_interrupted_run_resumes_to_the_same_weights(tmp_path):
    with pytest.raises(KeyboardInterrupt):
        train_model(tmp_path / "interrupted", interrupted_epoch=3)
    resumed, uninterrupted = (
        train_model(tmp_path / "interrupted"),
        train_model(tmp_path / "uninterrupted"),
    )
    for actual, expected in zip(resumed.get_weights(), uninterrupted.get_weights(), strict=True):
        assert actual == approx(expected, abs=1e-5)
    losses = [
        float(line.split("=")[1])
        for line in (tmp_path / "interrupted.log").read_text().splitlines()
    ]
    assert len(losses) == 6
    assert losses[-1] < losses[0] / 2


def test_nan_labels_are_masked_in_the_loss():
    loss = compute_cross_entropy(np.array([np.nan, 1], "f4"), np.array([50, 0], "f4"))
    assert float(loss) == approx(np.log(2) / 2)


@pytest.mark.slow(duration_s=6)
@pytest.mark.training
def test_two_devices_train_the_same_weights_as_one(tmp_path):
    """Two CPU devices simulate GPUs. They must be configured before TensorFlow starts."""
    script = """
import drowsyd_export, keras, numpy as np, pathlib, tensorflow as tf
(cpu,) = tf.config.list_physical_devices("CPU")
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
from drowsyd_export.training.loop import fit_model, get_strategy
x = np.random.default_rng(0).normal(size=(30, 8, 3)).astype("f4")
mirrored = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])
for name, distribution in (("one", get_strategy()), ("two", mirrored)):
    with distribution.scope():
        layer = keras.layers.Dense(1, kernel_initializer="zeros")
        model = keras.Sequential([keras.Input((3,)), layer])
        optimizer = keras.optimizers.SGD(0.003, momentum=0.9)
    compute_losses = lambda x, y: {"loss": tf.reduce_mean((model(x) - y) ** 2)}
    generate_epochs = lambda epochs: (zip(x, x[..., :1]) for _ in epochs)
    fit_model(model, compute_losses, generate_epochs, 2, optimizer, pathlib.Path(name))
    print(model.get_weights()[0][0, 0])
"""
    single_weight, mirrored_weight = map(
        float, subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path).split()
    )
    assert 0.3 < single_weight < 0.99
    assert mirrored_weight == approx(single_weight, abs=1e-5)


def test_non_finite_loss_stops_training_with_the_epoch_and_learning_rate(tmp_path):
    with pytest.raises(DrowsydError, match=r"loss is nan in epoch 1 \(learning_rate=1e\+30\)"):
        train_model(tmp_path / "run", learning_rate=1e30)
