"""Reads labelled video in each supported layout, and splits it by person."""

import hashlib
import re
from collections.abc import Collection, Iterable
from dataclasses import replace
from pathlib import Path

from drowsyd.evaluation.labels import Clip, read_labels
from drowsyd.perception.model_directory import CLASSES
from drowsyd.protocol.errors import DrowsydError
from drowsyd_export.datasets import nthu
from drowsyd_export.datasets.recording import IGNORED_LABEL, Recording, VideoDataset, find_videos

_SPLIT_BY_DIRECTORY = {
    "train": "train",
    "val": "validation",
    "validate": "validation",
    "validation": "validation",
}
_KINETICS_TIME_SUFFIX = re.compile(r"_\d{6}_\d{6}$")
_VALIDATION_FRACTION = 0.2


def read_clips_with_person(labels_path: Path) -> list[Clip]:
    clips = read_labels(labels_path)
    if anonymous_clips := [clip for clip in clips if clip.person == "unknown"]:
        raise DrowsydError(
            f"{labels_path}: {anonymous_clips[0].path.name} has no person; "
            "the split into training and validation requires that column"
        )
    return clips


def _convert_clip(clip: Clip) -> Recording:
    def get_label(frame_index: int, t: float) -> int:
        is_drowsy = clip.is_drowsy(t)
        return IGNORED_LABEL if is_drowsy is None else int(is_drowsy)

    return Recording(
        clip.path,
        clip.person,
        clip.light,
        clip.eyewear,
        get_label,
        lambda _, t: clip.validate_duration(t),
    )


def _read_class_directories(root: Path) -> VideoDataset:
    """Read [train/ or val/]CLASS/[PERSON/]CLIP. Without PERSON, the clip's name is the person."""
    rows = []
    for video in find_videos(root):
        *directories, _ = (part.lower() for part in video.relative_to(root).parts)
        if directories[:1] == ["test"] and directories[1:]:
            continue
        split = (
            _SPLIT_BY_DIRECTORY[directories.pop(0)]
            if directories[1:] and directories[0] in _SPLIT_BY_DIRECTORY
            else None
        )
        if not directories:
            raise DrowsydError(f"{video}: each clip must be in a directory named after its class")
        person = directories[1] if directories[1:] else _KINETICS_TIME_SUFFIX.sub("", video.stem)
        rows.append((video, directories[0], person, split))
    classes = sorted({name for _, name, _, _ in rows}, key=lambda name: (name == "drowsy", name))
    if len(classes) < 2:
        raise DrowsydError(
            f"{root}: expected NTHU-DDD, a labels.csv, or two or more class directories"
        )
    if len(classes) == 2 and classes[1] != "drowsy":
        raise DrowsydError(f"{root}: one of the two class directories must be named drowsy")

    def build_recording(video: Path, name: str, person: str, split: str | None) -> Recording:
        index = classes.index(name)
        return Recording(
            video, person, "unknown", "unknown", lambda *_: index, lambda *_: None, split
        )

    return VideoDataset(
        CLASSES if len(classes) == 2 else tuple(classes), [build_recording(*row) for row in rows]
    )


def read_video_dataset(path: Path) -> VideoDataset:
    if path.is_dir() and not (path / "labels.csv").exists():
        return nthu.read_dataset(path) or _read_class_directories(path)
    labels_path = path / "labels.csv" if path.is_dir() else path
    return VideoDataset(
        CLASSES, [_convert_clip(clip) for clip in read_clips_with_person(labels_path)]
    )


def select_validation_people(
    people: Iterable[str], requested_people: Collection[str], source_path: Path
) -> set[str]:
    """Return `requested_people`, or a deterministic fifth of `people` if none are requested."""
    all_people = sorted(set(people), key=lambda name: hashlib.sha256(name.encode()).digest())
    requested_names = {name.lower() for name in requested_people}
    if unknown_names := requested_names - {person.lower() for person in all_people}:
        raise DrowsydError(f"{source_path}: there is no person {min(unknown_names)!r}")
    validation_people = {
        person for person in all_people if person.lower() in requested_names
    } or set(all_people[: max(round(len(all_people) * _VALIDATION_FRACTION), 1)])
    if len(validation_people) == len(all_people):
        raise DrowsydError(
            f"{source_path}: all {len(all_people)} people are in the validation set; "
            "training requires at least one other person"
        )
    return validation_people


def split_dataset(
    path: Path, validation_path: Path | None, hold_out: Collection[str]
) -> VideoDataset:
    """Assign each recording to a split. Raise if a person or a file is in both splits."""
    dataset = read_video_dataset(path)
    recordings = dataset.recordings
    if validation_path:
        validation_dataset = read_video_dataset(validation_path)
        if validation_dataset.classes != dataset.classes:
            raise DrowsydError(f"{validation_path}: its classes differ from those of {path}")
        recordings = [replace(recording, split="train") for recording in recordings]
        recordings += [
            replace(recording, split="validation") for recording in validation_dataset.recordings
        ]
    elif hold_out or {recording.split for recording in recordings} != {"train", "validation"}:
        validation_people = select_validation_people(
            (recording.person for recording in recordings), hold_out, path
        )
        recordings = [
            replace(
                recording, split="validation" if recording.person in validation_people else "train"
            )
            for recording in recordings
        ]
    first_recordings: dict[object, Recording] = {}
    for recording in recordings:
        for key, description in (
            (recording.person, f"person {recording.person}"),
            (recording.path.resolve(), "the clip"),
        ):
            if (
                first_recording := first_recordings.setdefault(key, recording)
            ).split != recording.split:
                raise DrowsydError(
                    f"{recording.path}: {description} is in both training and validation; "
                    f"see {first_recording.path}"
                )
    return VideoDataset(dataset.classes, recordings)
