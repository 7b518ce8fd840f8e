"""Bulk reads and writes. `bulk_create` builds an object for each row, and cannot merge two rows."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from django.db import connection
from django.db.models import Model


def upsert_rows(
    model: type[Model], key_columns: str, rows: Sequence[Mapping[str, Any]], set_clause: str = ""
) -> None:
    """Insert `rows`. On a conflict in `key_columns`, apply `set_clause`, or else skip the row.

    In `set_clause`, `old` is the existing row and `excluded` is the new one.
    """
    if not rows:
        return
    columns = ", ".join(map(connection.ops.quote_name, rows[0]))
    placeholders = ", ".join(["%s"] * len(rows[0]))
    action = f"UPDATE SET {set_clause}" if set_clause else "NOTHING"
    with connection.cursor() as cursor:
        cursor.executemany(
            f"INSERT INTO {model._meta.db_table} AS old ({columns}) VALUES ({placeholders}) "
            f"ON CONFLICT ({key_columns}) DO {action}",
            [tuple(row.values()) for row in rows],
        )


def build_overwrite_clause(columns: Iterable[str]) -> str:
    """Return a `set_clause` that overwrites `columns` with the new row's values."""
    return ", ".join(f'"{column}" = excluded."{column}"' for column in columns)


def select_by_key_pairs(
    model: type[Model], columns: str, key_columns: str, key_pairs: Iterable[tuple]
) -> list[tuple]:
    """Return the rows whose two `key_columns` equal one of `key_pairs`, by index lookups."""
    if not (key_pairs := list(key_pairs)):
        return []
    first_column, second_column = key_columns.split(", ")
    placeholders = ", ".join(["(%s, %s)"] * len(key_pairs))
    with connection.cursor() as cursor:
        cursor.execute(
            f"WITH key_pairs (first_key, second_key) AS (VALUES {placeholders}) "
            f"SELECT {columns} FROM key_pairs CROSS JOIN {model._meta.db_table} "
            f"WHERE {first_column} = first_key AND {second_column} = second_key",
            [value for pair in key_pairs for value in pair],
        )
        return cursor.fetchall()
