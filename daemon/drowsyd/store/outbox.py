"""The in-memory queue of records between the main loop, the store writer and the publisher."""

import itertools
import threading
import time
from collections.abc import Iterable, Mapping

from drowsyd.protocol.delivery import Checkpoint, ResendRequest
from drowsyd.protocol.records import Record
from drowsyd.store.streams import TABLE_NAMES, Batch, SendableRecord

# The number of records of each table that are published at once. A new event queues behind the
# batches of the other tables, so those are limited to about 15 kB, or one part of a clip.
BATCH_SIZES = {"events": 200, "periods": 50, "traces": 4, "clips": 1}
_MAX_UNSTORED_COUNT = 20_000  # records kept in memory while the store cannot be written
_STORE_TIMEOUT_S = 0.5  # a record is published once it is stored, or after this time


class Outbox:
    """The store writer and the publisher never block each other, so either can fail alone."""

    def __init__(self) -> None:
        self.store_wakeup, self.publisher_wakeup = threading.Event(), threading.Event()
        self._lock = threading.Lock()
        self._unstored: list[Record] = []
        self._unstored_since = 0.0
        self._acknowledged: set[SendableRecord] = set()  # not yet marked as sent in the store
        self._next_batches: Mapping[str, Batch] = {}  # stored and unsent, by table
        self._resend_request: ResendRequest | None = None
        self.checkpoint: Checkpoint | None = None  # the store writer sets it

    @property
    def has_unstored(self) -> bool:
        return bool(self._unstored)

    def add_records(self, records: Iterable[Record]) -> None:
        with self._lock:
            if not self._unstored:
                self._unstored_since = time.monotonic()
            self._unstored += records
            self._acknowledged.difference_update(self._unstored[:-_MAX_UNSTORED_COUNT])
            del self._unstored[:-_MAX_UNSTORED_COUNT]
        self.store_wakeup.set()

    def get_unstored(self) -> tuple[list[Record], set[SendableRecord]]:
        """Return the records to write, and the records to mark as sent."""
        with self._lock:
            return list(self._unstored), set(self._acknowledged)

    def mark_stored(
        self,
        records: list[Record],
        acknowledged: set[SendableRecord],
        next_batches: Mapping[str, Batch],
    ) -> None:
        """Confirm that the result of `get_unstored` is written, and set the next unsent batches."""
        written_ids = set(map(id, records))
        with self._lock:
            self._unstored = [record for record in self._unstored if id(record) not in written_ids]
            self._unstored_since = time.monotonic()
            self._acknowledged -= acknowledged
            self._next_batches = next_batches
        if any(next_batches.values()):
            self.publisher_wakeup.set()

    def get_next_batch(self, table: str) -> Batch:
        """Return the next records of `table` to publish."""
        with self._lock:  # held only to copy, because the main loop also takes it
            is_overdue = time.monotonic() - self._unstored_since > _STORE_TIMEOUT_S
            stored = self._next_batches.get(table, {})
            records = [*stored, *(self._unstored if is_overdue else ())]
            acknowledged = set(self._acknowledged)
        unsent = (
            (record, stored.get(record))
            for record in records
            if TABLE_NAMES.get(type(record)) == table and record not in acknowledged
        )
        return dict(itertools.islice(unsent, BATCH_SIZES[table]))

    def acknowledge(self, records: Iterable[SendableRecord]) -> None:
        with self._lock:
            self._acknowledged.update(records)
        self.store_wakeup.set()

    def put_resend_request(self, request: ResendRequest) -> None:
        """It replaces a waiting request, because the depot repeats each until it is satisfied."""
        with self._lock:
            self._resend_request = request
        self.store_wakeup.set()

    def pop_resend_request(self) -> ResendRequest | None:
        with self._lock:
            request, self._resend_request = self._resend_request, None
        return request
