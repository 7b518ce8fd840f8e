"""The MQTT publisher, against a real Mosquitto broker."""

import base64
import itertools
import json
import random
import signal
import socket
import subprocess
import threading
import time
from contextlib import suppress

import pytest
from msgspec.structs import replace
from pytest import approx

from drowsyd.outputs import store_writer as store_writer_module
from drowsyd.outputs.health import HealthReporter
from drowsyd.protocol.messages import decode_message, encode_message, to_json
from drowsyd.protocol.records import CoverageRecord, TraceRecord
from drowsyd.store.event_store import EventStore
from support.event_generator import start_fork_server
from support.outputs import (
    NOON,
    build_event_record,
    count_unsent_events,
    count_unsent_records,
    create_config,
    create_context,
    read_stored_events,
    run_store_writer,
    write_clip,
    write_store,
)
from support.polling import wait_until
from support.scripted_trips import AWAKE, NO_FACE, SUNGLASSES, run_trip
from support.servers import Broker, create_certificates, require_program


@pytest.mark.parametrize("protocol", ["5", "3.1.1"])
def test_events_survive_an_outage_and_a_restart_and_are_sent_once(tmp_path, protocol):
    broker, events = Broker(tmp_path), [build_event_record(time=index) for index in range(450)]
    config = create_config(tmp_path, f"[mqtt]\nurl = '{broker.url}'\nprotocol = '{protocol}'")
    with run_store_writer(config) as (store_writer, publisher):
        store_writer.add_records(events)
        wait_until(lambda: "refused" in (publisher.problem or ""))
    with broker:
        with run_store_writer(config) as (store_writer, _):
            wait_until(
                lambda: len(broker.get_event_ids()) == 450 and not count_unsent_events(tmp_path)
            )
        with run_store_writer(config) as (store_writer, _):
            store_writer.add_records([last := build_event_record()])
            wait_until(lambda: last.id in broker.get_event_ids())
    assert [event["id"] for event in broker.get_messages("events")] == [
        item.id for item in (*events, last)
    ]
    assert [broker.get_messages("events")[-1][key] for key in ("format", "time")] == [
        1,
        "2027-03-01T12:00:00.000Z",
    ]


@pytest.mark.parametrize("extra_toml", ["", "protocol = '3.1.1'\nretain_health = false"])
def test_broker_without_retain_support_receives_events_and_health(tmp_path, extra_toml):
    with Broker(tmp_path, "allow_anonymous true\nretain_available false") as broker:
        config = create_config(tmp_path, f"[mqtt]\nurl = '{broker.url}'\n{extra_toml}")
        with run_store_writer(config) as (store_writer, _):
            store_writer.add_records([event := build_event_record()])
            wait_until(lambda: event.id in broker.get_event_ids())
        wait_until(lambda: broker.get_messages("health"))


@pytest.mark.slow
def test_every_stored_event_is_delivered_across_200_kills(tmp_path):
    rng, broker = random.Random(7), Broker(tmp_path)
    config = create_config(tmp_path, f"mqtt.url = '{broker.url}'")
    with broker, start_fork_server(tmp_path / "unit.toml") as run_generator:
        for kill_index in range(200):
            min_count = len(broker.get_event_ids()) + 2
            with run_generator():
                # Each of the 100 processes that has a broker delivers events before it is killed.
                if broker.process:
                    wait_until(lambda count=min_count: len(broker.get_event_ids()) >= count)
                if kill_index % 20 == 19:
                    broker.stop() if broker.process else broker.start()
                time.sleep(rng.uniform(0, 0.03))
        assert len(broker.get_event_ids()) >= 200
        with run_store_writer(config):
            wait_until(lambda: not count_unsent_events(tmp_path), 120)
        # Exactly the stored events arrive, and the last message of each matches the store.
        expected = {record.id: record.ended for record in read_stored_events(tmp_path)}
        wait_until(
            lambda: {event["id"]: event["ended"] for event in broker.get_messages("events")},
            60,
            predicate=lambda actual: actual == expected,
        )


def test_health_is_retained_and_the_will_reports_a_killed_device(tmp_path):
    topic = "drowsyd/a%2Fb%2B%23/health"
    with Broker(tmp_path) as broker:
        config = create_config(tmp_path, f"mqtt.url = '{broker.url}'\nvehicle.id = 'a/b+#'")
        with start_fork_server(tmp_path / "unit.toml") as run_generator, run_generator():
            wait_until(lambda: broker.get_messages("health"))
            assert broker.get_retained_message(topic)["online"]
        wait_until(lambda: not broker.get_messages("health")[-1]["online"])
        with run_store_writer(config):
            wait_until(lambda: broker.get_messages("health")[-1]["online"])
        wait_until(lambda: not broker.get_retained_message(topic)["online"])
        assert broker.get_retained_message(topic)["vehicle"] == "a/b+#"
        wait_until(lambda: not broker.get_messages("health")[-1]["online"])
    # A connection also sends a message whenever its checkpoint advances.
    groups = itertools.groupby(broker.get_messages("health"), lambda message: message["online"])
    first, will, second, offline = (next(group) for _, group in groups)
    assert (will["clean"], offline["clean"]) == (False, True)
    assert will["connected_s"] == first["connected_s"] < second["connected_s"]
    assert decode_message("health", json.dumps(second)).time.timestamp() == approx(
        time.time(), abs=60
    )


def test_hung_broker_does_not_block_the_store_and_receives_events_later(tmp_path):
    write_store(tmp_path / "events.db", [])
    with (
        Broker(tmp_path) as broker,
        run_store_writer(create_config(tmp_path, f"mqtt.url = '{broker.url}'")) as (
            store_writer,
            _,
        ),
    ):
        wait_until(lambda: broker.get_messages("health"))
        broker.process.send_signal(signal.SIGSTOP)
        try:
            for count in (1, 2):
                store_writer.add_records([build_event_record()])
                wait_until(lambda count=count: len(read_stored_events(tmp_path)) == count)
        finally:
            broker.process.send_signal(signal.SIGCONT)
        wait_until(lambda: len(broker.get_event_ids()) == 2)


def test_rejected_event_stays_unsent(tmp_path):
    (tmp_path / "acl").write_text("topic write drowsyd/+/health\n")
    with Broker(tmp_path, f"allow_anonymous true\nacl_file {tmp_path}/acl") as broker:
        with run_store_writer(create_config(tmp_path, f"mqtt.url = '{broker.url}'")) as (
            store_writer,
            publisher,
        ):
            store_writer.add_records([build_event_record()])
            wait_until(lambda: "Not authorized" in (publisher.problem or ""))
        assert count_unsent_events(tmp_path) == 1


PERIOD = CoverageRecord("truck", "trip", 40, NOON, True, 50, 6, 4, "s1", False, "m1")
TRACE = TraceRecord("doze", "truck", NOON, True, '{"t": [0.0], "eyes_shut": [0.9]}')


@pytest.mark.parametrize(
    ("topic_suffix", "record"),
    [("events", build_event_record()), ("periods", PERIOD), ("traces", TRACE)],
)
def test_record_round_trips_through_its_message(topic_suffix, record):
    assert decode_message(topic_suffix, encode_message(to_json(record))) == record


def test_periods_traces_and_clips_survive_an_outage_and_a_restart(tmp_path):
    broker, video = Broker(tmp_path), random.Random(1).randbytes(150_000)
    config = create_config(
        tmp_path, f"clips.enabled = true\n[mqtt]\nurl = '{broker.url}'\nsend_clips = true"
    )
    periods = [replace(PERIOD, uptime_s=60 * minute) for minute in range(120)]
    write_clip(tmp_path, "doze", video)
    write_clip(tmp_path, "from before sending was on", video, is_marked=False)
    with run_store_writer(config) as (store_writer, _):
        store_writer.add_records([*periods, TRACE])
    with broker, run_store_writer(config):
        wait_until(
            lambda: (
                not count_unsent_records(tmp_path, "periods")
                and not count_unsent_records(tmp_path, "traces")
            )
        )
        wait_until(lambda: not list(tmp_path.glob("clips/*.unsent")))
        wait_until(
            lambda: (
                [
                    len(broker.get_messages(topic_suffix))
                    for topic_suffix in ("periods", "traces", "clips")
                ]
                == [120, 1, 4]
            )
        )
    assert [
        decode_message("periods", json.dumps(item)) for item in broker.get_messages("periods")
    ] == periods
    assert {(part["episode"], part["parts"]) for part in broker.get_messages("clips")} == {
        ("doze", 4)
    }
    assert (
        b"".join(base64.b64decode(part["data"]) for part in broker.get_messages("clips")) == video
    )


def test_clips_are_not_sent_by_default(tmp_path):
    write_clip(tmp_path, "doze", b"video")
    with Broker(tmp_path) as broker:
        with run_store_writer(create_config(tmp_path, f"mqtt.url = '{broker.url}'")) as (
            store_writer,
            _,
        ):
            store_writer.add_records([TRACE])
            wait_until(lambda: broker.get_messages("traces"))
        wait_until(lambda: [item for item in broker.get_messages("health") if not item["online"]])
    assert broker.get_messages("clips") == []


def test_rejection_of_other_topics_does_not_block_events(tmp_path):
    (tmp_path / "acl").write_text("topic write drowsyd/+/health\ntopic write drowsyd/+/events\n")
    with Broker(tmp_path, f"allow_anonymous true\nacl_file {tmp_path}/acl") as broker:
        with run_store_writer(create_config(tmp_path, f"mqtt.url = '{broker.url}'")) as (
            store_writer,
            publisher,
        ):
            store_writer.add_records([PERIOD, TRACE])
            wait_until(lambda: "rejected the topic periods" in (publisher.problem or ""))
            store_writer.add_records([build_event_record()])
            wait_until(broker.get_event_ids)
        assert (
            count_unsent_records(tmp_path, "periods"),
            count_unsent_records(tmp_path, "traces"),
        ) == (1, 1)


@pytest.mark.parametrize("trigger", [b"/periods", b"/resend"])
def test_disconnect_on_other_topics_does_not_block_events(tmp_path, trigger):
    disconnect_triggers = []

    def relay_bytes(source, target):
        with source, target, suppress(OSError):
            while (data := source.recv(65536)) and trigger not in data:
                target.sendall(data)
            disconnect_triggers.extend([data] if data else [])
            source.shutdown(socket.SHUT_RDWR)
            target.shutdown(socket.SHUT_RDWR)

    def accept_connections():
        with suppress(OSError):
            while True:
                sockets = proxy.accept()[0], socket.create_connection(("127.0.0.1", broker.port))
                for pair in (sockets, sockets[::-1]):
                    threading.Thread(target=relay_bytes, args=pair, daemon=True).start()

    with Broker(tmp_path) as broker, socket.create_server(("127.0.0.1", 0)) as proxy:
        threading.Thread(target=accept_connections, daemon=True).start()
        url = f"mqtt://127.0.0.1:{proxy.getsockname()[1]}"
        with run_store_writer(create_config(tmp_path, f"mqtt.url = '{url}'")) as (store_writer, _):
            store_writer.add_records([PERIOD])
            wait_until(lambda: disconnect_triggers)
            for count in (1, 2):
                store_writer.add_records([build_event_record()])
                wait_until(lambda count=count: len(broker.get_event_ids()) == count)
        proxy.shutdown(socket.SHUT_RDWR)
    assert len(disconnect_triggers) == 1
    assert trigger == b"/resend" or count_unsent_records(tmp_path, "periods") == 1


@pytest.mark.parametrize("failing_output", ["store", "mqtt"])
def test_crash_of_store_writer_or_publisher_is_a_fault_and_the_other_continues(
    tmp_path, monkeypatch, failing_output
):
    monkeypatch.setattr(
        *(
            (EventStore, "upsert_records")
            if failing_output == "store"
            else (HealthReporter, "poll_message")
        ),
        None,
    )
    with (
        Broker(tmp_path) as broker,
        run_store_writer(create_config(tmp_path, f"mqtt.url = '{broker.url}'")) as (
            store_writer,
            publisher,
        ),
    ):
        crashed, other = (
            (store_writer, publisher) if failing_output == "store" else (publisher, store_writer)
        )
        store_writer.add_records([build_event_record()])
        wait_until(lambda: "crashed with TypeError" in (crashed.fault or ""))
        wait_until(
            broker.get_event_ids
            if failing_output == "store"
            else lambda: (
                any(path.stat().st_size for path in tmp_path.glob("events.db"))
                and read_stored_events(tmp_path)
            )
        )
        assert other.fault is None


def test_health_reports_sustained_unmonitored_time_but_not_glances():
    health, scenes = HealthReporter(create_context()), [*[(5, AWAKE), (3, NO_FACE)] * 4, (5, AWAKE)]
    scenes += [
        (8, SUNGLASSES),
        (0.2, AWAKE),
        (20, SUNGLASSES),
        (0.2, AWAKE),
        (5, NO_FACE),
        (5, AWAKE),
    ]
    messages = []
    for step in run_trip(*scenes).steps:
        health.handle_step(step)
        if report := health.poll_message("trip"):
            messages.append((step.t, report["blind_s"]))
    assert messages == [(0, 0), (approx(48, abs=1), 10), (approx(73, abs=1), 0)]


def test_events_are_published_during_a_disk_failure_and_stored_afterwards(tmp_path, monkeypatch):
    monkeypatch.setattr(store_writer_module, "_POLL_INTERVAL_S", 0.1)
    (tmp_path / "events.db").mkdir()
    with (
        Broker(tmp_path) as broker,
        run_store_writer(create_config(tmp_path, f"mqtt.url = '{broker.url}'")) as (
            store_writer,
            _,
        ),
    ):
        store_writer.add_records([build_event_record(), build_event_record()])
        wait_until(lambda: len(broker.get_event_ids()) == 2)
        assert "events.db" in store_writer.problem
        (tmp_path / "events.db").rmdir()
        wait_until(lambda: store_writer.problem is None)
    assert len(read_stored_events(tmp_path)) == len(broker.get_messages("events")) == 2


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    directory = tmp_path_factory.mktemp("keys")
    addresses = {"broker": "IP:127.0.0.1", "elsewhere": "DNS:elsewhere.example", "device": "DNS:d"}
    create_certificates(directory, addresses)
    subprocess.run(
        [require_program("mosquitto_passwd"), "-c", "-b", directory / "users", "device", "s3cret"],
        check=True,
    )
    return directory


PASSWORD_LISTENER, CERTIFICATE_LISTENER = (
    "password_file {keys}/users",
    "require_certificate true\nuse_identity_as_username true",
)
CA_SETTING = "ca_file = '{keys}/ca.pem'\n"


@pytest.mark.parametrize(
    ("name", "listener_config", "client_toml", "error_text"),
    [
        (
            "broker",
            PASSWORD_LISTENER,
            CA_SETTING + "username = 'device'\npassword = 's3cret'",
            None,
        ),
        (
            "broker",
            CERTIFICATE_LISTENER,
            CA_SETTING + "certificate_file = '{keys}/device.pem'\nkey_file = '{keys}/device.key'",
            None,
        ),
        (
            "broker",
            PASSWORD_LISTENER,
            CA_SETTING + "username = 'device'\npassword = 'n0t-it'",
            "Not authorized",
        ),
        (
            "broker",
            PASSWORD_LISTENER,
            "ca_file = '{keys}/other-ca.pem'",
            "CERTIFICATE_VERIFY_FAILED",
        ),
        ("broker", PASSWORD_LISTENER, "", "CERTIFICATE_VERIFY_FAILED"),
        ("elsewhere", PASSWORD_LISTENER, CA_SETTING, "address mismatch"),
        ("broker", PASSWORD_LISTENER, "ca_file = '{keys}/users'", "users: "),
    ],
    ids=[
        "password",
        "certificate",
        "wrong password",
        "wrong CA",
        "system CAs",
        "wrong name",
        "no PEM",
    ],
)
def test_tls_verifies_the_broker_and_authenticates_the_device(
    tmp_path, keys, name, listener_config, client_toml, error_text
):
    files = f"cafile {keys}/ca.pem\ncertfile {keys}/{name}.pem\nkeyfile {keys}/{name}.key\n"
    with Broker(tmp_path, files + listener_config.format(keys=keys)) as broker:
        text = f"[mqtt]\nurl = 'MQTTS://127.0.0.1:{broker.port}'\n{client_toml.format(keys=keys)}"
        with run_store_writer(create_config(tmp_path, text)) as (store_writer, publisher):
            store_writer.add_records([build_event_record()])
            wait_until(
                lambda: (
                    error_text in (publisher.problem or "")
                    if error_text
                    else broker.get_event_ids()
                )
            )
            assert "n0t-it" not in str(publisher.problem)
    assert bool(broker.messages) == (error_text is None)


@pytest.mark.parametrize(
    ("text", "status"),
    [
        ("url = 'mqtt://broker'\nusername = 'u'\npassword = 'hunter2'", 0),
        ("url = 'mqtt://u:hunter2@broker'", 78),
        ("url = ['mqtt://u:hunter2@broker']", 78),
        ("password = ['hunter2']", 78),
        ("password = hunter2", 78),
        ("url = 'http://broker'", 78),
        ("url = 'mqtt://broker:port'", 78),
        ("url = 'mqtt://broker'\nca_file = 'unit.toml'", 78),
        ("url = 'mqtts://broker'\nca_file = 'none.pem'", 78),
        ("topic_prefix = 'a/#'", 78),
    ],
)
def test_invalid_settings_are_rejected_and_passwords_are_never_printed(
    drowsyd, tmp_path, text, status
):
    (tmp_path / "unit.toml").write_text(f"[mqtt]\n{text}")
    actual_status, output, message = drowsyd(
        "config", "check", "--json", "--config", tmp_path / "unit.toml"
    )
    assert (actual_status, "hunter2" in output + message) == (status, False)
    assert status or json.loads(output)["config"]["mqtt"]["password"] == "(hidden)"
