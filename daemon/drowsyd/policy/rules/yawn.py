"""`yawn`, which makes no sound but counts toward the fatigue level."""

import math

from drowsyd.policy.driver_state import DriverState
from drowsyd.policy.event_log import EventLog
from drowsyd.policy.rules.base import Rule

_MIN_GAP_S = 2.0  # a mouth that opens again sooner is still in the same yawn


class YawnRule(Rule):
    required_signals = ("yawning",)
    _yawn_t = -math.inf

    def update_events(self, state: DriverState, log: EventLog) -> None:
        yawns = state.estimator.yawns
        if not (yawns.yawn_s or log.ongoing):
            return
        if yawns.yawn_s is not None and state.t - self._yawn_t >= _MIN_GAP_S:
            log.start_event("yawn", duration_s=round(yawns.yawn_s, 2))
        elif not yawns.is_yawning:
            log.end_event("yawn")
        if "yawn" in log.ongoing:
            self._yawn_t = state.t
