"""Holds the events that the rules raise and end, and groups alarms into episodes."""

from collections.abc import Mapping

from drowsyd.protocol.events import ALARM_TYPES, Event, Sound

# A driver whose eyes shut again this soon has not woken, so the next alarm is in the same episode.
_EPISODE_GAP_S = 2.0


class EventLog:
    def __init__(self) -> None:
        # Each change makes a new mapping, so that decisions can share it between threads.
        self.ongoing: Mapping[str, Event] = {}
        self.raised: tuple[Event, ...] = ()  # at this step
        self.ended: tuple[Event, ...] = ()
        self.repeated: tuple[Event, ...] = ()  # ongoing events that chime again at this step
        self.muted: dict[str, str] = {}  # why a rule keeps an event silent, by its key
        self.alarm: Sound | None = None  # the most urgent of the ongoing alarms
        self._t = self._alarm_t = 0.0
        self.episode_count, self.is_in_episode = 0, False

    def begin_step(self, t: float, is_dozing: bool) -> None:
        """`is_dozing` keeps the episode open while another alarm may follow."""
        self._t, self.raised, self.ended, self.repeated = t, (), (), ()
        if self.alarm:
            self._alarm_t = t
        elif t - self._alarm_t > _EPISODE_GAP_S and not is_dozing:
            self.is_in_episode = False

    def raise_event(self, name: str, **details: object) -> Event:
        """Raise an event that has no duration."""
        if name in ALARM_TYPES and not self.is_in_episode:
            self.episode_count, self.is_in_episode = self.episode_count + 1, True
        event = Event(self._t, name, details, self.episode_count if name in ALARM_TYPES else None)
        self.raised += (event,)
        return event

    def start_event(self, name: str, **details: object) -> None:
        """Raise an event that lasts until `end_event` is called with its key."""
        event = self.raise_event(name, **details)
        self._set_ongoing({**self.ongoing, event.key: event})

    def repeat_chime(self, key: str) -> None:
        self.repeated += (self.ongoing[key],)

    def end_event(self, key: str) -> None:
        if key in self.ongoing:
            ongoing = dict(self.ongoing)
            self.ended += (ongoing.pop(key),)
            self._set_ongoing(ongoing)

    def _set_ongoing(self, ongoing: Mapping[str, Event]) -> None:
        self.ongoing = ongoing
        self.alarm = max((ALARM_TYPES[key] for key in ongoing if key in ALARM_TYPES), default=None)
