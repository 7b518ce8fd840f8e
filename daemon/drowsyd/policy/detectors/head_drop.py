"""Detects a head that has dropped from this driver's resting pose, and one that is raised again."""

import math
import statistics
from collections import deque

from drowsyd.core.observation import HeadPose
from drowsyd.core.timers import Cooldown
from drowsyd.policy.detectors.movement import NEAR_DEG, TURN_DEG, ReturnDetector

# The resting pose is the median of the last two minutes of samples, and needs 2 s of them.
_SAMPLE_PERIOD_S, _MAX_SAMPLE_COUNT, _MIN_SAMPLE_COUNT = 0.5, 240, 5
_MAX_REST_PITCH_DEG = 15.0  # so that the return from a stretch or a yawn is not a drop
_SINK_DEG = 6.5  # a resting head's pitch varies by less; twice this has clearly sunk
_AGREED_FRACTION = 0.7  # of the drop is enough if the model's `head_down` agrees
# A face that is lost has fallen if, in its last second, it tipped by half of a drop and sank by
# this fraction of its own size.
_FALL_DISTANCE = 0.12


class HeadDropDetector:
    def __init__(self, drop_deg: float) -> None:
        self._drop_deg = drop_deg
        self._sampling = Cooldown(_SAMPLE_PERIOD_S)
        self._pitches: deque[float] = deque(maxlen=_MAX_SAMPLE_COUNT)
        self._yaws: deque[float] = deque(maxlen=_MAX_SAMPLE_COUNT)
        self._rest: tuple[float, float] | None = None  # pitch and yaw
        self._history: deque[tuple[float, HeadPose]] = deque(maxlen=120)  # a second, at any rate
        self._returns = ReturnDetector()
        self._sample_count, self._is_in_view = 0, False
        self.is_calibrated = False
        self.is_down = False
        self.sink = 0.0  # from 0 at the resting pose to 1 for a head that is well below it
        self.has_returned = False  # the head settled in its resting pose again at this frame

    def update_state(self, t: float, dt: float, head: HeadPose | None, looks_down: bool) -> None:
        """`looks_down` is the model's `head_down`, which does not allow for the camera's angle."""
        self.has_returned = False
        if head is None:
            if self._is_in_view:
                self.is_down = self._has_fallen()
                self._returns.is_away |= self.is_down
            self._is_in_view = False
            return
        self._is_in_view = True
        self._history.append((t, head))
        drop_deg = self._measure_drop(head)
        min_drop_deg = self._drop_deg * (_AGREED_FRACTION if looks_down else 1)
        if self.is_down:
            min_drop_deg -= NEAR_DEG / 2
        has_dropped = self._rest is None or drop_deg >= min_drop_deg
        self.is_down = has_dropped and (looks_down or self.is_calibrated)
        if self._rest is None:  # the first sample serves until there is a resting pose
            drop_deg = self._pitches[0] - head.pitch_deg if self._pitches else 0.0
        self.sink = min(drop_deg / _SINK_DEG - 1, 1.0) if drop_deg > _SINK_DEG else 0.0
        if self.is_down:
            distance_deg = TURN_DEG
        elif self._rest:
            pitch_deg = head.pitch_deg - self._rest[0]
            if 0 < pitch_deg < TURN_DEG:  # a driver who has just woken sits up straighter
                pitch_deg /= 2
            distance_deg = math.hypot(pitch_deg, head.yaw_deg - self._rest[1])
        else:
            distance_deg = 0.0
        self.has_returned = self._returns.update_state(dt, distance_deg)

    def learn_rest(self, t: float, head: HeadPose) -> None:
        """Take `head` as a sample of the resting pose."""
        if not self._sampling.try_acquire(t):
            return
        self._pitches.append(head.pitch_deg)
        self._yaws.append(head.yaw_deg)
        self._sample_count += 1
        if self._sample_count % _MIN_SAMPLE_COUNT == 0:
            pitch_deg = min(statistics.median(self._pitches), _MAX_REST_PITCH_DEG)
            self._rest, self.is_calibrated = (pitch_deg, statistics.median(self._yaws)), True

    def recalibrate_rest(self) -> None:
        """Learn the resting pose again. Until then, a drop needs the old pose and the model."""
        self._pitches.clear()
        self._yaws.clear()
        self._sample_count = 0
        self.is_calibrated = False

    def replace_rest(self, head: HeadPose | None) -> None:
        """Use `head` as the resting pose, because the driver has proved to be awake in it."""
        self.recalibrate_rest()
        self._rest = (head.pitch_deg, head.yaw_deg) if head else self._rest
        self.is_down = self._returns.is_away = False

    def has_turned(self) -> bool:
        """Return whether the head was turning, or looking aside, when it was last seen."""
        yaws = [head.yaw_deg for head in self._get_last_second()]
        # A face that points at the camera is not lost by turning, whatever came before.
        if not yaws or abs(yaws[-1]) < TURN_DEG:
            return False
        is_aside = self._rest is not None and abs(yaws[-1] - self._rest[1]) >= 2 * TURN_DEG
        return is_aside or max(abs(yaw - yaws[-1]) for yaw in yaws) >= TURN_DEG

    def _get_last_second(self) -> list[HeadPose]:
        return [head for t, head in self._history if self._history[-1][0] - t <= 1]

    def _measure_drop(self, head: HeadPose) -> float:
        """A head in profile reads as lowered, so it has no drop."""
        pitch_deg, yaw_deg = self._rest or (0.0, head.yaw_deg)
        return 0.0 if abs(head.yaw_deg - yaw_deg) >= 2 * TURN_DEG else pitch_deg - head.pitch_deg

    def _has_fallen(self) -> bool:
        """Return whether the face that was just lost went down, not aside or behind a hand."""
        heads = self._get_last_second()
        first, last = heads[0], heads[-1]
        tip_deg = self._drop_deg / 2
        # The pose is least accurate in the last frames, so any of three may show the tip.
        has_tipped = max(map(self._measure_drop, heads[-3:])) >= tip_deg
        if last.box.size:
            has_sunk = first.box.compute_offset_to(last.box)[1] > _FALL_DISTANCE
        else:  # a signals file without boxes
            has_sunk = first.pitch_deg - last.pitch_deg >= tip_deg
        return (has_tipped and has_sunk) or (self.is_down and self._measure_drop(first) >= tip_deg)
