"""The labels of a synthetic frame, which are the targets of the networks."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

# The offset from the crop's box to the true box; see `Box.apply_offset`.
BOX_LABEL_NAMES = (
    "right",
    "down",
    "zoom",
    "roll",
)
# NaN stands for unknown, and is left out of the loss.
LABEL_NAMES = (
    "face",  # 1 if the crop contains a face
    *BOX_LABEL_NAMES,
    *("pitch", "yaw"),
    *("eyes_shut", "yawning", "head_down", "eyes_visible"),
    *("eye", "mouth"),  # openings, as measured by `mesh`
    *("gaze_pitch", "gaze_yaw"),
)
# Multiply the labels by these signs when the frame is mirrored.
MIRROR_SIGNS = np.array(
    [-1 if name in ("right", "roll", "yaw", "gaze_yaw") else 1 for name in LABEL_NAMES], "f4"
)
# These two scales bring each measurement to a magnitude of about 1.
ANGLE_SCALE_DEG = 30.0  # angles of the head and the gaze are divided by this
OPENING_SCALE = 5  # openings of the eyes and the mouth are multiplied by this
MEDIAN_EYE_OPENING = 0.29 * OPENING_SCALE  # the median of FairFace's open eyes


class LabelledFrames(NamedTuple):
    """One synthetic frame, or a batch in which all arrays have the same leading axes."""

    images: np.ndarray
    labels: np.ndarray  # in the order of `LABEL_NAMES`
    eye_positions: np.ndarray  # x and y of each eye in the crop; NaN for a hidden eye

    @classmethod
    def stack(cls, frames: Iterable[LabelledFrames]) -> LabelledFrames:
        return cls(*map(np.stack, zip(*frames, strict=True)))
