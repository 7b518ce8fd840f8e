"""`drowsyd run` and `demo` as subprocesses, with the audio recorded through ALSA."""

import json
import signal
import subprocess
import sys

import numpy as np
import pytest
from pytest import approx

from drowsyd.outputs.sound.tones import SAMPLE_RATE_HZ
from support import alsa
from support.alsa import needs_aplay
from support.footage import CLIPS, get_asleep_image, needs_data, parse_json_lines, write_video
from support.polling import wait_until
from support.processes import write_config

pytestmark = needs_aplay


@pytest.fixture
def build_command(tmp_path):
    def build_arguments(source, name="run"):
        return [
            sys.executable,
            "-m",
            "drowsyd",
            name,
            "--json",
            "--config",
            write_config(tmp_path, source),
        ]

    return build_arguments


def collect_events(command):
    return parse_json_lines(subprocess.check_output(command, text=True, timeout=60))


@needs_data
@pytest.mark.slow
def test_real_eye_closure_sounds_the_alarm(build_command, recorded_audio):
    events = collect_events(build_command(CLIPS / "inc1-02.mp4"))
    assert events[0]["event"] == "microsleep"
    loud_indices = np.flatnonzero(np.abs(recorded_audio()) > 0.5)
    assert alsa.measure_pitch_hz(
        recorded_audio()[loud_indices[0] : loud_indices[0] + SAMPLE_RATE_HZ]
    ) == approx(1100, abs=10)
    assert loud_indices[0] > 3 * SAMPLE_RATE_HZ, "the driver is awake at first"
    assert not recorded_audio()[-SAMPLE_RATE_HZ // 10 :].any(), "and wakes at the end"


@needs_data
@pytest.mark.slow
def test_alert_driver_causes_no_sound(build_command, recorded_audio):
    assert collect_events(build_command(CLIPS / "rg2-02.mp4")) == []
    assert len(recorded_audio()) > SAMPLE_RATE_HZ
    assert not recorded_audio().any()


@pytest.mark.slow
def test_demo_raises_a_yawn_and_an_alarm(build_command, recorded_audio):
    events = collect_events(build_command("auto", "demo"))
    assert [event["event"] for event in events] == ["yawn", "microsleep"]
    assert alsa.measure_pitch_hz(recorded_audio()) == approx(1100, abs=10)


def test_missing_speaker_is_a_fault_and_detection_continues(build_command, monkeypatch, tmp_path):
    alsa.apply_config(monkeypatch, tmp_path, alsa.MISSING_CARD_CONFIG)
    events = collect_events(
        build_command(write_video(tmp_path / "a.mp4", [get_asleep_image()] * 28, 10))
    )
    assert {(event["event"], event.get("part")) for event in events} == {
        ("fault", "speaker"),
        ("microsleep", None),
    }


def test_missing_camera_sounds_a_fault_and_sigterm_exits_cleanly(build_command, recorded_audio):
    with subprocess.Popen(
        build_command("/dev/v4l/by-id/none"), stdout=subprocess.PIPE, text=True
    ) as daemon:
        try:
            event = json.loads(daemon.stdout.readline())
            wait_until(lambda: recorded_audio().any())
        finally:
            daemon.send_signal(signal.SIGTERM)
        assert daemon.wait(20) == 0
    assert (event["event"], event["cause"]) == ("fault", "/dev/v4l/by-id/none: no such camera")


def test_alarm_sounds_when_stdout_is_unwritable(build_command, recorded_audio, tmp_path):
    with open("/dev/full", "w") as full_device:  # noqa: PTH123
        clip = write_video(tmp_path / "a.mp4", [get_asleep_image()] * 28, 10)
        subprocess.run(
            build_command(clip), stdout=full_device, stderr=full_device, timeout=60, check=False
        )
    assert np.count_nonzero(recorded_audio()) > SAMPLE_RATE_HZ / 2
