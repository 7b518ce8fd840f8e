"""The policy: a pure step function of time, signals, speed and the button."""

import math

from drowsyd.config.schema import Config
from drowsyd.core.observation import Observation
from drowsyd.core.step import Decision, Inputs
from drowsyd.core.timers import Cooldown
from drowsyd.policy.alarm import AlarmStateMachine
from drowsyd.policy.arbiter import AlertArbiter
from drowsyd.policy.driver_state import DriverState
from drowsyd.policy.event_log import EventLog
from drowsyd.policy.fatigue import FatigueEstimator
from drowsyd.policy.rules import RULE_TYPES
from drowsyd.protocol.events import Sound

# A press acknowledges an alarm, or a warning that sounded within this time. No second press is
# accepted for as long, so that a faulty wire cannot keep an alarm silent.
_ACKNOWLEDGE_WINDOW_S = 10.0
_NO_INPUTS = Inputs()


class Policy:
    """One trip. The same observations and inputs always give the same decisions."""

    def __init__(self, config: Config) -> None:
        self._state, self._log = DriverState(config), EventLog()
        self._alarm, self._fatigue = AlarmStateMachine(config), FatigueEstimator(config)
        self._arbiter = AlertArbiter(config)
        self._rules = [rule_type(config) for rule_type in RULE_TYPES]
        self._signal_names: set[str] = set()
        self._select_rules()
        self._is_silent_trial = config.audio.silent_trial
        self._presses, self._warning_t = Cooldown(_ACKNOWLEDGE_WINDOW_S), -math.inf
        self._ticks = Cooldown(1.0) if config.audio.tick else None

    def step(self, observation: Observation, inputs: Inputs = _NO_INPUTS) -> Decision:
        state, log, alarm, arbiter = self._state, self._log, self._alarm, self._arbiter
        if not self._signal_names.issuperset(observation.signals):
            self._signal_names.update(observation.signals)
            self._select_rules()

        state.update_state(observation, inputs, alarm.is_active)
        estimator = state.estimator
        is_dozing = alarm.is_active or estimator.are_eyes_shut or estimator.nod_timer.is_running
        log.begin_step(state.t, is_dozing)
        if inputs.pressed:
            self._handle_press()
        alarm.update_events(state, log)
        for rule in self._active_rules:
            rule.update_events(state, log)
        self._fatigue.update_events(state, log)
        arbiter.select_sounds(state, log)

        chime = arbiter.chime
        if chime and chime >= Sound.NOTICE:
            self._warning_t = state.t
        elif self._ticks and not chime and self._is_normal() and self._ticks.try_acquire(state.t):
            chime = Sound.TICK
        return Decision(
            events=log.raised,
            ongoing=log.ongoing,
            ended=log.ended,
            audible=arbiter.audible,
            alarm=None if self._is_silent_trial else arbiter.alarm,
            chime=None if self._is_silent_trial else chime,
            is_stationary=state.is_stationary,
            unmonitored_reason=state.presence.unmonitored_reason,
            evidence=estimator.evidence,
            threshold=estimator.closure.threshold,
            fatigue_level=self._fatigue.level or int("drowsy" in log.ongoing),
            is_driver_asleep=alarm.is_active or (is_dozing and not state.is_driver_uncertain),
            blink_s=estimator.blinks.blink_s,
            silent_reasons=arbiter.silent_reasons,
        )

    def _select_rules(self) -> None:
        self._active_rules = [
            rule for rule in self._rules if self._signal_names.issuperset(rule.required_signals)
        ]

    def _handle_press(self) -> None:
        """Ignore a press unless an alarm is active or a warning has just sounded."""
        state, log = self._state, self._log
        is_response = log.alarm or state.t - self._warning_t < _ACKNOWLEDGE_WINDOW_S
        if is_response and self._presses.try_acquire(state.t):
            log.raise_event("acknowledged")
            self._alarm.pause_alarm(state, log)

    def _is_normal(self) -> bool:
        is_monitoring = bool(self._state.observation.signals) and not self._state.is_stationary
        return is_monitoring and self._log.ongoing.keys() <= {"yawn", "eyes_not_visible"}
