"""Processes that store and publish events until they are killed.

They are forked from one server process, so that each starts in milliseconds.
"""

import math
import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path

from msgspec.structs import replace

from drowsyd.config.loader import load_config
from drowsyd.store import outbox
from support.outputs import build_alarm_records, build_event_record, run_store_writer, write_clip


@contextmanager
def start_fork_server(config_path, generator="add_event"):
    """Yield a context manager that starts a generator on entry, and sends it SIGKILL on exit."""
    command = [sys.executable, "-m", __name__, config_path, generator]
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[1])}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    with subprocess.Popen(command, env=environment, **pipes) as server:

        @contextmanager
        def run_generator():
            server.stdin.write(b"start\n")
            assert server.stdout.readline() == b"started\n"
            try:
                yield
            finally:
                server.stdin.write(b"kill\n")
                assert server.stdout.readline() == b"killed\n"

        yield run_generator


def add_event(store_writer):
    record = build_event_record(time=time.time(), ended=False)
    store_writer.add_records([record])
    time.sleep(0.004)
    store_writer.add_records([replace(record, ended=True)])


def add_alarm_with_attachments(store_writer):
    alarm, *other_records = build_alarm_records(ended=False)
    store_writer.add_records([alarm, *other_records])
    time.sleep(0.3)
    store_writer.add_records([replace(alarm, ended=True)])
    if alarm.id.endswith(("0", "1")):
        write_clip(Path(store_writer.context.config.storage.dir), alarm.id, os.urandom(60_000))


def generate_records(config, generator):
    with run_store_writer(config) as (store_writer, _):
        print("started", flush=True)
        while True:
            generator(store_writer)


def serve_requests(config, generator):
    import_module("paho.mqtt.client")
    # Otherwise a write that stalls on a loaded machine publishes events that are not yet stored.
    outbox._STORE_TIMEOUT_S = math.inf
    while sys.stdin.readline():
        if not (pid := os.fork()):
            try:
                generate_records(config, generator)
            finally:
                print("failed", flush=True)
                os._exit(1)
        sys.stdin.readline()
        os.kill(pid, signal.SIGKILL)
        os.waitpid(pid, 0)
        print("killed", flush=True)


if __name__ == "__main__":
    serve_requests(load_config(Path(sys.argv[1])), globals()[sys.argv[2]])
