"""The schema of the event store, and the migrations from its older formats."""

import sqlite3
from pathlib import Path

from drowsyd.protocol.episodes import FORMAT_1_ALARM_TYPES, group_alarms
from drowsyd.protocol.errors import DrowsydError
from drowsyd.protocol.records import RECORD_TYPES, EventRecord, get_columns

STORE_FILE_NAME, STORE_FORMAT = "events.db", 3
TABLES = tuple(RECORD_TYPES)
COLUMNS = {table: ", ".join(get_columns(RECORD_TYPES[table])) for table in TABLES}
EVENT_COLUMNS = COLUMNS["events"]
_APPLICATION_ID = int.from_bytes(b"drwd", "big")
_FORMAT_1 = (
    """CREATE TABLE events (
    id TEXT NOT NULL UNIQUE, vehicle TEXT NOT NULL, trip TEXT NOT NULL, boot TEXT NOT NULL,
    uptime_s REAL NOT NULL, time REAL NOT NULL, clock_set INTEGER NOT NULL, event TEXT NOT NULL,
    ended INTEGER NOT NULL, silent INTEGER NOT NULL, duration_s REAL, peak_probability REAL,
    model TEXT NOT NULL, speed_kmh REAL, latitude REAL, longitude REAL, details TEXT NOT NULL,
    sent INTEGER NOT NULL DEFAULT 0)""",
    "CREATE INDEX events_by_time ON events (time)",
    "CREATE INDEX events_unsent ON events (sent) WHERE sent = 0",
    """CREATE TABLE periods (
    vehicle TEXT NOT NULL, trip TEXT NOT NULL, uptime_s REAL NOT NULL, time REAL NOT NULL,
    clock_set INTEGER NOT NULL, monitored_s REAL NOT NULL, blind_s REAL NOT NULL,
    standing_s REAL NOT NULL)""",
    f"PRAGMA application_id = {_APPLICATION_ID}",
)
_FORMAT_2 = (
    "ALTER TABLE events ADD episode TEXT",
    "ALTER TABLE events ADD heard_time REAL",
    "ALTER TABLE events ADD settings TEXT NOT NULL DEFAULT ''",
    "ALTER TABLE events ADD trial INTEGER NOT NULL DEFAULT 0",
    "ALTER TABLE periods ADD settings TEXT NOT NULL DEFAULT ''",
    "ALTER TABLE periods ADD trial INTEGER NOT NULL DEFAULT 0",
    "ALTER TABLE periods ADD model TEXT NOT NULL DEFAULT ''",
    "ALTER TABLE periods ADD sent INTEGER NOT NULL DEFAULT 0",
    """CREATE TABLE traces (
    episode TEXT NOT NULL UNIQUE, vehicle TEXT NOT NULL, time REAL NOT NULL,
    clock_set INTEGER NOT NULL, samples TEXT NOT NULL, sent INTEGER NOT NULL DEFAULT 0)""",
    "CREATE INDEX events_undated ON events (clock_set) WHERE NOT clock_set",
    "CREATE INDEX periods_unsent ON periods (trip, uptime_s) WHERE sent = 0",
    "CREATE INDEX traces_unsent ON traces (sent) WHERE sent = 0",
)
_FORMAT_3_TABLES = "events", "periods", "traces"
_FORMAT_3 = (
    "ALTER TABLE periods ADD settings_values TEXT",
    "ALTER TABLE traces ADD partial INTEGER NOT NULL DEFAULT 0",
    *(f"ALTER TABLE {table} ADD sequence INTEGER" for table in _FORMAT_3_TABLES),
    # Rows that were sent in an older format have no sequence number, and come first in this index.
    *(
        f"CREATE INDEX {table}_by_sequence ON {table} (sequence) WHERE sent OR sequence IS NOT NULL"
        for table in _FORMAT_3_TABLES
    ),
    """CREATE TABLE clips (
    episode TEXT NOT NULL, part INTEGER NOT NULL, parts INTEGER NOT NULL, alarm_s REAL NOT NULL,
    onset_s REAL NOT NULL, length_s REAL NOT NULL, sent INTEGER NOT NULL DEFAULT 0,
    sequence INTEGER, UNIQUE (episode, part))""",
    """CREATE TABLE streams (
    name TEXT NOT NULL UNIQUE, id TEXT NOT NULL, last_sequence INTEGER NOT NULL)""",
    # The rows that were stored before storage.keep_days had a finite default.
    "CREATE TABLE legacy_rows (name TEXT NOT NULL, last_rowid INTEGER NOT NULL)",
    *(
        f"INSERT INTO legacy_rows SELECT '{table}', rowid FROM {table} ORDER BY rowid DESC LIMIT 1"
        for table in _FORMAT_3_TABLES
    ),
)
_MIGRATIONS = (_FORMAT_1, _FORMAT_2, _FORMAT_3)  # each upgrades a store from the previous format


def is_corruption_error(error: BaseException | None) -> bool:
    """A full or locked file raises a subclass of DatabaseError; a corrupt one, the class itself."""
    return type(error) is sqlite3.DatabaseError


def read_pragma(connection: sqlite3.Connection, name: str) -> int:
    return connection.execute(f"PRAGMA {name}").fetchone()[0]


def read_format(connection: sqlite3.Connection, path: Path) -> int:
    """Return the format of the store. Raise an error if this release cannot read it."""
    if read_pragma(connection, "application_id") != _APPLICATION_ID:
        raise sqlite3.DatabaseError("file is not a drowsyd event store")
    if not 1 <= (file_format := read_pragma(connection, "user_version")) <= STORE_FORMAT:
        raise DrowsydError(
            f"{path}: the store's format is {file_format}; this release reads up to {STORE_FORMAT}"
        )
    return file_format


def migrate_store(
    connection: sqlite3.Connection, from_format: int, to_format: int = STORE_FORMAT
) -> None:
    """Upgrade a store in one transaction. `from_format` is 0 for an empty file."""
    if from_format == to_format:
        return
    with connection:
        connection.execute("BEGIN IMMEDIATE")
        for migration in _MIGRATIONS[from_format:to_format]:
            for statement in migration:
                connection.execute(statement)
        if from_format == 1:
            _backfill_format_2(connection)
        connection.execute(f"PRAGMA user_version = {to_format}")


def _backfill_format_2(connection: sqlite3.Connection) -> None:
    """Assign episodes to the alarms, and set `heard_time` of each audible event to its `time`."""
    rows = connection.execute(
        f"SELECT {EVENT_COLUMNS} FROM events WHERE event IN {FORMAT_1_ALARM_TYPES} "
        "ORDER BY trip, uptime_s, rowid"
    )
    alarms = (EventRecord(*row) for row in rows)
    updates = [(episode_id, alarm.id) for alarm, episode_id in group_alarms(alarms)]
    connection.executemany("UPDATE events SET episode = ? WHERE id = ?", updates)
    connection.execute("UPDATE events SET heard_time = time WHERE NOT silent")
    # Acknowledged events are not sent again, so their periods must not be sent either. A depot
    # would otherwise receive years of monitored time without an alarm.
    connection.execute("UPDATE periods SET sent = 1 WHERE EXISTS (SELECT 1 FROM events WHERE sent)")
