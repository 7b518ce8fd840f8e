"""Writes notifications to the queue of each channel that receives their type."""

from collections.abc import Iterable
from typing import NamedTuple

from django.db import transaction

from drowsyd_depot.config import NotificationType, Settings
from drowsyd_depot.database.bulk import upsert_rows
from drowsyd_depot.models import Notification
from drowsyd_depot.notifications.channels import get_channel_types, get_recipients


class NewNotification(NamedTuple):
    """The columns of Notification that are the same for every channel."""

    kind: NotificationType
    key: str
    vehicle_id: int
    time: float
    episode_id: int | None = None
    cause: str = ""
    event: str = ""
    level: int = 0


def insert_notifications(
    notifications: Iterable[NewNotification], now: float, settings: Settings
) -> None:
    """A notification whose key a channel already has is skipped."""
    channel_types = get_channel_types(settings)
    rows = [
        notification._asdict() | {"channel": channel, "due_time": now, "queued_time": now}
        for notification in notifications
        for channel, types in channel_types.items()
        if notification.kind in types
    ]
    if rows:
        with transaction.atomic(savepoint=False):
            upsert_rows(Notification, "vehicle_id, channel, key", rows)


@transaction.atomic
def split_shared_email_queue(settings: Settings) -> None:
    """Copy to each recipient the unsent e-mails of release 0.4, which had one queue for all."""
    if channels := get_recipients(settings):
        pending = Notification.objects.filter(channel="email", due_time__isnull=False)
        columns = pending.values(*NewNotification._fields, "due_time", "queued_time")
        rows = [{**row, "channel": channel} for row in columns for channel in channels]
        upsert_rows(Notification, "vehicle_id, channel, key", rows)
        pending.delete()
