"""Copies a depot's data from SQLite to PostgreSQL."""

import sqlite3
from contextlib import closing

from django.apps import apps
from django.core.management.color import no_style
from django.db import connection, connections, transaction
from django.db.models import Model

from drowsyd.protocol.errors import DrowsydError
from drowsyd.protocol.files import require_file
from drowsyd_depot.config import SETTINGS_FILENAME, Config, apply_overrides
from drowsyd_depot.database.changes import create_triggers, drop_triggers
from drowsyd_depot.database.schema import migrate_database
from drowsyd_depot.models import Driver, User, Vehicle
from drowsyd_depot.operations.directory_lock import lock_directory
from drowsyd_depot.settings import build_database_settings


def _migrate_sqlite_database(config: Config) -> None:
    """The migrations use the default connection, so it is replaced while they run."""
    sqlite_config = apply_overrides(config, {"database": "", "broker.workers": 1})
    handler = type(connections)({"default": build_database_settings(sqlite_config)})
    postgresql_connection, connections["default"] = connections["default"], handler["default"]
    try:
        migrate_database(sqlite_config)
    finally:
        handler.close_all()
        connections["default"] = postgresql_connection


def _copy_table(source: sqlite3.Connection, model: type[Model]) -> int:
    """PostgreSQL parses SQLite's representation of every column type. Return the row count."""
    quote_name, row_count = connection.ops.quote_name, 0
    table = quote_name(model._meta.db_table)
    columns = ", ".join(quote_name(field.column or "") for field in model._meta.concrete_fields)
    with (
        connection.cursor() as cursor,
        cursor.copy(f"COPY {table} ({columns}) FROM STDIN") as copy,
    ):
        for row in source.execute(f"SELECT {columns} FROM {table}"):
            copy.write_row(row)
            row_count += 1
    return row_count


@transaction.atomic
def _copy_tables(source: sqlite3.Connection) -> int:
    models = apps.get_models(include_auto_created=True)
    drop_triggers()  # the table Change is copied too
    with connection.cursor() as cursor:
        # The migrations have created the content types and permissions, possibly with other ids.
        tables = [model._meta.db_table for model in models]
        for statement in connection.ops.sql_flush(no_style(), tables):
            cursor.execute(statement)
        row_count = sum(_copy_table(source, model) for model in models)
        for statement in connection.ops.sequence_reset_sql(no_style(), models):
            cursor.execute(statement)
        connection.check_constraints()
        cursor.execute("ANALYZE")
    create_triggers()
    return row_count


def transfer_to_postgresql(config: Config) -> int:
    """Copy every row in one transaction, and return their number. The SQLite file is kept."""
    if not config.settings.database:
        raise DrowsydError(f"set database in {config.directory / SETTINGS_FILENAME} first")
    require_file(config.sqlite_path, DrowsydError)
    with lock_directory(config):
        if any(model.objects.exists() for model in (Vehicle, Driver, User)):
            raise DrowsydError("the PostgreSQL database is not empty; create a new one first")
        _migrate_sqlite_database(config)
        with closing(sqlite3.connect(config.sqlite_path)) as source:
            return _copy_tables(source)
