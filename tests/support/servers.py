"""Real servers on loopback, each on a separate port."""

import getpass
import itertools
import json
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import threading
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest
from paho.mqtt import client as paho
from paho.mqtt import subscribe

from support.polling import wait_until


def require_program(name):
    path = shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin")
    return path or pytest.skip(f"{name} is not installed")


_allocated_ports = set()


def find_free_port():
    """Return a port that no earlier call returned, because the kernel may offer one twice."""
    while True:
        with socket.create_server(("127.0.0.1", 0)) as probe:
            if (port := probe.getsockname()[1]) not in _allocated_ports:
                _allocated_ports.add(port)
                return port


def is_listening(port):
    with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
        return True
    return False


@contextmanager
def run_server(command, port, **options):
    with subprocess.Popen(command, stderr=subprocess.DEVNULL, **options) as server:
        try:
            wait_until(lambda: is_listening(port))
            yield server
        finally:
            server.terminate()


def create_certificates(directory, addresses):
    """Write ca.pem and other-ca.pem, and NAME.pem and NAME.key for each name in `addresses`."""

    def create_certificate(name, options):
        command = f"req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN={name}"
        arguments = f"{command} -keyout {name}.key -out {name}.pem {options}".split()
        program = require_program("openssl")
        subprocess.run([program, *arguments], cwd=directory, check=True, capture_output=True)

    for authority in ("ca", "other-ca"):
        create_certificate(authority, "-addext keyUsage=keyCertSign")
    for name, address in addresses.items():
        extensions = f"-addext basicConstraints=CA:false -addext subjectAltName={address}"
        create_certificate(name, f"-CA ca.pem -CAkey ca.key {extensions}")


class Broker:
    """Mosquitto, with a subscriber whose persistent session collects every message."""

    def __init__(self, directory, listener_config="allow_anonymous true"):
        self.port, self._subscriber_port, self._config_path = (
            find_free_port(),
            find_free_port(),
            directory / "broker.conf",
        )
        self._config_path.write_text(
            f"user {getpass.getuser()}\nper_listener_settings true\nmax_queued_messages 0\n"
            f"persistence true\npersistence_location {directory}/\n"
            f"listener {self._subscriber_port} 127.0.0.1\nallow_anonymous true\n"
            f"listener {self.port} 127.0.0.1\n{listener_config}\n"
        )
        self.url, self.messages, self.process = f"mqtt://127.0.0.1:{self.port}", [], None
        self._subscriber = paho.Client(
            paho.CallbackAPIVersion.VERSION2, "depot", clean_session=False
        )
        self._subscribed = threading.Event()
        self._subscriber.on_connect = lambda client, *_: client.subscribe("#", 1)
        self._subscriber.on_subscribe = lambda *_: self._subscribed.set()
        self._subscriber.on_message = lambda _, __, message: self.messages.append(
            (message.topic, json.loads(message.payload))
        )

    def start(self):
        command = [require_program("mosquitto"), "-c", self._config_path]
        self.process = subprocess.Popen(command, stderr=subprocess.DEVNULL)
        wait_until(lambda: is_listening(self._subscriber_port))
        self._subscribed.clear()
        self._subscriber.connect("127.0.0.1", self._subscriber_port)
        self._subscriber.loop_start()
        assert self._subscribed.wait(20)
        return self

    def stop(self, *_):
        if self.process:
            self._subscriber.disconnect()
            self._subscriber.loop_stop()
            self.process.terminate()
            self.process.wait()
        self.process = None

    __enter__, __exit__ = start, stop

    def get_messages(self, topic_suffix):
        return [payload for topic, payload in self.messages if topic.endswith(f"/{topic_suffix}")]

    def get_event_ids(self):
        return {event["id"] for event in self.get_messages("events")}

    def get_retained_message(self, topic):
        message = subscribe.simple(topic, hostname="127.0.0.1", port=self._subscriber_port)
        assert message.retain
        return json.loads(message.payload)


@contextmanager
def run_postgresql():
    """A new PostgreSQL cluster. Yields a function that creates a database and returns its URL."""
    import psycopg

    if not (initdb_paths := sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))):
        pytest.skip("PostgreSQL is not installed")
    port, database_indexes = find_free_port(), itertools.count()
    url = f"postgresql://depot:s3cret@127.0.0.1:{port}/"
    with tempfile.TemporaryDirectory() as directory:
        options = {"cwd": directory, "stdout": subprocess.DEVNULL}
        Path(directory, "password").write_text("s3cret")
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root
            options["user"] = "nobody"
            shutil.chown(directory, "nobody")
        initdb_command = [
            initdb_paths[-1],
            "-U",
            "depot",
            "--pwfile=password",
            "-A",
            "md5",
            "-E",
            "UTF8",
        ]
        subprocess.run([*initdb_command, "--no-locale", "--no-sync", "data"], check=True, **options)
        command = [initdb_paths[-1].with_name("postgres"), "-D", "data", "-p", str(port), "-k", ""]

        def create_database():
            with psycopg.connect(url + "postgres", autocommit=True) as connection:
                connection.execute(f"CREATE DATABASE {(name := f'fleet{next(database_indexes)}')}")
            return url + name

        def is_ready():
            with suppress(psycopg.OperationalError):
                return create_database()

        with run_server([*command, "-h", "127.0.0.1"], port, **options) as server:
            try:
                wait_until(is_ready, 60)
                yield create_database
            finally:
                server.send_signal(signal.SIGQUIT)  # immediate shutdown: the data is temporary
                server.wait()
