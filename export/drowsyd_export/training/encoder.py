"""Trains the encoder on single synthetic frames, each with several road augmentations."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import keras
import numpy as np

from drowsyd.perception.tracking.crop import normalize_pixels
from drowsyd_export.networks import default
from drowsyd_export.networks.blocks import Tensor
from drowsyd_export.networks.loading import copy_weights
from drowsyd_export.synthesis.chunks import load_or_generate_chunks
from drowsyd_export.synthesis.drawing import Rng
from drowsyd_export.synthesis.labels import LABEL_NAMES, MIRROR_SIGNS, LabelledFrames
from drowsyd_export.synthesis.road import RoadAugmentation
from drowsyd_export.synthesis.stills import generate_stills
from drowsyd_export.training.cloning import clone_for_training
from drowsyd_export.training.loop import (
    Batches,
    ConvMuon,
    compute_absolute_error,
    compute_cross_entropy,
    fit_model,
)

_FRAMES_PER_EPOCH = 4096  # newly rendered
CALIBRATION_CROP_COUNT = 256
_BATCH_SIZE = 128
_BATCHES_PER_EPOCH = 128  # Each frame is used four times on average.
_ROAD_PROBABILITY = 0.7  # The other examples are not augmented.
_LOSS_WEIGHTS = {
    "eyes_shut": 5.0,
    "yawning": 1.2,
    "right": 4.0,
    "down": 4.0,
    "zoom": 2.5,
    "roll": 2.0,
    "yaw": 0.4,
    "eye": 1.2,
    "mouth": 1.2,
    "gaze_pitch": 2.0,
    "gaze_yaw": 3.0,
}
_FACE_COLUMN, _EYES_SHUT_COLUMN, _EYES_VISIBLE_COLUMN = map(
    LABEL_NAMES.index, ("face", "eyes_shut", "eyes_visible")
)
_EYE_MEASUREMENT_COLUMNS = [LABEL_NAMES.index(name) for name in ("eye", "gaze_pitch", "gaze_yaw")]


def _compute_loss(name: str, label: Tensor, prediction: Tensor) -> Tensor:
    if name in default.LOGIT_LABEL_NAMES:
        loss = compute_cross_entropy(label, prediction)
    else:
        loss = compute_absolute_error(label, prediction)
    return _LOSS_WEIGHTS.get(name, 0.7) * loss


def compute_frame_losses(label: Tensor, prediction: Tensor) -> dict[str, Tensor]:
    names = LABEL_NAMES[: prediction.shape[1]]  # An older encoder has no gaze outputs.
    return {
        name: _compute_loss(name, label[:, i], prediction[:, i]) for i, name in enumerate(names)
    }


def sample_example(
    frames: LabelledFrames, rng: Rng, road_probability: float = _ROAD_PROBABILITY
) -> tuple[np.ndarray, np.ndarray]:
    """Return a random image of `frames` and its label, with random augmentation and mirroring."""
    row = rng.integers(len(frames.images))
    image, label, eye_positions = (
        frames.images[row],
        frames.labels[row].copy(),
        frames.eye_positions[row],
    )
    if rng.random() < road_probability:
        image, readability = RoadAugmentation(rng, eye_positions).augment_crop(image, eye_positions)
        if not np.isnan(eye_positions).all():
            label[_EYES_VISIBLE_COLUMN] *= readability
            if readability < 0.5:
                # Mask the face label too, or the top of a lowered head would be classified as a
                # face.
                label[[_FACE_COLUMN, _EYES_SHUT_COLUMN, *_EYE_MEASUREMENT_COLUMNS]] = np.nan
    return (image[:, ::-1], label * MIRROR_SIGNS) if rng.random() < 0.5 else (image, label)


def sample_calibration_crops(frames: LabelledFrames, rng: Rng) -> np.ndarray:
    """Return the inputs that calibrate the activation ranges of an int8 encoder."""
    crops = [sample_example(frames, rng)[0] for _ in range(CALIBRATION_CROP_COUNT)]
    return normalize_pixels(np.stack(crops)[..., None])


def _generate_batches(chunks: Sequence[LabelledFrames], rng: Rng) -> Batches:
    """Yield one epoch. Recent chunks are sampled more often, to avoid overfitting early ones."""
    for _ in range(_BATCHES_PER_EPOCH):
        chunk_indices = (len(chunks) * rng.random(_BATCH_SIZE) ** 0.3).astype(int)
        images, labels = zip(
            *(sample_example(chunks[index], rng) for index in chunk_indices), strict=True
        )
        yield normalize_pixels(np.stack(images))[..., None], np.stack(labels)


def train_encoder(
    work_directory: Path, seed: int, epoch_count: int, initial_encoder: keras.Model | None
) -> keras.Model:
    keras.utils.set_random_seed(seed)
    encoder = default.build_encoder()
    if initial_encoder:
        copy_weights(initial_encoder, encoder)
    model = clone_for_training(encoder)

    def compute_losses(x: Tensor, y: Tensor) -> dict[str, Tensor]:
        _, frame_predictions, eye_predictions = model(x, training=True)
        losses = compute_frame_losses(y, frame_predictions)
        losses["from_eyes"] = 0.4 * sum(
            _compute_loss(name, y[:, LABEL_NAMES.index(name)], eye_predictions[:, i])
            for i, name in enumerate(default.EYE_LABEL_NAMES)
        )
        return losses

    def generate_epochs(epochs: range) -> Iterator[Batches]:
        generate_chunk, chunks = partial(generate_stills, count=_FRAMES_PER_EPOCH), []
        for epoch, chunk in enumerate(
            load_or_generate_chunks(
                generate_chunk, work_directory, "stills", (seed, 1), epoch_count, 0.5
            )
        ):
            chunks.append(chunk)
            if epoch in epochs:
                yield _generate_batches(chunks, np.random.default_rng((seed, 5, epoch)))

    learning_rate = 1.5e-3 if initial_encoder else 4e-3  # Pretrained weights need a lower rate.
    fit_model(
        model,
        compute_losses,
        generate_epochs,
        epoch_count,
        ConvMuon(learning_rate, weight_decay=0.05),
        work_directory / "encoder",
    )
    encoder.set_weights(model.get_weights())
    return encoder
