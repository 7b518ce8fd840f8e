"""Delivery through a real Mosquitto while the depot is killed, on both databases."""

import random
import signal
import threading
import time

import pytest
from msgspec.structs import replace

from drowsyd_depot.demo.simulation import serialize_message
from support.depots import (
    IS_RIG,
    TIMEOUT_S,
    DepotProcess,
    build_alarm,
    build_escalation,
    build_period,
    connect_publisher,
    run_mosquitto,
    to_release_0_3_message,
)
from support.polling import wait_until

KILL_COUNT = 100 if IS_RIG else 3


class FleetPublisher(threading.Thread):
    """Publishes while `enabled` is set. Each batch has every message twice, in random order."""

    def __init__(self, port):
        super().__init__(daemon=True)
        self.port, self.enabled, self.is_stopping = port, threading.Event(), False
        self.episode_uids, self.rng, self.boot_time = set(), random.Random(3), time.time() - 60

    def build_batch(self):
        messages, trip = [], str(len(self.episode_uids))
        for index in range(8):
            fields = {"vehicle": f"truck-{index}", "boot_time": self.boot_time, "trip": trip}
            first = build_alarm(**fields, duration_s=4.0)
            events = [replace(first, ended=False, duration_s=1.0), first, build_escalation(first)]
            messages += map(to_release_0_3_message, events) if index < 2 else events
            messages.append(build_period(0, **fields))
            self.episode_uids.add(first.id)
        return self.rng.sample(2 * list(map(serialize_message, messages)), 2 * len(messages))

    def run(self):
        with connect_publisher(self.port) as publish:
            while self.enabled.wait() and not self.is_stopping:
                publish(*self.build_batch())
                time.sleep(0.02)


@pytest.mark.slow(duration_s=20)
def test_no_episode_is_lost_or_duplicated_across_kills(tmp_path, create_database, webhook):
    database_url, rng = create_database(), random.Random(5)

    def start_depot(worker_count):
        worker_count = worker_count if database_url else 1  # SQLite supports only one
        extra_toml = f"notices.late_after_s = 86400\nbroker.workers = {worker_count}"
        depot = DepotProcess(tmp_path / "depot", database_url, extra_toml)
        return depot.start_server(port, "--webhook", webhook.url, worker_count=worker_count)

    def wait_for_row_count(table, condition, predicate, timeout_s=TIMEOUT_S):
        wait_until(lambda: depot.count_rows(table, condition), timeout_s, predicate=predicate)

    with run_mosquitto(tmp_path) as port:
        (fleet := FleetPublisher(port)).start()
        for kill_index in range(KILL_COUNT):
            # Changing the worker count reassigns topics between the workers.
            with start_depot((3, 2, 1)[(KILL_COUNT - kill_index) % 3]) as depot:
                initial_count = depot.count_rows("event")
                fleet.enabled.set()
                wait_for_row_count("event", "TRUE", lambda count, old=initial_count: count > old)
                time.sleep(rng.uniform(0, 0.4))
                depot.stop_server(signal.SIGKILL, include_workers=kill_index % 2 == 0)
            fleet.enabled.clear()
        fleet.is_stopping = True
        fleet.enabled.set()
        fleet.join()
    # The broker restarts while the depot is down, and then receives one more batch.
    with run_mosquitto(tmp_path, port=port), connect_publisher(port) as publish:
        publish(*fleet.build_batch())
        episode_count = len(fleet.episode_uids)
        with start_depot(1) as depot:
            wait_for_row_count("event", "ended", lambda count: count == 2 * episode_count)
            wait_for_row_count("coverageperiod", "TRUE", lambda count: count == episode_count)
            for table, condition in (
                ("trip", "stale_since IS NOT NULL"),
                ("notification", "sent_time IS NULL"),
            ):
                wait_for_row_count(table, condition, lambda count: count == 0, 5 * TIMEOUT_S)
    episodes = depot.run_query("SELECT uid, worst_event, ended FROM drowsyd_depot_episode")
    assert sorted(episodes) == [(uid, "sleep", True) for uid in sorted(fleet.episode_uids)]
    sums = depot.run_query("SELECT sum(alarms), sum(monitored_s) FROM drowsyd_depot_tripsegment")
    assert sums == [(episode_count, 60 * episode_count)]
    # A kill between a POST and its commit repeats the POST with the same id.
    alarm_ids = [payload["id"] for payload in webhook.get_payloads() if payload["type"] == "alarm"]
    assert len(set(alarm_ids)) == episode_count
    repeat_count = len(alarm_ids) - episode_count
    assert repeat_count <= KILL_COUNT
    print(f"{KILL_COUNT} kills: {episode_count} episodes, {repeat_count} repeated POSTs")
