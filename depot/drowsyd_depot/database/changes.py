"""Triggers that record each row's latest change in the Change table, whichever code writes the row.

A reader that has seen a change with some `time_us` never later finds a new change with a smaller or
equal value, even if a transaction commits late or the clock is set back:

- A new value is the current time, or the table's maximum plus 1 if that is greater.
- SQLite runs one write transaction at a time.
- In PostgreSQL, the triggers are deferred until the commit and take a shared lock. Readers take it
  exclusively, so no value is assigned but uncommitted while they read.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from django.db import connection, transaction

from drowsyd_depot.models import Change, ClipPart, Driver, Episode, Shift, Trace, Trip, Vehicle

TRACKED_MODELS = (Episode, Trip, Vehicle, Driver, Shift)
_ATTACHMENT_MODELS = (Trace, ClipPart)  # their changes count as changes of their episode
_PREFIX = "record_change_"
_COMMIT_LOCK_KEY = 0x64726F77  # arbitrary; advisory locks are local to the database
_TABLE = Change._meta.db_table
_INSERT = f"INSERT INTO {_TABLE} (model_name, row_id, time_us, is_deleted)"
_NEXT_TIME_SQL = {
    "sqlite": "max(CAST((julianday('now') - 2440587.5) * 86400e6 AS INTEGER), {minimum})",
    "postgresql": "greatest((date_part('epoch', clock_timestamp()) * 1e6)::bigint, {minimum})",
}


def _build_upsert(model_name: str | None, row_id: str, source: str, is_deleted: bool) -> str:
    latest = f"SELECT max(time_us) FROM {_TABLE} WHERE model_name = '{model_name}'"
    time_us = _NEXT_TIME_SQL[connection.vendor].format(minimum=f"coalesce(({latest}), 0) + 1")
    return (
        f"{_INSERT} SELECT '{model_name}', {row_id}, {time_us}, {is_deleted} {source} "
        "ON CONFLICT (model_name, row_id) "
        "DO UPDATE SET time_us = excluded.time_us, is_deleted = excluded.is_deleted;"
    )


def _build_trigger_statements() -> dict[str, list[str]]:
    """Return the statements that create each trigger, by the trigger's name."""
    statements = {}
    for operation, row in (("insert", "new"), ("update", "new"), ("delete", "old")):
        bodies: dict[str, str] = {
            model._meta.db_table: _build_upsert(
                model._meta.model_name, f"{row}.id", "WHERE TRUE", operation == "delete"
            )
            for model in TRACKED_MODELS
        }
        source = (
            f"FROM {Episode._meta.db_table} "
            f"WHERE vehicle_id = {row}.vehicle_id AND uid = {row}.episode"
        )
        for model in _ATTACHMENT_MODELS:
            bodies[model._meta.db_table] = _build_upsert("episode", "id", source, False)
        for table, body in bodies.items():
            name, event = f"{_PREFIX}{table}_{operation}", f"AFTER {operation} ON {table}"
            if connection.vendor == "sqlite":
                statements[name] = [f"CREATE TRIGGER IF NOT EXISTS {name} {event} BEGIN {body} END"]
            else:
                statements[name] = [
                    f"CREATE FUNCTION {name}() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN "
                    f"PERFORM pg_advisory_xact_lock_shared({_COMMIT_LOCK_KEY}); "
                    f"{body} RETURN NULL; END $$",
                    f"CREATE CONSTRAINT TRIGGER {name} {event} DEFERRABLE INITIALLY DEFERRED "
                    f"FOR EACH ROW EXECUTE FUNCTION {name}()",
                ]
    return statements


def _get_trigger_names() -> list[str]:
    with connection.cursor() as cursor:
        cursor.execute(
            "SELECT name FROM sqlite_master WHERE type = 'trigger'"
            if connection.vendor == "sqlite"
            else "SELECT tgname FROM pg_trigger"
        )
        return [name for (name,) in cursor.fetchall() if name.startswith(_PREFIX)]


@transaction.atomic
def drop_triggers(**signal_arguments: Any) -> None:
    """Runs before migrations, because SQLite cannot rebuild a table that a trigger refers to."""
    template = "DROP TRIGGER {}" if connection.vendor == "sqlite" else "DROP FUNCTION {} CASCADE"
    with connection.cursor() as cursor:
        for name in _get_trigger_names():
            cursor.execute(template.format(name))


def create_triggers(**signal_arguments: Any) -> None:
    """Unless the triggers exist, create them, and record a change for each row that has none."""
    if _get_trigger_names() or _TABLE not in connection.introspection.table_names():
        return
    with transaction.atomic(), connection.cursor() as cursor:
        for statements in _build_trigger_statements().values():
            for statement in statements:
                cursor.execute(statement)
        for model in TRACKED_MODELS:
            # The values are distinct, so that a cursor does not have to scan equal ones.
            time_us = f"{time.time_ns() // 1000} + row_number() OVER (ORDER BY id)"
            cursor.execute(
                f"{_INSERT} SELECT '{model._meta.model_name}', id, {time_us}, FALSE "
                f"FROM {model._meta.db_table} WHERE TRUE ON CONFLICT DO NOTHING"
            )


@contextmanager
def block_commits() -> Iterator[None]:
    """Read the Change table only inside this context, and leave it quickly."""
    if connection.vendor == "sqlite":
        yield
        return
    with transaction.atomic(), connection.cursor() as cursor:
        cursor.execute("SELECT pg_advisory_xact_lock(%s)", [_COMMIT_LOCK_KEY])
        yield


def delete_expired_changes(cutoff_time: float) -> None:
    """Delete the records of the deletions that happened before `cutoff_time`."""
    Change.objects.filter(is_deleted=True, time_us__lt=cutoff_time * 1e6).delete()
