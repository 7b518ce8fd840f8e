"""The outgoing queue of webhooks and e-mails, and the acknowledgements of alarms."""

from django.db import models
from django.db.models import CASCADE, Index, Q, UniqueConstraint


class Notification(models.Model):
    """One pending or sent notification on one channel."""

    channel = models.TextField()  # see notifications/channels.py
    kind = models.TextField()  # the webhook's `type`, a config.NotificationType
    key = models.TextField()  # the deduplication key within a vehicle and channel
    vehicle = models.ForeignKey("Vehicle", CASCADE, related_name="+", db_index=False)
    episode = models.ForeignKey("Episode", CASCADE, null=True, related_name="notifications")
    cause = models.TextField(db_default="")
    event = models.TextField(db_default="")  # if empty, it is derived when the payload is built
    # The severity of an escalation, the level of fatigue, or the number of events at an end.
    level = models.IntegerField(db_default=0)
    time = models.FloatField(db_index=True)  # when the reported condition began
    due_time = models.FloatField(null=True)  # of the next attempt; null once sent or abandoned
    queued_time = models.FloatField()
    attempt_count = models.IntegerField(db_default=0)
    sent_time = models.FloatField(null=True)

    class Meta:
        constraints = (UniqueConstraint(fields=["vehicle", "channel", "key"], name="one_notice"),)
        indexes = (
            Index(
                fields=["channel", "due_time"],
                condition=Q(due_time__isnull=False),
                name="pending_notifications",
            ),
        )


class Acknowledgement(models.Model):
    """A user has seen an alarm. If the alarm then gets worse, it needs another acknowledgement."""

    episode = models.ForeignKey("Episode", CASCADE, related_name="acknowledgements")
    event = models.TextField()  # the episode's worst event at that time
    is_contact_lost = models.BooleanField()
    user = models.TextField()
    time = models.FloatField()
