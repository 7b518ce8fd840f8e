"""The state machine in which an alarm starts, escalates, pauses and ends."""

import math

from drowsyd.config.schema import Config
from drowsyd.core.timers import EPSILON_S
from drowsyd.policy.driver_state import DriverState
from drowsyd.policy.event_log import EventLog
from drowsyd.protocol.events import ALARM_TYPES

# A driver who bent out of view with open eyes has probably left a parked vehicle. The alarm lasts
# long enough to wake a sleeper, and no longer.
_BENT_ALARM_S = 20.0
_MANOEUVRE_KMH = 20.0  # below this, drivers look down at kerbs and controls for seconds


class AlarmStateMachine:
    def __init__(self, config: Config) -> None:
        self._settings = config.policy
        self._reset_state()

    def _reset_state(self) -> None:
        self.is_active = False
        self._start_t = 0.0  # when the closure or the drop began, which is before the first event
        self._closure_s = self._nod_s = 0.0  # the time on each scale of escalation; 0 until due
        self._resume_t, self._unseen_s = -math.inf, 0.0
        self._raised_names: set[str] = set()

    def update_events(self, state: DriverState, log: EventLog) -> None:
        estimator, settings = state.estimator, self._settings
        if self.is_active and (estimator.is_awake or self._is_cab_empty(state)):
            self._end_events(log)
            self._reset_state()
            if not estimator.is_awake:
                estimator.reset_evidence()
                estimator.head_drop.replace_rest(None)
        if estimator.are_eyes_open:
            return
        if self._closure_s:
            # Doubtful eyes escalate more slowly, so that a false alarm seldom does.
            self._closure_s += state.dt * (estimator.rate if estimator.are_eyes_seen else 1)
        elif estimator.are_eyes_shut and estimator.evidence + EPSILON_S >= 1:
            self._start_alarm(estimator.closure_start_t)
            self._closure_s = settings.microsleep_s
        if self._nod_s:
            self._nod_s += state.dt
        elif estimator.head_drop.is_down and estimator.nod_timer.has_reached(
            self._get_nod_delay(state)
        ):
            self._nod_s = estimator.nod_timer.elapsed_s
            self._start_alarm(state.t - self._nod_s)
        if self.is_active:
            self._start_due_events(state, log)

    def pause_alarm(self, state: DriverState, log: EventLog) -> None:
        """The button gives silence for as long as the first alarm takes to come."""
        if self.is_active:
            self._end_events(log)
            settings = self._settings
            self._resume_t = state.t + (
                settings.microsleep_s if self._closure_s else settings.nod_s
            )

    def _start_alarm(self, start_t: float) -> None:
        if not self.is_active:
            self.is_active, self._start_t = True, start_t

    def _get_nod_delay(self, state: DriverState) -> float:
        """A head that went down with open eyes is probably looking at something."""
        settings, speed_kmh = self._settings, state.inputs.speed_kmh
        if not state.estimator.is_drop_voluntary:
            return settings.nod_s
        is_manoeuvring = speed_kmh is not None and speed_kmh < _MANOEUVRE_KMH
        return settings.nod_s * (3 if is_manoeuvring else 2)

    def _start_due_events(self, state: DriverState, log: EventLog) -> None:
        settings = self._settings
        is_due = {
            "microsleep": self._closure_s > 0,
            "nod": self._nod_s > 0,
            "sleep": self._closure_s + EPSILON_S >= settings.sleep_s,
            "unresponsive": max(self._closure_s, self._nod_s) + EPSILON_S
            >= settings.unresponsive_s,
        }
        due_names = [name for name in is_due if is_due[name]]
        # A pause holds back only the events that have already been raised.
        if state.t + EPSILON_S < self._resume_t and self._raised_names.issuperset(due_names):
            return
        self._resume_t = -math.inf
        self._raised_names.update(due_names)
        for name in due_names:
            if name not in log.ongoing:
                log.start_event(name, duration_s=round(state.t - self._start_t, 2))

    def _is_cab_empty(self, state: DriverState) -> bool:
        """A vehicle that is known to move has a driver, seen or not."""
        may_be_empty = state.out_of_view_s > 0 and not state.is_moving
        self._unseen_s = self._unseen_s + state.dt if may_be_empty else 0.0
        has_bent_down = state.estimator.is_drop_voluntary and not self._closure_s
        timeout_s = self._settings.unseen_alarm_s
        return self._unseen_s >= (min(_BENT_ALARM_S, timeout_s) if has_bent_down else timeout_s)

    def _end_events(self, log: EventLog) -> None:
        for name in ALARM_TYPES:
            log.end_event(name)
