"""Selects a driver, and those of the driver's records that no foreign key leads to."""

import math
from collections.abc import Sequence
from urllib.parse import unquote

from django.db.models import QuerySet

from drowsyd.protocol.errors import DrowsydError
from drowsyd_depot.fleet.drivers import find_driver
from drowsyd_depot.models import Driver, Notification, RejectedMessage, Shift
from drowsyd_depot.privacy.mentions import NameMatcher


def require_driver(name_or_id: str) -> Driver:
    if not (driver := find_driver(name_or_id)):
        raise DrowsydError(f"no driver is named {name_or_id!r}")
    return driver


def select_vehicle_notifications(shift: Shift) -> QuerySet[Notification]:
    """Return the notifications within `shift` that belong to no episode."""
    rows = Notification.objects.filter(
        vehicle=shift.vehicle_id, episode=None, time__gte=shift.start
    )
    return rows if shift.end is None else rows.filter(time__lt=shift.end)


def select_rejected_messages(
    matcher: NameMatcher, shifts: Sequence[Shift]
) -> QuerySet[RejectedMessage]:
    """Return the messages that mention the driver, or that arrived from one of `shifts`."""

    def is_related(message: RejectedMessage) -> bool:
        topic_levels = list(map(unquote, message.topic.split("/")))
        return matcher.is_mentioned(
            f"{message.topic}\n{message.error_message}\n{message.sample}"
        ) or any(
            shift.start <= message.time < (shift.end or math.inf)
            and shift.vehicle.name in topic_levels
            for shift in shifts
        )

    message_ids = [message.id for message in filter(is_related, RejectedMessage.objects.all())]
    return RejectedMessage.objects.filter(id__in=message_ids)
