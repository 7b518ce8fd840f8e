"""Writes events and the daemon's log to the terminal, or under systemd to the journal."""

import json
import logging
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial

from drowsyd.core.step import Step
from drowsyd.outputs.base import BoundedQueue, Output, OutputContext
from drowsyd.protocol.events import EVENT_TYPES, Event

_MAX_QUEUED_LINE_COUNT = 10_000  # in case the pipe or the journal blocks
_POLL_INTERVAL_S = 0.2
# syslog priorities. An event is at least a "notice", one level above the daemon's info messages.
_PRIORITIES = {logging.ERROR: 3, logging.WARNING: 4, logging.INFO: 6}
_NOTICE_PRIORITY = 5


def add_silent_reason(event: Event, step: Step) -> Event:
    """Return `event`, which was raised at `step`, with the detail `silent_reason` if it has one."""
    reason = step.get_silent_reason(event)
    return replace(event, details={**event.details, "silent_reason": reason}) if reason else event


def print_event(source: str, event: Event, as_json: bool) -> None:
    if as_json:
        line = json.dumps({"source": source, **event.to_json()})
    else:
        erase_progress_bar = "\r\x1b[K" if sys.stdout.isatty() else ""
        line = f"{erase_progress_bar}{source}  {event.t:7.2f} s  {event}"
    print(line, flush=True)


def _send_to_journal(text: str, priority: int, **fields: str) -> None:
    from systemd import journal

    journal.send(text, PRIORITY=priority, SYSLOG_IDENTIFIER="drowsyd", **fields)


class _ForwardingHandler(logging.Handler):
    def __init__(self, forward: Callable[[str, int], None]) -> None:
        super().__init__()
        self._forward = forward

    def emit(self, record: logging.LogRecord) -> None:
        self._forward(self.format(record), record.levelno)


class JournalOutput(Output):
    """Persists across reloads. While it runs, all of drowsyd's logging goes through its thread."""

    name = "journal"

    def __init__(self, context: OutputContext, as_json: bool) -> None:
        super().__init__(context)
        self._as_json = as_json
        self._pending_writes: BoundedQueue[Callable[[], None]] = BoundedQueue(
            _MAX_QUEUED_LINE_COUNT
        )
        self._handler = _ForwardingHandler(
            lambda *line: self._pending_writes.put(partial(self._write_log, *line))
        )

    def start(self) -> None:
        logger = logging.getLogger("drowsyd")
        logger.setLevel(logging.INFO)
        logger.addHandler(self._handler)
        super().start()

    def stop(self) -> None:
        logging.getLogger("drowsyd").removeHandler(self._handler)
        super().stop()

    def handle_step(self, step: Step) -> None:
        for event in step.events:
            source = self.context.get_status().camera
            self._pending_writes.put(
                partial(self._write_event, source, add_silent_reason(event, step))
            )

    def run_loop(self) -> None:
        while True:
            is_last = self.stop_event.is_set()
            for write in self._pending_writes.drain(0 if is_last else _POLL_INTERVAL_S):
                with suppress(OSError):  # a full disk or a closed pipe must not raise a fault
                    write()
            if is_last:
                return

    def _write_event(self, source: str, event: Event) -> None:
        if not self.context.is_service:
            print_event(source, event, self._as_json)
            return
        fields = {"source": source, **event.to_json()}
        _send_to_journal(
            str(event),
            min(_PRIORITIES[EVENT_TYPES[event.name].log_level], _NOTICE_PRIORITY),
            **{f"DROWSYD_{key.upper()}": str(value) for key, value in fields.items()},
        )

    def _write_log(self, text: str, level: int) -> None:
        if self.context.is_service:
            _send_to_journal(text, _PRIORITIES[level])
        else:
            print(f"drowsyd: {text}", file=sys.stderr)
