"""Drivers, their shifts, and the history of both."""

from django.db import models
from django.db.models import CASCADE, Index, Q, UniqueConstraint


class Driver(models.Model):
    """Two drivers can have the same name only if an `external_id` distinguishes them."""

    name = models.TextField()
    key = models.TextField(db_index=True)  # normalize_name(name)
    external_id = models.TextField(null=True, unique=True)  # the id in the fleet's other systems

    class Meta:
        constraints = (
            UniqueConstraint(fields=["key"], condition=Q(external_id=None), name="one_driver"),
        )


class Shift(models.Model):
    """A shift with driver=None is a tombstone: records in its time range are deleted on arrival."""

    vehicle = models.ForeignKey("Vehicle", CASCADE, related_name="shifts", db_index=False)
    driver = models.ForeignKey(Driver, CASCADE, null=True, related_name="shifts")
    start = models.FloatField()
    end = models.FloatField(null=True)  # null means open-ended

    class Meta:
        indexes = (Index(fields=["vehicle", "start"]),)


class RosterChange(models.Model):
    """One change of a shift, or of a driver's name or external id. It is erased with the driver."""

    time = models.FloatField(db_index=True)
    user = models.TextField()
    action = models.TextField()  # "added", "changed", "removed" or "renamed"
    driver = models.ForeignKey(Driver, CASCADE, related_name="roster_changes")
    # The shift after the change, or before its removal. All three are null for "renamed".
    vehicle = models.ForeignKey("Vehicle", CASCADE, null=True, related_name="+")
    start = models.FloatField(null=True)
    end = models.FloatField(null=True)
    previous_end = models.FloatField(null=True)  # only for "changed"
    previous_name = models.TextField(db_default="")  # only for "renamed"; includes the external id
