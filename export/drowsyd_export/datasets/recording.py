"""A labelled video, independent of the dataset layout."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from drowsyd.config.schema import Config
from drowsyd.core.box import Box
from drowsyd.media.video import VideoFile
from drowsyd.perception.model import FACE_CROP_SIDE, Model
from drowsyd.perception.tracking.crop import crop_image
from drowsyd.perception.window import SLOT_S, SLOT_TOLERANCE_S

IGNORED_LABEL = -1
VIDEO_SUFFIXES = (".mp4", ".avi", ".mov", ".mkv", ".webm", ".mpg", ".mpeg", ".m4v", ".ts", ".wmv")


@dataclass(frozen=True)
class Recording:
    path: Path
    person: str
    light: str
    eyewear: str
    get_label: Callable[[int, float], int]  # (frame index, time) to a class or IGNORED_LABEL
    # Receives the index and time of the last frame, and raises if the labels do not match.
    validate_length: Callable[[int, float], None]
    split: str | None = None  # "train" or "validation", if the dataset defines the split


@dataclass(frozen=True)
class VideoDataset:
    classes: tuple[str, ...]
    recordings: list[Recording]


def find_videos(directory: Path) -> list[Path]:
    """List the videos below `directory` recursively, except hidden and macOS metadata files."""
    return sorted(
        path
        for path in directory.rglob("*")
        if path.suffix.lower() in VIDEO_SUFFIXES
        and not any(
            part.startswith((".", "__MACOSX")) for part in path.relative_to(directory).parts
        )
    )


def _crop_face(image: np.ndarray, box: Box) -> np.ndarray:
    """Crop 15% wider than the daemon does, because the augmentation crops that margin."""
    return crop_image(image, replace(box, size=box.size * 1.15), FACE_CROP_SIDE)


def resample_to_30_fps(
    recording: Recording, tracking_model: Model | None
) -> Iterator[tuple[np.ndarray, int]]:
    """Yield (image, class) at 30 fps. As in the daemon's window, a slot holds the newest image.

    If `tracking_model` is given, yield face crops, with IGNORED_LABEL for a frame without a face.
    """
    track_face = tracking_model and tracking_model.create_encoder(Config())
    video, slot, latest_sample = VideoFile(recording.path, colour=True), 0, None
    for frame_index, frame in enumerate(video):
        while latest_sample and slot * SLOT_S + SLOT_TOLERANCE_S < frame.t:
            yield latest_sample
            slot += 1
        assert frame.image is not None
        latest_sample = frame.image, recording.get_label(frame_index, frame.t)
        if track_face:
            head = track_face(frame.t, frame.image).head
            latest_sample = (
                (_crop_face(frame.image, head.box), latest_sample[1])
                if head
                else (frame.image, IGNORED_LABEL)
            )
    while latest_sample and slot * SLOT_S + SLOT_TOLERANCE_S < frame.t + 1 / video.rate_fps:
        yield latest_sample
        slot += 1
    recording.validate_length(frame_index, frame.t)
