"""The base class of the depot's management commands."""

import os
from typing import Any

import psycopg
from django import db
from django.conf import settings
from django.core.management import BaseCommand

from drowsyd.protocol.errors import ConfigError, DrowsydError, format_error
from drowsyd_depot.config import Config, initialize_directory
from drowsyd_depot.database.changes import create_triggers
from drowsyd_depot.database.schema import migrate_database
from drowsyd_depot.management import PROGRAM

BROKER_RELOAD_HINT = "It takes effect when Mosquitto reloads: systemctl reload drowsyd-depot-broker"


class DepotCommand(BaseCommand):
    """Migrates the database before `handle`, and converts database errors to DrowsydError."""

    requires_system_checks = ()
    creates_depot = False  # if true, a missing depot is created and is not an error

    @property
    def config(self) -> Config:
        return settings.DEPOT

    def prepare_depot(self) -> None:
        if self.creates_depot:
            initialize_directory(self.config)
        elif not self.config.is_initialized:
            raise ConfigError(
                f"{self.config.directory}: no depot is here; "
                f"create one with: {PROGRAM} init --dir DIR"
            )
        migrate_database(self.config)
        create_triggers()  # they are missing if the process was killed after the last migration

    def execute(self, *args: Any, **options: Any) -> str | None:
        directory = self.config.directory
        # The service could not open files that root has created in its directory.
        if os.geteuid() == 0 and directory.is_dir() and directory.stat().st_uid:
            owner = directory.owner()
            raise DrowsydError(
                f"{directory} belongs to {owner}; run: sudo -u {owner} {PROGRAM} ..."
            )
        try:
            self.prepare_depot()
            return super().execute(*args, **options)
        except (db.Error, psycopg.Error) as error:
            raise DrowsydError(f"database error: {format_error(error)}") from error
