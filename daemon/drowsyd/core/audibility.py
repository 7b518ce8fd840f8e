"""Follows whether the driver could really hear each event, given the state of the speaker."""

from drowsyd.core.step import SPEAKER_FAULT, Step
from drowsyd.protocol.events import ALARM_TYPES, Event


class AudibilityTracker:
    """Reports the changes after an event was raised. `Step.get_silent_reason` gives the start."""

    def __init__(self) -> None:
        self._blocked_alarms: list[Event] = []  # sounded by the policy, on a failed speaker

    def handle_step(self, step: Step) -> list[tuple[Event, str | None]]:
        """Return each earlier event whose audibility changes, with its new silent reason.

        The reason is None if the event has become audible.
        """
        decision, changes = step.decision, list[tuple[Event, str | None]]()
        blocked = [item for item in self._blocked_alarms if decision.ongoing.get(item.key) is item]
        if decision.alarm and not step.has_speaker_fault:
            changes, blocked = [(event, None) for event in blocked], []
        for event in decision.audible:
            reason = step.get_silent_reason(event)
            if reason == SPEAKER_FAULT and event.name in ALARM_TYPES:
                blocked.append(event)
            if event not in decision.events:
                changes.append((event, reason))
        self._blocked_alarms = blocked
        return changes
