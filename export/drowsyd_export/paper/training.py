"""Trains one of the paper's networks on a directory of records."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from keras import ops

from drowsyd.evaluation.tables import format_windows_table
from drowsyd.evaluation.windows import WindowPrediction, compute_window_rates
from drowsyd.protocol.errors import DrowsydError
from drowsyd_export.files import claim_run_directory, create_file_atomically
from drowsyd_export.networks import inflation, paper
from drowsyd_export.networks.blocks import Tensor
from drowsyd_export.networks.loading import load_keras_model
from drowsyd_export.paper import distillation
from drowsyd_export.paper.augmentation import write_contact_sheet
from drowsyd_export.paper.records import RecordDataset
from drowsyd_export.paper.windows import WindowLoader
from drowsyd_export.settings import Architecture, TrainingSchedule
from drowsyd_export.training.cloning import clone_for_training
from drowsyd_export.training.encoder import compute_frame_losses
from drowsyd_export.training.loop import (
    Batches,
    ConvMuon,
    compute_warmup_decay,
    fit_model,
    get_strategy,
)

_MODEL_NAME = "model.keras"
_MAX_STEPS_PER_EPOCH, _MIN_EPOCH_COUNT = 500, 10
_EPOCH_VALIDATION_WINDOW_COUNT = 256  # The final validation uses all windows.
_CONTACT_SHEET_ROW_COUNT = 12


@dataclass(frozen=True)
class InitialWeights:
    """The source of the initial weights. If neither field is set, they are random."""

    model: Path | None = None
    imagenet: Path | bool = False  # a file, or True to have Keras fetch it


def _initialize_weights(
    model: keras.Model, architecture: Architecture, initial_weights: InitialWeights
) -> None:
    if initial_weights.model:
        inflation.load_inflated_weights(
            inflation.get_weights_by_layer(load_keras_model(initial_weights.model)),
            model,
            initial_weights.model,
        )
    elif initial_weights.imagenet:
        path = initial_weights.imagenet if isinstance(initial_weights.imagenet, Path) else None
        inflation.load_inflated_weights(
            inflation.load_imagenet_weights(architecture, path), model, path or "ImageNet"
        )
    else:
        paper.zero_residual_branches(model)


def _build_optimizer(schedule: TrainingSchedule) -> keras.Optimizer:
    if schedule.use_muon:
        return ConvMuon(schedule.learning_rate, schedule.weight_decay)
    return keras.optimizers.SGD(schedule.learning_rate, momentum=0.9)


def _compute_exponential_decay(epoch: int, epoch_count: int) -> float:
    return 0.01 ** (epoch / max(epoch_count - 1, 1))


def _format_validation_report(
    predictions: Iterator[tuple[np.ndarray, int, bytes]], class_count: int
) -> str:
    if class_count > 2:
        is_correct = [probabilities.argmax() == label for probabilities, label, _ in predictions]
        return f"validation: {np.mean(is_correct):.1%} of {len(is_correct)} windows are correct"
    groups: dict[str, list[WindowPrediction]] = {"all": []}
    for probabilities, label, condition in predictions:
        for name in ("all", condition.decode()):
            groups.setdefault(name, []).append(
                WindowPrediction(float(probabilities[1]), bool(label))
            )
    return format_windows_table(
        {name: compute_window_rates(group, 0.5) for name, group in groups.items()}
    )


def train_classifier(
    records: RecordDataset,
    run_directory: Path,
    architecture: Architecture,
    schedule: TrainingSchedule,
    initial_weights: InitialWeights,
    seed: int,
) -> None:
    if schedule.batch_size < (device_count := get_strategy().num_replicas_in_sync):
        raise DrowsydError(
            f"--batch {schedule.batch_size} is less than the number of GPUs ({device_count})"
        )
    keras.utils.set_random_seed(seed)
    portable_model = paper.build_network(architecture, len(records.classes))
    _initialize_weights(portable_model, architecture, initial_weights)
    with get_strategy().scope():
        model, optimizer = (
            clone_for_training(portable_model, use_bfloat16=False),
            _build_optimizer(schedule),
        )
        logits_layer = model.get_layer(paper.LOGITS_LAYER_NAME)
        outputs = {"scores": logits_layer.output}
        if schedule.distil:
            outputs["readings"] = distillation.apply_student_head(logits_layer.input)
        student = keras.Model(model.input, outputs)
    windows = WindowLoader(records, architecture, schedule, seed)
    clips, labels = next(windows.read_training_batches(_CONTACT_SHEET_ROW_COUNT, seed))
    face_crops = records.face_crops and not schedule.scene_directory
    run_config = {"records": records.directory.resolve(), "seed": seed, "face_crops": face_crops}
    claim_run_directory(
        run_directory,
        run_config | asdict(architecture) | asdict(schedule) | asdict(initial_weights),
    )
    titles = [records.classes[int(label)] for label in labels[:, 0]]
    write_contact_sheet(clips, titles, run_directory / "augmentation.png")
    kernels = [weight for weight in model.trainable_variables if len(weight.shape) > 1]
    epoch_count = min(
        max(math.ceil(schedule.step_count / _MAX_STEPS_PER_EPOCH), _MIN_EPOCH_COUNT),
        schedule.step_count,
    )
    predict = tf.function(lambda x: model(x), reduce_retracing=True, autograph=False)

    def compute_losses(x: Tensor, y: Tensor) -> dict[str, Tensor]:
        predictions = student(x, training=True)
        loss = ops.sparse_categorical_crossentropy(y[:, 0], predictions["scores"], from_logits=True)
        losses = {"loss": ops.mean(loss)}
        if schedule.distil:
            losses["teacher"] = sum(
                compute_frame_losses(y[:, 1:], predictions["readings"]).values()
            )
        if not schedule.use_muon:  # Muon applies weight decay itself.
            losses["decay"] = schedule.weight_decay * tf.add_n(list(map(tf.nn.l2_loss, kernels)))
        return losses

    def generate_epochs(epochs: range) -> Iterator[Batches]:
        for epoch in epochs:
            step_count = (
                schedule.step_count * (epoch + 1) // epoch_count
                - schedule.step_count * epoch // epoch_count
            )
            batches = windows.read_training_batches(
                schedule.batch_size, seed * 2**20 + epoch, epoch / epoch_count
            )
            yield itertools.islice(batches, step_count)

    def predict_validation() -> Iterator[tuple[np.ndarray, int, bytes]]:
        for x, *metadata in windows.read_validation_batches(schedule.batch_size):
            yield from zip(predict(x).numpy(), *metadata, strict=True)

    def compute_validation_metrics() -> dict[str, float]:
        predictions = list(itertools.islice(predict_validation(), _EPOCH_VALIDATION_WINDOW_COUNT))
        return {
            "validation_loss": float(
                np.mean([-np.log(p[label] + 1e-7) for p, label, _ in predictions])
            ),
            "validation_accuracy": float(
                np.mean([p.argmax() == label for p, label, _ in predictions])
            ),
        }

    get_rate_factor = compute_warmup_decay if schedule.use_muon else _compute_exponential_decay
    fit_model(
        student,
        compute_losses,
        generate_epochs,
        epoch_count,
        optimizer,
        run_directory / "training",
        get_rate_factor,
        compute_validation_metrics,
    )
    portable_model.set_weights(model.get_weights())
    with create_file_atomically(run_directory / _MODEL_NAME) as temp_path:
        portable_model.save(temp_path)
    print(_format_validation_report(predict_validation(), len(records.classes)))
    print(f"wrote {run_directory / _MODEL_NAME}")
