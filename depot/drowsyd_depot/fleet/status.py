"""The current status of each vehicle."""

import enum
import time
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from django.conf import settings

from drowsyd.report.statistics import get_natural_sort_key
from drowsyd_depot.fleet import alarms
from drowsyd_depot.fleet.alarms import FatigueReport, RecentAlarm
from drowsyd_depot.fleet.connectivity import BrokerConnection, Connectivity
from drowsyd_depot.fleet.health import VehicleHealth, load_vehicle_health

_UNMONITORED_REASONS = {
    "eyes_hidden": "the eyes are hidden",
    "no_face": "no face is in view",
    "no_picture": "no picture",
    "model_fault": "the model has failed",
}


class VehicleState(enum.StrEnum):
    """In order of decreasing severity. The values appear in the board's `state` URL parameter."""

    title_text: str
    css_class: str

    def __new__(cls, value: str, title_text: str = "", css_class: str = "") -> VehicleState:
        state = str.__new__(cls, value)
        state._value_, state.title_text, state.css_class = value, title_text, css_class
        return state

    LOST_IN_ALARM = "lost_in_alarm", "Contact lost in alarm", "alarm filled"
    IN_ALARM = "alarm", "In alarm", "alarm filled"
    OFFLINE_WHILE_DRIVING = "gone", "Gone while driving", "alarm"
    FATIGUED = "fatigued", "Fatigued", "drowsy"
    RECENT_ALARM = "recent", "Recent alarm", "drowsy"
    UNMONITORED = "blind", "Blind", "blind"
    FAULT = "fault", "At fault", "fault"
    UNKNOWN = "unknown", "Unknown", "note"
    OFFLINE = "lost", "Offline", "note"
    MONITORING = "well", "Watching", "good"
    STATIONARY = "standing", "Standing", "note"
    STOPPED = "stopped", "Switched off", "note"
    NO_HEALTH = "unheard", "No health yet", "note"


_RANKS = {state: rank for rank, state in enumerate(VehicleState)}
_get_name_sort_key = cache(get_natural_sort_key)


@dataclass(slots=True)
class VehicleStatus:
    vehicle: VehicleHealth
    is_connected: bool
    # Every state that applies, the most severe first, with its start time if that is known.
    states: dict[VehicleState, float | None] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    recent_alarms: list[RecentAlarm] = field(default_factory=list)  # newest first
    fatigue: FatigueReport | None = None

    @property
    def state(self) -> VehicleState:
        return next(iter(self.states))

    @property
    def since(self) -> float | None:
        return self.states[self.state]

    @property
    def fatigue_level(self) -> int | None:
        """None below alarms.MIN_FATIGUE_LEVEL."""
        return self.fatigue.level if self.fatigue else None

    @property
    def unacknowledged_alarms(self) -> list[RecentAlarm]:
        return [alarm for alarm in self.recent_alarms if alarm.needs_acknowledgement]

    @property
    def worst_alarm(self) -> RecentAlarm | None:
        return find_worst_alarm(self.recent_alarms)


def find_worst_alarm(candidates: list[RecentAlarm]) -> RecentAlarm | None:
    """Of equally severe alarms, return the first."""
    if not candidates:
        return None
    return max(candidates, key=lambda alarm: (alarm.is_contact_lost, alarm.severity))


def _describe_faults(vehicle: VehicleHealth) -> list[str]:
    return [f"{part}: {cause}" for part, cause in vehicle.health.get("faults", {}).items()]


def describe_unmonitored_reason(vehicle: VehicleHealth) -> str:
    reason = vehicle.health.get("blind_reason") or ""
    reason = _UNMONITORED_REASONS.get(reason, reason.replace("_", " "))
    return "; ".join(filter(None, [reason, *_describe_faults(vehicle)])) or "the eyes are not seen"


def describe_last_speed(vehicle: VehicleHealth) -> str:
    if (speed_kmh := vehicle.health.get("speed_kmh")) is None:
        return "last heard at an unknown speed"
    return f"last heard at {speed_kmh:.0f} km/h"


def _add_alarm_states(status: VehicleStatus, is_active: bool, is_offline: bool) -> None:
    latest = status.recent_alarms[0] if status.recent_alarms else None
    if is_active:
        status.states[VehicleState.IN_ALARM] = latest.time if latest else None
        if is_offline:
            status.states[VehicleState.LOST_IN_ALARM] = status.vehicle.last_seen_time
            if latest:
                latest.is_contact_lost = True
    elif latest:
        status.states[VehicleState.RECENT_ALARM] = latest.time


def _add_offline_states(status: VehicleStatus) -> None:
    vehicle, since = status.vehicle, status.vehicle.last_seen_time
    if vehicle.clean_stop:
        status.states[VehicleState.STOPPED] = since
        status.notes.append("stopped cleanly")
        return
    # If the speed is unknown, switching off the ignition looks the same as a lost connection.
    if vehicle.is_moving:
        status.states[VehicleState.OFFLINE_WHILE_DRIVING] = since
        status.notes.append(describe_last_speed(vehicle))
    else:
        status.states[VehicleState.OFFLINE] = since
    has_last_will = vehicle.clean_stop is False
    status.notes.append(
        "did not stop cleanly" if has_last_will else "not known to have stopped cleanly"
    )


def _add_online_states(status: VehicleStatus) -> None:
    vehicle, states = status.vehicle, status.states
    may_be_moving = vehicle.is_moving
    # An unknown speed counts as moving, unless the device reports an empty seat.
    if is_speed_unknown := may_be_moving is None:
        may_be_moving = vehicle.health.get("state") != "no driver"
    if faults := _describe_faults(vehicle):
        states[VehicleState.FAULT] = None
    if may_be_moving and vehicle.unmonitored_since is not None:
        states[VehicleState.UNMONITORED] = vehicle.unmonitored_since
        status.notes.append(describe_unmonitored_reason(vehicle))
    else:
        status.notes += faults
    if not states:
        states[VehicleState.MONITORING if may_be_moving else VehicleState.STATIONARY] = None
        if is_speed_unknown and not may_be_moving:
            status.notes.append("nobody in view, and the speed is unknown")
    links = vehicle.health.get("links", {})
    status.notes += [f"{name}: {error}" for name, error in links.items() if error]


def _build_status(
    vehicle: VehicleHealth,
    broker: BrokerConnection,
    vehicle_alarms: list[RecentAlarm],
    fatigue_warning: FatigueReport | None,
    now: float,
) -> VehicleStatus:
    connectivity, has_health = broker.get_connectivity(vehicle), vehicle.online is not None
    status = VehicleStatus(vehicle, connectivity is Connectivity.ONLINE)
    status.recent_alarms, is_active = alarms.select_current_alarms(vehicle, vehicle_alarms, now)
    _add_alarm_states(status, is_active, has_health and connectivity is Connectivity.OFFLINE)
    status.fatigue = alarms.get_fatigue(vehicle, fatigue_warning, now)
    if status.fatigue:
        status.states[VehicleState.FATIGUED] = None
    if status.is_connected:
        _add_online_states(status)
    elif not has_health:
        status.states[VehicleState.NO_HEALTH] = None
    elif connectivity is Connectivity.UNKNOWN:
        status.states[VehicleState.UNKNOWN] = vehicle.last_seen_time
        problem = "has no connection" if broker.is_down else "has only just connected"
        status.notes.append(
            f"the depot {problem} to the broker {settings.DEPOT.settings.broker.url}"
        )
    else:
        _add_offline_states(status)
    if len(status.states) > 1:
        status.states = dict(sorted(status.states.items(), key=lambda item: _RANKS[item[0]]))
    return status


def _get_sort_key(status: VehicleStatus) -> tuple:
    return (
        _RANKS[status.state],
        -alarm.severity if (alarm := status.worst_alarm) else 0,
        -(status.fatigue_level or 0),
        -len(status.states),
        -(status.since or 0),
        _get_name_sort_key(status.vehicle.name),
    )


def get_vehicle_statuses(**filters: Any) -> list[VehicleStatus]:
    """Return the status of each vehicle that matches `filters`, the most severe first."""
    now = time.time()
    # Read the vehicles before the broker's state, which then covers every last will among them.
    vehicles = load_vehicle_health(**filters)
    broker = BrokerConnection.load_state(now)
    alarms_by_vehicle = alarms.load_alarms_by_vehicle(now)
    warnings = alarms.load_fatigue_warnings(now)
    statuses = [
        _build_status(
            vehicle, broker, alarms_by_vehicle.get(vehicle.id, []), warnings.get(vehicle.id), now
        )
        for vehicle in vehicles
    ]
    return sorted(statuses, key=_get_sort_key)
