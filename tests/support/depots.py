"""Record builders, and real processes for depot tests: the depot, Mosquitto, a webhook receiver."""

import base64
import getpass
import json
import os
import signal
import sqlite3
import subprocess
import sys
import threading
import time
import uuid
from contextlib import closing, contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

import psycopg
from msgspec.structs import replace
from paho.mqtt import client as paho
from playwright.sync_api import expect

from drowsyd.protocol.messages import format_timestamp, to_json
from drowsyd.protocol.records import CoverageRecord, EventRecord
from drowsyd_depot.fleet.roster_file import RosterRow
from support.polling import wait_until
from support.servers import find_free_port, require_program, run_server

IS_RIG = bool(os.environ.get("DEPOT_RIG"))  # `make depot-rig` selects the full, slow variants
TIMEOUT_S = 120  # allows for a heavily loaded machine
# Without bytecode caching, compiling Django in each subprocess would dominate the run time.
ENVIRONMENT = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}
BOOT_TIME = time.time() - 20 * 3600  # of the default trip
VIDEO = bytes(range(250)) * 4


def build_alarm(age_s=0, vehicle="truck", boot_time=BOOT_TIME, **overrides):
    """Return the first event of a new episode."""
    uid, timestamp = uuid.uuid4().hex, round(time.time() - age_s, 3)
    record = EventRecord(
        id=uid,
        vehicle=vehicle,
        trip="trip",
        boot="boot",
        uptime_s=round(timestamp - boot_time, 3),
        time=timestamp,
        clock_set=True,
        event="microsleep",
        ended=True,
        silent=False,
        duration_s=1.5,
        peak_probability=0.9,
        model="m1",
        speed_kmh=80.0,
        latitude=52.5,
        longitude=13.4,
        details="{}",
        episode=uid,
        heard_time=timestamp,
        settings="s1",
    )
    return replace(record, **overrides)


def build_escalation(first, name="sleep", delay_s=2, **overrides):
    timestamp = first.time + delay_s
    times = {"time": timestamp, "heard_time": timestamp, "uptime_s": first.uptime_s + delay_s}
    return replace(first, id=uuid.uuid4().hex, event=name, **times, **overrides)


def build_fatigue_warning(level, age_s=0, **overrides):
    details = json.dumps({"level": level})
    return build_alarm(age_s, event="drowsy", episode=None, details=details, **overrides)


def build_period(age_s, vehicle="truck", boot_time=BOOT_TIME, **overrides):
    timestamp = round(time.time() - age_s, 3)
    uptime_s = round(timestamp - boot_time, 3)
    record = CoverageRecord(vehicle, "trip", uptime_s, timestamp, True, 60, 0, 0, "s1", False, "m1")
    return replace(record, **overrides)


def build_health(vehicle="truck", age_s=0, **overrides):
    timestamp = time.time() - age_s
    return "health", {
        "vehicle": vehicle,
        "online": True,
        "state": "watching",
        "speed_kmh": 80,
        "standing": False,
        "time": format_timestamp(timestamp),
        "clock_set": True,
        "boot": "boot",
        "boot_uptime_s": timestamp - BOOT_TIME,
        "connected_s": 1,
        **overrides,
    }


def build_clip_parts(alarm, video=VIDEO):
    """Return two messages. The first has 600 bytes of `video`."""
    header = {"vehicle": alarm.vehicle, "episode": alarm.id, "parts": 2}
    times = {"alarm_s": 5, "onset_s": 4, "length_s": 8}
    return [
        ("clips", header | times | {"part": index, "data": base64.b64encode(data).decode()})
        for index, data in enumerate((video[:600], video[600:]))
    ]


def build_shift(driver, start_hours_ago, end_hours_ago, vehicle="truck"):
    now = time.time()
    end = end_hours_ago and now - end_hours_ago * 3600
    return RosterRow("row 2", driver, vehicle, now - start_hours_ago * 3600, end)


def to_release_0_3_message(event):
    newer_fields = ("episode", "heard_time", "settings", "trial", "severity")
    return "events", {
        key: value for key, value in to_json(event).items() if key not in newer_fields
    }


@contextmanager
def run_mosquitto(directory, config_text=None, port=None):
    """Yield the port. Without `config_text`, the broker allows anonymous clients."""
    port = port or find_free_port()
    config_text = config_text or (
        f"listener {port} 127.0.0.1\nallow_anonymous true\nmax_queued_messages 0\n"
        f"persistence true\npersistence_location {directory}/\n"
    )
    (path := directory / "test-broker.conf").write_text(f"user {getpass.getuser()}\n{config_text}")
    with run_server([require_program("mosquitto"), "-c", path], port):
        yield port


@contextmanager
def connect_publisher(port, username=None, password=None, last_will=None):
    """Yield a function that publishes (topic, payload) pairs and returns the PUBACK reasons."""
    client, reasons = paho.Client(paho.CallbackAPIVersion.VERSION2, protocol=paho.MQTTv5), {}
    client.username_pw_set(username, password)
    if last_will:
        client.will_set(*last_will, qos=1, retain=True)
    client.on_publish = lambda _, __, mid, reason, ___: reasons.update({mid: str(reason)})
    client.connect("127.0.0.1", port)
    client.loop_start()

    def publish_messages(*messages):
        mids = [client.publish(topic, payload, 1).mid for topic, payload in messages]
        wait_until(lambda: reasons.keys() >= set(mids), TIMEOUT_S)
        return [reasons.pop(mid) for mid in mids]

    try:
        wait_until(client.is_connected, TIMEOUT_S)
        yield publish_messages
    finally:
        client.disconnect()
        client.loop_stop()


def log_in(page, url, username, password):
    page.set_default_timeout(1000 * TIMEOUT_S)
    expect.set_options(timeout=1000 * TIMEOUT_S)
    page.goto(url)
    page.fill("[name=username]", username)
    page.fill("[name=password]", password)
    page.keyboard.press("Enter")
    page.wait_for_url(url)


def send_all_due(*senders):
    for sender in senders:
        while sender.send_next():
            pass


class ReceivedPost(NamedTuple):
    headers: object
    body: bytes
    arrival_time: float


class WebhookReceiver(ThreadingHTTPServer):
    """Responds with `status_code` and `response_headers`. Records each POST that it accepts."""

    def __init__(self):
        self.posts, self.status_code, self.response_headers = [], 204, {}

        class Handler(BaseHTTPRequestHandler):
            def do_POST(handler):
                body = handler.rfile.read(int(handler.headers["content-length"]))
                if (status_code := self.status_code) < 300 and body:
                    self.posts.append(ReceivedPost(handler.headers, body, time.time()))
                with suppress(OSError):
                    handler.send_response(status_code)
                    for name, value in self.response_headers.items():
                        handler.send_header(name, value)
                    handler.end_headers()

            def log_message(*_):
                pass

        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/hook"

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def get_payloads(self):
        return [json.loads(post.body) for post in self.posts]


class DepotProcess:
    """Runs `drowsyd-depot` commands on `directory` in subprocesses."""

    def __init__(self, directory, database_url="", extra_toml=""):
        self.directory, self.database_url = directory, database_url
        self.port, self.process = find_free_port(), None
        self.url = f"http://127.0.0.1:{self.port}/"
        if database_url or extra_toml:
            directory.mkdir(exist_ok=True)
            (directory / "depot.toml").write_text(f"database = '{database_url}'\n{extra_toml}")

    def _build_command(self, name, *arguments):
        program = sys.executable, "-m", "drowsyd_depot"
        return [*program, name, "--dir", self.directory, *map(str, arguments)]

    def try_command(self, *arguments):
        command = self._build_command(*arguments)
        return subprocess.run(command, env=ENVIRONMENT, capture_output=True, text=True)

    def run_command(self, *arguments):
        """Assert that the command succeeds, and return its standard output."""
        result = self.try_command(*arguments)
        assert result.returncode == 0, result.stderr
        return result.stdout.strip()

    def start_server(self, broker_port, *options, worker_count=1):
        options = "--port", self.port, "--broker", f"mqtt://127.0.0.1:{broker_port}", *options
        self.process = subprocess.Popen(
            self._build_command("serve", *options),
            env=ENVIRONMENT,
            stdout=subprocess.PIPE,
            start_new_session=True,
        )
        try:
            assert self.process.stdout.readline().startswith(b"The depot is at")
            wait_until(lambda: self._count_connected_workers() >= worker_count, TIMEOUT_S)
        except BaseException:
            self.stop_server()
            raise
        return self

    def _count_connected_workers(self):
        query = "SELECT value FROM drowsyd_depot_stateentry WHERE name LIKE 'job: broker%'"
        values = (value for (value,) in self.run_query(query))
        states = (json.loads(value) if isinstance(value, str) else value for value in values)
        return sum(state["problem"] is None for state in states)

    def stop_server(self, signal_number=signal.SIGTERM, include_workers=False):
        """Return the exit status."""
        process, self.process = self.process, None
        if process:
            with process:
                (os.killpg if include_workers else os.kill)(process.pid, signal_number)
            return process.returncode
        return None

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop_server()

    def run_query(self, sql):
        with closing(
            psycopg.connect(self.database_url)
            if self.database_url
            else sqlite3.connect(self.directory / "depot.db", timeout=60)
        ) as connection:
            return connection.execute(sql).fetchall()

    def count_rows(self, table, condition="TRUE"):
        return self.run_query(f"SELECT count(*) FROM drowsyd_depot_{table} WHERE {condition}")[0][0]
