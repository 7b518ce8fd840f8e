"""Timers that are driven by the caller's timestamps, and never read a clock."""

import math
from collections import deque

# Timestamps are rounded, so thirty frames at 30 fps must still count as one second.
EPSILON_S = 1e-3


class ConditionTimer:
    """Measures how long a condition has been true.

    A gap shorter than `gap_tolerance_s` pauses the timer, and a longer gap resets it. The interval
    between two frames is attributed to the earlier frame.
    """

    def __init__(self, gap_tolerance_s: float = 0.0) -> None:
        self._gap_tolerance_s = gap_tolerance_s - EPSILON_S
        self._is_true, self._gap_s = False, 0.0
        self.elapsed_s = 0.0
        self.is_running = False

    def update_state(self, dt: float, is_true: bool) -> None:
        if self._is_true:
            self.elapsed_s += dt
            self._gap_s = 0.0
        elif self.is_running:
            self._gap_s += dt
        self._is_true = is_true
        if is_true:
            self.is_running = True
        elif self.is_running and self._gap_s >= self._gap_tolerance_s:
            self.reset()

    def reset(self) -> None:
        self.elapsed_s, self.is_running, self._is_true = 0.0, False, False

    def has_reached(self, duration_s: float) -> bool:
        """Return whether the condition is true now, and has been for `duration_s`."""
        return self._is_true and self.elapsed_s + EPSILON_S >= duration_s


class Cooldown:
    def __init__(self, period_s: float) -> None:
        self._period_s, self._last_t = period_s, -math.inf

    def try_acquire(self, t: float) -> bool:
        """Return True at most once in `period_s`. Each True starts the next period."""
        is_ready = t - self._last_t + EPSILON_S >= self._period_s
        if is_ready:
            self._last_t = t
        return is_ready


class SlidingWindowSum:
    """The sum of the samples in the last `window_s`."""

    def __init__(self, window_s: float) -> None:
        self._window_s, self._total = window_s, 0.0
        self._samples: deque[tuple[float, float]] = deque()

    def add_sample(self, t: float, amount: float) -> float:
        if amount:
            self._samples.append((t, amount))
            self._total += amount
        while self._samples and self._samples[0][0] <= t - self._window_s:
            self._total -= self._samples.popleft()[1]
        return self._total

    def clear(self) -> None:
        self._samples.clear()
        self._total = 0.0
