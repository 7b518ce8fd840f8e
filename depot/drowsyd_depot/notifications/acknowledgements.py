"""Records that a dispatcher has seen a vehicle's alarms."""

import time
from collections.abc import Collection

from django.conf import settings
from django.db import transaction

from drowsyd_depot.database.locks import lock_vehicles
from drowsyd_depot.fleet.status import get_vehicle_statuses
from drowsyd_depot.models import Acknowledgement, Notification
from drowsyd_depot.notifications.outbox import NewNotification, insert_notifications


@transaction.atomic
def acknowledge_alarms(vehicle_id: int, stages: Collection[str], username: str) -> None:
    """Acknowledge the alarms whose `RecentAlarm.stage` is in `stages`.

    An alarm that has begun or got worse since the user's page was rendered stays unacknowledged.
    """
    lock_vehicles(id=vehicle_id)
    [status], now = get_vehicle_statuses(id=vehicle_id), time.time()
    for alarm in status.unacknowledged_alarms:
        if alarm.stage not in stages:
            continue
        Acknowledgement.objects.create(
            episode_id=alarm.id,
            event=alarm.worst_event,
            is_contact_lost=alarm.is_contact_lost,
            user=username,
            time=now,
        )
        Notification.objects.filter(episode=alarm.id, kind="reminder").update(due_time=None)
        key, cause = f"{alarm.stage} acknowledgement", "a user has acknowledged the alarm"
        notification = NewNotification("acknowledgement", key, vehicle_id, now, alarm.id, cause)
        insert_notifications([notification], now, settings.DEPOT.settings)
