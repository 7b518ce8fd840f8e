"""Numbers the unsent rows of the event store, and marks rows as sent or as requested again."""

import math
import secrets
import sqlite3
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from drowsyd.protocol.delivery import Checkpoint, ResendRequest, SequenceRange, StreamPosition
from drowsyd.protocol.records import RECORD_TYPES, Record, get_columns
from drowsyd.store.clip_parts import ClipPartRecord

SendableRecord = Record | ClipPartRecord
Batch = Mapping[SendableRecord, StreamPosition | None]  # an unstored record has no position
# The delay between two resends that start at the same gap. It limits the traffic if the records
# never arrive, as when an MQTT 3.1.1 broker discards a topic.
_MIN_RESEND_DELAY_S, _MAX_RESEND_DELAY_S = 2.0, 3600.0


class _Table(NamedTuple):
    record_type: type[SendableRecord]
    version_columns: tuple[str, ...]  # identify the version of a record that was acknowledged
    unsent_clauses: str = "ORDER BY rowid"  # follow "WHERE sent = 0", and match an index


_TABLES = {
    "events": _Table(RECORD_TYPES["events"], ("id", "ended", "silent", "details")),
    "periods": _Table(RECORD_TYPES["periods"], ("trip", "uptime_s"), "ORDER BY trip, uptime_s"),
    "traces": _Table(RECORD_TYPES["traces"], ("episode",), "AND NOT partial ORDER BY rowid"),
    "clips": _Table(ClipPartRecord, ("episode", "part")),
}
TABLE_NAMES = {table.record_type: name for name, table in _TABLES.items()}


def _read_stream_id(connection: sqlite3.Connection, table: str) -> str | None:
    row = connection.execute("SELECT id FROM streams WHERE name = ?", (table,)).fetchone()
    return row and row[0]


def _allocate_sequence(connection: sqlite3.Connection, table: str) -> int:
    """Return a new sequence number.

    It is at least the time in milliseconds, so a store that is replaced by an older copy does not
    repeat numbers that the depot already has.
    """
    connection.execute(
        f"INSERT INTO streams SELECT ?, ?, coalesce(max(sequence), 0) FROM {table} "
        "WHERE sequence > 0 ON CONFLICT DO NOTHING",
        (table, f"{table}-{secrets.token_hex(6)}"),
    )
    connection.execute(
        "UPDATE streams SET last_sequence = max(last_sequence + 1, ?) WHERE name = ?",
        (int(time.time() * 1000), table),
    )
    query = "SELECT last_sequence FROM streams WHERE name = ?"
    return connection.execute(query, (table,)).fetchone()[0]


def _read_previous_sequence(connection: sqlite3.Connection, table: str, sequence: float) -> int:
    query = f"SELECT max(sequence) FROM {table} WHERE sequence < ?"
    return connection.execute(query, (sequence,)).fetchone()[0] or 0


def _number_row(connection: sqlite3.Connection, table: str, rowid: int) -> int:
    sequence = _allocate_sequence(connection, table)
    connection.execute(f"UPDATE {table} SET sequence = ? WHERE rowid = ?", (sequence, rowid))
    return sequence


def prepare_batch(connection: sqlite3.Connection, table: str, max_count: int) -> Batch:
    """Number and return the next unsent records. Commit before publishing them."""
    record_type, _, clauses = _TABLES[table]
    rows = connection.execute(
        f"SELECT rowid, sequence, {', '.join(get_columns(record_type))} FROM {table} "
        f"WHERE sent = 0 {clauses} LIMIT {max_count:d}"
    ).fetchall()
    batch = {}
    for rowid, stored_sequence, *values in rows:
        sequence = stored_sequence or _number_row(connection, table, rowid)
        previous = _read_previous_sequence(connection, table, sequence)
        stream_id = _read_stream_id(connection, table)  # None if corruption has destroyed the row
        position = StreamPosition(stream_id, previous, sequence) if stream_id else None
        batch[record_type(*values)] = position
    return batch


def mark_sent(connection: sqlite3.Connection, records: Iterable[SendableRecord]) -> None:
    """A record that was published from memory gets its number here, so the depot requests it."""
    for record in records:
        table = TABLE_NAMES[type(record)]
        columns = _TABLES[table].version_columns
        condition = " AND ".join(f"{column} = ?" for column in columns)
        rows = connection.execute(
            f"SELECT rowid, sequence FROM {table} WHERE {condition} AND sent = 0",
            [getattr(record, column) for column in columns],
        )
        for rowid, sequence in rows.fetchall():
            if not sequence:
                _number_row(connection, table, rowid)
            connection.execute(f"UPDATE {table} SET sent = 1 WHERE rowid = ?", (rowid,))


def _mark_range_unsent(connection: sqlite3.Connection, table: str, gap: SequenceRange) -> None:
    """If the row at the end of `gap` no longer exists, include the next, which now covers it."""
    connection.execute(
        f"UPDATE {table} SET sent = 0 WHERE sequence > :start AND sequence <= "
        f"coalesce((SELECT min(sequence) FROM {table} WHERE sequence >= :end), :end)",
        {"start": gap[0], "end": gap[1]},
    )


@dataclass
class _ResendBackoff:
    gap_start: int = -1
    delay_s: float = 0.0
    retry_time: float = -math.inf

    def try_acquire(self, gap_start: int) -> bool:
        now, is_repeat = time.monotonic(), gap_start == self.gap_start
        if is_repeat and now < self.retry_time:
            return False
        delay_s = min(2 * self.delay_s, _MAX_RESEND_DELAY_S) if is_repeat else _MIN_RESEND_DELAY_S
        self.gap_start, self.delay_s, self.retry_time = gap_start, delay_s, now + delay_s
        return True


class GapRepair:
    """Builds the checkpoints, and applies the depot's responses. Only the store writer uses it."""

    def __init__(self) -> None:
        self._attempt = secrets.token_hex(4)
        self._sent: dict[str, tuple[str, int]] = {}  # the stream id and sequence number, by table
        self._backoffs = {table: _ResendBackoff() for table in _TABLES}

    def apply_request(self, connection: sqlite3.Connection, request: ResendRequest) -> None:
        if request.attempt != self._attempt:
            return
        for table, (stream_id, _) in list(self._sent.items()):
            gaps = request.missing.get(stream_id)
            if gaps and self._backoffs[table].try_acquire(gaps[0][0]):
                for gap in gaps:
                    _mark_range_unsent(connection, table, gap)
                self._attempt = secrets.token_hex(4)
                del self._sent[table]

    def update_checkpoint(
        self, connection: sqlite3.Connection, batches: Mapping[str, Batch]
    ) -> Checkpoint | None:
        """Advance each stream whose next batch is empty. Return None if nothing has been sent."""
        for table, batch in batches.items():
            if not batch and (stream_id := _read_stream_id(connection, table)):
                self._sent[table] = stream_id, _read_previous_sequence(connection, table, math.inf)
        return Checkpoint(self._attempt, dict(self._sent.values())) if self._sent else None
