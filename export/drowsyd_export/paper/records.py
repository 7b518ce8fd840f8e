"""The directory of TFRecords: its format, and the windows that are read from it."""

import json
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import tensorflow as tf

from drowsyd.protocol.errors import DrowsydError
from drowsyd.protocol.files import read_text
from drowsyd_export.networks.blocks import Tensor
from drowsyd_export.paper.augmentation import augment_clip, resize_clip

RECORDS_FORMAT, RECORDS_MANIFEST_NAME = 1, "records.json"
FRAME_WIDTH, FRAME_HEIGHT = 320, 240
RECORDS_PER_SHARD = 64
_OPEN_SHARD_COUNT = 16
Batch = tuple[np.ndarray, np.ndarray, np.ndarray]  # clips, their classes and their conditions


def serialize_record(jpegs: Sequence[bytes], labels: Sequence[int], condition: str) -> bytes:
    fields = {
        "frames": {"bytes_list": {"value": jpegs}},
        "labels": {"int64_list": {"value": labels}},
        "condition": {"bytes_list": {"value": [condition.encode()]}},
    }
    return tf.train.Example(features={"feature": fields}).SerializeToString()


def _parse_record(record: Tensor) -> dict[str, Tensor]:
    fields = {
        "frames": tf.io.FixedLenSequenceFeature([], tf.string, allow_missing=True),
        "labels": tf.io.FixedLenSequenceFeature([], tf.int64, allow_missing=True),
        "condition": tf.io.FixedLenFeature([], tf.string),
    }
    return tf.io.parse_single_example(record, fields)


def _slice_window(record: dict[str, Tensor], start: Tensor, frame_count: int) -> tuple[Tensor, ...]:
    """Slice `frame_count` frames from `start`. The window has the class of its middle frame."""
    jpegs = record["frames"][start : start + frame_count]
    return jpegs, record["labels"][start + frame_count // 2], record["condition"]


def _decode_frames(jpegs: Tensor, frame_count: int, ratio: int = 1) -> Tensor:
    decode = partial(tf.io.decode_jpeg, channels=1, ratio=ratio, dct_method="INTEGER_ACCURATE")
    return tf.stack([decode(jpegs[i]) for i in range(frame_count)])


class RecordDataset:
    def __init__(self, directory: Path) -> None:
        self.directory = directory
        try:
            manifest = json.loads(
                read_text(directory / RECORDS_MANIFEST_NAME, DrowsydError, max_size_mb=200)
            )
            format_version, self.classes = manifest["format"], tuple(manifest["classes"])
            self.face_crops = bool(manifest.get("face_crops"))
        except (ValueError, KeyError, TypeError) as error:
            raise DrowsydError(
                f"{directory / RECORDS_MANIFEST_NAME}: not a valid manifest; run `prepare` again"
            ) from error
        if format_version != RECORDS_FORMAT:
            raise DrowsydError(
                f"{directory}: format {format_version}; this release reads format {RECORDS_FORMAT}"
            )

    def _read_records(self, split: str, seed: int, frame_count: int) -> tf.data.Dataset:
        shards = sorted(map(str, (self.directory / split).glob("*.tfrecord")))
        names = tf.data.Dataset.from_tensor_slices(tf.constant(shards, tf.string))
        records = names.shuffle(len(shards) + 1, seed).interleave(
            tf.data.TFRecordDataset, _OPEN_SHARD_COUNT
        )
        return records.map(_parse_record).filter(
            lambda record: tf.size(record["labels"]) >= frame_count
        )

    def _iterate_batches(
        self, windows: tf.data.Dataset, batch_size: int, frame_count: int
    ) -> Iterator[Batch]:
        options, is_empty = tf.data.Options(), True
        # Otherwise its buffers grow to half of the machine's memory.
        options.autotune.enabled = False
        try:
            for batch in (
                windows.batch(batch_size).prefetch(1).with_options(options).as_numpy_iterator()
            ):
                is_empty = False
                yield batch
        except tf.errors.OpError as error:
            error_message = error.message.split("}}")[-1].split("[[")[0].strip()
            raise DrowsydError(
                f"{self.directory}: a record is damaged ({error_message})"
            ) from error
        if is_empty:
            raise DrowsydError(f"{self.directory}: no record contains {frame_count} frames")

    def read_augmented_batches(
        self, frame_count: int, size: int, batch_size: int, seed: int
    ) -> Iterator[Batch]:
        """Yield training batches indefinitely. Each window starts at a random frame."""
        ratio = (
            2 if size < FRAME_HEIGHT / 2 else 1
        )  # a small window is decoded at half size, for speed

        def sample_window(index: Tensor, record: dict[str, Tensor]) -> tuple[Tensor, ...]:
            start_count = tf.size(record["labels"]) - frame_count + 1
            start = tf.random.stateless_uniform([], (seed, 2 * index), 0, start_count, tf.int32)
            return index, *_slice_window(record, start, frame_count)

        def decode_window(index: Tensor, jpegs: Tensor, *metadata: Tensor) -> tuple[Tensor, ...]:
            return augment_clip(
                _decode_frames(jpegs, frame_count, ratio), size, (seed, 2 * index + 1)
            ), *metadata

        windows = (
            self._read_records("train", seed, frame_count).repeat().enumerate().map(sample_window)
        )
        shuffled = windows.shuffle(_OPEN_SHARD_COUNT * RECORDS_PER_SHARD, seed)
        return self._iterate_batches(
            shuffled.map(decode_window, num_parallel_calls=4), batch_size, frame_count
        )

    def read_batches(
        self, split: str, frame_count: int, size: int, batch_size: int
    ) -> Iterator[Batch]:
        """Yield each window of `split` once, without augmentation, interleaving the clips."""

        def split_record(record: dict[str, Tensor]) -> tf.data.Dataset:
            starts = tf.range(0, tf.size(record["labels"]) - frame_count + 1, frame_count)
            return tf.data.Dataset.from_tensor_slices(starts).map(
                lambda start: _slice_window(record, start, frame_count)
            )

        def decode_window(jpegs: Tensor, *metadata: Tensor) -> tuple[Tensor, ...]:
            return resize_clip(_decode_frames(jpegs, frame_count), size), *metadata

        windows = self._read_records(split, 0, frame_count).interleave(
            split_record, RECORDS_PER_SHARD
        )
        return self._iterate_batches(
            windows.map(decode_window, num_parallel_calls=4), batch_size, frame_count
        )
