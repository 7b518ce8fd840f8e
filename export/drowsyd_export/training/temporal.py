"""Trains the 3D network on the feature maps of synthetic clips, with a frozen encoder."""

import math
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import keras
import numpy as np
from tqdm import tqdm

from drowsyd.perception.onnx_session import OnnxSession
from drowsyd.perception.tracking.crop import normalize_pixels
from drowsyd.perception.window import SLOT_COUNT, SLOT_S, FrameWindow
from drowsyd.protocol.signals import FACE_SIGNALS
from drowsyd_export.files import create_file_atomically
from drowsyd_export.networks import default
from drowsyd_export.networks.blocks import Tensor
from drowsyd_export.synthesis.chunks import load_or_generate_chunks
from drowsyd_export.synthesis.clips import CLIP_FRAME_COUNT, augment_clip_with_road, generate_clips
from drowsyd_export.synthesis.drawing import Rng
from drowsyd_export.synthesis.labels import LABEL_NAMES, MIRROR_SIGNS, LabelledFrames
from drowsyd_export.training.loop import (
    Batches,
    ConvMuon,
    compute_absolute_error,
    compute_cross_entropy,
    fit_model,
)

_CLIPS_PER_CHUNK = 256
_BATCH_SIZE, _BATCHES_PER_EPOCH = 128, 64
_VARIANTS_PER_CLIP = 3  # one without augmentation, and the others with road augmentation
_VISIBILITY_HOLD_SLOTS = 6  # Eyes stay labelled visible for this many slots of occlusion.
_LABEL_COLUMNS = [LABEL_NAMES.index(name) for name in default.WINDOW_LABEL_NAMES]
_EYES_SHUT_COLUMN, _EYES_VISIBLE_COLUMN = map(FACE_SIGNALS.index, ("eyes_shut", "eyes_visible"))


def _enumerate_window_indices() -> np.ndarray:
    """Return the frame indices that the daemon's window can hold, for cameras of 6 to 30 fps."""
    windows = []
    for step in (1, 1, 1, 2, 2, 2, 3, 3, 4, 5):
        for first in range(5):
            window = FrameWindow()
            for index in range(first, CLIP_FRAME_COUNT, step):
                slots = window.push_item(index * SLOT_S, np.array([index]))[0]
                # The first frame of a face fills every slot.
                if index >= SLOT_COUNT - 1 or index == first == step:
                    windows.append(slots)
    return np.array(windows)


def _encode_chunk(encoder: OnnxSession, chunk: LabelledFrames, rng: Rng) -> dict[str, np.ndarray]:
    features, labels, readabilities = [], [], []
    for clip in (LabelledFrames(*values) for values in zip(*chunk, strict=True)):
        for variant in range(_VARIANTS_PER_CLIP):
            images, readability = (
                augment_clip_with_road(clip, rng)
                if variant
                else (clip.images, np.ones(CLIP_FRAME_COUNT))
            )
            label = clip.labels
            if rng.random() < 0.5:
                images, label = images[..., ::-1], label * MIRROR_SIGNS
            crops = np.ascontiguousarray(normalize_pixels(images))[:, None, ..., None]
            features.append([encoder.run(crop, ["features"])[0][0] for crop in crops])
            labels.append(label[:, _LABEL_COLUMNS])
            readabilities.append(readability)
    return {
        "x": np.array(features, "f2"),
        "y": np.array(labels),
        "readable": np.array(readabilities),
    }


def _load_or_encode_clips(
    encoder: OnnxSession, work_directory: Path, seed: int, chunk_count: int
) -> list[np.ndarray]:
    """Return each frame's feature map, labels and readability, reusing cached chunks."""
    directory = work_directory / "features"
    directory.mkdir(exist_ok=True)
    paths = [directory / f"{index}.npz" for index in range(chunk_count)]
    generate_chunk = partial(generate_clips, count=_CLIPS_PER_CHUNK)
    chunks = load_or_generate_chunks(
        generate_chunk, work_directory, "clips", (seed, 2), chunk_count, cpu_fraction=0.5
    )
    for index, chunk in enumerate(tqdm(chunks, "clips", chunk_count, disable=None)):
        if not paths[index].exists():
            arrays = _encode_chunk(encoder, chunk, np.random.default_rng((seed, 6, index)))
            with create_file_atomically(paths[index]) as path:
                np.savez(path, allow_pickle=False, **arrays)
    return [
        np.concatenate([np.load(path)[key] for path in paths]) for key in ("x", "y", "readable")
    ]


def train_temporal_network(
    work_directory: Path,
    seed: int,
    chunk_count: int,
    encoder: keras.Model,
    encoder_session: OnnxSession,
) -> keras.Model:
    """`encoder_session` is the int8 `encoder`, so the features include its rounding errors."""
    features, labels, readability = _load_or_encode_clips(
        encoder_session, work_directory, seed, chunk_count
    )
    window_indices = _enumerate_window_indices()
    keras.utils.set_random_seed(seed)
    model = default.build_temporal_network(encoder)

    def compute_losses(x: Tensor, y: Tensor) -> dict[str, Tensor]:
        predictions, values = model(x, training=True), {}
        for column, name in enumerate(default.WINDOW_LABEL_NAMES):
            label, prediction = y[:, column], predictions[:, column]
            if name in FACE_SIGNALS:
                values[name] = compute_cross_entropy(label, prediction) * (
                    2 if name == "eyes_shut" else 1
                )
            else:
                values[name] = compute_absolute_error(label, prediction) / 2
        return values

    def generate_batches(rng: Rng) -> Batches:
        for _ in range(_BATCHES_PER_EPOCH):
            clip, slots = (
                rng.integers(len(features), size=_BATCH_SIZE),
                rng.choice(window_indices, _BATCH_SIZE),
            )
            label = labels[clip, slots[:, -1]]
            recent_readability = readability[clip[:, None], slots[:, -_VISIBILITY_HOLD_SLOTS:]].max(
                axis=1
            )
            label[:, _EYES_VISIBLE_COLUMN] *= recent_readability
            label[recent_readability < 0.5, _EYES_SHUT_COLUMN] = np.nan
            yield features[clip[:, None], slots].astype("f4"), label

    def generate_epochs(epochs: range) -> Iterator[Batches]:
        return (generate_batches(np.random.default_rng((seed, 3, epoch))) for epoch in epochs)

    optimizer = ConvMuon(2e-3, weight_decay=0.2, adam_lr_ratio=1)
    fit_model(
        model,
        compute_losses,
        generate_epochs,
        math.ceil(chunk_count * 2 / 3),
        optimizer,
        work_directory / "temporal",
    )
    return model
