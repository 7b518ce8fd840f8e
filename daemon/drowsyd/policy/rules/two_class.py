"""`drowsy`, from the prediction of a two-class model. Its level is always 1."""

import math

from drowsyd.config.schema import Config
from drowsyd.core.timers import EPSILON_S
from drowsyd.policy.driver_state import DriverState
from drowsyd.policy.event_log import EventLog
from drowsyd.policy.filters import HysteresisThreshold
from drowsyd.policy.rules.base import Rule

_MIN_INTERVAL_S = 0.9  # a new prediction warns within a second, and a flickering one no faster


class TwoClassRule(Rule):
    required_signals = ("drowsy",)

    def __init__(self, config: Config) -> None:
        super().__init__(config)
        self._drowsy = HysteresisThreshold(config.thresholds.drowsy, config.thresholds.hysteresis)
        self._warning_t = -math.inf

    def update_events(self, state: DriverState, log: EventLog) -> None:
        if not self._drowsy.update_state(state.observation.signals.get("drowsy", 0.0)):
            log.end_event("drowsy")
            return
        is_repeat = "drowsy" in log.ongoing
        interval_s = self.config.trend.two_class_repeat_s if is_repeat else _MIN_INTERVAL_S
        if state.t - self._warning_t + EPSILON_S >= interval_s:
            self._warning_t = state.t
            raise_event = log.raise_event if is_repeat else log.start_event
            raise_event("drowsy", reason="model", level=1)
