"""Vehicles, the latest health of their devices, and the records received from each."""

from django.db import models


class Vehicle(models.Model):
    name = models.TextField(unique=True)
    health = models.JSONField(default=dict)  # the latest health message with online=true
    # The ordering key of the latest health message, online or offline. See ingest/health.py.
    health_order = models.JSONField(default=dict)
    online = models.BooleanField(null=True)
    clean_stop = models.BooleanField(null=True)
    last_seen_time = models.FloatField(null=True)
    unmonitored_since = models.FloatField(null=True)
    # The time of uptime 0 for health["trip"], estimated from the arrival times of health messages.
    boot_time = models.FloatField(null=True)


class ReceivedStream(models.Model):
    """The sequence numbers that are committed from one stream. See drowsyd.protocol.delivery."""

    vehicle = models.ForeignKey(Vehicle, models.CASCADE, related_name="streams", db_index=False)
    uid = models.TextField()
    ranges = models.TextField()  # a JSON list of sorted, disjoint ranges; one if there is no gap
    advanced_time = models.FloatField()  # when the first gap, or the end, last moved

    class Meta:
        constraints = (models.UniqueConstraint(fields=["vehicle", "uid"], name="one_stream"),)
