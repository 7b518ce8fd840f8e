"""The exposure controls of a V4L2 camera. A control that the camera lacks is ignored.

The constants and struct layouts are from linux/videodev2.h and linux/v4l2-controls.h.
"""

import fcntl
import struct
from contextlib import suppress
from pathlib import Path

from drowsyd.capture.v4l2_nodes import open_node

_VIDIOC_G_CTRL, _VIDIOC_S_CTRL, _VIDIOC_QUERYCTRL = 0xC008561B, 0xC008561C, 0xC0445624
_CONTROL = struct.Struct("Ii")  # v4l2_control: id, value
_QUERYCTRL = struct.Struct("I36xi24x")  # v4l2_queryctrl: id, minimum

# Control ids, named as v4l2-ctl prints them.
_AUTO_EXPOSURE = 0x009A0901
_EXPOSURE_TIME_ABSOLUTE = 0x009A0902  # in units of 0.1 ms
_EXPOSURE_DYNAMIC_FRAMERATE = 0x009A0903
_MODE_AUTO, _MODE_MANUAL, _MODE_APERTURE_PRIORITY = 0, 1, 3
_MAX_EXPOSURE_TIME = 166  # 1/60 s; above this, cab vibration blurs the eyelids
# Manual mode freezes the gain. After this many adjustments with the exposure time at a limit,
# about 30 s, auto exposure is restored so that the camera can change the gain.
_MAX_SATURATED_STEP_COUNT = 60


class ExposureControls:
    """Webcams have no exposure compensation, so this sets the exposure time in manual mode."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._exposure_time: float | None = None  # None while auto exposure is enabled
        self._min_exposure_time = self._max_exposure_time = self._saturated_step_count = 0

    def _set_control(self, control_id: int, value: int) -> bool:
        with suppress(OSError), open_node(self._path) as descriptor:
            fcntl.ioctl(descriptor, _VIDIOC_S_CTRL, _CONTROL.pack(control_id, value))
            return True
        return False

    def disable_dynamic_frame_rate(self) -> None:
        """Prevent the camera from halving its frame rate in low light to expose for longer."""
        self._set_control(_EXPOSURE_DYNAMIC_FRAMERATE, 0)

    def enable_auto_exposure(self) -> None:
        self._exposure_time, self._saturated_step_count = None, 0
        # On nearly all webcams, the only automatic mode is aperture priority.
        if not self._set_control(_AUTO_EXPOSURE, _MODE_APERTURE_PRIORITY):
            self._set_control(_AUTO_EXPOSURE, _MODE_AUTO)

    def _enable_manual_exposure(self) -> None:
        with suppress(OSError), open_node(self._path) as descriptor:
            request = _QUERYCTRL.pack(_EXPOSURE_TIME_ABSOLUTE, 0)
            _, minimum = _QUERYCTRL.unpack(fcntl.ioctl(descriptor, _VIDIOC_QUERYCTRL, request))
            request = _CONTROL.pack(_EXPOSURE_TIME_ABSOLUTE, 0)
            _, exposure_time = _CONTROL.unpack(fcntl.ioctl(descriptor, _VIDIOC_G_CTRL, request))
            if self._set_control(_AUTO_EXPOSURE, _MODE_MANUAL):
                self._exposure_time, self._min_exposure_time = exposure_time, max(minimum, 1)
                # If auto exposure already exceeds the limit, enforcing it would darken the face.
                self._max_exposure_time = max(exposure_time, _MAX_EXPOSURE_TIME)

    def shift_exposure(self, stops: float) -> None:
        if self._exposure_time is None:
            self._enable_manual_exposure()
        if self._exposure_time is None:
            return
        exposure_time = min(
            max(self._exposure_time * 2**stops, self._min_exposure_time), self._max_exposure_time
        )
        is_saturated = exposure_time == self._exposure_time
        self._saturated_step_count = self._saturated_step_count + 1 if is_saturated else 0
        self._exposure_time = exposure_time
        self._set_control(_EXPOSURE_TIME_ABSOLUTE, round(exposure_time))
        if self._saturated_step_count >= _MAX_SATURATED_STEP_COUNT:
            self.enable_auto_exposure()

    def reset_exposure(self) -> None:
        if self._exposure_time is not None:
            self.enable_auto_exposure()
