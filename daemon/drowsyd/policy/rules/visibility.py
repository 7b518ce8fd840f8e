"""`driver_not_visible` and `eyes_not_visible`: the device cannot monitor, and says so once."""

from drowsyd.config.schema import Config
from drowsyd.core.timers import ConditionTimer, Cooldown
from drowsyd.policy.driver_state import DriverState
from drowsyd.policy.event_log import EventLog
from drowsyd.policy.rules.base import Rule

_GLIMPSE_S = 1.0  # a shorter view of the driver does not restart the timer
# Eyes show through sunglasses now and then, so a second notice needs this much monitoring first.
_REARM_S = 120.0


class DriverVisibilityRule(Rule):
    def __init__(self, config: Config) -> None:
        super().__init__(config)
        self._timer, self._repeat = (
            ConditionTimer(_GLIMPSE_S),
            Cooldown(config.policy.notice_repeat_s),
        )

    def update_events(self, state: DriverState, log: EventLog) -> None:
        timer, reason = self._timer, state.presence.unmonitored_reason
        if reason is None and not timer.is_running:
            return
        timer.update_state(state.dt, reason not in (None, "eyes_hidden"))
        if not timer.is_running:
            log.end_event("driver_not_visible")
        elif (
            timer.has_reached(self.config.policy.driver_not_visible_s)
            and "driver_not_visible" not in log.ongoing
            and self._repeat.try_acquire(state.t)
        ):
            duration_s = round(timer.elapsed_s, 2)
            log.start_event("driver_not_visible", duration_s=duration_s, reason=reason)


class EyeVisibilityRule(Rule):
    required_signals = ("eyes_visible",)

    def __init__(self, config: Config) -> None:
        super().__init__(config)
        self._timer, self._repeat = (
            ConditionTimer(_GLIMPSE_S),
            Cooldown(config.policy.notice_repeat_s),
        )
        self._rearm_s = 0.0  # how long the eyes must still be seen before another notice

    def update_events(self, state: DriverState, log: EventLog) -> None:
        timer = self._timer
        if not state.observation.head:  # DriverVisibilityRule reports that
            if state.is_driver_uncertain:
                timer.reset()
                self._rearm_s = 0.0
                log.end_event("eyes_not_visible")
            return
        if state.estimator.are_eyes_seen and not timer.is_running:
            self._rearm_s -= state.dt
            return
        timer.update_state(state.dt, not state.estimator.are_eyes_seen)
        if not timer.is_running:
            log.end_event("eyes_not_visible")
        elif timer.has_reached(self.config.policy.eyes_not_visible_s):
            if self._rearm_s > 0:
                self._rearm_s = _REARM_S
            elif self._repeat.try_acquire(state.t):
                self._rearm_s = _REARM_S
                log.start_event("eyes_not_visible", duration_s=round(timer.elapsed_s, 2))
