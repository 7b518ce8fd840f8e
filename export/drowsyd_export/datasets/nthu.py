"""NTHU-DDD, as its publisher lays it out.

    Training Dataset/001/glasses/yawning.avi, with 001_yawning_drowsiness.txt
    Evaluation Dataset/004/004_glasses_mix.mp4, with 004_glasses_mixing_drowsiness.txt

A label file has one digit for each frame, and 1 is drowsy.
"""

import re
from pathlib import Path

from drowsyd.perception.model_directory import CLASSES
from drowsyd.protocol.errors import DrowsydError
from drowsyd.protocol.files import read_text
from drowsyd_export.datasets.recording import IGNORED_LABEL, Recording, VideoDataset, find_videos

_SPLIT_BY_DIRECTORY = {"trainingdataset": "train", "evaluationdataset": "validation"}
_CONDITIONS = {
    "noglasses": ("day", "none"),
    "glasses": ("day", "glasses"),
    "sunglasses": ("day", "sunglasses"),
    "nightnoglasses": ("night", "none"),
    "nightglasses": ("night", "glasses"),
}
_FRAME_COUNT_TOLERANCE = 30  # The published label files differ from the videos by a few frames.


def _normalize_name(name: str) -> str:
    """Remove separators, because the dataset has both night_noglasses and nightnoglasses."""
    return re.sub(r"[\W_]", "", name.lower())


def _read_recording(video: Path, split: str) -> Recording:
    if split == "train":
        person, condition = video.parent.parent.name, _normalize_name(video.parent.name)
        expected_stem = _normalize_name(f"{person}{video.stem}drowsiness")
    else:
        person = video.parent.name
        condition = (
            _normalize_name(video.stem).removeprefix(_normalize_name(person)).removesuffix("mix")
        )
        expected_stem = _normalize_name(f"{person}{condition}mixingdrowsiness")
    if condition not in _CONDITIONS:
        raise DrowsydError(f"{video}: {condition!r} is not one of {', '.join(_CONDITIONS)}")
    label_path = next(
        (
            path
            for path in video.parent.iterdir()
            if _normalize_name(path.name) == f"{expected_stem}txt"
        ),
        None,
    )
    if label_path is None:
        raise DrowsydError(f"{video}: no matching *_drowsiness.txt in its directory")
    digits = "".join(read_text(label_path, DrowsydError, max_size_mb=10).split())
    if invalid_match := re.search("[^01]", digits):
        raise DrowsydError(
            f"{label_path}: label {invalid_match.start() + 1} is {invalid_match[0]!r}, not 0 or 1"
        )

    def get_label(frame_index: int, t: float) -> int:
        return int(digits[frame_index]) if frame_index < len(digits) else IGNORED_LABEL

    def validate_length(last_frame_index: int, t: float) -> None:
        if abs(last_frame_index + 1 - len(digits)) > _FRAME_COUNT_TOLERANCE:
            raise DrowsydError(
                f"{label_path}: {len(digits)} labels "
                f"for the {last_frame_index + 1} frames of {video}"
            )

    return Recording(video, person, *_CONDITIONS[condition], get_label, validate_length, split)


def read_dataset(root: Path) -> VideoDataset | None:
    """Read the training and evaluation splits in or below `root`. Return None if there are none."""
    recordings = [
        _read_recording(video, split)
        for directory in sorted([root.absolute(), *root.glob("*"), *root.glob("*/*")])
        if directory.is_dir()
        and (split := _SPLIT_BY_DIRECTORY.get(_normalize_name(directory.name)))
        for video in find_videos(directory)
    ]
    return VideoDataset(CLASSES, recordings) if recordings else None
