"""Derives each Episode row from its alarm events."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from drowsyd.protocol.episodes import FORMAT_1_ALARM_TYPES, group_alarms
from drowsyd.protocol.events import get_severity, is_event_counted
from drowsyd_depot.database.bulk import build_overwrite_clause, select_by_key_pairs, upsert_rows
from drowsyd_depot.models import Episode, Event, Notification, Trip


class _AlarmRow(NamedTuple):
    """The Event columns that an episode is derived from."""

    trip_id: int
    episode: str
    uid: str
    name: str
    severity_override: int | None
    uptime_s: float
    audible_uptime_s: float | None
    ended: bool
    silent: bool
    silent_reason: str | None
    trial: bool
    duration_s: float | None
    speed_kmh: float | None
    latitude: float | None
    longitude: float | None
    settings: str
    model: str

    @property
    def severity(self) -> int:
        return self.severity_override or get_severity(self.name, has_episode=True)


class _UngroupedAlarm(NamedTuple):
    """The fields that `group_alarms` reads, and the episode that is currently assigned."""

    id: str
    trip: int
    event: str
    uptime_s: float
    duration_s: float | None
    episode: str | None


def _merge_episodes(trip_id: int, uids: set[str | None], merged_uid: str) -> None:
    """Merge the episodes `uids` into one. A reviewed one is kept, and gets all notifications."""
    episodes = Episode.objects.filter(trip=trip_id, uid__in=uids)
    if not episodes:
        return
    kept, *duplicates = sorted(episodes, key=lambda episode: (not episode.verdict, episode.id))
    Notification.objects.filter(episode__in=duplicates).update(episode=kept)
    episodes.exclude(id=kept.id).delete()
    episodes.update(uid=merged_uid)


def _assign_episode_uids(trip_id: int) -> set[tuple[int, str]]:
    """Group the alarms of release 0.3.0 as the event store's migration does. Return the keys."""
    events = Event.objects.filter(
        trip=trip_id, name__in=FORMAT_1_ALARM_TYPES, is_grouped_by_depot=True
    )
    rows = events.values_list("uid", "trip", "name", "uptime_s", "duration_s", "episode")
    # Of two alarms with the same uptime, the less severe one was raised first.
    alarms = sorted(
        map(_UngroupedAlarm._make, rows),
        key=lambda alarm: (alarm.uptime_s, FORMAT_1_ALARM_TYPES.index(alarm.event), alarm.id),
    )
    groups = defaultdict(list)
    for alarm, episode_uid in group_alarms(alarms):
        groups[episode_uid].append(alarm)
    for episode_uid, members in groups.items():
        if reassigned := [alarm for alarm in members if alarm.episode != episode_uid]:
            # A previous episode is not merged if its first event still starts a group.
            if obsolete_uids := {alarm.episode for alarm in reassigned} - {None, *groups}:
                _merge_episodes(trip_id, obsolete_uids | {episode_uid}, episode_uid)
            events.filter(uid__in=[alarm.id for alarm in reassigned]).update(episode=episode_uid)
    return {(trip_id, episode_uid) for episode_uid in groups}


def _build_episode_row(alarms: Sequence[_AlarmRow], vehicle_id: int, boot_time: float) -> dict:
    first = min(alarms, key=lambda alarm: (alarm.uid != alarm.episode, alarm.uptime_s))
    counted = [
        alarm for alarm in alarms if is_event_counted(alarm.name, alarm.silent, alarm.silent_reason)
    ]
    uptime_s = min(
        (alarm.audible_uptime_s or alarm.uptime_s for alarm in counted), default=first.uptime_s
    )
    was_audible = not all(alarm.silent for alarm in alarms)
    return {
        "vehicle_id": vehicle_id,
        "uid": first.episode,
        "trip_id": first.trip_id,
        "name": first.name,
        "worst_event": max([first, *alarms], key=lambda alarm: alarm.severity).name,
        "uptime_s": uptime_s,
        "time": boot_time + uptime_s,
        "ended": all(alarm.ended for alarm in alarms),
        "silent": not counted,
        "silent_reason": None if was_audible else [*counted, first][0].silent_reason,
        "trial": bool(first.trial),
        "duration_s": max(alarm.duration_s or 0 for alarm in alarms) or None,
        "speed_kmh": first.speed_kmh,
        "latitude": first.latitude,
        "longitude": first.longitude,
        "settings": first.settings,
        "model": first.model,
    }


def update_episodes(episode_keys: set[tuple[int, str | None]]) -> list[dict]:
    """Rebuild the episodes with these (trip id, uid) keys, and return the rows. Reviews are kept.

    A uid of None stands for all of the trip's alarms that the device sent without an episode id.
    """
    keys = {(trip_id, uid) for trip_id, uid in episode_keys if uid}
    for trip_id in {trip_id for trip_id, uid in episode_keys if not uid}:
        keys |= _assign_episode_uids(trip_id)
    alarms_by_key = defaultdict(list)
    for row in select_by_key_pairs(Event, ", ".join(_AlarmRow._fields), "trip_id, episode", keys):
        alarms_by_key[row[:2]].append(_AlarmRow(*row))
    trips = Trip.objects.filter(id__in={trip_id for trip_id, _ in alarms_by_key})
    trip_values = {row[0]: row[1:] for row in trips.values_list("id", "vehicle", "boot_time")}
    rows = [
        _build_episode_row(alarms, *trip_values[trip_id])
        for (trip_id, _), alarms in alarms_by_key.items()
    ]
    if rows:
        upsert_rows(Episode, "vehicle_id, uid", rows, build_overwrite_clause(list(rows[0])[2:]))
    return rows
