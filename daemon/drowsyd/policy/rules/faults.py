"""`fault` and `recovered`: a part of the device has failed, or works again."""

from drowsyd.config.schema import Config
from drowsyd.policy.driver_state import DriverState
from drowsyd.policy.event_log import EventLog
from drowsyd.policy.rules.base import Rule

_RECOVERY_S = 1.0  # a part must work this long, so that an intermittent failure is one fault


class FaultRule(Rule):
    def __init__(self, config: Config) -> None:
        super().__init__(config)
        self._failure_times: dict[str, float] = {}

    def update_events(self, state: DriverState, log: EventLog) -> None:
        if not (state.inputs.faults or self._failure_times):
            return
        for part, cause in state.inputs.faults.items():
            if part not in self._failure_times:
                log.start_event("fault", part=part, cause=cause)
            self._failure_times[part] = state.t
        for part, failure_t in list(self._failure_times.items()):
            if state.t - failure_t >= _RECOVERY_S:
                del self._failure_times[part]
                log.end_event(f"fault {part}")
                log.raise_event("recovered", part=part)
