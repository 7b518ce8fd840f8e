"""Estimates the fatigue level, and raises `drowsy`.

Each sign of fatigue is scaled so that 1 is enough for a warning. The score is the strongest sign,
plus a part of the others and of the time on task. The level is the score's integer part, up to 3.
None of this is validated on real drowsiness.
"""

import math
import statistics
from collections import deque

from drowsyd.config.schema import Config
from drowsyd.core.timers import EPSILON_S, ConditionTimer, Cooldown, SlidingWindowSum
from drowsyd.policy.driver_state import DriverState
from drowsyd.policy.event_log import EventLog

# Blink durations vary by about 40%, so the mean of this many varies by 7%. The baseline is the
# lowest mean of twice as many, because a driver is at their most alert when blinks are shortest.
_BLINK_COUNT = 30
_BLINK_INCREASE = 0.6  # this fraction over the baseline is several times that variation
_MIN_BASELINE_S = 0.15  # shorter blinks last too few frames for such a ratio
_MICROSLEEP_WEIGHT, _MICROSLEEP_WINDOW_S = 0.75, 600.0  # one alarm may be false; two warn
_SUPPORT_WEIGHT = 0.25  # of each other sign, and of the time on task
_MAX_TASK_S, _BREAK_S = 4.5 * 3600, 900.0  # the EU's longest drive and its shortest break


class FatigueEstimator:
    def __init__(self, config: Config) -> None:
        self._settings = config.trend
        self._evaluation = Cooldown(1.0)
        self._task_s = self._break_s = 0.0
        self._episode_count = 0
        self._reset_driver()

    def _reset_driver(self) -> None:
        settings = self._settings
        self._shut_timer, self._is_long_blink = ConditionTimer(), False
        self._shut_time = SlidingWindowSum(settings.window_s)
        self._long_blinks = SlidingWindowSum(settings.window_s)
        self._yawns = SlidingWindowSum(settings.yawn_window_s)
        self._microsleeps = SlidingWindowSum(_MICROSLEEP_WINDOW_S)
        self._blink_durations: deque[float] = deque(maxlen=2 * _BLINK_COUNT)
        self._baseline_blink_s, self._baseline_percent, self._blink_sign = math.inf, 0.0, 0.0
        self._warning_t, self._warning_level = -math.inf, 0
        self._has_new_sign = False  # the same yawns or microsleeps do not warn twice
        self.level = 0

    def update_events(self, state: DriverState, log: EventLog) -> None:
        t, estimator = state.t, state.estimator
        if state.is_new_driver:
            self._reset_driver()
        is_resting = state.is_stationary or state.out_of_view_s > 0
        self._break_s = self._break_s + state.dt if is_resting else 0.0
        if not is_resting:
            self._task_s += state.dt
        elif self._break_s > _BREAK_S:
            self._task_s = 0.0
        # A nap in a stationary vehicle is rest. Narrow eyes and a lowered gaze would add up.
        is_shut = (
            estimator.are_eyes_shut
            and estimator.are_eyes_seen
            and estimator.closure.score > 0
            and not (estimator.is_yawn_excused or state.is_stationary)
        )
        has_sign = False
        if is_shut or self._shut_timer.is_running:
            self._shut_timer.update_state(state.dt, is_shut)
            self._shut_time.add_sample(t, state.dt * is_shut)
            was_long_blink = self._is_long_blink
            self._is_long_blink = self._shut_timer.has_reached(self._settings.long_blink_s)
            if self._is_long_blink and not was_long_blink:
                self._long_blinks.add_sample(t, 1)
                has_sign = True
        if estimator.blinks.blink_s and not estimator.is_yawn_excused:
            self._add_blink(t, estimator.blinks.blink_s)
        if log.raised:
            is_new_episode = log.episode_count > self._episode_count and not state.is_stationary
            has_yawned = any(event.name == "yawn" for event in log.raised)
            self._episode_count = log.episode_count
            self._microsleeps.add_sample(t, is_new_episode)
            self._yawns.add_sample(t, has_yawned)
            self._has_new_sign |= is_new_episode or has_yawned
            has_sign |= has_yawned
        if self._evaluation.try_acquire(t) or has_sign:
            self._update_level(t, log)

    def _add_blink(self, t: float, blink_s: float) -> None:
        durations = self._blink_durations
        durations.append(blink_s)
        if len(durations) < 2 * _BLINK_COUNT:
            return
        if (mean_s := statistics.fmean(durations)) < self._baseline_blink_s:
            self._baseline_blink_s = mean_s
            self._baseline_percent = min(self._get_perclos(t), self._settings.perclos_percent / 2)
        recent_s = statistics.fmean(list(durations)[-_BLINK_COUNT:])
        baseline_s = max(self._baseline_blink_s, _MIN_BASELINE_S)
        self._blink_sign = (recent_s / baseline_s - 1) / _BLINK_INCREASE

    def _get_perclos(self, t: float) -> float:
        return 100 * self._shut_time.add_sample(t, 0) / self._settings.window_s

    def _update_level(self, t: float, log: EventLog) -> None:
        settings, perclos = self._settings, self._get_perclos(t)
        baseline_percent = self._baseline_percent
        signs = {
            "perclos": (perclos - baseline_percent) / (settings.perclos_percent - baseline_percent),
            "long_blinks": self._long_blinks.add_sample(t, 0) / settings.long_blinks,
            "blink_duration": self._blink_sign,
            "yawns": self._yawns.add_sample(t, 0) / settings.yawns,
            "microsleeps": self._microsleeps.add_sample(t, 0) * _MICROSLEEP_WEIGHT,
        }
        reason = max(signs, key=signs.__getitem__)
        # The three signs of the eyes measure the same closures, so only the strongest counts.
        eye_sign = max(signs["perclos"], signs["long_blinks"], signs["blink_duration"], 0.0)
        *others, strongest = sorted((eye_sign, signs["yawns"], signs["microsleeps"]))
        support = min(sum(others), 2.0) + min(self._task_s / _MAX_TASK_S, 1.0)
        self.level = min(int(strongest * (1 + _SUPPORT_WEIGHT * support) + EPSILON_S), 3)
        if not self.level:
            return
        is_repeat_due = t - self._warning_t + EPSILON_S >= settings.repeat_s / self.level
        is_current = eye_sign >= strongest or self._has_new_sign
        has_risen = 0 < self._warning_level < self.level
        if is_current and (is_repeat_due or has_risen):
            self._warning_t, self._warning_level, self._has_new_sign = t, self.level, False
            log.raise_event(
                "drowsy", reason=reason, perclos_percent=round(perclos, 1), level=self.level
            )
