"""Supervised background threads. Detection never waits for a worker, and survives its failure."""

import logging
import math
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import ClassVar

from drowsyd.protocol.errors import DrowsydError, format_error
from drowsyd.protocol.supervisor import supervise

log = logging.getLogger(__name__)
_RECOVERY_S = 3.0  # a crash stops being a fault if it does not recur within this time
_SHUTDOWN_TIMEOUT_S = 0.9  # for all workers together; the service must stop within 2 s


class Worker(ABC):
    """Runs `run_loop` on its own thread until it is stopped, and restarts it after any failure.

    `problem` describes an expected external failure, such as an unreachable broker. It is a
    `fault`, which the driver hears, only if `is_essential` is true. An exception that is not in
    `expected_errors` is a bug: it is logged, and is always a `fault`.
    """

    name: ClassVar[str]
    is_essential: ClassVar[bool] = False
    expected_errors: ClassVar[tuple[type[Exception], ...]] = (OSError, DrowsydError)

    def __init__(self) -> None:
        self.problem: str | None = None
        self.stop_event = threading.Event()
        self._last_crash: tuple[str, float] = "", -math.inf  # its message and monotonic time
        self._thread = threading.Thread(target=self._run_supervised, name=self.name, daemon=True)

    @abstractmethod
    def run_loop(self) -> None:
        """Run until `stop_event` is set."""

    @property
    def fault(self) -> str | None:
        message, crash_time = self._last_crash
        if message and time.monotonic() - crash_time < _RECOVERY_S:
            return message
        return self.problem if self.is_essential else None

    def report_crash(self, error: BaseException) -> None:
        """Report `error` as a fault. Its traceback is not logged again while it recurs."""
        message = f"crashed with {type(error).__name__}: {format_error(error)}"
        if message != self.fault:
            log.error("%s %s", self.name, message, exc_info=error)
        self._last_crash = message, time.monotonic()

    def _run_supervised(self) -> None:
        supervise(self.run_loop, self._handle_error, self.stop_event)

    def _handle_error(self, error: BaseException) -> None:
        if isinstance(error, self.expected_errors):
            self.problem = format_error(error)
        else:
            self.report_crash(error)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self.stop_event.set()

    def join(self, timeout_s: float) -> None:
        self._thread.join(max(timeout_s, 0))


@contextmanager
def run_workers(
    workers: Sequence[Worker], shutdown_timeout_s: float = _SHUTDOWN_TIMEOUT_S
) -> Iterator[None]:
    """Start `workers`, and stop them on exit. Abandon any that outlasts `shutdown_timeout_s`."""
    for worker in workers:
        worker.start()
    try:
        yield
    finally:
        deadline = time.monotonic() + shutdown_timeout_s
        for worker in workers:
            worker.stop()
        for worker in workers:
            worker.join(deadline - time.monotonic())
