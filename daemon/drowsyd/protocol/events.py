"""The table of event types. The device, the report, the depot and evaluation all read it."""

import enum
import logging
from collections.abc import Mapping
from dataclasses import dataclass, field

STATIONARY = "stationary"  # the silent reason of an event in a vehicle that is not moving


class Sound(enum.IntEnum):
    """In ascending order of priority."""

    TICK = enum.auto()
    READY = enum.auto()
    NOTICE = enum.auto()
    FAULT = enum.auto()
    DROWSY = enum.auto()
    DISTRACTED = enum.auto()
    ALARM = enum.auto()
    SLEEP = enum.auto()
    UNRESPONSIVE = enum.auto()

    @property
    def key(self) -> str:
        """The name of the sound in the `[sounds]` table and in a signals file."""
        return self.name.lower()


class Severity(enum.IntEnum):
    """Messages carry these values, so they never change. The gaps are reserved for new levels."""

    INFO = 10
    NOTICE = 20
    FAULT = 30
    WARNING = 40
    ALARM = 50  # an event of this severity or higher belongs to an episode
    SEVERE_ALARM = 60
    CRITICAL_ALARM = 70


@dataclass(frozen=True, slots=True)
class EventType:
    severity: Severity
    label: str
    sound: Sound | None = None
    peak_signal: str | None = None  # the signal whose maximum is stored with the event
    count_label: str | None = None  # the heading of its total, if the totals count this type

    @property
    def is_counted(self) -> bool:
        """Whether the totals of the report and the depot have a count of this type."""
        return self.count_label is not None

    @property
    def is_reviewed(self) -> bool:
        """Whether it is an alarm, whose episode the depot queues for review."""
        return self.severity >= Severity.ALARM

    @property
    def log_level(self) -> int:
        if self.severity == Severity.FAULT:
            return logging.ERROR
        return logging.WARNING if self.severity >= Severity.WARNING else logging.INFO


EVENT_TYPES = {
    "microsleep": EventType(Severity.ALARM, "Microsleep", Sound.ALARM, "eyes_shut"),
    "nod": EventType(Severity.ALARM, "Nod", Sound.ALARM, "head_down"),
    "sleep": EventType(Severity.SEVERE_ALARM, "Sleep", Sound.SLEEP, "eyes_shut", "Sleep"),
    "unresponsive": EventType(
        Severity.CRITICAL_ALARM, "Unresponsive", Sound.UNRESPONSIVE, "eyes_shut"
    ),
    "drowsy": EventType(Severity.WARNING, "Drowsy", Sound.DROWSY, "drowsy", "Drowsy"),
    "distracted": EventType(Severity.WARNING, "Distracted", Sound.DISTRACTED, None, "Distracted"),
    "yawn": EventType(Severity.INFO, "Yawn", None, "yawning", "Yawns"),
    "driver_not_visible": EventType(Severity.NOTICE, "Driver not visible", Sound.NOTICE),
    "eyes_not_visible": EventType(Severity.NOTICE, "Eyes not visible", Sound.NOTICE),
    "fault": EventType(Severity.FAULT, "Fault", Sound.FAULT, None, "Faults"),
    "recovered": EventType(Severity.INFO, "Recovered", Sound.READY),
    "acknowledged": EventType(Severity.INFO, "Acknowledged"),
}
# The sound of an alarm repeats until its event ends. Every other sound is a chime, played once.
ALARM_TYPES = {
    name: event_type.sound
    for name, event_type in EVENT_TYPES.items()
    if event_type.sound and event_type.severity >= Severity.ALARM
}
WARNING_TYPES = tuple(
    name for name, event_type in EVENT_TYPES.items() if event_type.severity == Severity.WARNING
)
COUNTED_TYPES = tuple(name for name, event_type in EVENT_TYPES.items() if event_type.is_counted)


def get_severity(name: str, has_episode: bool = False) -> int:
    """Return the severity of the type `name`. An unknown type is an alarm if it has an episode."""
    if event_type := EVENT_TYPES.get(name):
        return event_type.severity.value
    return (Severity.ALARM if has_episode else Severity.INFO).value


def get_event_label(name: str) -> str:
    """Return the label of the type `name`, which may come from a newer release."""
    return EVENT_TYPES[name].label if name in EVENT_TYPES else name.replace("_", " ").capitalize()


def is_event_counted(name: str, silent: bool, silent_reason: str | None = None) -> bool:
    """Return whether totals and timelines include an event.

    They exclude only what was silent because the vehicle was stationary, and never a fault.
    Releases up to 0.4.1 store no `silent_reason`; their silent events count as stationary.
    """
    return not silent or name == "fault" or silent_reason not in (None, STATIONARY)


@dataclass(frozen=True, slots=True)
class Event:
    """An event at trip time `t`. Alarms have an `episode` number, from 1 on each trip."""

    t: float
    name: str
    details: Mapping[str, object] = field(default_factory=dict)
    episode: int | None = None

    @property
    def key(self) -> str:
        """Unique among ongoing events. Faults of different parts can be ongoing together."""
        return f"fault {self.details['part']}" if self.name == "fault" else self.name

    @property
    def initial_duration_s(self) -> float:
        """How long the condition had lasted when the event was raised."""
        duration_s = self.details.get("duration_s", 0.0)
        assert isinstance(duration_s, int | float)
        return duration_s

    def get_fields(self) -> dict[str, object]:
        """Return `details`, with `episode` added if it is set."""
        return {**self.details, "episode": self.episode} if self.episode else dict(self.details)

    def to_json(self) -> dict[str, object]:
        return {"t": round(self.t, 3), "event": self.name, **self.get_fields()}

    def __str__(self) -> str:
        fields = (f"{key}={value}" for key, value in self.get_fields().items())
        return "  ".join([self.name, *fields])
