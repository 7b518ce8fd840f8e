"""Writes labelled video as a directory of records."""

import csv
import itertools
import json
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import cv2
import tensorflow as tf
from tqdm import tqdm

from drowsyd.config.schema import Config
from drowsyd.perception.model import Model, load_model
from drowsyd.perception.tracking.crop import resize_to_grey
from drowsyd.perception.window import SLOT_COUNT, SLOT_S
from drowsyd.protocol.errors import DrowsydError, print_error
from drowsyd.protocol.labels import LABEL_COLUMNS
from drowsyd_export.datasets.recording import (
    IGNORED_LABEL,
    Recording,
    VideoDataset,
    resample_to_30_fps,
)
from drowsyd_export.files import create_directory_atomically
from drowsyd_export.paper.records import (
    FRAME_HEIGHT,
    FRAME_WIDTH,
    RECORDS_FORMAT,
    RECORDS_MANIFEST_NAME,
    RECORDS_PER_SHARD,
    serialize_record,
)

_FRAMES_PER_RECORD = 100
_JPEG_OPTIONS = (cv2.IMWRITE_JPEG_QUALITY, 95)


@dataclass
class _WriteResult:
    # [class, frame count] of each run.
    label_runs: list[list[int]] = field(default_factory=list)
    frame_counts: Counter[int] = field(default_factory=Counter)  # written, by class
    error: DrowsydError | None = None


def _encode_frames(
    recording: Recording, label_runs: list[list[int]], tracking_model: Model | None
) -> Iterator[tuple[bytes, int]]:
    previous_image, jpeg = None, b""
    for image, label in resample_to_30_fps(recording, tracking_model):
        if image is not previous_image and label != IGNORED_LABEL:
            previous_image, jpeg = (
                image,
                cv2.imencode(
                    ".jpg", resize_to_grey(image, FRAME_WIDTH, FRAME_HEIGHT), _JPEG_OPTIONS
                )[1].tobytes(),
            )
        if not label_runs or label_runs[-1][0] != label:
            label_runs.append([label, 0])
        label_runs[-1][1] += 1
        yield jpeg, label


def _serialize_recording(
    recording: Recording, result: _WriteResult, tracking_model: Model | None
) -> Iterator[bytes]:
    for is_ignored, segment in itertools.groupby(
        _encode_frames(recording, result.label_runs, tracking_model),
        lambda frame: frame[1] == IGNORED_LABEL,
    ):
        while (
            not is_ignored
            and len(record_frames := list(itertools.islice(segment, _FRAMES_PER_RECORD)))
            >= SLOT_COUNT
        ):
            jpegs, labels = zip(*record_frames, strict=True)
            result.frame_counts.update(labels)
            yield serialize_record(jpegs, labels, f"{recording.light}, {recording.eyewear}")


def _write_recording(
    recording: Recording, stem: Path, tracking_model: Model | None
) -> _WriteResult:
    """Write the shards of `recording`. If it is invalid, remove them and return the error."""
    result, shards = _WriteResult(), []
    try:
        records = _serialize_recording(recording, result, tracking_model)
        for shard_index, first_record in enumerate(records):
            shards.append(stem.with_name(f"{stem.name}-{shard_index}.tfrecord"))
            with tf.io.TFRecordWriter(str(shards[-1])) as writer:
                for record in itertools.chain(
                    [first_record], itertools.islice(records, RECORDS_PER_SHARD - 1)
                ):
                    writer.write(record)
        if sum(length for _, length in result.label_runs) < SLOT_COUNT:
            raise DrowsydError(f"{recording.path}: shorter than one window of {SLOT_COUNT} frames")
    except DrowsydError as error:
        for shard in shards:
            shard.unlink()
        return _WriteResult(error=error)
    except tf.errors.OpError as error:
        raise DrowsydError(f"{stem.parent}: cannot be written ({error.message})") from error
    return result


def _build_label_rows(
    recording: Recording, label_runs: Sequence[Sequence[int]]
) -> list[list[object]]:
    """Return the rows of labels.csv for `recording`."""
    clip_columns, rows, start = (
        [recording.path.resolve(), recording.person, recording.light, recording.eyewear],
        [],
        0,
    )
    for label, length in label_runs:
        if label:
            times = (f"{max(frame - 0.5, 0) * SLOT_S:.3f}" for frame in (start, start + length))
            rows.append([*clip_columns, "ignore" if label == IGNORED_LABEL else "drowsy", *times])
        start += length
    return rows or [[*clip_columns, "alert", "", ""]]


def _write_split(
    recordings: Sequence[Recording],
    directory: Path,
    classes: Sequence[str],
    tracking_model: Model | None,
) -> tuple[dict, int]:
    """Write one split. Return its totals and the number of recordings that were skipped."""
    directory.mkdir()
    frame_counts: Counter[int] = Counter()
    people, failure_count = set(), 0
    pool = ThreadPoolExecutor(os.process_cpu_count())
    stems = (directory / f"{recording_index:06}" for recording_index in range(len(recordings)))
    results = tqdm(
        pool.map(partial(_write_recording, tracking_model=tracking_model), recordings, stems),
        directory.name,
        len(recordings),
        disable=None,
    )
    try:
        with directory.with_suffix(".csv").open("w", encoding="utf-8", newline="") as file:
            writer = csv.writer(file)
            writer.writerow(LABEL_COLUMNS)
            for recording, result in zip(recordings, results, strict=True):
                if result.error:
                    failure_count += print_error(result.error, "drowsyd-export")
                    continue
                frame_counts += result.frame_counts
                people.add(recording.person)
                writer.writerows(_build_label_rows(recording, result.label_runs))
    finally:
        pool.shutdown(cancel_futures=True)
    if len(classes) != 2:
        directory.with_suffix(".csv").unlink()
    if not frame_counts:
        raise DrowsydError(f"{recordings[0].path}: no clip of the {directory.name} split is usable")
    counts = {name: frame_counts[index] for index, name in enumerate(classes)}
    return {
        "clips": len(recordings) - failure_count,
        "people": sorted(people),
        "frames": counts,
    }, failure_count


def prepare_records(source: VideoDataset, output_directory: Path, face_crops: bool = False) -> int:
    """Write the records. Print an error for each unusable clip, and return their count."""
    manifest: dict = {"format": RECORDS_FORMAT, "classes": source.classes, "face_crops": face_crops}
    failure_count, tracking_model = 0, load_model(Config()) if face_crops else None
    with create_directory_atomically(output_directory) as directory:
        for split in ("train", "validation"):
            recordings = [recording for recording in source.recordings if recording.split == split]
            manifest[split], split_failure_count = _write_split(
                recordings, directory / split, source.classes, tracking_model
            )
            failure_count += split_failure_count
        (directory / RECORDS_MANIFEST_NAME).write_text(
            json.dumps(manifest, indent=2) + "\n", encoding="utf-8"
        )
    for split in ("train", "validation"):
        clip_count, people, frame_counts = manifest[split].values()
        class_counts = ", ".join(f"{count} {name}" for name, count in frame_counts.items())
        detail = (
            f" ({class_counts})" if len(frame_counts) == 2 else f" in {len(frame_counts)} classes"
        )
        print(
            f"{split}: {clip_count} clips, {len(people)} people, "
            f"{sum(frame_counts.values())} frames{detail}"
        )
    return failure_count
