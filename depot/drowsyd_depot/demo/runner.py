"""Runs a depot, a real Mosquitto and the simulated fleet."""

import random
import socket
import subprocess
import threading
import time
from collections.abc import Iterator

from paho.mqtt import client as paho
from paho.mqtt.enums import CallbackAPIVersion

from drowsyd_depot.accounts.users import create_or_reset_user
from drowsyd_depot.config import Config, apply_overrides
from drowsyd_depot.demo import scenario
from drowsyd_depot.demo.simulation import Message, serialize_message
from drowsyd_depot.fleet.enrolment import find_mosquitto_program
from drowsyd_depot.ingest.subscriber import are_all_workers_connected
from drowsyd_depot.models import Role
from drowsyd_depot.operations.server import run_server


def _publish_messages(port: int, messages: Iterator[Message]) -> None:
    client = paho.Client(CallbackAPIVersion.VERSION2)
    client.connect_async("127.0.0.1", port)
    client.loop_start()
    while not are_all_workers_connected(1):
        time.sleep(0.2)
    for message in messages:
        client.publish(*serialize_message(message), qos=1)


def run_demo(config: Config) -> None:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    config = apply_overrides(config, {"broker.url": f"mqtt://127.0.0.1:{port}"})
    rng = random.Random(1)
    # With only -p, Mosquitto listens on loopback and allows anonymous clients.
    command = [find_mosquitto_program("mosquitto"), "-p", str(port)]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as broker:
        try:
            print("Simulating two weeks of a fleet...", flush=True)
            video = scenario.encode_demo_clip(config.directory / "clip.mp4")
            scenario.create_history(config.settings, rng, video)
            password = create_or_reset_user("demo", Role.ADMIN)

            def start_fleet(url: str) -> None:
                arguments = port, scenario.generate_live_messages(rng, video)
                threading.Thread(target=_publish_messages, args=arguments, daemon=True).start()
                print(f"Open {url} and log in as demo with the password {password}")
                print("All data is simulated. Ctrl-C ends the demo and deletes it.", flush=True)

            run_server(config, start_fleet)
        finally:
            broker.terminate()
