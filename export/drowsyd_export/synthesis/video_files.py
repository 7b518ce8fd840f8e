"""Writes synthetic clips as video files with a labels.csv, for the paper's networks to learn."""

import csv
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np
from tqdm import tqdm

from drowsyd.perception.window import SLOT_S
from drowsyd.protocol.labels import LABEL_COLUMNS
from drowsyd_export.files import create_directory_atomically
from drowsyd_export.synthesis import clips, drives
from drowsyd_export.synthesis.drawing import Rng
from drowsyd_export.synthesis.labels import LABEL_NAMES
from drowsyd_export.synthesis.subject import Subject
from drowsyd_export.synthesis.synthesizer import Synthesizer
from drowsyd_export.synthesis.workers import generate_in_workers

_RATE_FPS, _DURATION_S, _FRAME_PX = 15, 2.0, 240
_FRAME_STEPS = (1, 2, 3, 3, 5)  # 30 to 6 fps. A low frame rate is the fastest to render.
_MAX_ZOOM = 0.3  # The paper's augmentation crops up to this fraction again.
_ROAD_PROBABILITY = 0.3
_DROWSY_COLUMNS = [LABEL_NAMES.index(name) for name in ("eyes_shut", "yawning", "head_down")]


class _ClipSpec(NamedTuple):
    subject: Subject
    images: Iterable[np.ndarray]
    rate_fps: int
    spans: Sequence[tuple]  # each a kind, a start and an end


def _generate_full_frame_clip(synthesizer: Synthesizer, rng: Rng) -> _ClipSpec:
    script = drives.MotionScript(np.arange(0, _DURATION_S, 1 / _RATE_FPS))
    drives.add_blinks(script, rng, lambda _: 0.05)
    drives.add_alert_behavior(script, rng)
    drives.add_drowsy_event(script, rng, rng.choice([0, _DURATION_S / 2]), _DURATION_S / 2)
    subject = synthesizer.create_driver(rng)
    return _ClipSpec(
        subject, drives.render_script(subject, script, rng, _FRAME_PX), _RATE_FPS, script.spans
    )


def _classify_clip(labels: np.ndarray) -> str | None:
    """Return the span kind that applies to the entire clip, or None. A blink counts as alert."""
    shut, yawning, down = labels[:, _DROWSY_COLUMNS].mean(axis=0)
    if yawning > 0.6:
        return "yawn"
    if down > 0.6 and not shut < 0.5:  # `shut` may be NaN for a bowed head.
        return "nod"
    if shut > 0.9:
        return "closure"
    return "alert" if shut < 0.45 and yawning < 0.2 and down < 0.4 else None


def _generate_face_crop_clip(synthesizer: Synthesizer, rng: Rng) -> _ClipSpec:
    while True:
        ((subject, category),), step = (
            clips.sample_subjects(synthesizer, rng, 1),
            int(rng.choice(_FRAME_STEPS)),
        )
        frames = clips.render_clip(rng, subject, category, step, rng.uniform(0, _MAX_ZOOM))
        images, readability = frames.images, np.ones(1)
        if rng.random() < _ROAD_PROBABILITY:
            images, readability = clips.augment_clip_with_road(frames, rng, step)
        if (kind := _classify_clip(frames.labels)) and readability.max() > 0.5:
            times = ("", "") if kind == "alert" else (0, round(len(images) * step * SLOT_S, 3))
            return _ClipSpec(subject, images, round(1 / (step * SLOT_S)), [(kind, *times)])


def _write_clip(
    synthesizer: Synthesizer,
    rng: Rng,
    generate_clip: Callable[[Synthesizer, Rng], _ClipSpec],
    directory: Path,
) -> list[tuple]:
    """Write one clip, and return its rows of the labels."""
    clip, path = generate_clip(synthesizer, rng), directory / f"{rng.integers(2**48):012x}.avi"
    images = list(clip.images)
    with av.open(path, "w") as video:
        stream = video.add_stream("ffv1", clip.rate_fps)  # Lossless, to preserve the lash line.
        (stream.height, stream.width), stream.pix_fmt = images[0].shape, "gray"
        for image in images:
            video.mux(stream.encode(av.VideoFrame.from_ndarray(image, "gray")))
        video.mux(stream.encode())
    light = "ir" if clip.subject.face.is_infrared else "day"
    return [
        (path.name, f"face-{clip.subject.index}", light, "unknown", *span) for span in clip.spans
    ]


def write_labelled_clips(
    work_directory: Path, output_directory: Path, clip_count: int, seed: int, face_crops: bool
) -> None:
    with (
        create_directory_atomically(output_directory) as directory,
        (directory / "labels.csv").open("w", newline="") as file,
    ):
        writer = csv.writer(file)
        writer.writerow(LABEL_COLUMNS)
        seeds = [(seed, 4, index) for index in range(clip_count)]
        write_clip = partial(
            _write_clip,
            generate_clip=_generate_face_crop_clip if face_crops else _generate_full_frame_clip,
            directory=directory,
        )
        for rows in tqdm(
            generate_in_workers(write_clip, work_directory, seeds, cpu_fraction=1),
            "clips",
            clip_count,
            disable=None,
        ):
            writer.writerows(rows)
    print(f"wrote {output_directory / 'labels.csv'}")
