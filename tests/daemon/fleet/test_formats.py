"""Compatibility with the files and messages in formats/, which released versions wrote.

Never change those files. A format may gain fields, but must not lose or change one.
"""

import csv
import json
import sqlite3
import uuid
from contextlib import closing
from pathlib import Path

import msgspec
import pytest
from msgspec.structs import replace

from drowsyd.config.schema import Config
from drowsyd.core.status import Status
from drowsyd.outputs.health import HealthReporter
from drowsyd.protocol.events import EVENT_TYPES, Severity
from drowsyd.protocol.messages import MessageError, decode_message, encode_message, to_json
from drowsyd.protocol.records import RECORD_TYPES
from drowsyd.protocol.store_reader import open_store, read_table
from drowsyd.service.subscription import Subscription
from drowsyd.store.clip_parts import mark_unsent, read_clip_part, update_clip_queue
from drowsyd.store.event_store import EventStore
from drowsyd.store.record_builder import RecordBuilder
from drowsyd.store.streams import prepare_batch
from drowsyd.vehicle.motion import MotionState
from support.footage import parse_json_lines
from support.outputs import create_context, write_store
from support.scripted_trips import AWAKE, SHUT, run_trip

FORMAT_DIRECTORY = Path(__file__).with_name("formats")
MQTT_MESSAGES = parse_json_lines((FORMAT_DIRECTORY / "mqtt-1.jsonl").read_text())


def get_payloads(topic_suffix):
    topic = f"drowsyd/truck-12/{topic_suffix}"
    payloads = [message["payload"] for message in MQTT_MESSAGES if message["topic"] == topic]
    assert payloads
    return payloads


def select_keys(content, reference):
    return {key: content[key] for key in reference}


def read_schema(path):
    with closing(sqlite3.connect(path)) as connection:
        statements = connection.execute("SELECT name, sql FROM sqlite_master").fetchall()
        pragmas = "application_id", "user_version"
        values = [connection.execute(f"PRAGMA {name}").fetchone() for name in pragmas]
    return dict(statements), values


@pytest.fixture
def released_store(tmp_path):
    with closing(sqlite3.connect(path := tmp_path / "events.db")) as connection:
        connection.executescript((FORMAT_DIRECTORY / "store-2.sql").read_text())
    return path


def test_format_2_migrates_to_the_schema_of_a_new_store_and_keeps_every_value(
    released_store, tmp_path
):
    def read_rows():
        with closing(sqlite3.connect(released_store)) as connection:
            return [connection.execute(f"SELECT * FROM {name}").fetchall() for name in RECORD_TYPES]

    old_tables = read_rows()
    write_store(released_store, [])
    assert read_schema(write_store(tmp_path / "new.db", [])) == read_schema(released_store)
    for old_rows, rows in zip(old_tables, read_rows(), strict=True):
        assert [row[: len(old_rows[0])] for row in rows] == old_rows


@pytest.mark.parametrize("table", RECORD_TYPES)
def test_records_of_format_2_encode_to_the_messages_that_were_sent(released_store, table):
    with open_store(released_store) as connection:
        records = list(read_table(connection, table))
    expected = [payload for payload in get_payloads(table) if payload.get("ended", True)]
    actual = [json.loads(encode_message(to_json(record))) for record in records]
    assert [select_keys(content, expected[0]) for content in actual] == expected


@pytest.mark.parametrize("topic_suffix", RECORD_TYPES)
def test_record_messages_of_format_1_decode_without_loss(topic_suffix):
    for payload in get_payloads(topic_suffix):
        record = decode_message(topic_suffix, json.dumps(payload))
        assert select_keys(json.loads(encode_message(to_json(record))), payload) == payload


def test_new_event_records_have_the_field_types_of_format_1():
    config = Config()
    builder = RecordBuilder(config, "model", MotionState(config.speed), uuid.uuid4())
    steps = run_trip((2, AWAKE), (2, SHUT)).steps
    content = to_json(next(record for step in steps for record in builder.handle_step(step)))
    expected = {key: type(value) for key, value in get_payloads("events")[-1].items()}
    assert {key: type(({"format": 1} | content)[key]) for key in expected} == expected


def test_clip_part_message_is_unchanged(tmp_path):
    (expected,) = get_payloads("clips")
    part = decode_message("clips", json.dumps(expected))
    (tmp_path / "doze.mp4").write_bytes(part.data)
    mark_unsent(tmp_path / "doze.mp4", part.alarm_s, part.onset_s, part.length_s)
    with closing(EventStore(tmp_path / "events.db", 1)) as store:
        update_clip_queue(store.connection, tmp_path)
        (record,) = prepare_batch(store.connection, "clips", 9)
    content = read_clip_part(tmp_path, "truck-12", record)
    assert json.loads(encode_message(content)) == expected


def test_health_messages_keep_their_fields():
    online, *_, offline = payloads = get_payloads("health")
    decoded = [decode_message("health", json.dumps(payload)) for payload in payloads]
    assert [message.online for message in decoded] == [payload["online"] for payload in payloads]
    reporter = HealthReporter(create_context())
    assert {"format", *reporter.poll_message("trip")} >= set(online)
    assert {"format", *reporter.build_offline_message()} == set(offline)


def test_status_keeps_its_fields():
    expected = json.loads((FORMAT_DIRECTORY / "status-0.4.1.json").read_text())
    assert select_keys(msgspec.to_builtins(msgspec.convert(expected, Status)), expected) == expected


def test_watch_messages_keep_their_fields():
    released = parse_json_lines((FORMAT_DIRECTORY / "watch-1.jsonl").read_text())
    subscription, actual = Subscription(with_signals=True), {}
    for step in run_trip((1, AWAKE), (2, SHUT), (2, AWAKE), fps=10).steps:
        subscription.handle_step(step)
        actual |= {message["type"]: message for message in subscription._messages.drain()}
    assert set(actual) == {message["type"] for message in released}
    for message in released:
        assert {"format", *actual[message["type"]]} >= set(message)


def test_signals_file_of_format_1_replays_and_is_rewritten_unchanged(drowsyd, tmp_path):
    paths = FORMAT_DIRECTORY / "signals-1.csv", tmp_path / "copy.csv"
    output = drowsyd("replay", "--json", paths[0], "--signals", paths[1])[1]
    assert [event["event"] for event in parse_json_lines(output)] == ["microsleep"]
    expected, actual = (list(csv.DictReader(path.read_text().splitlines())) for path in paths)
    assert list(actual[0])[: len(expected[0])] == list(expected[0])
    for row in expected:
        del row["sound"]  # an output of the policy, not an input
    assert [select_keys(row, expected[0]) for row in actual] == expected


def test_severities_keep_their_wire_values():
    assert {name: event_type.severity for name, event_type in EVENT_TYPES.items()}.items() >= {
        "yawn": 10,
        "driver_not_visible": 20,
        "fault": 30,
        "drowsy": 40,
        "microsleep": 50,
        "nod": 50,
        "sleep": 60,
        "unresponsive": 70,
    }.items()


@pytest.mark.parametrize(
    ("changes", "severity"),
    [
        ({}, Severity.ALARM),
        ({"event": "sleep"}, Severity.SEVERE_ALARM),
        ({"event": "new_alarm", "severity": 65}, 65),
        ({"event": "new_alarm"}, Severity.ALARM),
        ({"event": "new_alarm", "severity": "urgent"}, Severity.ALARM),
        ({"event": "new_warning", "severity": 40, "episode": None}, Severity.WARNING),
        ({"event": "new_notice", "episode": None}, Severity.INFO),
    ],
)
def test_severity_comes_from_the_message_or_else_from_the_table(changes, severity):
    record = decode_message("events", json.dumps(get_payloads("events")[-1] | changes))
    assert (record.severity, record.is_alarm) == (severity, severity >= Severity.ALARM)
    assert to_json(replace(record, ended=False))["severity"] == severity


@pytest.mark.parametrize(
    ("topic_suffix", "changes", "error_text"),
    [
        ("events", {"format": 2}, "format"),
        ("events", {"time": 1803902400}, "time"),
        ("events", {"time": None}, "time"),
        ("events", {"time": "2027-03-01T12:00:00"}, "timezone"),
        ("events", {"heard_time": "9027-03-01T12:00:00Z"}, "year 9027"),
        ("events", {"details": "{}"}, "details"),
        ("events", {"latitude": 91}, "latitude"),
        ("events", {"ended": 1}, "ended"),
        ("periods", {"blind_s": -1}, "blind_s"),
        ("traces", {"samples": {"t": [0], "eyes_shut": []}}, "as many values"),
        ("clips", {"part": 1}, "less than parts"),
    ],
)
def test_invalid_message_is_rejected_with_the_cause(topic_suffix, changes, error_text):
    with pytest.raises(MessageError, match=error_text):
        decode_message(topic_suffix, json.dumps(get_payloads(topic_suffix)[0] | changes))
