"""Exports all that the depot holds on one driver, as a zip of JSON files and clips."""

import json
import zipfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import IO, Any

from django.db.models import F, Q, QuerySet

from drowsyd.protocol.dating import DatingSource
from drowsyd.protocol.messages import format_timestamp
from drowsyd_depot.models import (
    Acknowledgement,
    ApiToken,
    AuditLogEntry,
    Dispute,
    Driver,
    Episode,
    Notification,
    ReviewChange,
    Shift,
    Trace,
    TripSegment,
    User,
)
from drowsyd_depot.privacy.mentions import NameMatcher
from drowsyd_depot.privacy.selection import select_rejected_messages, select_vehicle_notifications
from drowsyd_depot.retention.erasure import select_shift_records
from drowsyd_depot.reviews.clips import load_clip
from drowsyd_depot.statistics.segments import get_overlapping_trips

_OMITTED_COLUMNS = {"password", "digest", "hourly_totals"}  # two secrets, and a binary cache
_JSON_COLUMNS = {"details", "samples"}


def _convert_value(column: str, value: Any) -> Any:
    if column in _JSON_COLUMNS:
        return json.loads(value)
    is_time = column.rpartition("_")[2] in ("time", "start", "end")
    return format_timestamp(value) if is_time and isinstance(value, float) else value


def _read_rows(rows: QuerySet) -> Iterator[dict]:
    """Yield every column, so that one that is added later is exported too."""
    for row in rows.order_by("pk").values():
        yield {
            column: _convert_value(column, value)
            for column, value in row.items()
            if column not in _OMITTED_COLUMNS
        }


def _collect_shift_records(shifts: Sequence[Shift]) -> dict[str, list[dict]]:
    tables: dict[str, list[dict]] = {"alarms": [], "events": [], "periods": [], "notifications": []}
    for shift in shifts:
        tables["notifications"] += _read_rows(select_vehicle_notifications(shift))
        trips = get_overlapping_trips(shift.vehicle_id, shift.start, shift.end)
        # An undated trip has no driver, so its records may be those of someone else.
        for trip in trips.exclude(dating_source=DatingSource.UNKNOWN).order_by("start"):
            records, record_time = select_shift_records(trip, shift), F("uptime_s") + trip.boot_time
            tables["alarms"] += _read_rows(records.episodes)
            tables["events"] += _read_rows(records.events.annotate(time=record_time))
            tables["periods"] += _read_rows(records.periods.annotate(time=record_time))
    return tables


def _collect_tables(driver: Driver) -> dict[str, list[dict]]:
    shifts = list(driver.shifts.select_related("vehicle").order_by("start"))
    tables = defaultdict(list, _collect_shift_records(shifts))
    episode_ids, matcher = [row["id"] for row in tables["alarms"]], NameMatcher(driver)
    actors = User(driver=driver).actor_name, ApiToken(driver=driver).actor_name
    names = {shift.vehicle_id: shift.vehicle.name for shift in shifts}
    clip_subjects = [f"alarm {row['id']} of {names[row['vehicle_id']]}" for row in tables["alarms"]]
    querysets = {
        "driver": Driver.objects.filter(id=driver.id),
        "logins": User.objects.filter(driver=driver),
        "tokens": ApiToken.objects.filter(driver=driver),
        "shifts": driver.shifts.annotate(vehicle_name=F("vehicle__name")),
        "roster_history": driver.roster_changes.all(),
        "review_history": ReviewChange.objects.filter(episode__in=episode_ids),
        "disputes": Dispute.objects.filter(driver=driver),
        "acknowledgements": Acknowledgement.objects.filter(episode__in=episode_ids),
        "notifications": Notification.objects.filter(episode__in=episode_ids),
        "totals": TripSegment.objects.filter(driver=driver),
        "rejected_messages": select_rejected_messages(matcher, shifts),
        "audit_log": AuditLogEntry.objects.filter(
            Q(subject__in=[*actors, *clip_subjects]) | Q(user__in=actors)
        ),
    }
    for name, queryset in querysets.items():
        tables[name] += _read_rows(queryset)
    # Only the text, because the rest of such a row can be another driver's data.
    texts = sorted({text for _, _, text in matcher.find_mentions()})
    return tables | {"mentions": [{"text": text} for text in texts]}


def export_driver(driver: Driver, file: IO[bytes]) -> dict[str, int]:
    """Write the zip to `file`. Return the number of shifts, alarms and clips."""
    tables, clip_count = _collect_tables(driver), 0
    tables["traces"] = []
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for episode in Episode.objects.filter(id__in=[row["id"] for row in tables["alarms"]]):
            traces = Trace.objects.filter(vehicle=episode.vehicle_id, episode=episode.uid)
            tables["traces"] += _read_rows(traces)
            if clip := load_clip(episode):
                archive.writestr(f"clips/alarm-{episode.id}.mp4", clip.video, zipfile.ZIP_STORED)
                clip_count += 1
        for name, rows in tables.items():
            lines = (json.dumps(row, ensure_ascii=False, default=str) for row in rows)
            archive.writestr(f"{name}.json", f"[\n{',\n'.join(lines)}\n]\n")
    return {"shift": len(tables["shifts"]), "alarm": len(tables["alarms"]), "clip": clip_count}
