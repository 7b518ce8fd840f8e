"""Copies the readable rows of a corrupt store into a new one."""

import itertools
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from drowsyd.protocol.store_schema import is_corruption_error, migrate_store, read_format

_MAX_BATCH_SIZE = 500
# A corrupt interior page of a table's B-tree hides about 10,000 rows. After ten times as many
# consecutive failures, the rest of the table is abandoned.
_MAX_FAILURE_COUNT = 100_000


def quarantine_store(path: Path) -> Path:
    """Rename a corrupt store and its journal to an unused name, and return the new path."""
    candidates = (
        path.with_name(f"{path.stem}.corrupt-{index}{path.suffix}") for index in itertools.count(1)
    )
    quarantine_path = next(candidate for candidate in candidates if not candidate.exists())
    for suffix in ("-journal", ""):
        if (file_path := Path(f"{path}{suffix}")).exists():
            file_path.rename(f"{quarantine_path}{suffix}")
    return quarantine_path


def _read_intact_rows(connection: sqlite3.Connection, table: str) -> Iterator[tuple]:
    """Yield each readable row, prefixed by its rowid. Skip a corrupt page one rowid at a time."""
    query = f"SELECT rowid, * FROM {table} WHERE rowid >= ? ORDER BY rowid LIMIT ?"
    next_rowid, batch_size, failure_count = 0, _MAX_BATCH_SIZE, 0
    while failure_count < _MAX_FAILURE_COUNT:
        try:
            rows = connection.execute(query, (next_rowid, batch_size)).fetchall()
        except sqlite3.DatabaseError as error:
            # Corrupt text raises a UTF-8 decoding error.
            if not (is_corruption_error(error) or "decode" in str(error)):
                raise
            if batch_size == 1:
                next_rowid, failure_count = next_rowid + 1, failure_count + 1
            batch_size = 1
            continue
        if not rows:
            return
        yield from rows
        next_rowid = max(rows[-1][0], next_rowid) + 1
        batch_size, failure_count = min(2 * batch_size, _MAX_BATCH_SIZE), 0


def salvage_store(corrupt_path: Path, target_path: Path) -> None:
    """Fill the empty store at `target_path`. Raise sqlite3.Error if the header is unreadable."""
    with (
        closing(sqlite3.connect(corrupt_path)) as source,
        closing(sqlite3.connect(target_path)) as target,
    ):
        file_format = read_format(source, corrupt_path)
        migrate_store(target, 0, file_format)
        with target:
            tables = target.execute("SELECT name FROM sqlite_master WHERE type = 'table'")
            for (table,) in tables.fetchall():
                columns = [row[1] for row in target.execute(f"PRAGMA table_info({table})")]
                target.executemany(
                    f"INSERT OR IGNORE INTO {table} (rowid, {', '.join(columns)}) "
                    f"VALUES (?{', ?' * len(columns)})",
                    _read_intact_rows(source, table),
                )
        migrate_store(target, file_format)
