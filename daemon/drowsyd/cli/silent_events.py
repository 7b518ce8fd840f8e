"""Adds to each replayed event whether it was silent, and why."""

from collections import deque
from dataclasses import dataclass, replace

from drowsyd.core.step import Step
from drowsyd.protocol.events import Event


@dataclass
class _PendingEvent:
    event: Event
    silent_reason: str | None
    is_resolved: bool
    audible_t: float | None = None

    def add_silence_details(self) -> Event:
        if self.silent_reason is None:
            return self.event
        details = {
            **self.event.details,
            "silent": self.audible_t is None,
            "silent_reason": self.silent_reason,
        }
        if self.audible_t is not None:
            details["heard_t"] = round(self.audible_t, 3)
        return replace(self.event, details=details)


class SilentEventBuffer:
    """Delays a silent event, and all later events, until it becomes audible or ends."""

    def __init__(self) -> None:
        self._queue: deque[_PendingEvent] = deque()
        self._unresolved: dict[str, _PendingEvent] = {}  # by Event.key

    def handle_step(self, step: Step) -> list[Event]:
        """Return the events whose outcome is now known, in the order in which they were raised."""
        decision = step.decision
        if not decision.events and not self._queue:
            return []
        for key, pending in list(self._unresolved.items()):
            if pending.event in decision.audible:
                pending.audible_t = step.t
            if pending.audible_t is not None or decision.ongoing.get(key) != pending.event:
                pending.is_resolved = True
                del self._unresolved[key]
        for event in decision.events:
            silent_reason = step.get_silent_reason(event)
            may_become_audible = bool(silent_reason) and decision.ongoing.get(event.key) == event
            self._queue.append(_PendingEvent(event, silent_reason, not may_become_audible))
            if may_become_audible:
                self._unresolved[event.key] = self._queue[-1]
        events = []
        while self._queue and self._queue[0].is_resolved:
            events.append(self._queue.popleft().add_silence_details())
        return events

    def flush_events(self) -> list[Event]:
        """Return the remaining events. Call this once, at the end of the input."""
        return [pending.add_silence_details() for pending in self._queue]
