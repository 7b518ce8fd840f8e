"""`status`, `doctor` and reloads against a running daemon. The VM rig covers systemd."""

import json
import signal
import stat
import subprocess
import sys
import time
from pathlib import Path

import cv2
import pytest
from pytest import approx

from drowsyd.capture import live
from drowsyd.config.loader import load_config
from drowsyd.diagnostics import board_checks, doctor
from drowsyd.outputs import disk, journal
from drowsyd.perception.model import SignalExtractor
from drowsyd.service import systemd
from drowsyd.service.daemon import Daemon
from drowsyd.service.pipeline import Pipeline
from drowsyd.service.status_log import StatusLogger
from support import alsa
from support.alsa import needs_aplay
from support.footage import get_asleep_image, get_awake_image, parse_json_lines, write_video
from support.polling import wait_until
from support.processes import start_command, start_daemon, write_config, write_video_config

pytestmark = needs_aplay


@pytest.fixture
def run_doctor(drowsyd, monkeypatch, tmp_path):
    monkeypatch.setattr(doctor, "_MIN_OBSERVATION_S", 1)
    monkeypatch.setattr(board_checks, "SYSFS_ROOT", tmp_path / "sys")

    def run_checks(path):
        status, output, _ = drowsyd("doctor", "--json", "--config", path)
        checks = {check_result["check"]: check_result for check_result in parse_json_lines(output)}
        assert all(
            check_result["fix"]
            for check_result in checks.values()
            if check_result["result"] in ("warn", "fail")
        )
        return status, {check: check_result["result"] for check, check_result in checks.items()}

    return run_checks


def test_status_and_doctor_query_the_running_daemon(drowsyd, run_doctor, recorded_audio, tmp_path):
    path = write_video_config(tmp_path, get_awake_image())
    with start_daemon(path):
        status = json.loads(drowsyd("status", "--json", "--config", path)[1])
        assert (status["state"], status["faults"], status["provider"]) == ("watching", {}, "cpu")
        assert 0 < status["latency_ms"]["median"] <= status["latency_ms"]["p99"]
        assert "Faults   none" in drowsyd("status", "--config", path)[1]
        assert stat.S_IMODE((tmp_path / "run/control.sock").stat().st_mode) == 0o660
        assert not recorded_audio().any()
        results = run_doctor(path)[1]
        assert {
            results[name] for name in ("service", "camera", "exposure", "speaker", "disk", "aim")
        } == {"ok"}
        assert alsa.measure_pitch_hz(recorded_audio()) == approx(1100, abs=10)
    assert drowsyd("status", "--config", path)[0] == 3


def test_doctor_without_a_daemon_detects_a_dark_small_face(run_doctor, recorded_audio, tmp_path):
    results = run_doctor(
        write_video_config(tmp_path, cv2.resize(get_awake_image(), (240, 180)) // 8, 10)
    )[1]
    assert [results[name] for name in ("service", "camera", "exposure", "face size")] == [
        "warn",
        "ok",
        "warn",
        "warn",
    ]


def test_doctor_detects_glare_in_limited_range_luma(run_doctor, recorded_audio, tmp_path):
    overexposed = cv2.convertScaleAbs(get_awake_image(), alpha=3)
    assert run_doctor(write_video_config(tmp_path, overexposed, 10))[1]["exposure"] == "warn"


def test_doctor_fails_without_camera_and_speaker(run_doctor, monkeypatch, tmp_path):
    alsa.apply_config(monkeypatch, tmp_path, alsa.MISSING_CARD_CONFIG)
    status, results = run_doctor(write_config(tmp_path, "/dev/v4l/by-id/none"))
    assert (status, results["camera"], results["speaker"], results["heat"]) == (
        1,
        "fail",
        "fail",
        "skip",
    )


@pytest.mark.parametrize(
    ("temperature", "flags", "expected"),
    [(51000, "0", "ok"), (78000, "50000", "warn"), (86000, "50005", "fail")],
)
def test_temperature_and_under_voltage_are_read_from_sysfs(
    monkeypatch, tmp_path, temperature, flags, expected
):
    monkeypatch.setattr(board_checks, "SYSFS_ROOT", tmp_path)
    for name, value in {
        "class/thermal/thermal_zone0/temp": temperature,
        "devices/platform/soc/soc:firmware/get_throttled": flags,
    }.items():
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_text(f"{value}\n")
    assert (board_checks.check_temperature().result, board_checks.check_power_supply().result) == (
        expected,
        expected,
    )


def test_full_or_missing_data_directory_is_reported(monkeypatch, tmp_path):
    assert "No such file" in disk.find_disk_fault(tmp_path / "none")
    monkeypatch.setattr(disk, "_MIN_FREE_MB", 2**40)
    assert "the disk is full" in board_checks.check_disk(tmp_path, None).detail


def test_invalid_reload_keeps_the_old_configuration_and_valid_reload_applies(
    drowsyd, recorded_audio, tmp_path
):
    path = write_video_config(tmp_path, get_awake_image())
    valid_toml = path.read_text()
    with start_daemon(path) as process:
        for extra_toml, expected in (
            ("[thresholds]\neyes_shut = 90", "keeping the old configuration"),
            ("[model]\npath = 'cab.mp4'", "not an ONNX model"),
            ("[audio]\ndevice = 'null'", "reloaded"),
        ):
            path.write_text(valid_toml + extra_toml)
            process.send_signal(signal.SIGHUP)
            assert expected in next(
                line for line in process.stderr if line.startswith("drowsyd: reload")
            )
        wait_until(lambda: "Speaker  null" in drowsyd("status", "--config", path)[1])


@pytest.mark.parametrize(("hang_timeout_s", "is_notified"), [(20, True), (-1, False)])
def test_watchdog_is_notified_only_while_the_capture_thread_responds(
    monkeypatch, recorded_audio, tmp_path, hang_timeout_s, is_notified
):
    monkeypatch.setattr(live, "_HANG_TIMEOUT_S", hang_timeout_s)
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    notifications, config = [], load_config(write_video_config(tmp_path, get_awake_image(), 1))
    monkeypatch.setattr(systemd, "_send_notification", notifications.append)
    monkeypatch.setattr(journal, "_send_to_journal", lambda *_, **__: None)
    Daemon(lambda: Pipeline(config, is_service=True), as_json=True).run()
    assert notifications[0] == "READY=1"
    assert any(message.startswith("WATCHDOG=1") for message in notifications) == is_notified


def test_slow_board_drops_frames_keeps_alarm_timing_and_logs_an_error(
    caplog, recorded_audio, tmp_path, monkeypatch
):
    extract_signals = SignalExtractor.extract_signals
    monkeypatch.setattr(
        SignalExtractor,
        "extract_signals",
        lambda *arguments: time.sleep(0.12) or extract_signals(*arguments),
    )
    clip = write_video(tmp_path / "a.mp4", [get_awake_image()] * 90 + [get_asleep_image()] * 75)
    pipeline = Pipeline(load_config(write_config(tmp_path, clip)), sound_only=True)
    steps = list(pipeline.run_steps())
    # Compare frame timestamps, so that the result does not depend on which frames were dropped.
    shut_t = next(step.t for step in steps if step.signals["eyes_shut"] > 0.5)
    expected_step = next(step for step in steps if step.t - shut_t > 0.999)
    assert next(step.t for step in steps if step.events) == approx(expected_step.t, abs=0.2)
    assert len(steps) < pipeline.source.dropped_count
    StatusLogger().log_changes(pipeline.status_tracker.status)
    assert [record.levelname for record in caplog.records] == ["ERROR"]
    assert "cannot keep up" in caplog.text


def test_sighup_during_startup_reloads_the_daemon(recorded_audio, tmp_path):
    with start_command(
        "run", "--config", write_video_config(tmp_path, get_awake_image())
    ) as process:
        # numpy is its first slow import, long before the SIGHUP handler is installed.
        while "numpy" not in Path(f"/proc/{process.pid}/maps").read_text():
            assert process.poll() is None
        process.send_signal(signal.SIGHUP)
        assert any("reloaded the configuration" in line for line in process.stderr)


def test_bench_reports_every_stage(drowsyd):
    result = json.loads(drowsyd("bench", "--json")[1])
    assert (result["picture"], result["driver_seen"]) == ("640x480", result["frames"])
    stages = result["stages_ms"]
    assert list(stages) == [
        "face finder",
        "encoder",
        "3D network",
        "policy",
        "cropping and the rest",
    ]
    assert min(stages.values()) > 0


@pytest.mark.parametrize("command", ["status", "--help", "config check", "events", "report"])
def test_lightweight_commands_import_neither_opencv_nor_onnxruntime(command, tmp_path):
    result = subprocess.run(
        [
            sys.executable,
            "-X",
            "importtime",
            "-m",
            "drowsyd",
            *command.split(),
            "--config",
            write_config(tmp_path, "auto"),
        ],
        capture_output=True,
        text=True,
        cwd=tmp_path,
    )
    imported_modules = {line.split()[-1] for line in result.stderr.splitlines()}
    assert "drowsyd.cli" in imported_modules
    assert imported_modules & {"cv2", "onnxruntime"} == set()
