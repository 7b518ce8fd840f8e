"""Saves trips, events, coverage periods, traces and clips."""

import json
from collections.abc import Mapping, Sequence

from django.db import connection

from drowsyd.protocol.dating import DatingSource, TripTimeSpan
from drowsyd.protocol.episodes import FORMAT_1_ALARM_TYPES
from drowsyd.protocol.events import STATIONARY
from drowsyd.protocol.messages import ClipPart
from drowsyd.protocol.records import CoverageRecord, EventRecord, TraceRecord, compute_settings_id
from drowsyd_depot import models
from drowsyd_depot.database.bulk import build_overwrite_clause, select_by_key_pairs, upsert_rows
from drowsyd_depot.models import Trip, Vehicle

type _TripKey = tuple[int, str]  # a vehicle's id and a trip's uid

_SPAN_COLUMNS = ("dating_source", "boot_time", "first_uptime_s", "last_uptime_s")
_CLIP_COLUMNS = ("part", "parts", "alarm_s", "onset_s", "length_s", "data")
# Each column changes in one direction only, so the order of messages does not affect the result.
_EVENT_SET_CLAUSE = f"""
    duration_s = CASE WHEN old.ended THEN old.duration_s ELSE excluded.duration_s END,
    ended = old.ended OR excluded.ended,
    silent = old.silent AND excluded.silent,
    silent_reason = COALESCE(
        NULLIF(old.silent_reason, '{STATIONARY}'), excluded.silent_reason, old.silent_reason
    ),
    audible_uptime_s = COALESCE(old.audible_uptime_s, excluded.audible_uptime_s)
"""


def _load_trips(keys: set[_TripKey]) -> tuple[dict[_TripKey, TripTimeSpan], dict[_TripKey, int]]:
    """Return a span for each of `keys`, and the ids of the trips that exist."""
    spans, trip_ids = {}, {}
    columns = ", ".join(("vehicle_id", "uid", "id", *_SPAN_COLUMNS))
    for row in select_by_key_pairs(Trip, columns, "vehicle_id, uid", keys):
        trip_ids[row[:2]], spans[row[:2]] = row[2], TripTimeSpan(*row[3:])
    return spans | {key: TripTimeSpan() for key in keys - spans.keys()}, trip_ids


def _date_spans_from_health(spans: Mapping[_TripKey, TripTimeSpan]) -> None:
    """Date the trips without a set clock by the arrival times of their health messages."""
    if ids := {key[0] for key, span in spans.items() if span.source != DatingSource.BY_CLOCK}:
        rows = Vehicle.objects.filter(id__in=ids).values_list("id", "health", "boot_time")
        for vehicle_id, health, boot_time in rows:
            if boot_time is not None and (span := spans.get((vehicle_id, health.get("trip")))):
                span.update_estimate(DatingSource.BY_ARRIVAL, boot_time)


def _save_trips(spans: Mapping[_TripKey, TripTimeSpan], now: float) -> None:
    """Upsert the trips, and mark them stale."""
    rows = [
        {
            "vehicle_id": vehicle_id,
            "uid": uid,
            "dating_source": int(span.source),
            "boot_time": span.boot_time,
            "first_uptime_s": span.first_s,
            "last_uptime_s": span.last_s,
            "start": span.boot_time + span.first_s,
            "end": span.boot_time + span.last_s,
            "stale_since": now,
        }
        for (vehicle_id, uid), span in spans.items()
    ]
    set_clause = build_overwrite_clause((*_SPAN_COLUMNS, "start", "end"))
    set_clause += ", stale_since = COALESCE(old.stale_since, excluded.stale_since)"
    upsert_rows(Trip, "vehicle_id, uid", rows, set_clause)


def _extend_trips(spans: Mapping[int, TripTimeSpan], now: float) -> None:
    """A faster `_save_trips` for existing trips, by id, whose start has not changed."""
    with connection.cursor() as cursor:
        cursor.executemany(
            f'UPDATE {Trip._meta.db_table} SET last_uptime_s = %s, "end" = %s, '
            "stale_since = COALESCE(stale_since, %s) WHERE id = %s",
            [(span.last_s, span.boot_time + span.last_s, now, key) for key, span in spans.items()],
        )


def _get_start(span: TripTimeSpan) -> tuple:
    return span.source, span.boot_time, span.first_s


def _build_event_row(event: EventRecord, trip_id: int) -> dict:
    episode_uid = None
    # Release 0.3.0 sends no episode id. An alarm of any later type without one is its own episode.
    is_grouped_by_depot = not event.episode and event.event in FORMAT_1_ALARM_TYPES
    if event.is_alarm and not is_grouped_by_depot:
        episode_uid = event.episode or event.id
    # If the clock was set between `time` and `heard_time`, their difference is meaningless.
    delay_s = event.heard_time - event.time if event.heard_time else 0
    return {
        "trip_id": trip_id,
        "uid": event.id,
        "name": event.event,
        "severity_override": event.severity_override,
        "uptime_s": event.uptime_s,
        "episode": episode_uid,
        "is_grouped_by_depot": is_grouped_by_depot,
        "ended": event.ended,
        "silent": event.silent,
        "silent_reason": event.silent_reason,
        "trial": event.trial,
        "audible_uptime_s": event.uptime_s + delay_s if 0 < delay_s < 86400 else None,
        "duration_s": event.duration_s,
        "speed_kmh": event.speed_kmh,
        "latitude": event.latitude,
        "longitude": event.longitude,
        "settings": event.settings,
        "model": event.model,
        "details": event.details,
    }


def _build_period_row(period: CoverageRecord, trip_id: int) -> dict:
    return {
        "trip_id": trip_id,
        "uptime_s": period.uptime_s,
        "monitored_s": period.monitored_s,
        "blind_s": period.blind_s,
        "standing_s": period.standing_s,
        "settings": period.settings,
        "trial": period.trial,
        "model": period.model,
    }


def _save_settings_snapshots(periods: Sequence[CoverageRecord]) -> None:
    """All vehicles share a snapshot, so one whose values do not hash to its id is ignored."""
    snapshots = {
        period.settings: period.settings_values
        for period in periods
        if period.settings_values
        and compute_settings_id(json.loads(period.settings_values)) == period.settings
    }
    # The order prevents a deadlock between workers.
    rows = [{"settings_id": key, "values": snapshots[key]} for key in sorted(snapshots)]
    upsert_rows(models.SettingsSnapshot, "settings_id", rows)


def save_records(
    events: Sequence[EventRecord],
    periods: Sequence[CoverageRecord],
    vehicle_ids: Mapping[str, int],
    now: float,
    is_live: bool = True,
) -> set[tuple[int, str | None]]:
    """Return the keys of the affected episodes, for `update_episodes`."""

    def get_key(record: EventRecord | CoverageRecord) -> _TripKey:
        return vehicle_ids[record.vehicle], record.trip

    spans, trip_ids = _load_trips({*map(get_key, events), *map(get_key, periods)})
    old_starts = {key: _get_start(spans[key]) for key in trip_ids}
    events = [spans[get_key(event)].add_record(event, now, is_live) for event in events]
    periods = [spans[get_key(period)].add_record(period, now, is_live) for period in periods]
    _date_spans_from_health(spans)
    changed = {key: span for key, span in spans.items() if _get_start(span) != old_starts.get(key)}
    _save_trips(changed, now)
    _extend_trips({trip_ids[key]: spans[key] for key in trip_ids if key not in changed}, now)
    trip_ids |= _load_trips(spans.keys() - trip_ids.keys())[1]
    period_rows = [_build_period_row(period, trip_ids[get_key(period)]) for period in periods]
    upsert_rows(models.CoveragePeriod, "trip_id, uptime_s", period_rows)
    _save_settings_snapshots(periods)
    event_rows = [_build_event_row(event, trip_ids[get_key(event)]) for event in events]
    upsert_rows(models.Event, "trip_id, uid", event_rows, _EVENT_SET_CLAUSE)
    return {
        (row["trip_id"], row["episode"])
        for row in event_rows
        if row["episode"] or row["is_grouped_by_depot"]
    }


def save_attachments(
    traces: Sequence[TraceRecord],
    clip_parts: Sequence[ClipPart],
    vehicle_ids: Mapping[str, int],
    now: float,
) -> None:
    def build_row(message: TraceRecord | ClipPart, columns: Sequence[str]) -> dict:
        row = {"vehicle_id": vehicle_ids[message.vehicle], "received_time": now}
        return row | {name: getattr(message, name) for name in ("episode", *columns)}

    trace_rows = [build_row(trace, ("samples",)) for trace in traces]
    upsert_rows(models.Trace, "vehicle_id, episode", trace_rows)
    clip_rows = [build_row(part, _CLIP_COLUMNS) for part in clip_parts]
    upsert_rows(models.ClipPart, "vehicle_id, episode, part", clip_rows)
