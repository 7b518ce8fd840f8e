"""`drowsyd run` with its external connections enabled, disabled and failing."""

import json
import os
import signal
import sqlite3
import stat
import subprocess
import sys
import urllib.request
from contextlib import closing
from unittest.mock import ANY

import can
import numpy as np
import pytest
from pytest import approx

from drowsyd.config.loader import load_config
from drowsyd.media.video import VideoFile
from drowsyd.service import sandbox
from drowsyd.service.pipeline import Pipeline
from support.alsa import needs_aplay
from support.footage import get_asleep_image, get_awake_image, parse_json_lines, write_video
from support.outputs import create_config, read_stored_events
from support.polling import wait_until
from support.processes import start_daemon, write_config, write_video_config
from support.servers import Broker, find_free_port, require_program, run_server

pytestmark = needs_aplay


def write_microsleep_config(directory, extra_toml="", awake_after_s=1.5):
    images = [get_awake_image()] * 15 + [get_asleep_image()] * 20
    images += [get_awake_image()] * int(10 * awake_after_s)
    return write_config(
        directory, write_video(directory / "cab.avi", images, 10, "MJPG"), extra_toml
    )


@pytest.mark.slow
def test_default_service_opens_no_connection_and_writes_no_image(recorded_audio, tmp_path):
    """strace sees every system call of the daemon, its libraries and its children."""
    path, trace = write_microsleep_config(tmp_path), tmp_path / "trace"
    calls = "socket,open,openat,creat,rename,renameat,renameat2"
    command = [
        require_program("strace"),
        "-f",
        "--seccomp-bpf",
        "-e",
        f"trace={calls}",
        "-o",
        trace,
    ]
    subprocess.run(
        [*command, sys.executable, "-B", "-m", "drowsyd", "run", "--config", path],
        check=True,
        timeout=120,
    )
    lines = trace.read_text().splitlines()
    assert {line.split("socket(")[1].split(",")[0] for line in lines if "socket(" in line} == {
        "AF_UNIX"
    }
    writes = [
        line
        for line in lines
        if any(flag in line for flag in ("O_WRONLY", "O_RDWR", "creat(", "rename"))
    ]
    names = {os.path.basename(line.split('"')[1]) for line in writes if '"' in line}  # noqa: PTH119
    assert names == {"events.db", "events.db-journal", "out.raw", "null"}
    assert [event.event for event in read_stored_events(tmp_path)] == ["microsleep"]
    with closing(sqlite3.connect(tmp_path / "events.db")) as connection:
        assert sum(map(len, connection.iterdump())) < 10_000  # too little for an image


@pytest.mark.slow
def test_alarm_reaches_the_store_the_broker_the_metrics_and_a_clip(
    drowsyd, recorded_audio, tmp_path
):
    with Broker(tmp_path) as broker:
        extra_toml = f"[mqtt]\nurl = '{broker.url}'\n[vehicle]\nid = 'a \"b\"'\n"
        extra_toml += "[metrics]\ndir = '.'\nevery_s = 1\n"
        path = write_microsleep_config(
            tmp_path, extra_toml + "[clips]\nenabled = true\nbefore_s = 2\nafter_s = 1.5", 60
        )
        port = find_free_port()
        exporter = [
            require_program("prometheus-node-exporter"),
            "--collector.disable-defaults",
            "--collector.textfile",
        ]
        exporter += [
            f"--collector.textfile.directory={tmp_path}",
            f"--web.listen-address=127.0.0.1:{port}",
        ]
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

        def scrape_metrics():
            return opener.open(f"http://127.0.0.1:{port}/metrics").read().decode()

        with start_daemon(path), run_server(exporter, port):
            wait_until(lambda: 'drowsyd_events_total{event="microsleep"} 1' in scrape_metrics())
            assert "drowsyd_fatigue_level " in scrape_metrics()
            assert 'vehicle="a \\"b\\""' in scrape_metrics()
            wait_until(lambda: any(event["ended"] for event in broker.get_messages("events")))
            wait_until(lambda: list(tmp_path.glob("clips/*.mp4")))
            links = json.loads(drowsyd("status", "--json", "--config", path)[1])["links"]
    assert links == dict.fromkeys(("store", "clips", "mqtt", "metrics"))
    (event,) = parse_json_lines(drowsyd("events", "--json", "--config", path)[1])
    assert broker.get_messages("events")[-1] == {"format": 1, "position": ANY, **event}
    assert event["duration_s"] == approx(2.1, abs=0.5)
    assert event["peak_probability"] > 0.8
    clip = tmp_path / "clips" / f"{event['id']}.mp4"
    assert [stat.S_IMODE(item.stat().st_mode) for item in (clip.parent, clip)] == [0o700, 0o600]
    assert list(VideoFile(clip))[-1].t == approx(3.5, abs=0.4)
    assert "microsleep" in drowsyd("replay", clip)[1]


def test_stationary_vehicle_produces_no_sound_and_no_clip(recorded_audio, tmp_path):
    extra_toml = "[can]\nchannel = 'parked'\ninterface = 'virtual'\n[clips]\nenabled = true"
    with can.Bus("parked", "virtual") as bus:
        bus.send_periodic(can.Message(arbitration_id=0x18FEF100, data=bytes(8)), 0.1)
        assert not any(
            step.decision.alarm
            for step in Pipeline(
                load_config(write_microsleep_config(tmp_path, extra_toml))
            ).run_steps()
        )
    assert [
        (event.event, event.silent, event.speed_kmh) for event in read_stored_events(tmp_path)
    ] == [("microsleep", True, 0)]
    assert not recorded_audio().any()
    assert not (tmp_path / "clips").exists()


def test_alarm_raised_while_stationary_is_recorded_and_sent_once_audible(recorded_audio, tmp_path):
    with Broker(tmp_path) as broker:
        extra_toml = f"[mqtt]\nurl = '{broker.url}'\n[clips]\nenabled = true\nafter_s = 0\n"
        pipeline = Pipeline(
            load_config(write_video_config(tmp_path, get_asleep_image(), extra_toml=extra_toml))
        )
        with closing(pipeline.run_steps()) as steps:
            for step in steps:
                is_parked = "sleep" not in step.decision.ongoing
                pipeline.context.motion.set_speed("test", 0 if is_parked else 50)
                if step.decision.alarm and list(tmp_path.glob("clips/*.mp4")):
                    break
            wait_until(
                lambda: any(not message["silent"] for message in broker.get_messages("events"))
            )
    first, *rest = read_stored_events(tmp_path)
    assert (first.event, first.speed_kmh, first.silent) == ("microsleep", 0, False)
    assert [path.stem for path in tmp_path.glob("clips/*.mp4")] == [first.id]
    assert {event.episode for event in rest if event.episode} == {first.id}


def test_alarm_sounds_without_a_fault_when_every_link_fails(recorded_audio, tmp_path):
    (tmp_path / "events.db").symlink_to("/dev/full")
    with Broker(tmp_path) as broker:
        extra_toml = (
            f"[mqtt]\nurl = '{broker.url}'\n[gps]\nhost = '127.0.0.1'\nport = {find_free_port()}\n"
        )
        extra_toml += "[can]\nchannel = 'x'\ninterface = 'nonesuch'\n[metrics]\ndir = 'none'"
        pipeline = Pipeline(load_config(write_microsleep_config(tmp_path, extra_toml)))
        broker.process.send_signal(signal.SIGSTOP)
        try:
            steps = list(pipeline.run_steps())
        finally:
            broker.process.send_signal(signal.SIGCONT)
    assert [event.name for step in steps for event in step.events] == ["microsleep"]
    assert np.count_nonzero(recorded_audio()) > 10_000
    failed_links = {
        name for name, problem in pipeline.status_tracker.status.links.items() if problem
    }
    assert failed_links >= {"store", "gps", "can", "metrics"}


@pytest.mark.parametrize(
    ("text", "allowed"),
    [
        ("", ""),
        ("can.channel = 'can0'", ""),
        ("gps.host = 'localhost'", "localhost"),
        ("gps.host = 'localhost'\nmqtt.url = 'mqtts://depot.example'", "any"),
    ],
)
def test_sandbox_allows_only_the_configured_addresses(tmp_path, text, allowed):
    assert sandbox.get_allowed_addresses(create_config(tmp_path, text)) == allowed
