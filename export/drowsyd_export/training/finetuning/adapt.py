"""Fine-tunes the encoder and the 3D network of a face model on a fleet's labels.

Outputs without a label are trained on replay data, which is synthesized as in a build. Without
replay data, their targets are the predictions of the original network.
"""

import copy
import math
from collections.abc import Callable, Iterator
from pathlib import Path

import keras
import numpy as np
from keras import ops

from drowsyd.core.box import Box
from drowsyd.perception.onnx_session import OnnxSession
from drowsyd.perception.tracking.crop import crop_image, normalize_pixels
from drowsyd.protocol.signals import FACE_SIGNALS
from drowsyd_export.networks.blocks import Tensor
from drowsyd_export.networks.default import convert_to_labels
from drowsyd_export.synthesis.drawing import Rng
from drowsyd_export.synthesis.face import CROP_PX
from drowsyd_export.synthesis.labels import LABEL_NAMES, LabelledFrames
from drowsyd_export.synthesis.stills import sample_tracker_error
from drowsyd_export.training.cloning import clone_for_training
from drowsyd_export.training.encoder import compute_frame_losses, sample_example
from drowsyd_export.training.finetuning.camera_style import CameraStyleTransfer
from drowsyd_export.training.finetuning.examples import FleetExamples
from drowsyd_export.training.loop import (
    Batches,
    ConvMuon,
    LossFunction,
    compute_cross_entropy,
    fit_model,
)

_BATCH_SIZE, _EPOCH_COUNT = 64, 10
# With replay data, the encoder tolerates a build's learning rate. Without it, it would forget.
_REPLAY_LEARNING_RATE, _ENCODER_LEARNING_RATE, _TEMPORAL_LEARNING_RATE = 1e-3, 3e-4, 1e-4
_DRIFT_PENALTY = 0.02  # L2 penalty on the distance from the original weights
# Fraction of a batch. With more, the encoder overfits to the fleet's few people.
_FLEET_FRACTION = 0.15
# Fraction of the replay frames without the fleet's camera style, to retain other cameras.
_UNCHANGED_FRACTION = 0.3
_FLEET_ROAD_PROBABILITY = (
    0.3  # Lower than in a build, because the fleet's camera has already degraded these frames.
)
_REFERENCE_FACE_COUNT = 256  # enough for a smooth mean of their spectra
_FLEET_FRAMES_PER_EPOCH = 1024  # Each frame is used once or twice, with different augmentation.
_FULL_CROP_BOX = Box((CROP_PX - 1) / 2, (CROP_PX - 1) / 2, CROP_PX)
# Typical offsets of the eyes from the centre of a face box.
_EYE_OFFSETS = ((-0.2, -0.19, 0, 0), (0.2, -0.19, 0, 0))
_SIGNAL_COLUMNS = [LABEL_NAMES.index(name) for name in FACE_SIGNALS]


def _add_drift_penalty(network: keras.Model, compute_losses: LossFunction) -> LossFunction:
    weights = network.trainable_variables
    initial_values = [weight.numpy() for weight in weights]

    def compute_penalized_losses(x: Tensor, y: Tensor) -> dict[str, Tensor]:
        squared_drifts = (
            ops.sum(ops.square(weight - initial_value))
            for weight, initial_value in zip(weights, initial_values, strict=True)
        )
        return compute_losses(x, y) | {"drift": _DRIFT_PENALTY * sum(squared_drifts)}

    return compute_penalized_losses


def _fit_steps(
    network: keras.Model,
    compute_losses: LossFunction,
    generate_batches: Callable[[Rng, int], Batches],
    step_count: int,
    optimizer: keras.Optimizer,
    work_directory: Path,
) -> None:
    def generate_epochs(epochs: range) -> Iterator[Batches]:
        return (
            generate_batches(np.random.default_rng(epoch), math.ceil(step_count / _EPOCH_COUNT))
            for epoch in epochs
        )

    fit_model(
        network,
        compute_losses,
        generate_epochs,
        _EPOCH_COUNT,
        optimizer,
        work_directory / network.name,
    )


def sample_fleet_frames(
    examples: FleetExamples,
    encoder: keras.Model,
    rng: Rng,
    count: int,
    distil_all_outputs: bool = True,
) -> LabelledFrames:
    """Sample `count` crops with simulated tracker error, so that the encoder retains tracking.

    If `distil_all_outputs` is false, only the box and pose targets come from `encoder`. Those
    predictions remain accurate on an unfamiliar camera, but the eye and mouth predictions do not.
    """
    rows = examples.sample_rows(rng, count)
    error_scales = rng.choice([1.0, 4.0], count, p=[0.8, 0.2])
    views = [
        _FULL_CROP_BOX.apply_offset(sample_tracker_error(rng, error_scale))
        for error_scale in error_scales
    ]
    images = np.stack(
        [
            crop_image(examples.crops[row], view, CROP_PX)
            for row, view in zip(rows, views, strict=True)
        ]
    )
    predictions = encoder.predict(normalize_pixels(images)[..., None], verbose=0)[1]
    targets = np.full((count, len(LABEL_NAMES)), np.nan, "f4")
    # An older encoder has no gaze outputs.
    targets[:, : predictions.shape[1]] = convert_to_labels(predictions)
    if not distil_all_outputs:
        targets[:, _SIGNAL_COLUMNS[0] :] = np.nan
    labels = np.where(error_scales[:, None] > 1, np.nan, examples.labels[rows])
    targets[:, _SIGNAL_COLUMNS] = np.where(np.isnan(labels), targets[:, _SIGNAL_COLUMNS], labels)
    eyes = [
        [view.compute_offset_to(_FULL_CROP_BOX.apply_offset(eye))[:2] for eye in _EYE_OFFSETS]
        for view in views
    ]
    return LabelledFrames(images, targets, (np.array(eyes, "f4") + 0.5) * CROP_PX)


def adapt_encoder(
    encoder: keras.Model,
    examples: FleetExamples,
    replay_data: LabelledFrames | None,
    step_count: int,
    work_directory: Path,
) -> None:
    """Fine-tune `encoder` in place. If `replay_data` is given, it fills most of each batch."""
    original = copy.deepcopy(encoder)
    for layer in encoder.layers:  # The 3D network has a frozen copy of the dense layers.
        layer.trainable = not isinstance(layer, keras.layers.Dense)
    clone = clone_for_training(encoder)
    camera_style = replay_data and CameraStyleTransfer(replay_data.images[:_REFERENCE_FACE_COUNT])

    def sample_training_example(
        fleet_frames: LabelledFrames, rng: Rng
    ) -> tuple[np.ndarray, np.ndarray]:
        if not (replay_data and camera_style) or rng.random() < _FLEET_FRACTION:
            return sample_example(fleet_frames, rng, _FLEET_ROAD_PROBABILITY)
        if rng.random() < _UNCHANGED_FRACTION:
            return sample_example(replay_data, rng)
        image, target = sample_example(replay_data, rng, _FLEET_ROAD_PROBABILITY)
        return camera_style.apply_style(
            image, examples.crops[rng.integers(len(examples.crops))]
        ), target

    def generate_batches(rng: Rng, count: int) -> Batches:
        fleet_frames = sample_fleet_frames(
            examples, original, rng, _FLEET_FRAMES_PER_EPOCH, distil_all_outputs=not replay_data
        )
        for _ in range(count):
            images, targets = zip(
                *(sample_training_example(fleet_frames, rng) for _ in range(_BATCH_SIZE)),
                strict=True,
            )
            yield normalize_pixels(np.stack(images))[..., None], np.stack(targets)

    def compute_losses(x: Tensor, y: Tensor) -> dict[str, Tensor]:
        return compute_frame_losses(y, clone(x, training=bool(replay_data))[1])

    if replay_data:
        _fit_steps(
            clone,
            compute_losses,
            generate_batches,
            step_count,
            ConvMuon(_REPLAY_LEARNING_RATE, weight_decay=0),
            work_directory,
        )
    else:
        optimizer = keras.optimizers.Adam(_ENCODER_LEARNING_RATE)
        _fit_steps(
            clone,
            _add_drift_penalty(clone, compute_losses),
            generate_batches,
            step_count,
            optimizer,
            work_directory,
        )
    for weight, trained in zip(encoder.weights, clone.weights, strict=True):
        weight.assign(trained)


def compute_feature_maps(
    examples: FleetExamples, encoder: OnnxSession, cache_path: Path
) -> np.ndarray:
    shape = len(examples.crops), *(size or 1 for size in encoder.output_shapes["features"][1:])
    feature_maps = np.memmap(cache_path, np.float16, "w+", shape=shape)
    for row, pixels in enumerate(examples.crops):
        feature_maps[row] = encoder.run(normalize_pixels(pixels)[None, ..., None], ["features"])[0][
            0
        ]
    return feature_maps


def adapt_temporal(
    temporal: keras.Model,
    examples: FleetExamples,
    feature_maps: np.ndarray,
    step_count: int,
    work_directory: Path,
) -> None:
    original, signal_count = copy.deepcopy(temporal), len(FACE_SIGNALS)

    def generate_batches(rng: Rng, count: int) -> Batches:
        for rows in (examples.sample_rows(rng, _BATCH_SIZE) for _ in range(count)):
            yield feature_maps[examples.window_rows[rows]].astype("f4"), examples.labels[rows]

    def compute_losses(x: Tensor, y: Tensor) -> dict[str, Tensor]:
        predictions, original_predictions = temporal(x, training=False), original(x)
        target = ops.where(ops.isnan(y), ops.sigmoid(original_predictions[:, :signal_count]), y)
        return {
            "loss": signal_count * compute_cross_entropy(target, predictions[:, :signal_count]),
            "measures": ops.sum(ops.square(predictions - original_predictions)[:, signal_count:])
            / _BATCH_SIZE,
        }

    optimizer = keras.optimizers.Adam(_TEMPORAL_LEARNING_RATE)
    _fit_steps(
        temporal,
        _add_drift_penalty(temporal, compute_losses),
        generate_batches,
        step_count,
        optimizer,
        work_directory,
    )
