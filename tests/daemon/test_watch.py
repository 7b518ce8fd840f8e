"""`drowsyd watch`, and the socket behind it."""

import json
import signal
import socket
from contextlib import contextmanager

import pytest
from pytest import approx

from drowsyd.core.step import Inputs
from drowsyd.service.control import get_socket_path, is_running
from drowsyd.service.control_server import ControlServer
from support.alsa import needs_aplay
from support.footage import get_asleep_image, get_awake_image, write_video
from support.outputs import create_config, create_context, run_until_joined
from support.polling import wait_until
from support.processes import start_command, start_daemon, write_config
from support.scripted_trips import AWAKE, SHUT, moving_from, run_trip


@contextmanager
def open_subscription(directory, request):
    """Yield a control server, and the messages that one client receives after `request`."""
    config = create_config(directory)
    with run_until_joined(ControlServer(create_context(config), lambda _: {})) as server:
        wait_until(lambda: is_running(config))
        with socket.socket(socket.AF_UNIX) as client:
            client.settimeout(30)
            client.connect(str(get_socket_path(config)))
            client.sendall(request)
            client.shutdown(socket.SHUT_WR)  # as `echo watch | socat` does
            wait_until(lambda: server._subscriptions)
            with client.makefile() as lines:
                yield server, map(json.loads, lines)
        wait_until(lambda: not server._subscriptions)


def test_subscriber_receives_event_heard_and_end_messages(
    tmp_path,
):
    with open_subscription(tmp_path, b"watch\n") as (server, messages):
        for step in run_trip(
            (1, AWAKE), (2.5, SHUT), (1, AWAKE), fps=10, inputs=moving_from(3)
        ).steps:
            server.handle_step(step)
        raised, audible, ended = (next(messages) for _ in range(3))
    assert [(message["type"], message["t"]) for message in (raised, audible, ended)] == [
        ("event", 2),
        ("heard", 3),
        ("end", 3.7),
    ]
    assert {(message["event"], message["episode"]) for message in (raised, audible, ended)} == {
        ("microsleep", 1)
    }
    assert (raised["silent"], ended["duration_s"]) == (True, approx(2.7))
    assert raised["silent_reason"] == "stationary"


def test_slow_subscriber_does_not_block_and_loses_signals_first(tmp_path):
    with open_subscription(tmp_path, b"watch signals\n") as (server, messages):
        steps = run_trip((200, AWAKE), (2, SHUT)).steps
        for step in steps:
            server.handle_step(step)
        types = []
        while "lost" not in types or "event" not in types:
            types.append(next(messages)["type"])
    assert 0 < types.count("signals") < len(steps)


@needs_aplay
@pytest.mark.slow
def test_watch_survives_a_reload_and_exits_with_the_daemon(drowsyd, recorded_audio, tmp_path):
    images = ([get_awake_image()] * 20 + [get_asleep_image()] * 15) * 20
    path = write_config(tmp_path, write_video(tmp_path / "cab.avi", images, 10, "MJPG"))
    assert drowsyd("watch", "--config", path)[0] == 3
    with (
        start_daemon(path) as process,
        start_command("watch", "--signals", "--config", path) as watcher,
    ):
        messages = map(json.loads, watcher.stdout)
        assert next(message for message in messages if message["type"] == "signals")["face"] == 1
        process.send_signal(signal.SIGHUP)
        next(line for line in process.stderr if "reloaded" in line)
        assert (
            next(message for message in messages if message["type"] == "end")["event"]
            == "microsleep"
        )
        process.terminate()
        watcher.stdout.read()
        assert watcher.wait(20) == 0


@needs_aplay
@pytest.mark.slow
def test_event_that_a_reload_or_a_stop_interrupts_gets_an_end_message(recorded_audio, tmp_path):
    video_path = write_video(tmp_path / "cab.avi", [get_awake_image() * 0] * 600, 10, "MJPG")
    path = write_config(tmp_path, video_path, "[policy]\ndriver_not_visible_s = 1")
    with (
        start_daemon(path) as process,
        start_command("watch", "--signals", "--config", path) as watcher,
    ):
        messages = map(json.loads, watcher.stdout)
        next(messages)
        process.send_signal(signal.SIGHUP)  # the first event may precede the subscription
        next(line for line in process.stderr if "reloaded" in line)
        for signal_number in (signal.SIGHUP, signal.SIGTERM):
            raised = next(message for message in messages if message["type"] == "event")
            process.send_signal(signal_number)
            ended = next(message for message in messages if message["type"] == "end")
            assert (ended["event"], raised["ongoing"]) == (raised["event"], True)


def test_alarm_is_silent_until_a_failed_speaker_recovers(tmp_path):
    def get_inputs(t):
        return Inputs(80, faults={"speaker": "busy"} if t < 3 else {})

    with open_subscription(tmp_path, b"watch\n") as (server, messages):
        for step in run_trip((1, AWAKE), (2.5, SHUT), fps=10, inputs=get_inputs).steps:
            server.handle_step(step)
        alarm_messages = (message for message in messages if message["event"] == "microsleep")
        raised, audible = next(alarm_messages), next(alarm_messages)
    assert (raised["silent"], raised["silent_reason"]) == (True, "speaker_fault")
    assert (audible["type"], audible["t"]) == ("heard", 3)
