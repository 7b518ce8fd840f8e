"""Detects a camera that delivers frozen images or has a reduced frame rate."""

import numpy as np

from drowsyd.protocol.errors import SourceError

_FREEZE_TIMEOUT_S = 4.0
_REOPEN_GRACE_S = 1.0  # a reopened camera may first return its last buffered image
_SAMPLE_STRIDE_PX = 7  # not a multiple of a codec's block size
_RATE_WINDOW_S = 3.0
# Auto exposure reduces the rate by a third or more. A few dropped frames reduce it by less.
_MIN_RATE_FRACTION = 0.75
# A longer frame interval is a stall, not a low rate: it is 3 intervals at the minimum of 6 fps.
_STALL_INTERVAL_S = 0.5


class FreezeDetector:
    """Detects repeated images. Sensor noise changes every image that is not uniform."""

    def __init__(self) -> None:
        self._last_sample, self._last_change_time = b"", 0.0

    def is_live(self, t: float, image: np.ndarray, time_since_open_s: float) -> bool:
        """Return False for a frozen image within _REOPEN_GRACE_S; raise SourceError after that."""
        sample = image[::_SAMPLE_STRIDE_PX, ::_SAMPLE_STRIDE_PX]
        if (sample_bytes := sample.tobytes()) != self._last_sample or sample.min() == sample.max():
            self._last_sample, self._last_change_time = sample_bytes, t
        if t - self._last_change_time <= _FREEZE_TIMEOUT_S:
            return True
        if time_since_open_s < _REOPEN_GRACE_S:
            return False
        raise SourceError("the camera's picture is frozen")


class FrameRateMonitor:
    """Sets `warning` while the frame rate is below _MIN_RATE_FRACTION of the expected rate.

    The expected rate is `negotiated_fps` or, if that is None, the highest rate measured so far.
    """

    def __init__(self, negotiated_fps: float | None) -> None:
        self.warning: str | None = None
        self._negotiated_fps, self._max_measured_fps = negotiated_fps, 0.0
        self._last_frame_time = -np.inf
        self._window_start_time, self._frame_count = 0.0, 0
        self._is_first_window = True

    def record_frame(self, t: float) -> None:
        interval_s, self._last_frame_time = t - self._last_frame_time, t
        if interval_s > _STALL_INTERVAL_S:
            self._window_start_time, self._frame_count, self._is_first_window = t, 0, True
            return
        self._frame_count += 1
        if t - self._window_start_time < _RATE_WINDOW_S:
            return
        rate_fps = self._frame_count / (t - self._window_start_time)
        # A network camera sends a burst of buffered frames at the start and after a stall.
        if not self._is_first_window:
            self._max_measured_fps = max(self._max_measured_fps, rate_fps)
        self._window_start_time, self._frame_count, self._is_first_window = t, 0, False
        expected_fps = self._negotiated_fps or self._max_measured_fps
        if rate_fps >= _MIN_RATE_FRACTION * expected_fps:
            self.warning = None
        elif not self.warning:  # keep the text constant, so that it is logged only once
            self.warning = (
                f"the camera has slowed from {expected_fps:.0f} to {rate_fps:.0f} fps; "
                "if the cab is dark, it needs more infrared light"
            )
