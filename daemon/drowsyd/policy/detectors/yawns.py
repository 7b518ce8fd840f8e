"""Detects yawns. Unlike a slack jaw a yawn ends, and unlike chewing it stays open until then."""

from drowsyd.config.schema import Config
from drowsyd.core.timers import EPSILON_S, ConditionTimer
from drowsyd.policy.filters import SETTLE_S, compute_lower_limit

# A sleeper's slack jaw reads up to 0.8 and a full yawn over 0.95, so "wide" lies this far from
# `thresholds.yawning` toward 1: 0.86 by default.
_WIDE_FRACTION = 0.72
_MAX_YAWN_S = 8.0  # yawns last about 5 s; one that never opens wide gets half of this


class YawnDetector:
    """Follows one opening of the mouth at a time, from closed to closed again."""

    def __init__(self, config: Config) -> None:
        self._threshold, self._yawn_s = config.thresholds.yawning, config.policy.yawn_s
        self._lower_limit = compute_lower_limit(self._threshold, config.thresholds.hysteresis)
        self._wide_limit = self._threshold + _WIDE_FRACTION * (1 - self._threshold)
        self._opening_timer = ConditionTimer(SETTLE_S)
        self._open_s = self._peak_open_s = self._rate = 0.0
        self._was_wide = self._is_counted = False
        self.is_yawning = False  # the current opening can still be a yawn
        self.yawn_s: float | None = None  # set at the one frame at which a yawn is confirmed

    @property
    def is_confirmed(self) -> bool:
        """Whether a wide yawn is in progress, or a small one has just ended."""
        return (self.is_yawning and self._was_wide) or self.yawn_s is not None

    def update_state(self, dt: float, yawning: float) -> None:
        self.yawn_s, timer = None, self._opening_timer
        is_ajar = yawning > self._threshold / 2
        if not (is_ajar or timer.is_running):
            return
        timer.update_state(dt, is_ajar)
        # Closed time counts double against open time, so that chewing and speech never add up.
        self._open_s = max(self._open_s + self._rate * dt, 0.0)
        is_open = yawning > self._threshold
        if yawning > self._lower_limit:
            self._rate = float(is_open or self._was_wide)
        else:  # a dip in a wide opening is a hand or a spoke
            self._rate = 0.0 if self._was_wide else -2.0
        self._peak_open_s = max(self._peak_open_s, self._open_s)
        self._was_wide |= yawning >= self._wide_limit
        # A wide yawn counts at once. A small one counts only when it has ended in time.
        is_yawn = self._was_wide or (self.is_yawning and not timer.is_running)
        if is_yawn and not self._is_counted and self._peak_open_s + EPSILON_S >= self._yawn_s:
            self.yawn_s, self._is_counted = self._peak_open_s, True
        if not timer.is_running:
            self._open_s = self._peak_open_s = self._rate = 0.0
            self._was_wide = self._is_counted = False
        max_s = _MAX_YAWN_S if self._was_wide else _MAX_YAWN_S / 2
        has_opened = self._was_wide or self._peak_open_s >= SETTLE_S
        self.is_yawning = has_opened and timer.elapsed_s + EPSILON_S < max_s
