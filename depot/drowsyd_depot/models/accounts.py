"""Users, API tokens, their roles, and the audit log."""

import enum
from typing import ClassVar, Self

from django.contrib.auth.base_user import AbstractBaseUser, BaseUserManager
from django.db import models

MAX_USERNAME_LENGTH = 150


class Role(enum.IntEnum):
    """Each role includes the permissions of the roles with lower values."""

    DRIVER = 0  # can access only the records of one driver
    VIEWER = 1
    REVIEWER = 2
    ADMIN = 3

    @property
    def label(self) -> str:
        return self.name.lower()


ROLES_BY_LABEL = {role.label: role for role in Role}


class Account(models.Model):
    """The permissions that users and API tokens share."""

    username = models.CharField(max_length=MAX_USERNAME_LENGTH, unique=True)
    role = models.IntegerField(default=Role.VIEWER.value)
    personal_data = models.BooleanField(default=False)  # applies only to Role.VIEWER
    driver_id: int | None  # of the subclass's `driver`, which is set only for Role.DRIVER

    class Meta:
        abstract = True

    @property
    def can_see_personal_data(self) -> bool:
        """Personal data means drivers' names and external ids, locations, notes and disputes."""
        return self.role != Role.VIEWER or self.personal_data

    @property
    def actor_name(self) -> str:
        """The name in logs and histories. A driver's user name may be the driver's real name."""
        return f"driver {self.driver_id}" if self.driver_id else self.username

    def format_driver_name(self, driver_id: int, name: str) -> str:
        return name if self.can_see_personal_data else f"Driver {driver_id}"


class User(Account, AbstractBaseUser):
    driver = models.OneToOneField("Driver", models.CASCADE, null=True, related_name="user")
    time_zone = models.TextField(default="")  # an IANA name; empty selects the depot's

    USERNAME_FIELD = "username"
    objects: ClassVar[BaseUserManager[Self]] = BaseUserManager()


class ApiToken(Account):
    driver = models.ForeignKey("Driver", models.CASCADE, null=True, related_name="+")
    digest = models.TextField(unique=True)  # SHA-256; the token itself is not stored
    created_time = models.FloatField()

    @property
    def actor_name(self) -> str:
        return f"{super().actor_name} (token)"


class AuditLogEntry(models.Model):
    """A clip view, export, erasure or account change. It never contains a driver's name."""

    time = models.FloatField(db_index=True)
    user = models.TextField()
    action = models.TextField()
    subject = models.TextField()
