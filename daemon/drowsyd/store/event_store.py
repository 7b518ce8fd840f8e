"""Writes the event store."""

import itertools
import operator
import os
import sqlite3
from collections.abc import Sequence
from pathlib import Path

from drowsyd.protocol.records import (
    RECORD_TYPES,
    CoverageRecord,
    EventRecord,
    PartialTraceRecord,
    Record,
    TraceRecord,
    get_columns,
)
from drowsyd.protocol.store_reader import read_table
from drowsyd.protocol.store_schema import COLUMNS, TABLES, migrate_store, read_format, read_pragma

STORE_FILE_MODE = 0o640
_INSERTS = {
    table: f"INSERT INTO {table} ({COLUMNS[table]}) "
    f"VALUES ({', '.join('?' * len(get_columns(record_type)))})"
    for table, record_type in RECORD_TYPES.items()
}
_TRACE_UPSERT = (
    f"INSERT INTO traces ({COLUMNS['traces']}, partial) VALUES (?, ?, ?, ?, ?, {{:d}}) ON CONFLICT "
    "(episode) DO UPDATE SET samples = excluded.samples, partial = excluded.partial WHERE partial"
)
_UPSERTS: dict[type, str] = {
    # Updates are monotonic: `ended` only becomes true, and `silent` only becomes false.
    EventRecord: _INSERTS["events"] + " ON CONFLICT (id) DO UPDATE SET ended = excluded.ended, "
    "silent = excluded.silent, heard_time = excluded.heard_time, duration_s = excluded.duration_s, "
    "peak_probability = excluded.peak_probability, details = excluded.details, sent = 0, "
    "sequence = NULL WHERE excluded.ended >= ended AND excluded.silent <= silent",
    CoverageRecord: _INSERTS["periods"],
    TraceRecord: _TRACE_UPSERT.format(False),
    PartialTraceRecord: _TRACE_UPSERT.format(True),
}
# The size limit deletes sent rows first. The order is that of insertion, as `time` may be wrong.
_PRUNE_CLAUSES = "WHERE sent ORDER BY sequence", "ORDER BY rowid"
_PRUNE_ROW_COUNT = 200  # rows deleted at a time, which is about ten pages
_LOCK_TIMEOUT_S = 0.3  # if a reader holds the lock for longer, records stay in the outbox


def create_store_file(path: Path) -> None:
    path.parent.mkdir(0o750, parents=True, exist_ok=True)
    path.touch(STORE_FILE_MODE)
    if os.geteuid() == 0:  # the service's user must be able to open a store that root created
        directory_stat = path.parent.stat()
        os.chown(path, directory_stat.st_uid, directory_stat.st_gid)


class EventStore:
    """Uses a rollback journal, not a write-ahead log, so that the one file is a complete copy."""

    def __init__(self, path: Path, max_mb: float) -> None:
        self._max_bytes = max_mb * 2**20
        if not path.exists():
            create_store_file(path)
        self.connection = connection = sqlite3.connect(path, timeout=_LOCK_TIMEOUT_S)
        try:
            connection.executescript("PRAGMA journal_mode = TRUNCATE; PRAGMA secure_delete = ON")
            is_empty = not connection.execute("SELECT 1 FROM sqlite_master").fetchone()
            migrate_store(connection, 0 if is_empty else read_format(connection, path))
        except BaseException:
            connection.close()
            raise

    def close(self) -> None:
        self.connection.close()

    def verify_integrity(self) -> None:
        """Read every page. Writes do not touch old pages, so they detect no corruption there."""
        (result,) = self.connection.execute("PRAGMA quick_check(1)").fetchone()
        if result != "ok":
            raise sqlite3.DatabaseError("database disk image is malformed")

    def read_all_records(self) -> list[Record]:
        return [record for table in TABLES for record in read_table(self.connection, table)]

    def write_records(self, records: Sequence[Record]) -> None:
        """Insert or update `records`, and commit."""
        with self.connection:
            self.upsert_records(records)

    def upsert_records(self, records: Sequence[Record]) -> None:
        """Insert or update `records` in the caller's transaction."""
        for record_type, group in itertools.groupby(records, type):
            get_values = operator.attrgetter(*get_columns(record_type))
            self.connection.executemany(_UPSERTS[record_type], map(get_values, group))
        while records and self._count_used_bytes() > self._max_bytes and self._delete_oldest():
            pass

    def complete_partial_traces(self) -> None:
        """Allow the traces that a power cut interrupted to be sent."""
        with self.connection:
            self.connection.execute("UPDATE traces SET partial = 0 WHERE sent = 0 AND partial")

    def _count_used_bytes(self) -> int:
        page_count, free_page_count, page_size = (
            read_pragma(self.connection, name)
            for name in ("page_count", "freelist_count", "page_size")
        )
        return (page_count - free_page_count) * page_size

    def _delete_oldest(self) -> bool:
        """Delete the batch of rows whose newest row is oldest. Return whether there was one."""
        for clauses in _PRUNE_CLAUSES:
            limit = f"{clauses} LIMIT {_PRUNE_ROW_COUNT}"
            candidates = [
                (times[-1], table)
                for table in TABLES
                if (times := list(self.connection.execute(f"SELECT time FROM {table} {limit}")))
            ]
            if candidates:
                _, table = min(candidates)
                self.connection.execute(
                    f"DELETE FROM {table} WHERE rowid IN (SELECT rowid FROM {table} {limit})"
                )
                return True
        return False

    def has_legacy_rows(self) -> bool:
        """Return whether rows of a release without a default age limit are exempt from expiry."""
        return bool(self.connection.execute("SELECT 1 FROM legacy_rows").fetchone())

    def delete_expired(self, cutoff_time: float, keeps_legacy: bool) -> None:
        """Delete rows older than `cutoff_time`, and the undated rows inserted before them."""
        with self.connection as connection:
            if not keeps_legacy and self.has_legacy_rows():
                connection.execute("DELETE FROM legacy_rows")
            last_legacy_rowids = dict(connection.execute("SELECT * FROM legacy_rows"))
            for table in TABLES:
                connection.execute(
                    f"DELETE FROM {table} WHERE rowid > :legacy AND rowid <= (SELECT max(rowid) "
                    f"FROM {table} WHERE rowid > :legacy AND clock_set AND time < :cutoff)",
                    {"legacy": last_legacy_rowids.get(table, 0), "cutoff": cutoff_time},
                )
