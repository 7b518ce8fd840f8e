"""Extracts face crops and per-frame labels from labelled clips."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from tqdm import tqdm

from drowsyd.config.schema import Config
from drowsyd.evaluation.labels import Clip
from drowsyd.media.video import VideoFile
from drowsyd.perception.model import Model
from drowsyd.perception.tracking.crop import crop_image
from drowsyd.perception.window import FrameWindow
from drowsyd.protocol.errors import DrowsydError
from drowsyd.protocol.signals import FACE_SIGNALS
from drowsyd_export.synthesis.drawing import Rng
from drowsyd_export.synthesis.face import CROP_PX

_LABEL_TOLERANCE_S = 0.25  # the precision of a span's start and end
_MAX_BLINK_S = 0.5  # an ordinary blink is shorter
# On `eyes_shut`. It is low enough to include the closing and opening phases.
_BLINK_THRESHOLD = 0.3
_EYES_SHUT_COLUMN, _YAWNING_COLUMN, _HEAD_DOWN_COLUMN, _EYES_VISIBLE_COLUMN = map(
    FACE_SIGNALS.index, ("eyes_shut", "yawning", "head_down", "eyes_visible")
)


@dataclass(frozen=True)
class FleetExamples:
    """One row per frame in which the face was tracked."""

    crops: np.ndarray
    window_rows: np.ndarray  # the rows that fill the frame's window
    labels: np.ndarray  # columns are `FACE_SIGNALS`; NaN if unlabelled

    def sample_rows(self, rng: Rng, count: int) -> np.ndarray:
        """Sample `count` rows. Positive rows are rare, so they fill at least a quarter."""
        rows = rng.integers(len(self.labels), size=count)
        if len(self._positive_rows):
            rows[: count // 4] = rng.choice(self._positive_rows, count // 4)
        return rows

    @cached_property
    def _positive_rows(self) -> np.ndarray:
        return np.flatnonzero((self.labels == 1).any(axis=1))


def _get_labels_at(clip: Clip, t: float) -> np.ndarray:
    labels = np.full(len(FACE_SIGNALS), np.nan, "f4")
    nearby_kinds, enclosing_kinds = (
        clip.get_kinds_at(t, _LABEL_TOLERANCE_S) - {"away"},
        clip.get_kinds_at(t, -_LABEL_TOLERANCE_S),
    )
    if not nearby_kinds:
        labels[[_EYES_SHUT_COLUMN, _YAWNING_COLUMN]] = 0
    elif nearby_kinds <= {"closure", "nod"}:
        labels[_YAWNING_COLUMN] = 0
    if "closure" in enclosing_kinds:
        labels[[_EYES_SHUT_COLUMN, _EYES_VISIBLE_COLUMN]] = 1
    if "yawn" in enclosing_kinds:
        labels[_YAWNING_COLUMN] = 1
    if "nod" in enclosing_kinds:
        labels[_HEAD_DOWN_COLUMN] = 1
    return labels


def _mask_blink_labels(times: np.ndarray, eyes_shut: np.ndarray, labels: np.ndarray) -> None:
    """Set `eyes_shut` to NaN in `labels` during short unlabelled closures: blinks have no spans."""
    edges = np.flatnonzero(np.diff(eyes_shut > _BLINK_THRESHOLD, prepend=False, append=False))
    for start, end in edges.reshape(-1, 2):
        if (
            times[end - 1] - times[start] < _MAX_BLINK_S
            and not labels[start:end, _EYES_SHUT_COLUMN].any()
        ):
            labels[start:end, _EYES_SHUT_COLUMN] = np.nan


def _track_face(
    clip: Clip, model: Model, config: Config, first_row: int
) -> Iterator[tuple[float, np.ndarray, np.ndarray, float]]:
    """Yield the time, the crop, the window's rows and `eyes_shut` for each frame with a face."""
    encode, feature_window, row_window, row = (
        model.create_encoder(config),
        FrameWindow(),
        FrameWindow(),
        first_row,
    )
    for frame in VideoFile(clip.path):
        assert frame.image is not None
        encoded = encode(frame.t, frame.image)
        if encoded.features is None or encoded.head is None:
            feature_window.clear()
            row_window.clear()
            continue
        eyes_shut = model.infer_signals(feature_window.push_item(frame.t, encoded.features))[
            "eyes_shut"
        ]
        window_rows = row_window.push_item(frame.t, np.array([row], np.int32))[0]
        yield frame.t, crop_image(frame.image, encoded.head.box, CROP_PX), window_rows, eyes_shut
        row += 1
    clip.validate_duration(frame.t)


def extract_examples(
    clips: Sequence[Clip], model: Model, config: Config, cache_path: Path
) -> FleetExamples:
    """Track each clip. The crops are stored in `cache_path`, because they may exceed the memory."""
    window_rows: list[np.ndarray] = []
    labels = []
    with cache_path.open("wb") as file:
        for clip in tqdm(clips, "tracking", disable=None):
            times, shut_probabilities = [], []
            for t, pixels, window, eyes_shut in _track_face(clip, model, config, len(window_rows)):
                file.write(pixels.tobytes())
                window_rows.append(window)
                times.append(t)
                shut_probabilities.append(eyes_shut)
            if times:
                labels.append(np.array([_get_labels_at(clip, t) for t in times]))
                _mask_blink_labels(np.array(times), np.array(shut_probabilities), labels[-1])
    if not window_rows:
        raise DrowsydError(f"{clips[0].path}: no face was found in this or any other training clip")
    crops = np.memmap(cache_path, np.uint8, "r", shape=(len(window_rows), CROP_PX, CROP_PX))
    return FleetExamples(crops, np.array(window_rows), np.concatenate(labels))
