"""Encodes and decodes the MQTT messages. Format 1 may gain fields, and never loses one."""

import json
from datetime import datetime, timezone
from typing import Annotated, Any, Final, Literal

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import replace

from drowsyd.protocol.errors import DrowsydError
from drowsyd.protocol.records import (
    RECORD_TYPES,
    Duration,
    EventRecord,
    Label,
    Name,
    NonNegative,
    Offset,
    Record,
    get_columns,
)

MESSAGE_FORMAT: Final = 1
CLIP_PART_BYTES = 48 * 1024  # 64 kB in base64, so a part delays a new event little on a slow link
_MAX_CLIP_PART_COUNT = 1000
_VALID_YEARS = range(1969, 2200)  # an unset clock starts in 1970, in some time zone
_VALID_SEVERITIES = range(101)
_AwareDatetime = Annotated[datetime, Meta(tz=True)]
# The fields of a record whose type differs between the store and the wire.
_TIME_FIELDS = ("time", "heard_time")
_BOOLEAN_FIELDS = ("clock_set", "ended", "silent", "trial")
_OBJECT_FIELDS: dict[str, Any] = {
    "details": dict[str, Any],
    "settings_values": dict[str, Any] | None,
    "samples": dict[str, list[Offset | None]],
}


class MessageError(DrowsydError):
    """A message does not match the format of its topic."""


class _Envelope(Struct):
    """The fields that every message has."""

    format: Literal[1]
    vehicle: Name


class ClipPart(_Envelope):
    """A byte range of an MP4 file. The times are relative to the start of the clip."""

    episode: Name
    part: Annotated[int, Meta(ge=0)]
    parts: Annotated[int, Meta(ge=1, le=_MAX_CLIP_PART_COUNT)]
    alarm_s: Offset
    onset_s: Offset  # when the eyes shut or the head dropped; negative if before the clip
    length_s: Duration
    data: bytes  # base64 in JSON

    def __post_init__(self) -> None:
        if self.part >= self.parts:
            raise ValueError(f"part must be less than parts, got {self.part} of {self.parts}")


class HealthMessage(_Envelope):
    """The health fields that the depot reads. Release 0.3.0 sends those up to `version`."""

    online: bool
    state: Label = ""
    faults: dict[str, str] = {}
    links: dict[str, str | None] = {}
    speed_kmh: NonNegative | None = None
    version: Label = ""
    blind_reason: Label | None = None
    trial: bool = False
    time: _AwareDatetime | None = None
    clock_set: bool = False
    boot: Label = ""
    boot_uptime_s: Duration | None = None
    connected_s: Duration | None = None
    trip: Label = ""
    standing: bool | None = None
    blind_s: Duration | None = None
    every_s: NonNegative | None = None
    clean: bool | None = None
    fatigue_level: Annotated[int, Meta(ge=0, le=100)] | None = None


def format_timestamp(timestamp: float) -> str:
    """Return the Unix `timestamp` in ISO 8601, in UTC."""
    utc_time = datetime.fromtimestamp(timestamp, timezone.utc)
    return utc_time.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def to_flat_dict(record: Record) -> dict:
    """Return the columns of `record`, with ISO 8601 times, and SQLite's 0 and 1 as booleans."""
    fields = {name: getattr(record, name) for name in get_columns(type(record))}
    for name in _TIME_FIELDS:
        if fields.get(name) is not None:
            fields[name] = format_timestamp(fields[name])
    return fields | {name: bool(fields[name]) for name in _BOOLEAN_FIELDS if name in fields}


def to_json(record: Record) -> dict:
    """Return the content of the message for `record`."""
    fields = to_flat_dict(record)
    fields |= {name: json.loads(fields[name]) for name in _OBJECT_FIELDS if fields.get(name)}
    if isinstance(record, EventRecord):
        fields["severity"] = record.severity
    return fields


def encode_message(content: dict) -> str:
    return json.dumps({"format": MESSAGE_FORMAT, **content})


def _to_timestamp(name: str, value: datetime) -> float:
    if value.year not in _VALID_YEARS:
        raise ValueError(f"{name}: the year {value.year} is outside {_VALID_YEARS}")
    return value.timestamp()


def _to_json_text(name: str, content: dict) -> str:
    if name == "samples":
        times = content.get("t")
        if not times or None in times or any(len(v) != len(times) for v in content.values()):
            raise ValueError("samples must have the times, t, and as many values of each signal")
    return json.dumps(content)


def _build_message_decoder(record_type: type[Record]) -> msgspec.json.Decoder:
    """Derive the struct of a message from that of its record, so that one pass validates it."""
    wire_types = {"time": _AwareDatetime, "heard_time": _AwareDatetime | None, **_OBJECT_FIELDS}
    fields: list[Any] = [
        (field.name, wire_types.get(field.name, field.type))
        + (() if field.required else (field.default,))
        for field in msgspec.structs.fields(record_type)
        if field.name in get_columns(record_type)
    ]
    fields += [("format", Literal[1]), ("severity", Any, None)]
    return msgspec.json.Decoder(msgspec.defstruct("Message", fields, kw_only=True))


_MESSAGE_DECODERS = {
    record_type: _build_message_decoder(record_type) for record_type in RECORD_TYPES.values()
}


def _decode_record(record_type: type[Record], payload: bytes | str) -> Record:
    fields = msgspec.structs.asdict(_MESSAGE_DECODERS[record_type].decode(payload))
    _, severity = fields.pop("format"), fields.pop("severity")
    for name in (*_TIME_FIELDS, *_OBJECT_FIELDS):
        if (value := fields.get(name)) is not None:
            is_time = name in _TIME_FIELDS
            fields[name] = _to_timestamp(name, value) if is_time else _to_json_text(name, value)
    record = record_type(**fields)
    # An invalid severity falls back to the event table, and does not reject the event.
    is_valid = type(severity) is int and severity in _VALID_SEVERITIES
    if is_valid and isinstance(record, EventRecord) and severity != record.severity:
        return replace(record, severity_override=severity)
    return record


def decode_message(topic_suffix: str, payload: bytes | str) -> Record | ClipPart | HealthMessage:
    """Validate and decode `payload`, which arrived on a topic that ends in `topic_suffix`."""
    try:
        if topic_suffix == "clips":
            return msgspec.json.decode(payload, type=ClipPart)
        if topic_suffix == "health":
            return msgspec.json.decode(payload, type=HealthMessage)
        return _decode_record(RECORD_TYPES[topic_suffix], payload)
    except (msgspec.DecodeError, ValueError, RecursionError) as error:
        raise MessageError(f"not a message for the topic {topic_suffix}: {error}") from error
