"""The depot's own state, and the messages that it has rejected."""

from typing import Any

from django.db import models


class StateEntry(models.Model):
    """A persistent key-value pair."""

    name = models.TextField(primary_key=True)
    value = models.JSONField(null=True)

    @classmethod
    def get_value(cls, name: str, default: Any = None) -> Any:
        entry = cls.objects.filter(name=name).first()
        return entry.value if entry else default

    @classmethod
    def set_value(cls, name: str, value: Any) -> None:
        cls.objects.update_or_create(name=name, defaults={"value": value})


class RejectedMessage(models.Model):
    """A message that could not be decoded or saved. Only the most recent ones are kept."""

    TOTAL_COUNT_KEY = "rejected_message_count"

    time = models.FloatField()
    topic = models.TextField()
    size = models.IntegerField()
    error_message = models.TextField()
    sample = models.TextField()

    @classmethod
    def get_total_count(cls) -> int:
        """The number of messages ever rejected, including those whose rows were deleted."""
        return StateEntry.get_value(cls.TOTAL_COUNT_KEY, 0)
