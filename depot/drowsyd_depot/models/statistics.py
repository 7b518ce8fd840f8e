"""Precomputed totals."""

from django.db import models
from django.db.models import CASCADE, SET_NULL, Index


class TripSegment(models.Model):
    """The totals of the part of a trip that had one driver and one device configuration.

    Pages aggregate segments, because there are hundreds of times as many periods and events.
    """

    trip = models.ForeignKey("Trip", CASCADE, related_name="segments")
    vehicle = models.ForeignKey("Vehicle", CASCADE, related_name="+", db_index=False)
    driver = models.ForeignKey("Driver", SET_NULL, null=True, db_index=False, related_name="+")
    settings = models.TextField()
    model = models.TextField()
    trial = models.BooleanField()
    start = models.FloatField(db_index=True)
    # The fields of statistics.totals.ReviewedTotals.
    monitored_s = models.FloatField(default=0)
    blind_s = models.FloatField(default=0)
    standing_s = models.FloatField(default=0)
    alarms = models.IntegerField(default=0)
    trial_alarms = models.IntegerField(default=0)
    untimed_alarms = models.IntegerField(default=0)
    sustained_blind_s = models.FloatField(db_default=0, default=0)
    real_alarms = models.IntegerField(default=0)
    false_alarms = models.IntegerField(default=0)
    uncoached_alarms = models.IntegerField(default=0)
    # One count for each counted type in the event table, under that type's name.
    sleep = models.IntegerField(default=0)
    drowsy = models.IntegerField(default=0)
    distracted = models.IntegerField(default=0)
    yawn = models.IntegerField(default=0)
    fault = models.IntegerField(default=0)
    hourly_totals = models.BinaryField()  # see statistics.totals.HOURLY_SHAPE

    class Meta:
        indexes = (Index(fields=["vehicle", "start"]), Index(fields=["driver", "start"]))
