"""Records that the broker acknowledged and lost reach the depot, from a real device's outputs."""

import threading
import time
import tomllib
from contextlib import contextmanager
from pathlib import Path

import pytest
from django.core.management import call_command

from drowsyd.outputs import health
from drowsyd.protocol.delivery import Checkpoint
from drowsyd.protocol.messages import encode_message, to_json
from drowsyd.store import streams
from drowsyd_depot.config import apply_overrides, initialize_directory, load_config
from drowsyd_depot.fleet import enrolment
from drowsyd_depot.ingest.gaps import build_resend_requests
from drowsyd_depot.ingest.subscriber import Subscriber
from drowsyd_depot.jobs import Job, clear_job_states, get_failing_jobs, get_job_states
from drowsyd_depot.models import ClipPart, CoveragePeriod, Event, RejectedMessage, Trace
from support.delivery import build_default_broker_config, create_device_config
from support.depots import TIMEOUT_S, build_alarm, run_mosquitto
from support.outputs import (
    build_alarm_records,
    count_unsent_records,
    run_store_writer,
    write_clip,
)
from support.polling import wait_until
from support.servers import find_free_port

RELEASE_0_4_1_ACL = """\
# Written by drowsyd-depot, which overwrites any change.
pattern write drowsyd/%u/#

user depot@drowsyd
topic read drowsyd/#
"""


@pytest.fixture(autouse=True)
def short_delays(monkeypatch):
    monkeypatch.setattr(health, "_CHECKPOINT_INTERVAL_S", 0.1)
    monkeypatch.setattr(streams, "_MIN_RESEND_DELAY_S", 0)


@contextmanager
def run_subscriber(config, port):
    subscriber = Subscriber(apply_overrides(config, {"broker.url": f"mqtt://127.0.0.1:{port}"}), 1)
    clear_job_states()
    stop_event = threading.Event()
    thread = Job("broker", lambda: subscriber.run_loop(stop_event)).start_thread(stop_event)
    try:
        wait_until(get_job_states, TIMEOUT_S)
        yield
    finally:
        stop_event.set()
        thread.join()


def send_alarms(store_writer, count):
    """Return when the broker has acknowledged `count` alarms, traces and periods, and a clip."""
    directory = Path(store_writer.context.config.storage.dir)
    groups = [build_alarm_records() for _ in range(count)]
    clip_path = write_clip(directory, groups[0][0].id, bytes(60_000))
    store_writer.add_records(record for group in groups for record in group)
    wait_until_sent(store_writer)
    wait_until(lambda: not clip_path.with_suffix(".unsent").exists(), TIMEOUT_S)


def wait_until_sent(store_writer):
    directory, tables = Path(store_writer.context.config.storage.dir), store_writer.published_tables
    wait_until(lambda: not store_writer.outbox.has_unstored, TIMEOUT_S)
    wait_until(lambda: not any(count_unsent_records(directory, name) for name in tables), TIMEOUT_S)


def wait_for_counts(*expected):
    models = Event, Trace, CoveragePeriod, ClipPart
    wait_until(
        lambda: tuple(model.objects.count() for model in models),
        TIMEOUT_S,
        predicate=expected.__eq__,
    )


@pytest.mark.parametrize("protocol", ["5", "3.1.1"])
def test_late_depot_receives_everything_and_again_after_losing_it(depot_config, tmp_path, protocol):
    port = find_free_port()
    device_config = create_device_config(tmp_path, port, f"protocol = '{protocol}'")
    with (
        run_mosquitto(tmp_path, build_default_broker_config(port), port),
        run_store_writer(device_config) as (store_writer, _),
    ):
        send_alarms(store_writer, 10)
        for _ in range(2):  # the second time, the broker resumes the depot's session
            with run_subscriber(depot_config, port):
                wait_for_counts(10, 10, 10, 2)
                wait_until(lambda: not find_gaps(store_writer.outbox.checkpoint), TIMEOUT_S)
            call_command("flush", interactive=False)


def find_gaps(checkpoint):
    return build_resend_requests({"truck": checkpoint}, time.time())


def test_overflow_of_a_default_mosquitto_queue_is_repaired(depot_config, tmp_path):
    port = find_free_port()
    with run_mosquitto(tmp_path, build_default_broker_config(port), port):
        with run_subscriber(depot_config, port):
            pass
        with run_store_writer(create_device_config(tmp_path, port)) as (store_writer, _):
            store_writer.add_records(build_alarm_records()[0] for _ in range(1200))
            send_alarms(store_writer, 1)
            with run_subscriber(depot_config, port):
                wait_for_counts(1201, 1, 1, 2)


def test_access_rules_of_release_0_4_1_deliver_and_repair_after_their_update(
    depot_config, tmp_path, caplog
):
    initialize_directory(config := load_config(tmp_path / "depot"))
    port = find_free_port()
    config = apply_overrides(config, {"broker.url": f"mqtt://127.0.0.1:{port}"})
    login = tomllib.loads(enrolment.enrol_vehicle(config, "truck", "mqtt://depot"))["mqtt"]
    (config.directory / enrolment.ACL_PATH).write_text(RELEASE_0_4_1_ACL)
    broker_config = (config.directory / enrolment.BROKER_CONFIG_PATH).read_text()
    login_toml = f"username = 'truck'\npassword = '{login['password']}'"
    device_config = create_device_config(tmp_path, port, login_toml)
    with (
        run_mosquitto(tmp_path, broker_config, port),
        run_store_writer(device_config) as (store_writer, publisher),
    ):
        send_alarms(store_writer, 3)
        with run_subscriber(config, port):
            wait_until(lambda: "reload the broker" in caplog.text, TIMEOUT_S)
            send_alarms(store_writer, 2)
            wait_for_counts(2, 2, 2, 2)
            assert caplog.text.count("no connection") <= 1  # Mosquitto 2.0.11 disconnects once
            assert (publisher.problem, get_failing_jobs()) == (None, {})
    assert enrolment.update_access_rules(config)
    with (
        run_mosquitto(tmp_path, broker_config, port),
        run_subscriber(config, port),
        run_store_writer(device_config),
    ):
        wait_for_counts(5, 5, 5, 4)


def test_rejected_record_leaves_no_gap_and_lost_record_does(ingest):
    def build_message(previous, sequence, **overrides):
        position = {"stream": "events-1", "previous": previous, "sequence": sequence}
        content = to_json(build_alarm()) | overrides | {"position": position}
        return "drowsyd/truck/events", encode_message(content).encode()

    invalid = build_message(1, 2, vehicle="van"), build_message(2, 5, speed_kmh=float("nan"))
    ingest(raw=[build_message(8, 9), build_message(0, 1), *invalid])
    assert RejectedMessage.get_total_count() == 2
    checkpoint = Checkpoint("a", {"events-1": 12})
    assert find_gaps(checkpoint)["truck"].missing == {"events-1": [(5, 8), (9, 12)]}
    assert not build_resend_requests({"truck": checkpoint}, max_advanced_time=time.time() - 60)
