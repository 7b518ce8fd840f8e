"""Trips, with the coverage periods and events that devices send.

In all model modules, a foreign key has db_index=False where a composite index starts with it.
"""

from django.db import models
from django.db.models import CASCADE, Index, Q, UniqueConstraint


class Trip(models.Model):
    vehicle = models.ForeignKey("Vehicle", CASCADE, related_name="trips", db_index=False)
    uid = models.TextField()
    boot_time = models.FloatField()  # the time at which the device's uptime was 0
    dating_source = models.IntegerField()  # a DatingSource
    first_uptime_s = models.FloatField()
    last_uptime_s = models.FloatField()
    start = models.FloatField()
    end = models.FloatField(db_index=True)
    stale_since = models.FloatField(null=True)  # if set, its segments must be recomputed

    class Meta:
        constraints = (UniqueConstraint(fields=["vehicle", "uid"], name="one_trip"),)
        indexes = (
            Index(fields=["vehicle", "start"]),
            Index(fields=["stale_since"], condition=Q(stale_since__isnull=False), name="stale"),
        )


class CoveragePeriod(models.Model):
    """The monitored, unmonitored and stationary seconds in about one minute of a trip."""

    trip = models.ForeignKey(Trip, CASCADE, related_name="periods", db_index=False)
    uptime_s = models.FloatField()
    monitored_s = models.FloatField()
    blind_s = models.FloatField()
    standing_s = models.FloatField()
    settings = models.TextField()
    trial = models.BooleanField()
    model = models.TextField()

    class Meta:
        constraints = (UniqueConstraint(fields=["trip", "uptime_s"], name="one_period"),)


class SettingsSnapshot(models.Model):
    """The settings from which a device computed a settings id. Releases up to 0.4.1 send none."""

    settings_id = models.TextField(primary_key=True)
    values = models.JSONField()  # those that differ from their default, by "section.key"


class AbstractEvent(models.Model):
    """The fields that Event and Episode share."""

    uid = models.TextField()
    name = models.TextField()
    uptime_s = models.FloatField()
    ended = models.BooleanField()
    silent = models.BooleanField()
    silent_reason = models.TextField(null=True)  # releases up to 0.4.1 send none
    trial = models.BooleanField()
    duration_s = models.FloatField(null=True)
    speed_kmh = models.FloatField(null=True)
    latitude = models.FloatField(null=True)
    longitude = models.FloatField(null=True)
    settings = models.TextField()
    model = models.TextField()

    class Meta:
        abstract = True


class Event(AbstractEvent):
    trip = models.ForeignKey(Trip, CASCADE, related_name="events", db_index=False)
    episode = models.TextField(null=True)  # the uid of the Episode; null unless it is an alarm
    severity_override = models.IntegerField(null=True)  # if it differs from the event table
    is_grouped_by_depot = models.BooleanField()  # release 0.3.0 sends no episode id
    audible_uptime_s = models.FloatField(null=True)  # set if it became audible after it was raised
    details = models.TextField()  # a JSON object

    class Meta:
        constraints = (UniqueConstraint(fields=["trip", "uid"], name="one_event"),)
        indexes = (
            Index(fields=["trip", "episode"], condition=Q(episode__isnull=False), name="parts"),
            Index(fields=["trip"], condition=Q(name="fault"), name="faults"),
            Index(fields=["trip", "uptime_s"], condition=Q(name="drowsy"), name="drowsy_events"),
        )
