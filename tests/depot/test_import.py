"""Importing copies of a device's event store."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from drowsyd.protocol.store_reader import RecordFilter, read_events
from drowsyd_depot.ingest.stores import import_store
from drowsyd_depot.models import Event, Notification, Trip, TripSegment
from drowsyd_depot.statistics.segments import recompute_all_stale_trips
from support.depots import BOOT_TIME, build_alarm, build_escalation, build_period
from support.outputs import write_store

FORMAT_1_SQL_PATH = next((Path(__file__).parents[1] / "daemon").rglob("store-1.sql"))


def test_import_adds_only_new_records_and_sends_no_notifications(ingest, tmp_path):
    sent_records, unsent_alarm = [build_alarm(500), build_period(600)], build_alarm(400)
    ingest(*sent_records)
    Notification.objects.all().delete()
    records = [*sent_records, unsent_alarm, build_escalation(unsent_alarm), build_period(540)]
    path = write_store(tmp_path / "events.db", [*records, build_alarm(details="not JSON")])
    for _ in range(2):
        assert import_store(path) == {"events": 3, "periods": 2, "unusable": 1}
    recompute_all_stale_trips()
    segment = TripSegment.objects.get()
    assert (segment.alarms, segment.sleep, segment.monitored_s) == (2, 1, 120)
    assert Notification.objects.count() == 0
    assert Trip.objects.get().boot_time == pytest.approx(BOOT_TIME, abs=0.01)


def test_format_1_store_is_imported_without_modifying_the_file(depot_config, tmp_path):
    with closing(sqlite3.connect(path := tmp_path / "events.db")) as connection:
        connection.executescript(FORMAT_1_SQL_PATH.read_text())
    original_bytes = path.read_bytes()
    import_store(path)
    expected = {event.id: json.loads(event.details) for event in read_events(path, RecordFilter())}
    actual = {event.uid: json.loads(event.details) for event in Event.objects.all()}
    assert actual == expected != {}
    assert path.read_bytes() == original_bytes
