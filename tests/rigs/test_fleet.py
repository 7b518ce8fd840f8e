"""A whole fleet reconnects to the broker at the same time."""

import multiprocessing
import time
from contextlib import ExitStack

from support.outputs import (
    NOON,
    build_event_record,
    count_unsent_events,
    create_config,
    run_store_writer,
    write_store,
)
from support.polling import wait_until
from support.servers import Broker

DEVICE_COUNT = 500
DEVICES_PER_PROCESS = 100  # paho's select() is limited to 1,024 file descriptors
EVENTS_PER_DAY = 200  # one every three minutes of a ten-hour shift


def run_devices(directories, url, start_event, finish_event):
    configs = [
        create_config(directory, f"mqtt.url = '{url}'\nvehicle.id = '{directory.name}'")
        for directory in directories
    ]
    start_event.wait()
    with ExitStack() as stack:
        for config in configs:
            stack.enter_context(run_store_writer(config))
        wait_until(lambda: not any(map(count_unsent_events, directories)), 600)
        finish_event.wait()


def test_500_devices_deliver_daily_backlog_to_one_broker(tmp_path):
    directories = [tmp_path / f"truck-{index}" for index in range(DEVICE_COUNT)]
    expected_ids = set()
    for directory in directories:
        backlog = [
            build_event_record(vehicle=directory.name, time=NOON + 180 * index)
            for index in range(EVENTS_PER_DAY)
        ]
        write_store(directory / "events.db", backlog)
        expected_ids |= {record.id for record in backlog}
    broker, context = Broker(tmp_path), multiprocessing.get_context("fork")
    start_event, finish_event = context.Event(), context.Event()
    processes = [
        context.Process(
            target=run_devices,
            args=(
                directories[offset : offset + DEVICES_PER_PROCESS],
                broker.url,
                start_event,
                finish_event,
            ),
            daemon=True,
        )
        for offset in range(0, DEVICE_COUNT, DEVICES_PER_PROCESS)
    ]
    for process in processes:
        process.start()
    with broker:
        start_time = time.monotonic()
        start_event.set()
        wait_until(
            lambda: (
                len(broker.messages) >= len(expected_ids) and broker.get_event_ids() == expected_ids
            ),
            600,
        )
        print(f"{len(expected_ids)} events in {time.monotonic() - start_time:.0f} s")
        finish_event.set()
        for process in processes:
            process.join()
    assert [process.exitcode for process in processes] == [0] * len(processes)
    assert len({health["vehicle"] for health in broker.get_messages("health")}) == DEVICE_COUNT
