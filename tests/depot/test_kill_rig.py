"""Kills the device, a default Mosquitto and the depot, and restores an old backup meanwhile."""

import random
import signal
import time
from contextlib import ExitStack, contextmanager

import pytest

from drowsyd.config.loader import override_settings
from drowsyd.protocol.store_reader import open_store
from support.delivery import build_default_broker_config, create_device_config
from support.depots import IS_RIG, TIMEOUT_S, DepotProcess
from support.event_generator import start_fork_server
from support.outputs import (
    run_store_writer,
)
from support.polling import wait_until
from support.servers import find_free_port, require_program, run_server

__test__ = IS_RIG  # it takes several minutes
KILL_COUNT = 100


def read_device_records(directory):
    with open_store(directory / "events.db") as store:
        queries = (
            "SELECT id, ended FROM events",
            "SELECT episode FROM traces",
            "SELECT count(*) FROM periods",
        )
        tables = [sorted(store.execute(query)) for query in queries]
    clip_paths = directory.glob("clips/*.mp4")
    return [*tables, sorted((path.stem, path.stat().st_size) for path in clip_paths)]


def read_depot_records(depot):
    queries = (
        "SELECT uid, ended FROM drowsyd_depot_event",
        "SELECT episode FROM drowsyd_depot_trace",
        "SELECT count(*) FROM drowsyd_depot_coverageperiod",
        "SELECT episode, sum(length(data)) FROM drowsyd_depot_clippart GROUP BY episode",
    )
    return [sorted(depot.run_query(query)) for query in queries]


@pytest.mark.slow(duration_s=400)
def test_no_record_is_lost_or_duplicated_across_kills_and_a_restore(tmp_path, create_database):
    """The device, the broker and the depot are each killed KILL_COUNT times, in random order."""
    rng, port, backup_path = random.Random(11), find_free_port(), tmp_path / "backup.zip"
    device_config = create_device_config(tmp_path, port)

    def create_depot(name):
        database_url = create_database()
        return DepotProcess(
            tmp_path / name, database_url, f"broker.workers = {3 if database_url else 1}"
        )

    @contextmanager
    def run_depot():
        with depot.start_server(port, worker_count=0):
            yield
            depot.stop_server(signal.SIGKILL, include_workers=True)

    @contextmanager
    def run_broker():
        (config_path := tmp_path / "broker.conf").write_text(build_default_broker_config(port))
        with run_server([require_program("mosquitto"), "-c", config_path], port) as process:
            yield
            process.kill()

    depot = create_depot("depot")
    config_path = tmp_path / "device/unit.toml"
    with (
        start_fork_server(config_path, "add_alarm_with_attachments") as run_device,
        ExitStack() as device_stack,
        ExitStack() as broker_stack,
        ExitStack() as depot_stack,
    ):
        parts = [(run_device, device_stack), (run_broker, broker_stack), (run_depot, depot_stack)]
        for run_part, stack in parts:
            stack.enter_context(run_part())
        for round_index in range(KILL_COUNT):
            if round_index == KILL_COUNT // 4:
                depot.run_command("backup", backup_path)
            if round_index == 3 * KILL_COUNT // 4:
                depot_stack.close()
                (depot := create_depot("restored")).run_command("restore", backup_path)
            for run_part, stack in rng.sample(parts, len(parts)):
                time.sleep(rng.uniform(0, 0.6))
                stack.close()
                stack.enter_context(run_part())
        device_stack.close()
        device_config = override_settings(device_config, {"mqtt.health_every_s": 1})
        with run_store_writer(device_config):
            expected = read_device_records(config_path.parent)
            wait_until(lambda: read_depot_records(depot), 3 * TIMEOUT_S, predicate=expected.__eq__)
    assert depot.count_rows("episode") == len(expected[0]) > KILL_COUNT
    assert depot.count_rows("rejectedmessage") == 0
    print(f"{KILL_COUNT} kills of each: {len(expected[0])} alarms, {len(expected[3])} clips")
