"""Finds why the driver's eyes are not monitored, and distinguishes a photo from a live face."""

import math
from collections.abc import Mapping

from drowsyd.core.observation import HeadPose, Observation
from drowsyd.core.step import UnmonitoredReason
from drowsyd.core.timers import ConditionTimer
from drowsyd.policy.filters import compute_log_odds

_MIN_DETAIL = 0.007  # a covered lens reads up to 0.006, and a dim, plain cab from 0.008
MAX_SCENE_CHANGE = 0.6  # an empty cab mostly reads under 0.4, and a turned camera over 0.7
ABSENCE_S = 2.0  # a face that was lost for longer than this may be another face when it returns
_OFF_SEAT_S = 30.0  # no driver leans a whole face's size away from the seat for this long
_STILL_S = 110.0  # with the 10 s before any notice, this makes two minutes
# A sign of life is a departure from the mean of the last seconds. On a shaking photo the smoothed
# pose varies by 2 or 3 degrees, and the log odds of a signal by 2 or 3. A blink adds 8.
_MEAN_S, _SMOOTHING_S = 8.0, 0.5
_TURN_DEG, _RISE_LOG_ODDS = 4.5, 3.8
# Noise passes those limits for a frame or two, so a sign must be this long or this much larger.
_MIN_SIGN_S, _STRONG_SIGN_FACTOR = 0.2, 1.5


class StillnessTimer:
    """Measures how long nothing in the face has moved. The face's position is ignored."""

    def __init__(self) -> None:
        self.elapsed_s = self._tracked_s = 0.0
        self._pitch = self._yaw = 0.0
        self._sign_timer = ConditionTimer()
        self._mean_pitch = self._mean_yaw = self._mean_shut = self._mean_yawning = 0.0

    def reset(self) -> None:
        self.elapsed_s = self._tracked_s = 0.0

    def update_state(self, dt: float, head: HeadPose, signals: Mapping[str, float]) -> None:
        if self.elapsed_s < _MEAN_S and not self._tracked_s:  # most drivers blink again by then
            self.elapsed_s += dt
            return
        # Each mean is the plain mean of the frames so far until it has its full time constant.
        fast = dt / (dt + min(self._tracked_s, _SMOOTHING_S)) if self._tracked_s else 1.0
        slow = dt / (dt + min(self._tracked_s, _MEAN_S)) if self._tracked_s else 1.0
        self._tracked_s += dt
        shut = compute_log_odds(signals["eyes_shut"])
        yawning = compute_log_odds(signals["yawning"])
        self._pitch += fast * (head.pitch_deg - self._pitch)
        self._yaw += fast * (head.yaw_deg - self._yaw)
        self._mean_pitch += slow * (head.pitch_deg - self._mean_pitch)
        self._mean_yaw += slow * (head.yaw_deg - self._mean_yaw)
        self._mean_shut += slow * (shut - self._mean_shut)
        self._mean_yawning += slow * (yawning - self._mean_yawning)
        turn_deg = math.hypot(self._pitch - self._mean_pitch, self._yaw - self._mean_yaw)
        rise = max(shut - self._mean_shut, yawning - self._mean_yawning)
        sign = max(turn_deg / _TURN_DEG, rise / _RISE_LOG_ODDS)
        self._sign_timer.update_state(dt, sign > 1)
        if sign > _STRONG_SIGN_FACTOR or self._sign_timer.has_reached(_MIN_SIGN_S):
            self.elapsed_s = 0.0
        elif shut < 0:  # only with open eyes, because a sleeper is also still
            self.elapsed_s += dt


class PresenceDetector:
    def __init__(self) -> None:
        self._stillness, self._off_seat_timer = StillnessTimer(), ConditionTimer(ABSENCE_S)
        self._unseen_s = 0.0
        self.unmonitored_reason: UnmonitoredReason | None = "no_picture"

    def update_state(
        self,
        dt: float,
        observation: Observation,
        faults: Mapping[str, str],
        are_eyes_seen: bool,
        is_moving: bool,
        has_blinked: bool,
    ) -> None:
        head, scene = observation.head, observation.scene
        # Signals without a box were not measured from an image, so they may be constant.
        if head and head.box.size and are_eyes_seen:
            if has_blinked or self._unseen_s > ABSENCE_S:
                self._stillness.reset()
            self._unseen_s = 0.0
            self._stillness.update_state(dt, head, observation.signals)
        else:
            self._unseen_s += dt
        if "seat_offset" in scene or self._off_seat_timer.is_running:
            self._off_seat_timer.update_state(dt, scene.get("seat_offset", 0.0) > 1)
        if not observation.signals:
            self.unmonitored_reason = _find_absence_reason(scene, faults, is_moving)
        elif self._off_seat_timer.elapsed_s > _OFF_SEAT_S:  # the face may be a passenger's
            self.unmonitored_reason = "camera_moved"
        elif head and not are_eyes_seen:
            self.unmonitored_reason = "eyes_hidden"
        else:  # this includes a two-class model, which gives no head
            is_photo = self._stillness.elapsed_s > _STILL_S
            self.unmonitored_reason = "still_picture" if is_photo else None


def _find_absence_reason(
    scene: Mapping[str, float], faults: Mapping[str, str], is_moving: bool
) -> UnmonitoredReason:
    if "model" in faults:
        return "model_fault"
    if "detail" not in scene:
        return "no_picture" if "camera" in faults else "no_face"
    if scene["detail"] < _MIN_DETAIL:
        return "lens_covered"
    if "scene_change" in scene:
        return "camera_moved" if scene["scene_change"] > MAX_SCENE_CHANGE else "seat_empty"
    # The cab has not been seen with a driver in it, but a moving vehicle has one.
    return "camera_moved" if is_moving else "seat_empty"
