"""Reads event stores of any supported format, including corrupt ones, without modifying them."""

import math
import sqlite3
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

from drowsyd.protocol.dating import TripTimeIndex
from drowsyd.protocol.errors import DrowsydError, print_error
from drowsyd.protocol.files import require_file
from drowsyd.protocol.records import RECORD_TYPES, EventRecord, Record
from drowsyd.protocol.store_salvage import salvage_store
from drowsyd.protocol.store_schema import (
    COLUMNS,
    EVENT_COLUMNS,
    STORE_FILE_NAME,
    STORE_FORMAT,
    is_corruption_error,
    migrate_store,
    read_format,
)

_Result = TypeVar("_Result")
_PAGE_SIZE = 500
_LOCK_TIMEOUT_S = 10.0


@dataclass(frozen=True)
class RecordFilter:
    since: float = -math.inf
    until: float = math.inf
    vehicles: Sequence[str] = ()
    events: Sequence[str] = ()

    @property
    def has_time_range(self) -> bool:
        return math.isfinite(self.since) or math.isfinite(self.until)

    def build_where_clause(
        self, connection: sqlite3.Connection, time_index: TripTimeIndex | None = None
    ) -> tuple[str, list[object]]:
        """Return an SQL condition and its parameters. Without `time_index`, trust every `time`."""
        conditions: list[str] = ["1"]
        parameters: list[object] = []
        if self.has_time_range and time_index:
            connection.create_function("may_be_within", 4, time_index.may_be_within)
            conditions.append(
                "CASE WHEN clock_set THEN time >= ? AND time < ? "
                "ELSE may_be_within(trip, uptime_s, ?, ?) END"
            )
            parameters += 2 * [self.since, self.until]
        elif self.has_time_range:
            conditions.append("time >= ? AND time < ?")
            parameters += [self.since, self.until]
        for column, names in (("vehicle", self.vehicles), ("event", self.events)):
            if names:
                conditions.append(f"{column} COLLATE NOCASE IN ({', '.join('?' * len(names))})")
                parameters += names
        return " AND ".join(conditions), parameters


def find_stores(paths: Sequence[Path]) -> list[Path]:
    """Expand each directory in `paths` recursively to its .db files, except quarantined ones."""
    store_paths = []
    for path in paths:
        matches = [match for match in sorted(path.rglob("*.db")) if ".corrupt-" not in match.name]
        store_paths += (matches or [path / STORE_FILE_NAME]) if path.is_dir() else [path]
    return store_paths


@contextmanager
def _open_connection(path: Path, display_path: Path) -> Iterator[sqlite3.Connection]:
    """Connect to `path`, which may be a temporary copy. Errors name `display_path`."""
    try:
        # Not read-only: after a power cut, the first connection must roll the journal back.
        uri = f"{path.absolute().as_uri()}?mode=rw"
        with closing(sqlite3.connect(uri, timeout=_LOCK_TIMEOUT_S, uri=True)) as connection:
            yield connection
    except sqlite3.Error as error:
        raise DrowsydError(f"{display_path}: {error}") from error


@contextmanager
def _prepare_readable_path(path: Path, is_corrupt: bool) -> Iterator[Path]:
    """Yield `path` if it is intact and in the current format, or else a temporary copy that is."""
    require_file(path, DrowsydError)
    with ExitStack() as stack:
        with _open_connection(path, path) as connection:
            file_format, readable_path = read_format(connection, path), path
            if is_corrupt or file_format != STORE_FORMAT:
                temp_directory = stack.enter_context(tempfile.TemporaryDirectory())
                readable_path = Path(temp_directory, STORE_FILE_NAME)
            if is_corrupt:
                salvage_store(path, readable_path)
                warning = f"{path}: damaged; only the rows that can be read are used"
                print_error(DrowsydError(warning))
            elif file_format != STORE_FORMAT:
                with closing(sqlite3.connect(readable_path)) as copy:
                    copy.executescript("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF")
                    connection.backup(copy)
                    migrate_store(copy, file_format)
        yield readable_path


@contextmanager
def open_store(path: Path, is_corrupt: bool = False) -> Iterator[sqlite3.Connection]:
    """Yield a connection that presents the store at `path` in the current format."""
    with (
        _prepare_readable_path(path, is_corrupt) as readable_path,
        _open_connection(readable_path, path) as connection,
    ):
        yield connection


def query_store(path: Path, query: Callable[[sqlite3.Connection], _Result]) -> _Result:
    """Return the result of `query`. If the store is corrupt, run it again on a salvaged copy."""
    try:
        with open_store(path) as connection:
            return query(connection)
    except DrowsydError as error:
        if not is_corruption_error(error.__cause__):
            raise
    with open_store(path, is_corrupt=True) as connection:
        return query(connection)


def read_table(
    connection: sqlite3.Connection, table: str, clauses: str = "ORDER BY rowid"
) -> Iterator[Record]:
    """Yield the records of `table` that the SQL `clauses` select."""
    for row in connection.execute(f"SELECT {COLUMNS[table]} FROM {table} {clauses}"):
        yield RECORD_TYPES[table](*row)


def _has_undated_events(connection: sqlite3.Connection) -> bool:
    return bool(connection.execute("SELECT 1 FROM events WHERE NOT clock_set").fetchone())


def read_events(path: Path, record_filter: RecordFilter) -> Iterator[EventRecord]:
    """Yield events in order of `time`.

    The lock is released after each page, so that a slow consumer never blocks the daemon.
    """
    last_time, last_rowid, time_index = -math.inf, -1, None
    for is_corrupt in (False, True):  # on corruption, resume at the same row in a salvaged copy
        try:
            with _prepare_readable_path(path, is_corrupt) as readable_path:
                while True:
                    with _open_connection(readable_path, path) as connection:
                        if last_rowid < 0:
                            if record_filter.has_time_range and _has_undated_events(connection):
                                time_index = TripTimeIndex(connection)
                            else:
                                last_time = record_filter.since
                        since = record_filter.since if time_index else last_time
                        page_filter = replace(record_filter, since=since)
                        where, parameters = page_filter.build_where_clause(connection, time_index)
                        rows = connection.execute(
                            f"SELECT {EVENT_COLUMNS}, rowid FROM events WHERE {where} "
                            "AND time >= ? AND (time > ? OR rowid > ?) "
                            f"ORDER BY time, rowid LIMIT {_PAGE_SIZE}",
                            (*parameters, last_time, last_time, last_rowid),
                        ).fetchall()
                    page = [EventRecord(*row[:-1]) for row in rows]
                    yield from page
                    if len(rows) < _PAGE_SIZE:
                        return
                    last_time, last_rowid = page[-1].time, rows[-1][-1]
        except DrowsydError as error:
            if is_corrupt or not is_corruption_error(error.__cause__):
                raise
