"""The only thread that writes the event store."""

import sqlite3
import time
import uuid
from collections.abc import Iterable
from contextlib import closing, suppress
from pathlib import Path

from drowsyd.core.step import Step
from drowsyd.core.timers import Cooldown
from drowsyd.outputs.base import Output, OutputContext
from drowsyd.protocol.errors import DrowsydError
from drowsyd.protocol.files import replace_atomically
from drowsyd.protocol.records import Record
from drowsyd.protocol.store_salvage import quarantine_store, salvage_store
from drowsyd.protocol.store_schema import STORE_FILE_NAME, is_corruption_error
from drowsyd.store import retention, streams
from drowsyd.store.clip_parts import CLIP_DIRECTORY_NAME, update_clip_queue
from drowsyd.store.event_store import STORE_FILE_MODE, EventStore, create_store_file
from drowsyd.store.file_age import save_creation_time
from drowsyd.store.outbox import BATCH_SIZES, Outbox
from drowsyd.store.record_builder import RecordBuilder

_POLL_INTERVAL_S, _EXPIRY_INTERVAL_S, _INTEGRITY_CHECK_INTERVAL_S = 2.0, 3600.0, 86400.0
_CLIP_SCAN_INTERVAL_S = 1.0  # listing many clips at every flush would slow a backlog down
_SPOOL_SUFFIX = ".unsaved"  # a small store of the records that were unwritten at shutdown
_STORE_ERRORS = (sqlite3.Error, OSError, DrowsydError)


def _delete_journal(store_path: Path) -> None:
    Path(f"{store_path}-journal").unlink(missing_ok=True)


class EventStoreWriter(Output):
    name = "store"

    def __init__(self, context: OutputContext) -> None:
        super().__init__(context)
        config, model = context.config, context.get_status().model
        self._settings, self._path = config.storage, Path(config.storage.dir, STORE_FILE_NAME)
        # The second directory is in RAM, and is used if the disk has failed.
        self._spool_directories = self._path.parent, Path(self._settings.run_dir)
        self.record_builder = RecordBuilder(config, model, context.motion, context.run_id)
        self.outbox = Outbox()
        tables = [table for table in BATCH_SIZES if table != "clips" or config.mqtt.send_clips]
        self.published_tables = tables if config.mqtt.url else []
        self._gap_repair, self._is_store_prepared = streams.GapRepair(), False
        # One for each result of `is_clock_set`, so that rows expire as soon as the clock is set.
        self._expiry_cooldowns = Cooldown(_EXPIRY_INTERVAL_S), Cooldown(_EXPIRY_INTERVAL_S)
        self._clip_cooldown = Cooldown(_CLIP_SCAN_INTERVAL_S)
        self._integrity_check_cooldown = Cooldown(_INTEGRITY_CHECK_INTERVAL_S)
        self._corruption_message: str | None = None  # reported until the next start or reload

    def handle_step(self, step: Step) -> None:
        if records := self.record_builder.handle_step(step):
            self.add_records(records)

    def add_records(self, records: Iterable[Record]) -> None:
        self.outbox.add_records(records)

    def stop(self) -> None:
        self.add_records(self.record_builder.close())
        super().stop()
        self.outbox.store_wakeup.set()

    def run_loop(self) -> None:
        while True:
            self.outbox.store_wakeup.clear()
            is_last = self.stop_event.is_set()
            try:
                self._flush_outbox()
                self.problem = self._corruption_message
            except _STORE_ERRORS as error:
                includes_path = not isinstance(error, sqlite3.Error)
                self.problem = str(error) if includes_path else f"{self._path}: {error}"
                if is_corruption_error(error):
                    self._replace_corrupt_store()
            if is_last:
                self._write_spool_file()
                return
            self.outbox.store_wakeup.wait(_POLL_INTERVAL_S)

    def _flush_outbox(self) -> None:
        """The store is closed between calls, so it can be moved or remounted read-only."""
        now = time.monotonic()
        with closing(EventStore(self._path, self._settings.max_mb)) as store:
            self._import_spool_files(store)
            if not self._is_store_prepared:
                store.complete_partial_traces()
                retention.warn_about_legacy_data(store, self._settings)
                self._is_store_prepared = True
            self._exchange_records(store, now)
            if not self.stop_event.is_set() and self._integrity_check_cooldown.try_acquire(now):
                store.verify_integrity()
            clock_is_set = self.record_builder.is_clock_set()
            if self._settings.keep_days and self._expiry_cooldowns[clock_is_set].try_acquire(now):
                retention.delete_expired_data(store, self._settings, clock_is_set)

    def _exchange_records(self, store: EventStore, now: float) -> None:
        """Write the outbox and prepare its next batches in one transaction."""
        records, acknowledged = self.outbox.get_unstored()
        with store.connection as connection:
            store.upsert_records(records)
            streams.mark_sent(connection, acknowledged)
            if request := self.outbox.pop_resend_request():
                self._gap_repair.apply_request(connection, request)
            if "clips" in self.published_tables and self._clip_cooldown.try_acquire(now):
                update_clip_queue(connection, self._path.with_name(CLIP_DIRECTORY_NAME))
            batches = {
                table: streams.prepare_batch(connection, table, BATCH_SIZES[table])
                for table in self.published_tables
            }
        self.outbox.mark_stored(records, acknowledged, batches)
        self.outbox.checkpoint = self._gap_repair.update_checkpoint(store.connection, batches)

    def _replace_corrupt_store(self) -> None:
        quarantine_path = quarantine_store(self._path)
        self._corruption_message = f"{self.problem}; it is kept as {quarantine_path.name}"
        create_store_file(self._path)
        with suppress(sqlite3.Error):  # nothing can be salvaged if the header is corrupt
            salvage_store(quarantine_path, self._path)
            self._corruption_message += ", and what could be read is in the new store"
        self.outbox.store_wakeup.set()
        save_creation_time(quarantine_path, self.record_builder.is_clock_set())

    def _write_spool_file(self) -> None:
        records, _ = self.outbox.get_unstored()
        for directory in self._spool_directories if records else ():
            path = directory / f"{uuid.uuid4().hex}{_SPOOL_SUFFIX}"
            with suppress(*_STORE_ERRORS):
                directory.mkdir(0o750, parents=True, exist_ok=True)
                with replace_atomically(path, STORE_FILE_MODE) as temp_path:
                    try:
                        create_store_file(temp_path)
                        with closing(EventStore(temp_path, self._settings.max_mb)) as spool:
                            spool.write_records(records)
                    finally:
                        _delete_journal(temp_path)
                return

    def _import_spool_files(self, store: EventStore) -> None:
        for directory in self._spool_directories:
            for path in directory.glob(f"*{_SPOOL_SUFFIX}"):
                try:
                    with closing(EventStore(path, self._settings.max_mb)) as spool:
                        records = spool.read_all_records()
                except sqlite3.DatabaseError:  # must not be handled as corruption of `store`
                    quarantine_path = path.rename(path.with_suffix(".corrupt"))
                    save_creation_time(quarantine_path, self.record_builder.is_clock_set())
                    continue
                store.write_records(records)
                _delete_journal(path)
                path.unlink()
