"""Queues the notifications of an episode: its start, escalations, end and verdict."""

import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from django.conf import settings as django_settings
from django.dispatch import receiver

from drowsyd.protocol.events import get_severity
from drowsyd_depot.config import Settings
from drowsyd_depot.database.bulk import select_by_key_pairs
from drowsyd_depot.models import Episode, Event, Notification, Shift
from drowsyd_depot.notifications.channels import get_channel_types
from drowsyd_depot.notifications.outbox import NewNotification, insert_notifications
from drowsyd_depot.reviews.verdicts import review_saved


class _Alarm(NamedTuple):
    uptime_s: float
    severity: int
    name: str


def _exclude_erased(rows: list[dict]) -> list[dict]:
    """Remove the episodes within an erased driver's shift, which are about to be deleted."""
    tombstones = Shift.objects.filter(
        driver=None,
        vehicle__in={row["vehicle_id"] for row in rows},
        end__gt=min((row["time"] for row in rows), default=0),
    ).values_list("vehicle", "start", "end")
    return [
        row
        for row in rows
        if not any(
            vehicle_id == row["vehicle_id"] and start <= row["time"] < end
            for vehicle_id, start, end in tombstones
        )
    ]


def _load_alarms(rows: Sequence[dict]) -> dict[tuple[int, str], list[_Alarm]]:
    """Return the events of each episode in order of time, by (trip id, uid)."""
    columns = "trip_id, episode, uptime_s, severity_override, name"
    keys = [(row["trip_id"], row["uid"]) for row in rows]
    alarms = defaultdict(list)
    for trip_id, uid, uptime_s, override, name in select_by_key_pairs(
        Event, columns, "trip_id, episode", keys
    ):
        severity = override or get_severity(name, has_episode=True)
        alarms[trip_id, uid].append(_Alarm(uptime_s, severity, name))
    return {key: sorted(episode_alarms) for key, episode_alarms in alarms.items()}


def _generate_notifications(
    row: dict, episode_id: int, alarms: Sequence[_Alarm]
) -> Iterator[NewNotification]:
    """Yield every notification that the episode `row` has caused so far, in order."""
    uid, boot_time = row["uid"], row["time"] - row["uptime_s"]
    start = NewNotification("alarm", uid, row["vehicle_id"], row["time"], episode_id)
    yield start
    if not alarms:
        return
    worst = alarms[0]
    for alarm in alarms[1:]:
        if alarm.severity > worst.severity:
            yield start._replace(
                kind="escalation",
                key=f"{uid} escalation {alarm.severity}",
                time=max(boot_time + alarm.uptime_s, start.time),
                cause=f"after {worst.name}",
                event=alarm.name,
                level=alarm.severity,
            )
            worst = alarm
    if row["ended"]:
        # An episode resumes if the eyes soon shut again. It then ends again, with more events.
        yield start._replace(
            kind="end",
            key=f"{uid} end {len(alarms)}",
            time=max(start.time + (row["duration_s"] or 0), boot_time + alarms[-1].uptime_s),
            cause="the alarm has ended",
            level=len(alarms),
        )


def enqueue_alarm_notifications(
    episode_rows: Sequence[dict], now: float, settings: Settings
) -> None:
    """Queue the notifications of `episode_rows` that are new, unless silent or trial."""
    if not (channel_types := get_channel_types(settings)):
        return
    rows = _exclude_erased([row for row in episode_rows if not (row["silent"] or row["trial"])])
    keys = [(row["vehicle_id"], row["uid"]) for row in rows]
    episodes = select_by_key_pairs(Episode, "vehicle_id, uid, id", "vehicle_id, uid", keys)
    episode_ids = {(vehicle_id, uid): episode_id for vehicle_id, uid, episode_id in episodes}
    # The uid of an episode of release 0.3.0 can change, so keys alone do not prevent duplicates.
    queued_levels: dict[tuple[int, str], int] = {}
    queued = Notification.objects.filter(episode__in=episode_ids.values()).order_by("level")
    for episode_id, kind, level in queued.values_list("episode", "kind", "level"):
        queued_levels[episode_id, kind] = level
    is_end_enabled = any("end" in types for types in channel_types.values())
    alarms = _load_alarms(
        [row for row in rows if is_end_enabled or row["worst_event"] != row["name"]]
    )
    notifications = []
    for row in rows:
        episode_id = episode_ids[row["vehicle_id"], row["uid"]]
        episode_alarms = alarms.get((row["trip_id"], row["uid"]), ())
        notifications += [
            notification
            for notification in _generate_notifications(row, episode_id, episode_alarms)
            if notification.level > queued_levels.get((episode_id, notification.kind), -1)
        ]
    insert_notifications(notifications, now, settings)


@receiver(review_saved)
def enqueue_verdict_notification(episode: Episode, changed_fields: set[str], **_: Any) -> None:
    if "reason" in changed_fields:
        now = time.time()
        notification = NewNotification(
            kind="verdict",
            key=f"{episode.uid} verdict {now}",
            vehicle_id=episode.vehicle_id,
            time=now,
            episode_id=episode.id,
            cause="the verdict has changed",
        )
        insert_notifications([notification], now, django_settings.DEPOT.settings)
