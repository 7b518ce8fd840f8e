"""Corrects a camera's exposure for the driver's face.

Auto exposure meters the full frame. A bright window or a reflective jacket then underexposes the
face, and an infrared lamp in a dark cab overexposes it.
"""

import math

import numpy as np

from drowsyd.capture.device import CameraDevice
from drowsyd.core.box import Box

# Grey levels of the centre of the face. Between the two limits, the eyes have enough contrast on
# both dark and pale skin, so the exposure is not changed.
_MIN_LEVEL, _TARGET_LEVEL, _MAX_LEVEL = 55, 115, 200
# A dark face is backlit only if the full frame is brighter by this factor. Otherwise the cab is
# dark, and auto exposure gives a better result because it can also raise the gain.
_BACKLIGHT_RATIO = 1.25
# A change takes effect after several frames, so each adjustment waits for both this time and this
# frame count. The wait also averages out the flicker of sunlight through trees.
_ADJUSTMENT_INTERVAL_S, _ADJUSTMENT_FRAME_COUNT = 0.5, 8
_MAX_STEP_STOPS = 1.0
# While no face is detected, alternate at this interval between metering the last face position
# and auto exposure, so that a wrong correction cannot hide the driver for long.
_ALTERNATION_INTERVAL_S = 3.0
_SAMPLE_STRIDE_PX = 4
_GAMMA = 2  # the grey level is approximately the square root of the exposure
# The darkest pixels saturate last, so this percentile measures a large increase in exposure.
_SHADOW_PERCENTILE = 10
_MIN_SHADOW_LEVEL = 16  # video black level; lower values are noise


def _measure_face_level(image: np.ndarray, face: Box | None) -> float:
    """Return the mean level of the central half of `face`, which excludes hair and background."""
    height, width = image.shape[:2]
    box = face or Box(width / 2, height / 2, height / 2)
    x, y = min(max(round(box.x), 0), width - 1), min(max(round(box.y), 0), height - 1)
    radius_px = round(box.size / 4)
    rows = slice(max(y - radius_px, 0), y + radius_px + 1, _SAMPLE_STRIDE_PX)
    columns = slice(max(x - radius_px, 0), x + radius_px + 1, _SAMPLE_STRIDE_PX)
    return float(image[rows, columns].mean())


class FaceExposureController:
    def __init__(self, device: CameraDevice, t: float) -> None:
        self._device = device
        self._face: Box | None = None  # until a face is detected, the image centre is metered
        self._last_face_time = self._last_adjustment_time = t
        self._face_levels: list[float] = []
        self._is_automatic = True
        # Set for one interval after leaving auto exposure: the shadow level that should result.
        self._expected_shadow_level: float | None = None

    def update_exposure(self, t: float, image: np.ndarray, face: Box | None) -> None:
        if face:
            self._face, self._last_face_time = face, t
        self._face_levels.append(_measure_face_level(image, self._face))
        if (
            t - self._last_adjustment_time < _ADJUSTMENT_INTERVAL_S
            or len(self._face_levels) < _ADJUSTMENT_FRAME_COUNT
        ):
            return
        # The first half of the frames may predate the effect of the last adjustment.
        face_level = float(np.mean(self._face_levels[len(self._face_levels) // 2 :]))
        self._last_adjustment_time, self._face_levels = t, []
        expected_shadow_level, self._expected_shadow_level = self._expected_shadow_level, None
        sample = image[::_SAMPLE_STRIDE_PX, ::_SAMPLE_STRIDE_PX]
        is_automatic_phase = (t - self._last_face_time) // _ALTERNATION_INTERVAL_S % 2 == 1
        is_cab_dark = face_level < _MIN_LEVEL and sample.mean() <= face_level * _BACKLIGHT_RATIO
        if is_automatic_phase or is_cab_dark:
            self._device.reset_exposure()
            self._is_automatic = True
        elif not _MIN_LEVEL <= face_level <= _MAX_LEVEL:
            self._shift_exposure(face_level, sample, expected_shadow_level)

    def _shift_exposure(
        self, face_level: float, sample: np.ndarray, expected_shadow_level: float | None
    ) -> None:
        # Omitting _GAMMA corrects half of the error. A full correction would overshoot.
        stops = math.log2(_TARGET_LEVEL / max(face_level, 1))
        stops = min(max(stops, -_MAX_STEP_STOPS), _MAX_STEP_STOPS)
        shadow_level = max(float(np.percentile(sample, _SHADOW_PERCENTILE)), _MIN_SHADOW_LEVEL)
        if self._is_automatic:
            self._expected_shadow_level = shadow_level * 2 ** (stops / _GAMMA)
            self._is_automatic = False
        elif expected_shadow_level and face_level > _MAX_LEVEL:
            # In automatic mode many webcams report a stale exposure time, so the first manual
            # value can be several stops too long. Remove the measured excess in one step.
            excess_stops = _GAMMA * math.log2(shadow_level / expected_shadow_level)
            if excess_stops > _MAX_STEP_STOPS:
                stops -= excess_stops
        self._device.shift_exposure(stops)
