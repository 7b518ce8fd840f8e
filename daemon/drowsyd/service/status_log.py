"""Logs each change of the clock, the processing rate and the links once."""

import logging
import time
from collections import defaultdict

from drowsyd.core.status import Status
from drowsyd.core.timers import Cooldown

log = logging.getLogger(__name__)
_MIN_CLOCK_JUMP_S = 60.0
_MIN_LOG_INTERVAL_S = 60.0  # for each subject, so that a flapping link cannot fill the journal


class StatusLogger:
    def __init__(self) -> None:
        self._clock_offset_s = time.time() - time.monotonic()
        self._last_logged: dict[str, object] = {}
        self._cooldowns: dict[str, Cooldown] = defaultdict(lambda: Cooldown(_MIN_LOG_INTERVAL_S))

    def _has_changed(self, subject: str, problem: object) -> bool:
        if (problem or None) == self._last_logged.get(subject):
            return False
        if is_due := self._cooldowns[subject].try_acquire(time.monotonic()):
            self._last_logged[subject] = problem or None
        return is_due

    def log_changes(self, status: Status) -> None:
        # Detection does not use the wall clock, but the timestamps in the log do.
        previous_offset_s, self._clock_offset_s = (
            self._clock_offset_s,
            time.time() - time.monotonic(),
        )
        if abs(jump_s := self._clock_offset_s - previous_offset_s) > _MIN_CLOCK_JUMP_S:
            log.info("the clock jumped by %+.0f s; detection is not affected", jump_s)
        if self._has_changed("board", status.behind):
            if status.behind:
                message = "the board cannot keep up, so it analyses %g fps; times stay in seconds"
                log.error(message, status.rate_fps)
            else:
                log.info("the board keeps up again")
        problems = {**status.links, "camera rate": status.camera_notes.get("rate")}
        for name, problem in problems.items():
            if self._has_changed(name, problem):
                level = logging.ERROR if problem else logging.INFO
                log.log(level, "%s: %s", name, problem or "works again")
