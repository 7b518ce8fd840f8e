"""What remains of an erased driver."""

from django.db import models


class DriverTombstone(models.Model):
    """Keeps an old roster file from adding an erased driver again. See retention/tombstones.py."""

    digest = models.TextField()  # a keyed hash of the driver's name or external id
    last_start = models.FloatField()  # shifts that start later belong to a new driver
