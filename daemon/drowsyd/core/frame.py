"""The frame that a camera or a video file yields."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, slots=True)
class Frame:
    """A grey or BGR `image` at trip time `t`. If `image` is None, `fault` may give the reason."""

    t: float
    image: np.ndarray | None
    fault: str | None = None
    dropped_frames: tuple["Frame", ...] = ()  # dropped just before this frame, if requested
