"""Building, storing and reading records."""

import csv
import io
import json
import os
import re
import sqlite3
import time
import uuid
from contextlib import closing
from pathlib import Path

import pytest
from msgspec.structs import replace
from pytest import approx

from drowsyd.config.schema import Config, SpeedSettings
from drowsyd.core.step import COVERAGE_CATEGORIES, Inputs
from drowsyd.protocol import store_reader, store_salvage
from drowsyd.protocol.records import CoverageRecord, EventRecord, TraceRecord
from drowsyd.store import clock
from drowsyd.store.event_store import EventStore
from drowsyd.store.record_builder import RecordBuilder
from drowsyd.store.streams import prepare_batch
from drowsyd.vehicle.motion import GpsFix, MotionState
from support.footage import parse_json_lines
from support.outputs import (
    NOON,
    build_event_record,
    create_config,
    read_stored_events,
    run_store_writer,
    write_store,
)
from support.polling import wait_until
from support.scripted_trips import (
    AWAKE,
    NO_FACE,
    SHUT,
    SUNGLASSES,
    at_speed,
    build_config,
    build_frame,
    moving_from,
    run_trip,
)

FORMAT_1_SQL = Path(__file__).with_name("store-1.sql").read_text()


def build_records(trip, motion=None, config=None):
    config = config or Config()
    builder = RecordBuilder(config, "m1", motion or MotionState(config.speed), uuid.uuid4())
    records = [
        record for step in trip.steps for record in builder.handle_step(step)
    ] + builder.close()
    return (
        [record for record in records if isinstance(record, record_type)]
        for record_type in (EventRecord, CoverageRecord)
    )


def test_event_is_recorded_when_raised_and_again_with_its_final_duration():
    motion = MotionState(SpeedSettings(stale_s=30))
    motion.set_fix(GpsFix(51.5, -0.1, None))
    scenes = (1, AWAKE), (1.5, build_frame(shut=0.7)), (1, build_frame(shut=0.96)), (2, AWAKE)
    (raised, ended), _ = build_records(run_trip(*scenes, inputs=at_speed(82)), motion)
    assert (raised.ended, raised.duration_s, raised.peak_probability) == (False, 1, 0.7)
    assert ended == replace(
        raised, ended=True, duration_s=approx(2.5, abs=0.25), peak_probability=0.96
    )
    assert (ended.speed_kmh, ended.latitude, ended.model, ended.silent) == (82, 51.5, "m1", False)
    assert ended.boot == Path("/proc/sys/kernel/random/boot_id").read_text().strip()


def test_alarms_of_an_episode_share_the_id_of_the_first():
    slumped = build_frame(shut=0.98, pitch=-40)
    records, _ = build_records(
        run_trip((5, AWAKE), (1.2, SHUT), (3, slumped), (9, AWAKE), (2, SHUT))
    )
    first, *rest, last = {record.id: record for record in records if record.episode}.values()
    assert [record.event for record in (first, *rest)] == ["microsleep", "nod", "sleep"]
    assert {record.episode for record in (first, *rest)} == {first.id}
    assert last.episode == last.id != first.id


def test_event_raised_while_stationary_becomes_audible_when_moving(tmp_path):
    def get_inputs(t):
        return Inputs(0 if t < 8 else 50, faults={"disk": "full"})

    records, _ = build_records(
        run_trip((2, AWAKE), (2, SHUT), (3, AWAKE), (5, SHUT), inputs=get_inputs)
    )
    audible = [
        (record.event, record.silent)
        for record in read_stored_events(write_store(tmp_path / "events.db", records).parent)
    ]
    assert audible == [
        ("fault", False),
        ("microsleep", True),
        ("microsleep", False),
        ("sleep", False),
    ]
    records, _ = build_records(run_trip((9, SHUT), inputs=moving_from(2)))
    changes = [(record.silent, record.ended) for record in records if record.event == "microsleep"]
    assert changes == [(True, False), (False, False), (False, True)]
    assert records[0].heard_time is None
    assert records[1].heard_time == approx(time.time(), abs=60)


def test_each_audible_episode_has_one_trace():
    scenes = (2, SHUT), (10, AWAKE), (1, NO_FACE), (2, AWAKE), (3.5, SHUT), (9, AWAKE), (2, SHUT)
    builder = RecordBuilder(Config(), "m1", MotionState(SpeedSettings()), uuid.uuid4())
    trip = run_trip(*scenes, inputs=moving_from(5))
    records = [
        record for step in trip.steps for record in builder.handle_step(step)
    ] + builder.close()
    complete, truncated = (record for record in records if type(record) is TraceRecord)
    audible = [
        record.episode
        for record in records
        if isinstance(record, EventRecord) and not record.silent
    ]
    assert [complete.episode, truncated.episode] == list(dict.fromkeys(filter(None, audible)))
    samples = json.loads(complete.samples)
    shut = dict(zip(samples["t"], samples["eyes_shut"], strict=True))
    assert (min(shut), max(shut), len(shut)) == (
        approx(-6, abs=0.11),
        approx(4, abs=0.11),
        approx(100, abs=2),
    )
    assert [t for t, value in shut.items() if value is None] == approx(
        [-4 + n / 10 for n in range(10)], abs=0.15
    )
    closed = [t for t, value in shut.items() if value and value > 0.5]
    assert (closed[0], closed[-1]) == approx((-1, 2.4), abs=0.15)
    assert len(complete.samples) < 5000


@pytest.mark.parametrize("had_broker", [False, True])
def test_migrated_periods_are_sent_only_if_their_events_are(tmp_path, had_broker):
    with closing(sqlite3.connect(path := tmp_path / "events.db")) as connection, connection:
        connection.executescript(FORMAT_1_SQL)
        connection.execute("UPDATE events SET sent = ?", (had_broker,))
    with closing(EventStore(path, 512)) as store:
        unsent = [len(prepare_batch(store.connection, table, 9)) for table in ("events", "periods")]
    assert unsent == ([0, 0] if had_broker else [1, 1])


def test_silent_trial_records_events_as_audible_with_the_trial_flag():
    config = build_config(audio__silent_trial=True)
    trip = run_trip((2, AWAKE), (2, SHUT), config=config)
    records, periods = build_records(trip, config=config)
    assert {step.sound for step in trip.steps} == {None}
    assert {(record.event, record.silent, record.trial) for record in records} == {
        ("microsleep", False, True)
    }
    assert [period.trial for period in periods] == [True]


def test_trip_without_events_has_coverage_records():
    scenes = (100, AWAKE), (9, NO_FACE), (5, AWAKE), (9, SUNGLASSES), (60, AWAKE)
    events, periods = build_records(
        run_trip(*scenes, fps=10, inputs=lambda t: Inputs(50 * (t > 30)))
    )
    totals = [
        sum(getattr(period, f"{name}_s") for period in periods) for name in COVERAGE_CATEGORIES
    ]
    assert (events, len(periods), totals) == ([], 4, approx([135, 18, 30], abs=0.5))


def test_long_stop_ends_the_trip():
    scenes = (2, SHUT), (2000, AWAKE), (2, SHUT)
    events, _ = build_records(
        run_trip(*scenes, fps=2, inputs=lambda t: Inputs(50 * (not 5 < t < 1990)))
    )
    assert events[0].trip != events[-1].trip


def test_clock_is_set_by_gps_time_until_it_jumps(monkeypatch):
    monkeypatch.setattr(clock, "_is_synchronized", lambda: False)
    device_clock, now = clock.Clock(), time.time()
    fixes = None, GpsFix(0, 0, now - 3600), GpsFix(0, 0, now), None
    assert [device_clock.is_set(fix) for fix in fixes] == [False, False, True, True]
    monkeypatch.setattr(clock.time, "time", lambda: now + 86400)
    assert not device_clock.is_set(None)


def test_store_respects_its_size_limit_and_keeps_the_newest_rows(tmp_path):
    with closing(EventStore(tmp_path / "events.db", 1)) as store:
        for batch in range(100):
            times = range(batch * 100, batch * 100 + 100)
            store.write_records(
                [
                    *(build_event_record(time=t) for t in times),
                    CoverageRecord("v", "t", 0, times[0], 1, 60, 0, 0),
                ]
            )
    times = [item.time for item in read_stored_events(tmp_path)]
    assert (tmp_path / "events.db").stat().st_size < 1.1 * 2**20
    assert len(times) > 2500
    assert times == list(range(10_000 - len(times), 10_000))


@pytest.mark.parametrize("start", [0, 4096], ids=["header", "tables"])
def test_corrupt_store_is_quarantined_and_recording_continues(monkeypatch, tmp_path, start):
    monkeypatch.setattr(store_salvage, "_MAX_FAILURE_COUNT", 1000)  # ample for 50 rows
    path = write_store(tmp_path / "events.db", [build_event_record() for _ in range(50)])
    (tmp_path / "events.corrupt-1.db").write_text("an earlier one")
    path.write_bytes(corrupt_bytes := path.read_bytes()[:start].ljust(path.stat().st_size, b"\x55"))
    with run_store_writer(create_config(tmp_path)) as (store_writer, _):
        store_writer.add_records([new := build_event_record()])
        wait_until(lambda: "it is kept as events.corrupt-2.db" in (store_writer.problem or ""))
    assert read_stored_events(tmp_path)[-1].id == new.id
    assert (tmp_path / "events.corrupt-2.db").read_bytes() == corrupt_bytes
    assert (tmp_path / "events.corrupt-1.db").read_text() == "an earlier one"


def write_store_with_corrupt_page(directory):
    records = [build_event_record(time=NOON + second) for second in range(3000)]
    with closing(
        sqlite3.connect(path := write_store(directory / "events.db", records))
    ) as connection:
        page_size = connection.execute("PRAGMA page_size").fetchone()[0]
    content = path.read_bytes()
    start = content.index(f"{records[1500].id}truck".encode()) // page_size * page_size
    path.write_bytes(content[:start] + b"\x55" * page_size + content[start + page_size :])
    return [record.id for record in records]


def test_reader_salvages_a_store_with_a_corrupt_page(drowsyd, tmp_path):
    ids = write_store_with_corrupt_page(tmp_path)
    before = (tmp_path / "events.db").read_bytes()
    status, output, message = drowsyd("events", "--json", tmp_path)
    listed_ids = [event["id"] for event in parse_json_lines(output)]
    assert status == 0
    assert "damaged; only the rows that can be read" in message
    assert listed_ids == [item for item in ids if item in set(listed_ids)]
    assert 2960 < len(listed_ids) < 3000
    assert (tmp_path / "events.db").read_bytes() == before


def test_writer_detects_a_corrupt_page_and_salvages_the_rest(tmp_path):
    write_store_with_corrupt_page(tmp_path)
    with run_store_writer(create_config(tmp_path)) as (store_writer, _):
        wait_until(lambda: "what could be read is in the new store" in (store_writer.problem or ""))
    assert 2960 < len(read_stored_events(tmp_path)) < 3000
    with closing(EventStore(tmp_path / "events.db", 512)) as store:
        store.verify_integrity()


def test_records_blocked_by_a_reader_survive_a_restart(tmp_path):
    with closing(
        sqlite3.connect(write_store(tmp_path / "events.db", [build_event_record()]))
    ) as reader:
        reader.execute("BEGIN")
        reader.execute("SELECT * FROM events").fetchall()
        with run_store_writer(create_config(tmp_path)) as (store_writer, _):
            store_writer.add_records([build_event_record() for _ in range(4)])
            wait_until(lambda: "locked" in (store_writer.problem or ""))
    with run_store_writer(create_config(tmp_path)):
        wait_until(lambda: len(read_stored_events(tmp_path)) == 5)
    assert {path.name for path in tmp_path.iterdir()} == {
        "unit.toml",
        "events.db",
        "events.db-journal",
    }


def test_store_is_recreated_after_it_is_moved(drowsyd, tmp_path):
    with run_store_writer(create_config(tmp_path)) as (store_writer, _):
        for name in ("first", "second"):
            store_writer.add_records([build_event_record(event=name)])
            wait_until(lambda name=name: f'"{name}"' in drowsyd("events", "--json", tmp_path)[1])
            (tmp_path / name).mkdir()
            (tmp_path / "events.db").rename(tmp_path / name / "events.db")
            assert [item.event for item in read_stored_events(tmp_path / name)] == [name]


def test_store_of_a_newer_format_is_not_modified(drowsyd, tmp_path):
    with closing(
        sqlite3.connect(path := write_store(tmp_path / "events.db", [build_event_record()]))
    ) as connection:
        connection.execute("PRAGMA user_version = 99")
    before = path.read_bytes()
    with run_store_writer(create_config(tmp_path)) as (store_writer, _):
        store_writer.add_records([build_event_record()])
        wait_until(lambda: "this release reads up to" in (store_writer.problem or ""))
    assert path.read_bytes() == before
    assert "format is 99" in drowsyd("events", path)[2]


def test_store_of_format_1_is_readable_and_writable(drowsyd, tmp_path):
    with closing(sqlite3.connect(tmp_path / "events.db")) as connection:
        connection.executescript(FORMAT_1_SQL)
    (event,) = parse_json_lines(drowsyd("events", "--json", tmp_path)[1])
    assert [event[key] for key in ("event", "time", "details")] == [
        "fault",
        "2027-03-01T12:00:00.000Z",
        {"part": "disk"},
    ]
    assert (
        '"blind_s": 15.0' in drowsyd("report", "--json", tmp_path, "--out", tmp_path / "a.html")[1]
    )
    write_store(tmp_path / "events.db", [build_event_record()])


def test_format_1_gains_episodes_and_keeps_every_row(tmp_path):
    # (uptime, event, duration): an episode with a nod, a second, and a third ended by a power cut.
    old_events = [
        (100, "microsleep", 8),
        (101.5, "nod", 5),
        (102, "sleep", 8),
        (105, "unresponsive", 8),
    ]
    old_events += [(112, "microsleep", 1.4), (113, "yawn", 3)]
    old_events += [(300, "microsleep", 1), (302, "sleep", 3), (305, "unresponsive", 6)]
    with closing(sqlite3.connect(path := tmp_path / "events.db")) as connection, connection:
        connection.executescript(FORMAT_1_SQL)
        connection.executemany(
            "INSERT INTO events VALUES "
            "(?, 'v', 't', 'b', ?, ?, 1, ?, 1, 0, ?, 1, 'm', 9, 1, 2, '{}', 1)",
            [(str(t), t, NOON + t, event, duration) for t, event, duration in old_events],
        )
        rows_before = connection.execute("SELECT * FROM events").fetchall()
    bytes_before, records_before = path.read_bytes(), read_stored_events(tmp_path)
    assert [record.episode for record in records_before] == [
        None,
        *["100"] * 4,
        "112",
        None,
        *["300"] * 3,
    ]
    assert path.read_bytes() == bytes_before
    write_store(path, [])
    assert read_stored_events(tmp_path) == records_before
    with closing(sqlite3.connect(path)) as connection:
        assert connection.execute("PRAGMA user_version").fetchone() == (3,)
        records = connection.execute("SELECT * FROM events").fetchall()
    assert [record[: len(rows_before[0])] for record in records] == rows_before


@pytest.fixture
def berlin_time_zone():
    before, os.environ["TZ"] = os.environ.get("TZ"), "CET-1"
    time.tzset()
    yield
    os.environ.update(TZ=before) if before else os.environ.pop("TZ")
    time.tzset()


def test_events_are_filtered_merged_and_deduplicated(
    drowsyd, tmp_path, monkeypatch, berlin_time_zone
):
    monkeypatch.setattr(store_reader, "_PAGE_SIZE", 2)
    truck_events = [build_event_record(time=NOON + 3600 * hours) for hours in (-24, 0, 0, 0, 2)]
    van_events = [build_event_record(time=NOON + 3600, vehicle="Van", event="yawn")]
    for name, records in (("a", truck_events), ("a copy", truck_events[:3]), ("b?#", van_events)):
        write_store(tmp_path / name / "events.db", records)

    def list_ids(*options):
        return [
            event["id"]
            for event in parse_json_lines(drowsyd("events", "--json", tmp_path, *options)[1])
        ]

    assert list_ids() == [item.id for item in (*truck_events[:4], *van_events, truck_events[4])]
    assert list_ids("--since", "2027-03-01", "--until", "2027-03-01 14:00") == [
        item.id for item in truck_events[1:4]
    ]
    assert list_ids("--since", "2027-03-01T14:00Z") == [truck_events[4].id]
    assert list_ids("--vehicle", "van") == list_ids("--event", "YAWN") == [van_events[0].id]
    assert list_ids("--vehicle", "' OR 1 --") == []
    assert "2027-03-01 14:00:00  Van" in drowsyd("events", tmp_path)[1]
    assert "write 2027-03-01" in drowsyd("events", tmp_path, "--since", "01/03/27")[2]


def test_text_is_escaped_for_spreadsheets_and_terminals(drowsyd, tmp_path):
    path = write_store(
        tmp_path / "events.db", [build_event_record(vehicle='=1+1,"\x1b[2J', longitude=-0.5)]
    )
    (record,) = csv.DictReader(io.StringIO(drowsyd("events", "--csv", path)[1]))
    assert (record["vehicle"], record["longitude"]) == ("'=1+1,\"\x1b[2J", "-0.5")
    assert "\x1b" not in drowsyd("events", path)[1]


@pytest.mark.parametrize(
    ("content", "error_text"), [(None, "No such file"), (b"hello" * 999, "not a database")]
)
def test_invalid_store_is_reported_and_not_modified(drowsyd, tmp_path, content, error_text):
    if content:
        (tmp_path / "a.db").write_bytes(content)
    status, output, message = drowsyd("events", tmp_path / "a.db", "--json")
    assert (status, output) == (1, "")
    assert re.search(f"a.db: .*{error_text}", message)
    assert len(list(tmp_path.iterdir())) == bool(content)


def fail_speaker(start_s=0, end_s=99, stationary_until_s=0):
    def get_inputs(t):
        faults = {"speaker": "Device or resource busy"} if start_s <= t < end_s else {}
        return Inputs(0 if t < stationary_until_s else 80, faults=faults)

    return get_inputs


@pytest.mark.parametrize(
    ("get_inputs", "expected_reasons", "is_counted"),
    [
        (at_speed(80), [None], True),
        (at_speed(0), ["stationary"], False),
        (fail_speaker(), ["speaker_fault"], True),
        (fail_speaker(end_s=3.5), ["speaker_fault", None], True),
        (fail_speaker(start_s=3.5), [None], True),
        (fail_speaker(stationary_until_s=3.5), ["stationary", "speaker_fault"], True),
        (
            fail_speaker(end_s=4, stationary_until_s=3.5),
            ["stationary", "speaker_fault", None],
            True,
        ),
    ],
)
def test_alarm_is_stored_with_the_reason_why_it_was_silent(
    drowsyd, tmp_path, get_inputs, expected_reasons, is_counted
):
    events, periods = build_records(
        run_trip((2, AWAKE), (2.5, SHUT), (6, AWAKE), inputs=get_inputs)
    )
    reasons = [record.silent_reason for record in events if record.event == "microsleep"]
    assert list(dict.fromkeys(reasons)) == expected_reasons
    write_store(tmp_path / "events.db", events + periods)
    (alarm,) = (record for record in read_stored_events(tmp_path) if record.is_alarm)
    assert (alarm.silent_reason, alarm.is_counted) == (expected_reasons[-1], is_counted)
    assert alarm.silent == (alarm.heard_time is None) == bool(expected_reasons[-1])
    report = json.loads(drowsyd("report", "--json", tmp_path, "--out", tmp_path / "a.html")[1])
    assert report["alarms"] == is_counted


def test_chime_on_a_failed_speaker_is_stored_as_silent():
    events, _ = build_records(run_trip((2, AWAKE), (20, NO_FACE), inputs=fail_speaker(end_s=20)))
    reasons = {record.event: record.silent_reason for record in events}
    assert (reasons["driver_not_visible"], reasons["fault"]) == ("speaker_fault", "speaker_fault")


def test_alarm_on_a_failed_speaker_has_a_trace():
    builder = RecordBuilder(Config(), "m1", MotionState(SpeedSettings()), uuid.uuid4())
    steps = run_trip((2, AWAKE), (2, SHUT), (6, AWAKE), inputs=fail_speaker()).steps
    records = [record for step in steps for record in builder.handle_step(step)]
    assert sum(type(record) is TraceRecord for record in records) == 1
