"""The output of a model's first stage for one frame."""

from dataclasses import dataclass

import numpy as np

from drowsyd.core.observation import HeadPose


@dataclass(frozen=True, slots=True)
class EncodedFrame:
    features: np.ndarray | None = None  # input for FrameWindow; None if no driver is detected
    head: HeadPose | None = None
