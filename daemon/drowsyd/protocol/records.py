"""One struct for each record. The store, the MQTT messages and the depot all use these.

Field names are SQL columns and JSON keys, so they never change. Times are Unix timestamps, and
nested objects are JSON text, which keeps a record hashable; `messages` converts both for the wire.
The constraints are checked when a message is decoded. A field with a default may be absent from
the messages of an older release.
"""

import hashlib
import json
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from typing import Annotated

from msgspec import Meta, Struct, field

from drowsyd.protocol.events import Severity, get_severity, is_event_counted

Name = Annotated[str, Meta(min_length=1, max_length=200)]
Label = Annotated[str, Meta(max_length=200)]
Duration = Annotated[float, Meta(ge=0, le=1e9)]
Offset = Annotated[float, Meta(ge=-1e9, le=1e9)]
NonNegative = Annotated[float, Meta(ge=0, le=1e12)]


def compute_settings_id(values: Mapping[str, object]) -> str:
    """`values` has the detection settings that differ from their default, by "section.key"."""
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:12]


def parse_silent_reason(details: str) -> str | None:
    """Return `silent_reason` from the JSON text `details`, or None if it is absent or invalid."""
    with suppress(ValueError, TypeError, KeyError):
        if isinstance(reason := json.loads(details)["silent_reason"], str):
            return reason
    return None


class EventRecord(Struct, frozen=True):
    """An event. It is written when it is raised, when it becomes audible, and when it ends."""

    id: Name
    vehicle: Name
    trip: Name
    boot: Name
    uptime_s: Offset
    time: float
    clock_set: bool
    event: Name
    ended: bool
    silent: bool
    duration_s: NonNegative | None
    peak_probability: NonNegative | None
    model: str
    speed_kmh: NonNegative | None
    latitude: Annotated[float, Meta(ge=-90, le=90)] | None
    longitude: Annotated[float, Meta(ge=-180, le=180)] | None
    details: str  # a JSON object
    episode: Name | None = None  # for an alarm, the `id` of the first event of its episode
    heard_time: float | None = None  # when `silent` became false
    settings: Label = ""  # the id of the active settings
    trial: bool = False  # audio.silent_trial was on, so nothing sounded even if `silent` is false
    # The severity in the message, if it differs from this release's table. It is not a column.
    severity_override: int | None = field(default=None, name="severity")

    @property
    def severity(self) -> int:
        """Comparable with `Severity`. A newer release may send a value between its members."""
        if self.severity_override is not None:
            return self.severity_override
        return get_severity(self.event, has_episode=bool(self.episode))

    @property
    def is_alarm(self) -> bool:
        return self.severity >= Severity.ALARM

    @property
    def silent_reason(self) -> str | None:
        return parse_silent_reason(self.details) if self.silent else None

    @property
    def is_counted(self) -> bool:
        return is_event_counted(self.event, self.silent, self.silent_reason)


class CoverageRecord(Struct, frozen=True):
    """About a minute of a trip, starting at `time`. Each second is in exactly one category."""

    vehicle: Name
    trip: Name
    uptime_s: Offset
    time: float
    clock_set: bool
    monitored_s: Duration
    blind_s: Duration
    standing_s: Duration
    settings: Label = ""
    trial: bool = False
    model: str = ""
    # In the first period of a trip, the JSON object from which `settings` is computed.
    settings_values: str | None = None

    @property
    def duration_s(self) -> float:
        return self.monitored_s + self.blind_s + self.standing_s


class TraceRecord(Struct, frozen=True):
    """The signals in the seconds around an alarm. It contains no image data."""

    episode: Name
    vehicle: Name
    time: float  # when the alarm became audible
    clock_set: bool
    samples: str  # a JSON object of equally long lists: `t`, relative to `time`, and each signal


class PartialTraceRecord(TraceRecord, frozen=True):
    """The samples so far. It is stored in case the power fails, and is not sent until then."""


Record = EventRecord | CoverageRecord | TraceRecord
# The name of a record's table is also the suffix of its MQTT topic.
RECORD_TYPES: dict[str, type[Record]] = {
    "events": EventRecord,
    "periods": CoverageRecord,
    "traces": TraceRecord,
}


@cache
def get_columns(record_type: type[Struct]) -> tuple[str, ...]:
    """Return the fields of `record_type` that the store has a column for, in field order."""
    return tuple(name for name in record_type.__struct_fields__ if name != "severity_override")
