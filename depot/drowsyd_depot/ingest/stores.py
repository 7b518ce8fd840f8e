"""Imports a device's `events.db`. An import is idempotent and sends no notifications."""

import itertools
import sqlite3
import time
from collections import Counter
from pathlib import Path

from django.db import transaction

from drowsyd.protocol.messages import MessageError, encode_message, to_json
from drowsyd.protocol.records import RECORD_TYPES
from drowsyd.protocol.store_reader import query_store, read_table
from drowsyd_depot.ingest.batch import create_and_lock_vehicles, decode_payload
from drowsyd_depot.ingest.episodes import update_episodes
from drowsyd_depot.ingest.records import save_attachments, save_records

_BATCH_SIZE = 500  # rows in one transaction, which blocks live ingestion


@transaction.atomic
def _save_batch(table: str, records: list) -> None:
    by_table = {name: records if name == table else [] for name in RECORD_TYPES}
    vehicle_ids, now = create_and_lock_vehicles({record.vehicle for record in records}), time.time()
    update_episodes(
        save_records(by_table["events"], by_table["periods"], vehicle_ids, now, is_live=False)
    )
    save_attachments(by_table["traces"], [], vehicle_ids, now)


def _import_tables(connection: sqlite3.Connection) -> Counter[str]:
    counts: Counter[str] = Counter()
    for table in RECORD_TYPES:
        for batch in itertools.batched(read_table(connection, table), _BATCH_SIZE, strict=False):
            valid_records = []
            for record in batch:
                try:  # a round trip through the message format applies the same validation
                    payload = encode_message(to_json(record)).encode()
                    valid_records.append(decode_payload(table, payload))
                except MessageError, ValueError, TypeError, OverflowError:
                    counts["unusable"] += 1
            _save_batch(table, valid_records)
            counts[table] += len(valid_records)
    return counts


def import_store(path: Path) -> Counter[str]:
    """Return the number of valid rows in each table, and under "unusable" that of invalid rows."""
    return query_store(path, _import_tables)
