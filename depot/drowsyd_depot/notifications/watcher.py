"""Queues the notifications that depend on the status of a vehicle, and on the passing of time."""

import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from drowsyd_depot.config import NotificationSettings, NotificationType, Settings
from drowsyd_depot.fleet.alarms import MAX_ALARM_AGE_S
from drowsyd_depot.fleet.connectivity import RECONNECT_GRACE_S, BrokerConnection
from drowsyd_depot.fleet.status import (
    VehicleState,
    VehicleStatus,
    describe_last_speed,
    describe_unmonitored_reason,
    find_worst_alarm,
    get_vehicle_statuses,
)
from drowsyd_depot.models import Notification
from drowsyd_depot.notifications.outbox import NewNotification, insert_notifications

# Glare, poor network coverage and fatigue come and go, so each is limited to one an hour.
_MIN_INTERVAL_S = 3600
# The depot learns of a broker's shutdown just after the last wills that it causes.
_LOST_CONTACT_DELAY_S = 1
_WATCHED_STATES = {
    VehicleState.IN_ALARM,
    VehicleState.RECENT_ALARM,
    VehicleState.OFFLINE_WHILE_DRIVING,
    VehicleState.UNMONITORED,
    VehicleState.FATIGUED,
}


class _VehicleWatcher:
    """Finds the notifications that are due for one vehicle."""

    def __init__(
        self,
        status: VehicleStatus,
        history: Sequence[Any],
        settings: NotificationSettings,
        now: float,
    ) -> None:
        """`history` is the vehicle's recent notifications."""
        self._status, self._vehicle, self._history = status, status.vehicle, history
        self._settings, self._now = settings, now

    def _is_rate_limited(self, kind: NotificationType, level: int = 0) -> bool:
        return any(
            row.kind == kind
            and row.level >= level
            and self._now - row.queued_time < _MIN_INTERVAL_S
            for row in self._history
        )

    def _has_lasted(self, state: VehicleState, min_duration_s: float) -> bool:
        since = self._status.states.get(state)
        return since is not None and self._now - since >= min_duration_s

    def _build_notification(
        self, kind: NotificationType, state: VehicleState, cause: str
    ) -> NewNotification:
        since = self._status.states[state] or self._now
        return NewNotification(kind, f"{kind} {since:.0f}", self._vehicle.id, since, cause=cause)

    def generate_outages(self) -> Iterator[NewNotification]:
        gone, blind = VehicleState.OFFLINE_WHILE_DRIVING, VehicleState.UNMONITORED
        settings, vehicle = self._settings, self._vehicle
        # The notification of a device that went offline long ago may have been deleted.
        if self._has_lasted(gone, MAX_ALARM_AGE_S):
            return
        if self._has_lasted(gone, settings.gone_after_s) and not self._is_rate_limited("gone"):
            yield self._build_notification("gone", gone, describe_last_speed(vehicle))
        if self._has_lasted(blind, settings.blind_after_s) and not self._is_rate_limited("blind"):
            yield self._build_notification("blind", blind, describe_unmonitored_reason(vehicle))

    def generate_fatigue(self) -> Iterator[NewNotification]:
        fatigue = self._status.fatigue
        if not fatigue or fatigue.trial or self._vehicle.is_moving is False:
            return
        if not self._is_rate_limited("fatigue", fatigue.level):
            yield NewNotification(
                kind="fatigue",
                key=f"fatigue {fatigue.level} {fatigue.time:.0f}",
                vehicle_id=self._vehicle.id,
                time=fatigue.time,
                cause=f"the fatigue level is {fatigue.level}",
                event="drowsy",
                level=fatigue.level,
            )

    def generate_lost_contact(self) -> Iterator[NewNotification]:
        state = VehicleState.LOST_IN_ALARM
        if not self._has_lasted(state, _LOST_CONTACT_DELAY_S) or self._vehicle.health.get("trial"):
            return
        cause = describe_last_speed(self._vehicle)
        notification = self._build_notification("lost_in_alarm", state, cause)
        if not (alarm := self._status.worst_alarm):  # only the health has reported the alarm
            yield notification
        elif not alarm.trial:
            yield notification._replace(key=f"{alarm.uid} lost", episode_id=alarm.id)

    def generate_reminder(self) -> Iterator[NewNotification]:
        """One acknowledgement covers all of a vehicle's alarms, so only the worst is repeated."""
        if not (alarm := find_worst_alarm(self._status.unacknowledged_alarms)):
            return
        settings, now, key_prefix = self._settings, self._now, f"{alarm.stage} reminder "
        history = [row for row in self._history if row.episode == alarm.id]
        if alarm.is_contact_lost and not self._has_lasted(
            VehicleState.LOST_IN_ALARM, settings.remind_after_s
        ):
            return
        sent_count = len({row.key for row in history if row.key.startswith(key_prefix)})
        last_time = max((row.queued_time for row in history), default=alarm.time)
        # Nobody must be alerted to an alarm that was already over and late when it arrived.
        first_time = min((row.queued_time for row in history), default=alarm.time)
        is_late = alarm.ended and first_time - alarm.time > settings.late_after_s
        is_due = now - last_time >= settings.remind_after_s
        if is_due and sent_count < settings.max_reminders and not is_late:
            cause = "nobody has acknowledged the alarm"
            if alarm.is_contact_lost:
                cause += ", and contact with the device is lost"
            key = f"{key_prefix}{sent_count + 1}"
            yield NewNotification("reminder", key, self._vehicle.id, now, alarm.id, cause)


def _load_histories(vehicle_ids: Sequence[int], now: float) -> dict[int, list]:
    rows = Notification.objects.filter(
        vehicle__in=vehicle_ids, time__gt=now - 2 * MAX_ALARM_AGE_S
    ).values_list("vehicle", "episode", "kind", "key", "level", "queued_time", named=True)
    histories = defaultdict(list)
    for row in rows:
        histories[row.vehicle].append(row)
    return histories


def enqueue_status_notifications(settings: Settings) -> None:
    statuses = [status for status in get_vehicle_statuses() if _WATCHED_STATES & {*status.states}]
    now, notifications = time.time(), []
    histories = _load_histories([status.vehicle.id for status in statuses], now)
    # After it connects to the broker, the depot must first ingest the queued health messages.
    broker = BrokerConnection.load_state(now)
    grace_s = min(RECONNECT_GRACE_S, settings.notices.gone_after_s)
    is_health_current = not broker.is_down and broker.connected_s >= grace_s
    for status in statuses:
        history = histories[status.vehicle.id]
        watcher = _VehicleWatcher(status, history, settings.notices, now)
        due = [
            *watcher.generate_lost_contact(),
            *watcher.generate_reminder(),
            *watcher.generate_fatigue(),
            *(watcher.generate_outages() if is_health_current else ()),
        ]
        queued_keys = {row.key for row in history}
        notifications += [entry for entry in due if entry.key not in queued_keys]
    insert_notifications(notifications, now, settings)
