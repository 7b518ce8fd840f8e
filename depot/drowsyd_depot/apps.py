"""The Django application configuration."""

import os
import time

from django.apps import AppConfig
from django.conf import settings
from django.db.models.signals import post_migrate, pre_migrate


class DepotAppConfig(AppConfig):
    name = "drowsyd_depot"

    def ready(self) -> None:
        from drowsyd_depot.database.changes import create_triggers, drop_triggers

        pre_migrate.connect(drop_triggers, sender=self)
        post_migrate.connect(create_triggers, sender=self)
        # Django has set the process's time zone to TIME_ZONE.
        if settings.LOCAL_TIME_ZONE is None:
            os.environ.pop("TZ", None)
        else:
            os.environ["TZ"] = settings.LOCAL_TIME_ZONE
        time.tzset()
