"""Episodes, with their reviews, traces and clips."""

from django.db import models
from django.db.models import CASCADE, SET_NULL, Index, Q, UniqueConstraint

from drowsyd_depot.models.records import AbstractEvent


class Episode(AbstractEvent):
    """A group of alarm events. `name` is that of the first one.

    `silent` is true if none of them is counted, because the vehicle was stationary. An episode that
    was inaudible for another reason has silent=False and a `silent_reason`.
    """

    vehicle = models.ForeignKey("Vehicle", CASCADE, related_name="episodes", db_index=False)
    trip = models.ForeignKey("Trip", CASCADE, related_name="episodes")
    time = models.FloatField(db_index=True)  # when it became audible, or else when it was raised
    worst_event = models.TextField()  # the name of its most severe event
    driver = models.ForeignKey(
        "Driver", SET_NULL, null=True, db_index=False, related_name="episodes"
    )
    verdict = models.TextField(db_default="")  # "real", "false", or empty until it is reviewed
    reason = models.TextField(db_default="")
    note = models.TextField(db_default="")
    reviewer = models.TextField(db_default="")
    review_time = models.FloatField(null=True)
    coached = models.BooleanField(db_default=False)
    review_version = models.IntegerField(db_default=0)  # of its latest ReviewChange
    disputed = models.BooleanField(db_default=False)  # whether it has an unresolved Dispute

    class Meta:
        constraints = (UniqueConstraint(fields=["vehicle", "uid"], name="one_episode"),)
        indexes = (
            Index(fields=["verdict", "time"], condition=Q(silent=False), name="queue"),
            Index(fields=["time"], condition=Q(verdict="real", coached=False), name="to_coach"),
            Index(fields=["time"], condition=Q(disputed=True), name="disputed_episodes"),
            Index(fields=["vehicle", "time"]),
            Index(fields=["driver", "time"]),
        )


class ReviewChange(models.Model):
    """The review of an episode after one change. Versions count from 1; version 0 is empty."""

    episode = models.ForeignKey(Episode, CASCADE, related_name="review_changes", db_index=False)
    version = models.IntegerField()
    time = models.FloatField(null=True)  # releases up to 0.4.1 store none for a note alone
    user = models.TextField()
    verdict = models.TextField()
    reason = models.TextField()
    note = models.TextField()
    coached = models.BooleanField()

    class Meta:
        constraints = (UniqueConstraint(fields=["episode", "version"], name="one_review_version"),)


class Dispute(models.Model):
    """A driver's objection to a verdict."""

    episode = models.ForeignKey(Episode, CASCADE, related_name="disputes")
    # The author. A correction of the roster can later assign the episode to another driver.
    driver = models.ForeignKey("Driver", CASCADE, related_name="disputes")
    time = models.FloatField()
    text = models.TextField()
    reason = models.TextField()  # the episode's `reason` at `time`
    resolved_time = models.FloatField(null=True)
    resolved_by = models.TextField(db_default="")


class Attachment(models.Model):
    """`episode` is a uid and not a foreign key, because it may arrive before any of the events."""

    vehicle = models.ForeignKey("Vehicle", CASCADE, related_name="+", db_index=False)
    episode = models.TextField()
    received_time = models.FloatField(db_index=True)

    class Meta:
        abstract = True


class Trace(Attachment):
    samples = models.TextField()  # a JSON object, as in a device's event store

    class Meta:
        constraints = (UniqueConstraint(fields=["vehicle", "episode"], name="one_trace"),)


class ClipPart(Attachment):
    """The field names are those of the MQTT message."""

    part = models.IntegerField()
    parts = models.IntegerField()
    alarm_s = models.FloatField()  # the offset of the alarm in the clip
    onset_s = models.FloatField()  # the offset at which the eyes closed or the head dropped
    length_s = models.FloatField()
    data = models.BinaryField()

    class Meta:
        constraints = (UniqueConstraint(fields=["vehicle", "episode", "part"], name="one_part"),)
