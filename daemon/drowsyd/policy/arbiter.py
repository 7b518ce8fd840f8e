"""Decides which events are audible, from the speed and from their priority."""

from collections.abc import Mapping

from drowsyd.config.schema import Config
from drowsyd.core.timers import ConditionTimer
from drowsyd.policy.driver_state import DriverState
from drowsyd.policy.event_log import EventLog
from drowsyd.protocol.events import ALARM_TYPES, EVENT_TYPES, STATIONARY, Event, Sound

# One wrong report of speed lasts until it is stale, 3 s by default. Real motion lasts longer.
_SUSTAINED_S = 4.0
_SUSTAINED_UNKNOWN_S = 30.0  # a parked vehicle's fix comes and goes, but seldom for this long
_WALKING_KMH = 3.5  # above the noise of a parked vehicle's GPS


class AlertArbiter:
    def __init__(self, config: Config) -> None:
        # An event can become audible while it lasts, and these for a time after they were raised.
        self._lifetimes_s = {"drowsy": config.trend.repeat_s, "recovered": 1.0}
        self._pending: dict[str, Event] = {}
        self._is_parked, self._was_stationary = True, False
        self._moving_s = self._unknown_s = 0.0
        self._creep_timer = ConditionTimer(_SUSTAINED_S / 2)
        self.alarm: Sound | None = None
        self.chime: Sound | None = None
        self.audible: tuple[Event, ...] = ()
        self.silent_reasons: Mapping[str, str] = {}

    def select_sounds(self, state: DriverState, log: EventLog) -> None:
        self._update_vehicle(state, log)
        # An alarm that began while driving continues: the vehicle may have stopped in a crash.
        is_quiet = state.is_stationary and self._is_parked
        if is_quiet and log.alarm and log.alarm >= Sound.SLEEP:
            is_quiet = self._creep_timer.elapsed_s < _SUSTAINED_S
        self.alarm = None if is_quiet else log.alarm
        self.chime, self.audible = None, ()
        if log.raised or log.repeated or self._pending or self.silent_reasons:
            self._pending |= {event.key: event for event in log.raised}
            self._play_pending(state, log)

    def _update_vehicle(self, state: DriverState, log: EventLog) -> None:
        """A stationary vehicle stays parked through one wrong speed or a lost fix."""
        if state.is_stationary:
            self._creep_timer.update_state(state.dt, (state.inputs.speed_kmh or 0) >= _WALKING_KMH)
            self._moving_s = self._unknown_s = 0.0
            self._was_stationary = True
            if not (log.alarm or (log.is_in_episode and not state.estimator.is_awake)):
                self._is_parked = True
        elif state.is_moving:
            self._moving_s += state.dt
            is_driven = self._moving_s >= _SUSTAINED_S or state.estimator.is_awake
            if is_driven or not self._was_stationary:
                self._is_parked = False
        elif not log.alarm:
            self._unknown_s += state.dt
            if self._unknown_s >= _SUSTAINED_UNKNOWN_S:
                self._is_parked = False

    def _play_pending(self, state: DriverState, log: EventLog) -> None:
        """Play the most urgent of the chimes that still apply. The others follow in later steps."""
        self._pending = pending = {
            key: event
            for key, event in self._pending.items()
            if key in log.ongoing or state.t - event.t <= self._lifetimes_s.get(event.name, 0)
        }
        unmuted = [event for key, event in pending.items() if key not in log.muted]
        if not state.is_stationary:
            due = (*unmuted, *(event for event in log.repeated if event.key not in log.muted))
            chimes = [
                EVENT_TYPES[event.name].sound for event in due if event.name not in ALARM_TYPES
            ]
            self.chime = max(filter(None, chimes), default=None)
        self.audible = tuple(event for event in unmuted if self._is_audible(event, state))
        for event in self.audible:
            del pending[event.key]
        self.silent_reasons = {
            key: STATIONARY if state.is_stationary else log.muted.get(key, "alarm")
            for key in pending
        }

    def _is_audible(self, event: Event, state: DriverState) -> bool:
        """An event without a sound counts as audible unless the vehicle is stationary."""
        if event.name in ALARM_TYPES:
            return self.alarm is not None
        return not state.is_stationary and EVENT_TYPES[event.name].sound in (None, self.chime)
