"""Deletes records that are older than `keep.days` or `keep.clip_days`."""

import time

from django.core.management import call_command
from django.db import transaction
from django.db.models import Exists, OuterRef

from drowsyd_depot.config import RetentionSettings
from drowsyd_depot.database.changes import delete_expired_changes
from drowsyd_depot.database.locks import lock_vehicles
from drowsyd_depot.models import (
    AuditLogEntry,
    ClipPart,
    Driver,
    DriverTombstone,
    Episode,
    Notification,
    RejectedMessage,
    RosterChange,
    Shift,
    Trace,
    Trip,
)
from drowsyd_depot.retention.erasure import delete_episodes

_TRIP_BATCH_SIZE = 50  # each batch blocks ingestion


def delete_expired_records(retention: RetentionSettings) -> bool:
    """Delete one batch of expired records. Return whether more may remain."""
    now = time.time()
    cutoff_time = now - retention.days * 86400
    expired_trips = Trip.objects.filter(end__lt=cutoff_time).values_list("id", "vehicle")
    if vehicle_ids_by_trip := dict(expired_trips[:_TRIP_BATCH_SIZE]):
        with transaction.atomic():
            lock_vehicles(id__in=list(vehicle_ids_by_trip.values()))
            trips = Trip.objects.filter(id__in=list(vehicle_ids_by_trip))
            delete_episodes(Episode.objects.filter(trip__in=trips))
            trips.delete()
        return True
    clip_cutoff_time = max(cutoff_time, now - retention.clip_days * 86400)
    ClipPart.objects.filter(received_time__lt=clip_cutoff_time).delete()
    # A trace or clip that has no episode one day after its arrival belongs to a deleted episode.
    episode = Episode.objects.filter(vehicle=OuterRef("vehicle"), uid=OuterRef("episode"))
    for model in (Trace, ClipPart):
        model.objects.filter(
            ~Exists(episode), received_time__range=(now - 7 * 86400, now - 86400)
        ).delete()
    Trace.objects.filter(received_time__lt=cutoff_time).delete()
    Shift.objects.filter(end__lt=cutoff_time).delete()
    for log_model in (Notification, RejectedMessage, AuditLogEntry, RosterChange):
        log_model.objects.filter(time__lt=cutoff_time).delete()
    # A driver with an external id or a login was added on purpose, and may have no shift yet.
    Driver.objects.filter(shifts=None, roster_changes=None, external_id=None, user=None).delete()
    DriverTombstone.objects.filter(last_start__lt=cutoff_time).delete()
    delete_expired_changes(cutoff_time)
    call_command("clearsessions")
    return False
