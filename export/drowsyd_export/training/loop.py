"""The resumable training loop that every stage uses."""

import math
from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras import ops
from tqdm import tqdm

from drowsyd.protocol.errors import DrowsydError
from drowsyd_export.networks.blocks import Tensor
from drowsyd_export.training import curves

Batches = Iterable[tuple[np.ndarray, np.ndarray]]
LossFunction = Callable[[Tensor, Tensor], dict[str, Tensor]]


class ConvMuon(keras.optimizers.Muon):
    """Extends Keras's Muon, which accepts only matrices, by flattening convolution kernels."""

    def __init__(
        self, learning_rate: float, weight_decay: float, adam_lr_ratio: float = 0.5
    ) -> None:
        super().__init__(
            learning_rate, weight_decay=weight_decay, adam_lr_ratio=adam_lr_ratio, momentum=0.9
        )

    def _should_use_adamw(self, variable: Any) -> bool:
        name_fragments = ("output", "logits", "depthwise")
        return len(variable.shape) < 2 or any(
            fragment in variable.path for fragment in name_fragments
        )

    def zeropower_via_newtonschulz5(self, x: Tensor, steps: int) -> Tensor:
        matrix = ops.reshape(x, (-1, x.shape[-1]))
        update = super().zeropower_via_newtonschulz5(matrix, steps)
        return ops.reshape(super().lr_adjust(update), x.shape)

    def lr_adjust(self, x: Tensor) -> Tensor:
        return x


def compute_masked_mean(label: Tensor, compute_loss: Callable[[Tensor], Tensor]) -> Tensor:
    """Return the batch mean of `compute_loss(label)`, where a NaN label contributes 0."""
    is_unknown = ops.isnan(label)
    return ops.mean(ops.where(is_unknown, 0.0, compute_loss(ops.where(is_unknown, 0.0, label))))


def compute_cross_entropy(label: Tensor, logits: Tensor) -> Tensor:
    return compute_masked_mean(
        label, lambda known: ops.binary_crossentropy(known, logits, from_logits=True)
    )


def compute_absolute_error(label: Tensor, prediction: Tensor) -> Tensor:
    return compute_masked_mean(label, lambda known: ops.abs(known - prediction))


@cache
def get_strategy() -> tf.distribute.Strategy:
    """Return MirroredStrategy if there are several GPUs, and otherwise the default strategy."""
    has_multiple_gpus = len(tf.config.list_logical_devices("GPU")) > 1
    return tf.distribute.MirroredStrategy() if has_multiple_gpus else tf.distribute.get_strategy()


def compute_warmup_decay(epoch: int, epoch_count: int) -> float:
    return min(
        (epoch + 1) / math.ceil(epoch_count / 50 + 1),
        1,
        (epoch_count - epoch) / (0.7 * epoch_count),
    )


def fit_model(
    model: keras.Model,
    compute_losses: LossFunction,
    generate_epochs: Callable[[range], Iterable[Batches]],
    epoch_count: int,
    optimizer: keras.Optimizer,
    directory: Path,
    get_rate_factor: Callable[[int, int], float] = compute_warmup_decay,
    validate: Callable[[], dict[str, float]] = dict,
) -> None:
    """Train for `epoch_count` epochs, resuming from the checkpoint in `directory`.

    After each epoch, save a checkpoint, and write the log and the curves beside `directory`.
    `generate_epochs` yields the batches of the given epochs; they must depend only on the epoch
    index. `get_rate_factor` scales the optimizer's learning rate per epoch. The distribution
    strategy is the one under which `model` was created.
    """
    weights = model.trainable_variables
    strategy = getattr(weights[0].value, "distribute_strategy", tf.distribute.get_strategy())
    peak_rate, completed_epochs, replica_count = (
        float(optimizer.learning_rate.numpy()),
        tf.Variable(0),
        strategy.num_replicas_in_sync,
    )
    with strategy.scope():
        optimizer.build(weights)
    state = [variable.value for variable in (*model.variables, *optimizer.variables)]
    checkpoints = tf.train.CheckpointManager(
        tf.train.Checkpoint(state=state, done=completed_epochs), str(directory), 1
    )
    checkpoints.restore_or_initialize()

    def run_replica_step(x: Tensor, y: Tensor) -> dict[str, Tensor]:
        replica_index = tf.distribute.get_replica_context().replica_id_in_sync_group
        with tf.GradientTape() as tape:
            losses = (
                compute_losses(x[replica_index::replica_count], y[replica_index::replica_count])
                if replica_count > 1
                else compute_losses(x, y)
            )
            total = tf.add_n(list(losses.values())) / replica_count
        optimizer.apply(tape.gradient(total, weights), weights)
        return losses

    @tf.function(autograph=False)
    def run_step(x: Tensor, y: Tensor) -> dict[str, Tensor]:
        return strategy.reduce("mean", strategy.run(run_replica_step, (x, y)), None)

    remaining_epochs = range(int(completed_epochs), epoch_count)
    progress = tqdm(
        remaining_epochs,
        directory.name,
        epoch_count,
        initial=remaining_epochs.start,
        unit="epoch",
        disable=None,
    )
    for epoch, batches in zip(progress, generate_epochs(remaining_epochs), strict=True):
        optimizer.learning_rate = peak_rate * get_rate_factor(epoch, epoch_count)
        history = [run_step(x, y) for x, y in tqdm(batches, leave=False, unit="step", disable=None)]
        mean_losses = {
            name: float(np.mean([losses[name] for losses in history])) for name in history[0]
        }
        if not np.isfinite(list(mean_losses.values())).all():
            raise DrowsydError(
                f"{directory}: loss is {sum(mean_losses.values())} in epoch {epoch + 1} "
                f"(learning_rate={peak_rate:g}); reduce --rate"
            )
        metrics = mean_losses | validate()
        progress.set_postfix(dict(list(metrics.items())[-4:]))
        curves.log_epoch(directory.with_suffix(".log"), epoch + 1, metrics)
        completed_epochs.assign(epoch + 1)
        checkpoints.save()
