"""The stream of `watch` messages to one client: events, their changes, and optionally signals."""

import json
import select
import socket
import threading
import time

from drowsyd.core.audibility import AudibilityTracker
from drowsyd.core.step import Step
from drowsyd.outputs.base import BoundedQueue
from drowsyd.protocol.events import Event
from drowsyd.store.signals_file import COLUMNS, build_signals_row

WATCH_FORMAT = 1
_MAX_QUEUE_SIZE = 1000  # beyond this, messages are dropped and the client gets a `lost` message
_MAX_SIGNALS_QUEUE_SIZE = 300  # signals are dropped earlier, to reserve space for events
_POLL_INTERVAL_S = 0.25


def _build_message(message_type: str, event: Event, step: Step) -> dict:
    """`t` is the time of `step`, which for `heard` and `end` is later than that of `event`."""
    times = {"t": round(step.t, 3), "time": round(time.time(), 3)}
    message = {"type": message_type, **event.to_json(), **times}
    if message_type == "event":
        silent_reason = step.get_silent_reason(event)
        message["ongoing"] = step.decision.ongoing.get(event.key) is event
        message["silent"] = bool(silent_reason)
        message["silent_reason"] = silent_reason
    else:
        message["duration_s"] = round(event.initial_duration_s + step.t - event.t, 2)
    return message


class Subscription:
    def __init__(self, with_signals: bool) -> None:
        self._with_signals, self._audibility = with_signals, AudibilityTracker()
        self._messages: BoundedQueue[dict] = BoundedQueue(_MAX_QUEUE_SIZE)

    def handle_step(self, step: Step) -> None:
        """Queue the messages for `step`. The main loop calls this, so it never blocks."""
        if self._with_signals:
            row = dict(zip(COLUMNS, build_signals_row(step), strict=True))
            message = {"type": "signals", **row, "faults": step.inputs.faults}
            self._messages.put(message, _MAX_SIGNALS_QUEUE_SIZE)
        for event in step.decision.ended:
            self._messages.put(_build_message("end", event, step))
        for event in step.events:
            self._messages.put(_build_message("event", event, step))
        for event, silent_reason in self._audibility.handle_step(step):
            if not silent_reason:
                self._messages.put(_build_message("heard", event, step))

    def end_ongoing_events(self, last_step: Step) -> None:
        for event in last_step.decision.ongoing.values():
            self._messages.put(_build_message("end", event, last_step))

    def stream_messages(self, connection: socket.socket, stop_event: threading.Event) -> None:
        """Write to `connection` until the client disconnects or `stop_event` is set."""

        def send_message(message: dict) -> None:
            connection.sendall(f"{json.dumps({**message, 'format': WATCH_FORMAT})}\n".encode())

        # With an empty event mask, poll reports a disconnect but not a half-close by the client.
        disconnect_poller, reported_drop_count = select.poll(), 0
        disconnect_poller.register(connection, 0)
        is_last = False
        while not (is_last or disconnect_poller.poll(0)):
            is_last = stop_event.is_set()
            for message in self._messages.drain(0 if is_last else _POLL_INTERVAL_S):
                send_message(message)
            if (drop_count := self._messages.dropped_count) > reported_drop_count:
                send_message({"type": "lost", "messages": drop_count - reported_drop_count})
                reported_drop_count = drop_count
