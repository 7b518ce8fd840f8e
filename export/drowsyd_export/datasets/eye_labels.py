"""Labels the eye state of each aligned face."""

import csv
import enum
from pathlib import Path

import numpy as np

from drowsyd_export.datasets.aligned_faces import parse_pointing_tilt

CORRECTIONS_PATH = Path(__file__).with_name("eye_corrections.csv")
# These thresholds were chosen on contact sheets. The ratio is an eye's height over its width.
_MIN_OPEN_RATIO, _MIN_NARROW_RATIO, _MIN_RATIO_FROM_ABOVE = 0.2, 0.13, 0.17
MIN_LAUGH_WIDTH = 0.66  # Mouth width. A laugh narrows the eyes of a person who is awake.
# Brightness of the skin under the eyes, relative to the cheeks.
_MAX_SUNGLASSES_BRIGHTNESS, MIN_UNCOVERED_BRIGHTNESS = 0.33, 0.53


class EyeState(enum.IntEnum):
    OPEN = 0
    NARROW = 1  # awake, but laughing, squinting or glancing down
    SHUT = 2
    HIDDEN = 3
    UNSURE = 4  # ambiguous, but the person is probably awake
    LOWERED = 5  # no visible iris: shut or looking far down, which one frame cannot distinguish
    UNKNOWN = 6


def label_eyes(table: np.ndarray) -> np.ndarray:
    """Return an `EyeState` per row of `table`: from the landmarks, then from the corrections.

    The teacher cannot distinguish shut eyes from lowered eyes, so both states come only from the
    corrections, which are model-labelled (see docs/training.md).
    """
    eye_opening, is_laughing = (
        table["eye"],
        (table["smile"] > MIN_LAUGH_WIDTH) & (table["mouth"] > 0.08),
    )
    labels = np.full(len(table), EyeState.UNSURE, np.uint8)
    labels[(eye_opening > _MIN_NARROW_RATIO) | is_laughing] = EyeState.NARROW
    labels[eye_opening > _MIN_OPEN_RATIO] = EyeState.OPEN
    labels[(eye_opening < _MIN_RATIO_FROM_ABOVE) & (table["pitch"] < -25)] = EyeState.UNSURE
    labels[table["shade"] < MIN_UNCOVERED_BRIGHTNESS] = EyeState.UNSURE
    labels[table["shade"] < _MAX_SUNGLASSES_BRIGHTNESS] = EyeState.HIDDEN
    with CORRECTIONS_PATH.open(encoding="utf-8") as file:
        corrections = {
            row["fairface"]: EyeState[row["eyes"].upper()] for row in csv.DictReader(file)
        }
    for index, name in enumerate(table["name"]):
        tilt = parse_pointing_tilt(name)
        if name.startswith("fairface"):
            labels[index] = corrections.get(
                "/".join(Path(name).with_suffix("").parts[-2:]), labels[index]
            )
        elif name.startswith("cmu"):
            labels[index] = EyeState.HIDDEN if "sunglasses" in name else EyeState.UNSURE
        elif tilt is None:  # The face in the cab dataset is too small and dark for the teacher.
            labels[index] = EyeState.UNKNOWN
        elif tilt <= -60:
            labels[index] = EyeState.HIDDEN if tilt == -90 else EyeState.UNKNOWN
        elif labels[index] != EyeState.OPEN:
            labels[index] = EyeState.NARROW if eye_opening[index] > 0.1 else EyeState.UNSURE
    return labels
