"""The latest change of each row that the API exposes."""

from django.db import models
from django.db.models import Index, Q, UniqueConstraint


class Change(models.Model):
    """Only the triggers in database/changes.py write this table."""

    model_name = models.TextField()
    row_id = models.BigIntegerField()
    time_us = models.BigIntegerField()  # a Unix timestamp in microseconds
    is_deleted = models.BooleanField()

    class Meta:
        constraints = (UniqueConstraint(fields=["model_name", "row_id"], name="one_change"),)
        indexes = (
            Index(fields=["model_name", "time_us", "row_id"], name="change_order"),
            Index(fields=["time_us"], condition=Q(is_deleted=True), name="deletions"),
        )
