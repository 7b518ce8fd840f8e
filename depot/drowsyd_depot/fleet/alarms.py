"""The recent alarms and the fatigue level of each vehicle."""

import json
from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from django.db.models import F, Q

from drowsyd.protocol.events import Severity, get_severity
from drowsyd_depot.fleet.health import VehicleHealth
from drowsyd_depot.models import Acknowledgement, Episode, Event

RECENT_S = 15 * 60  # long enough for a dispatcher to call the driver
MAX_ALARM_AGE_S = 86400  # an alarm without an end is displayed until the next day's shift
MIN_FATIGUE_LEVEL = 2  # level 1 is common on a night shift, and concerns only the driver
_ORDERING_TOLERANCE_S = 5  # a health message this close to an event may not reflect it yet
_EPISODE_COLUMNS = (
    *("id", "uid", "trip__uid", "time", "duration_s", "ended", "worst_event"),
    *("trial", "silent_reason", "verdict"),
)


@dataclass(slots=True)
class RecentAlarm:
    """The first fields are _EPISODE_COLUMNS."""

    id: int
    uid: str
    trip_uid: str
    time: float
    duration_s: float | None
    ended: bool
    worst_event: str
    trial: bool
    silent_reason: str | None
    verdict: str
    acknowledgements: list[Acknowledgement] = field(default_factory=list)  # newest first
    is_contact_lost: bool = False

    @property
    def severity(self) -> int:
        return get_severity(self.worst_event, has_episode=True)

    @property
    def is_severe(self) -> bool:
        return self.severity > Severity.ALARM

    @property
    def stage(self) -> str:
        """Identifies this alarm, and changes when it gets worse."""
        return f"{self.uid} {self.worst_event}{' lost' if self.is_contact_lost else ''}"

    @property
    def acknowledgement(self) -> Acknowledgement | None:
        """The acknowledgement that covers the current stage."""
        for entry in self.acknowledgements:
            if entry.event == self.worst_event and entry.is_contact_lost >= self.is_contact_lost:
                return entry
        return None

    @property
    def needs_acknowledgement(self) -> bool:
        is_reviewed = self.ended and bool(self.verdict)
        return not (self.trial or is_reviewed or self.acknowledgement)


class FatigueReport(NamedTuple):
    level: int
    time: float
    trial: bool


def load_alarms_by_vehicle(now: float) -> dict[int, list[RecentAlarm]]:
    """Return the alarms of the last RECENT_S, and older ones without an end, the newest first."""
    episodes = Episode.objects.filter(
        Q(time__gte=now - RECENT_S) | Q(ended=False),
        time__range=(now - MAX_ALARM_AGE_S, now + MAX_ALARM_AGE_S),  # a device's clock may be ahead
        silent=False,
    )
    alarms_by_vehicle, alarms_by_id = defaultdict(list), {}
    for vehicle_id, *values in episodes.order_by("-time").values_list("vehicle", *_EPISODE_COLUMNS):
        alarms_by_vehicle[vehicle_id].append(alarm := RecentAlarm(*values))
        alarms_by_id[alarm.id] = alarm
    if alarms_by_id:
        entries = Acknowledgement.objects.filter(episode__in=list(alarms_by_id))
        for entry in entries.order_by("-time"):
            alarms_by_id[entry.episode_id].acknowledgements.append(entry)
    return alarms_by_vehicle


def select_current_alarms(
    vehicle: VehicleHealth, alarms: list[RecentAlarm], now: float
) -> tuple[list[RecentAlarm], bool]:
    """Return those of `alarms` to display, and whether the device was in alarm when last heard."""
    recent_alarms = [alarm for alarm in alarms if alarm.time >= now - RECENT_S]
    if vehicle.clean_stop:
        return recent_alarms, False
    health_reports_alarm = (
        vehicle.health.get("state") == "alarm"
        and now - (vehicle.last_seen_time or 0) < MAX_ALARM_AGE_S
    )
    if not alarms:
        return [], health_reports_alarm
    latest = alarms[0]
    health_delay_s = vehicle.health_time - latest.time
    if latest.ended:
        end_delay_s = max(latest.duration_s or 0, _ORDERING_TOLERANCE_S)
        return recent_alarms, health_reports_alarm and health_delay_s >= end_delay_s
    # A power cut leaves the episode open, so a later health message overrides it.
    is_overridden = health_delay_s > _ORDERING_TOLERANCE_S
    is_active = health_reports_alarm or not is_overridden
    if recent_alarms:
        return recent_alarms, is_active
    is_earlier_trip = is_overridden and vehicle.health.get("trip") not in ("", latest.trip_uid)
    if is_earlier_trip or vehicle.online is None:
        return [], health_reports_alarm
    return [latest] if is_active else [], is_active


def load_fatigue_warnings(now: float) -> dict[int, FatigueReport]:
    """Return each vehicle's latest `drowsy` event in the last RECENT_S that has a level."""
    events = Event.objects.filter(
        name="drowsy",
        trip__end__range=(now - RECENT_S, now + MAX_ALARM_AGE_S),
        uptime_s__gte=now - RECENT_S - F("trip__boot_time"),
    )
    rows = events.values_list(
        F("trip__boot_time") + F("uptime_s"), "trip__vehicle", "trial", "details"
    )
    return {
        vehicle_id: FatigueReport(level, event_time, trial)
        for event_time, vehicle_id, trial, details in sorted(rows)
        if type(level := json.loads(details).get("level")) is int and 0 <= level <= 100
    }


def get_fatigue(
    vehicle: VehicleHealth, warning: FatigueReport | None, now: float
) -> FatigueReport | None:
    """Return `warning` or the health's level, whichever is later, from MIN_FATIGUE_LEVEL up."""
    if vehicle.clean_stop:
        return None
    report, level = warning, vehicle.health.get("fatigue_level")
    if level is not None and (last_seen_time := vehicle.last_seen_time or 0) > now - RECENT_S:
        is_warning_current = (
            warning is not None
            and warning.level > level
            and vehicle.health_time - warning.time <= _ORDERING_TOLERANCE_S
        )
        if not is_warning_current:
            report = FatigueReport(level, last_seen_time, vehicle.health.get("trial", False))
    return report if report and report.level >= MIN_FATIGUE_LEVEL else None
