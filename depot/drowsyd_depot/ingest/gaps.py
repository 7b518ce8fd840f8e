"""Tracks which records of each device are committed, and finds those that must be sent again."""

import json
from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress

import msgspec

from drowsyd.protocol.delivery import (
    Checkpoint,
    ResendRequest,
    SequenceRange,
    StreamPosition,
    find_missing_ranges,
    merge_ranges,
)
from drowsyd_depot.database.bulk import build_overwrite_clause, select_by_key_pairs, upsert_rows
from drowsyd_depot.models import ReceivedStream, Vehicle

type _StreamKey = tuple[int, str]  # a vehicle's id and a stream's uid

_MAX_RANGE_COUNT = 200  # later ranges are dropped, so those records are requested again


class DeliveryFields(msgspec.Struct):
    """The fields of a message that gap repair reads. Releases up to 0.4.1 send neither."""

    position: StreamPosition | None = None
    checkpoint: Checkpoint | None = None


_FIELDS_DECODER = msgspec.json.Decoder(DeliveryFields)
_RANGES_DECODER = msgspec.json.Decoder(list[SequenceRange])


def parse_delivery_fields(payload: bytes) -> DeliveryFields:
    """This also reads an invalid record, which would otherwise be requested for ever."""
    with suppress(ValueError, RecursionError):
        try:
            return _FIELDS_DECODER.decode(payload)
        except ValueError:  # unlike msgspec, the json module accepts NaN and lone surrogates
            return msgspec.convert(json.loads(payload), DeliveryFields)
    return DeliveryFields()


def _load_streams(keys: Iterable[_StreamKey]) -> dict[_StreamKey, tuple[list, float]]:
    """Return the ranges and the `advanced_time` of each stream that exists."""
    columns = "vehicle_id, uid, ranges, advanced_time"
    rows = select_by_key_pairs(ReceivedStream, columns, "vehicle_id, uid", keys)
    return {row[:2]: (_RANGES_DECODER.decode(row[2]), row[3]) for row in rows}


def save_positions(
    positions: Iterable[tuple[str, StreamPosition | None]],
    vehicle_ids: Mapping[str, int],
    now: float,
) -> None:
    """Call this in the transaction that saves the messages. Each position follows its vehicle."""
    new_ranges = defaultdict(list)
    for vehicle, position in positions:
        if position and vehicle in vehicle_ids:
            key = vehicle_ids[vehicle], position.stream
            new_ranges[key].append((position.previous, position.sequence))
    streams, rows = _load_streams(new_ranges), []
    for (vehicle_id, uid), additions in new_ranges.items():
        old_ranges, advanced_time = streams.get((vehicle_id, uid), ([], now))
        ranges = merge_ranges(old_ranges + additions)[:_MAX_RANGE_COUNT]
        has_advanced = ranges[:1] != old_ranges[:1] and ranges[0][0] == 0
        rows.append(
            {
                "vehicle_id": vehicle_id,
                "uid": uid,
                "ranges": msgspec.json.encode(ranges).decode(),
                "advanced_time": now if has_advanced else advanced_time,
            }
        )
    set_clause = build_overwrite_clause(("ranges", "advanced_time"))
    upsert_rows(ReceivedStream, "vehicle_id, uid", rows, set_clause)


def build_resend_requests(
    checkpoints: Mapping[str, Checkpoint], max_advanced_time: float
) -> dict[str, ResendRequest]:
    """Return a request for each vehicle whose checkpoint includes records that are not committed.

    A stream that has advanced after `max_advanced_time` is omitted.
    """
    vehicle_ids = dict(Vehicle.objects.filter(name__in=checkpoints).values_list("name", "id"))
    streams = _load_streams(
        (vehicle_id, uid)
        for name, vehicle_id in vehicle_ids.items()
        for uid in checkpoints[name].sent
    )
    requests = {}
    for name, checkpoint in checkpoints.items():
        missing: dict[str, list[SequenceRange]] = {}
        for uid, sent in checkpoint.sent.items():
            ranges, advanced_time = streams.get((vehicle_ids.get(name, 0), uid), ([], 0))
            if advanced_time <= max_advanced_time and (gaps := find_missing_ranges(ranges, sent)):
                missing[uid] = gaps
        if missing:
            requests[name] = ResendRequest(checkpoint.attempt, missing)
    return requests
