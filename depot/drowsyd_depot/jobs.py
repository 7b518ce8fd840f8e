"""Runs background jobs, and stores each job's current error in the database."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NotRequired, TypedDict, cast

from django.db import Error as DatabaseError
from django.db import connection

from drowsyd.protocol.errors import format_error
from drowsyd.protocol.supervisor import supervise
from drowsyd_depot.models import StateEntry

_KEY_PREFIX = "job: "
_YIELD_S = 0.02  # between two batches, so that other threads can take the database lock
_logger = logging.getLogger(__name__)


class JobState(TypedDict):
    problem: str | None  # the error message
    since: float  # when the job began to fail, or else when it began to work
    failed_since: NotRequired[float]  # after a recovery, when the preceding failure began


def set_job_error(job_name: str, error_message: str | None) -> bool:
    """None clears the error. Return whether the stored value changed."""
    previous = get_job_state(job_name)
    if previous and previous["problem"] == error_message:
        return False
    state = JobState(problem=error_message, since=time.time())
    if previous and previous["problem"]:
        if error_message:
            state["since"] = previous["since"]
        else:
            state["failed_since"] = previous["since"]
    StateEntry.set_value(_KEY_PREFIX + job_name, state)
    return True


def get_job_state(job_name: str) -> JobState | None:
    return StateEntry.get_value(_KEY_PREFIX + job_name)


def get_job_states() -> dict[str, JobState]:
    entries = StateEntry.objects.filter(name__startswith=_KEY_PREFIX).order_by("name")
    return {entry.name.removeprefix(_KEY_PREFIX): cast(JobState, entry.value) for entry in entries}


def get_failing_jobs() -> dict[str, JobState]:
    return {name: state for name, state in get_job_states().items() if state["problem"]}


def clear_job_states() -> None:
    StateEntry.objects.filter(name__startswith=_KEY_PREFIX).delete()


@dataclass
class Job:
    """Calls `function` every `interval_s`, or immediately again if it returns True."""

    name: str  # shown on the pages and by `drowsyd-depot status`
    function: Callable[[], object]
    interval_s: float = 0
    _last_error: str | None = field(default=None, init=False)

    def start_thread(self, stop_event: threading.Event) -> threading.Thread:
        """Run until `stop_event` is set. An exception is recorded, and the job restarts."""

        def run_supervised() -> None:
            supervise(lambda: self._run_loop(stop_event), self._handle_error, stop_event)
            connection.close()

        thread = threading.Thread(target=run_supervised, name=self.name, daemon=True)
        thread.start()
        return thread

    def _run_loop(self, stop_event: threading.Event) -> None:
        while not stop_event.is_set():
            has_more = self.function() is True
            if self._last_error and not stop_event.is_set():
                set_job_error(self.name, None)
                self._last_error = None
            stop_event.wait(_YIELD_S if has_more else self.interval_s)

    def _handle_error(self, error: BaseException) -> None:
        message, has_changed = format_error(error), True
        connection.close()  # the connection itself may have failed
        with suppress(DatabaseError):
            has_changed = set_job_error(self.name, message)
        if has_changed and (message != self._last_error or not isinstance(error, DatabaseError)):
            is_expected = isinstance(error, OSError | DatabaseError)
            _logger.error("%s", message, exc_info=None if is_expected else error)
        self._last_error = message
