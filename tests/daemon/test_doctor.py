"""The bundle of `drowsyd doctor`. Shell scripts replace journalctl and systemctl."""

import json
import shutil
import stat
import subprocess
import sys
from datetime import datetime, timedelta

import cv2
import pytest

from drowsyd import __version__
from drowsyd.diagnostics import doctor
from drowsyd.diagnostics.redaction import Redactor
from support.alsa import needs_aplay
from support.footage import get_awake_image
from support.processes import start_daemon, write_config, write_video_config
from support.servers import find_free_port

pytestmark = needs_aplay


@pytest.fixture
def journal(monkeypatch, tmp_path, recorded_audio):
    """The file that both scripts print. The only other program on the PATH is aplay."""
    bin_directory, path = tmp_path / "bin", tmp_path / "journal.txt"
    bin_directory.mkdir()
    path.write_text("watching auto\nusb 1-1: new device\nwlan0: joined HomeNetwork\n")
    (bin_directory / "aplay").symlink_to(shutil.which("aplay"))
    for name in ("journalctl", "systemctl"):
        (bin_directory / name).write_text(f"#!/bin/sh\nexec {shutil.which('cat')} '{path}'\n")
        (bin_directory / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(bin_directory))
    monkeypatch.setattr(doctor, "_MIN_OBSERVATION_S", 1)
    return path


@pytest.fixture
def create_bundle(drowsyd, journal, tmp_path):
    def run_doctor(config_path):
        bundle_path = tmp_path / "bundle.json"
        status, _, _ = drowsyd("doctor", "--config", config_path, "--bundle", bundle_path)
        return status, bundle_path.read_text()

    return run_doctor


def assert_format_1(bundle):
    """Support tools read these keys, so a release may add keys but must not rename any."""
    assert next(iter(bundle.items())) == ("drowsyd_bundle", 1)
    assert datetime.fromisoformat(bundle["made"]).utcoffset() == timedelta(0)
    assert set(bundle) >= {
        *("findings", "status", "versions", "board", "devices", "configuration_files"),
        *("configuration", "timings", "service", "journal", "kernel_log"),
    }
    assert set(bundle["versions"]) >= {
        *("drowsyd", "python", "system", "numpy", "cv2", "onnxruntime", "av", "msgspec", "packages")
    }
    assert set(bundle["devices"]) >= {
        *("video_names", "video_by_id", "video_modes", "usb", "playback", "can")
    }
    assert set(bundle["timings"]) >= {
        *("model", "provider", "picture", "frames", "driver_seen", "stages_ms", "mean_ms"),
        *("p99_ms", "frames_per_cpu_second", "peak_memory_mb"),
    }
    assert {tuple(finding) for finding in bundle["findings"]} == {
        ("check", "result", "detail", "fix")
    }


@pytest.mark.slow
def test_bundle_describes_running_service_and_contains_no_image(create_bundle, tmp_path):
    path = write_video_config(
        tmp_path, get_awake_image(), extra_toml="[policy]\nmicrosleep_s = 1.5"
    )
    with start_daemon(path):
        _, text = create_bundle(path)
    bundle = json.loads(text)
    assert_format_1(bundle)
    assert bundle["versions"]["drowsyd"] == __version__
    assert bundle["versions"]["cv2"] == cv2.__version__
    assert bundle["status"]["camera_notes"]["mode"] == "15 fps"
    assert bundle["configuration"]["policy"]["microsleep_s"] == 1.5
    assert bundle["configuration_files"][str(path)]["policy.microsleep_s"] == 1.5
    assert bundle["timings"]["stages_ms"]["encoder"] > 0
    assert "watching auto" in bundle["journal"]
    assert bundle["kernel_log"] == ["usb 1-1: new device"]
    assert bundle["devices"]["usb"].startswith("not available")
    results = {finding["check"]: finding["result"] for finding in bundle["findings"]}
    assert [results[check] for check in ("service", "camera", "seat")] == ["ok", "ok", "warn"]
    assert "/9j/" not in text, "the base64 prefix of a JPEG"
    assert max(map(len, text.split())) < 300
    assert stat.S_IMODE((tmp_path / "bundle.json").stat().st_mode) == 0o600


def test_bundle_contains_no_credentials_while_service_is_stopped(create_bundle, journal, tmp_path):
    camera_url = f"rtsp://admin:cam%40era1@127.0.0.1:{find_free_port()}/live?token=query2"
    mqtt = "[mqtt]\nusername = 'user3'\npassword = \"bro\\\"ker4\"\n# password = 'former5'\n"
    journal.write_text(
        f'cannot open {camera_url}\nrefused cam@era1 and query2\nuser3 gave bro"ker4, not former5\n'
    )
    status, text = create_bundle(write_config(tmp_path, camera_url, mqtt))
    assert status == 1
    for secret in ("era1", "query2", "user3", "ker4", "former5", "admin"):
        assert secret not in text
    bundle = json.loads(text)
    assert bundle["configuration"]["camera"]["source"].startswith("rtsp://127.0.0.1:")
    assert bundle["journal"][1] == "refused (hidden) and (hidden)"


@pytest.mark.parametrize(
    ("config_text", "expected_error"),
    [
        ("[mqtt]\npassword = hunter2\n", "not valid TOML"),
        ("[mqtt]\npasword = 'hunter2'\n", "unknown key"),
        ("[mqtt]\nurl = 'mqtt://me:hunter2@broker'\n", "user or password"),
        ("[camera]\nsource = 'rtsp://me:a hunter2/x@camera/live'\n", "camera.source is invalid"),
    ],
)
def test_bundle_is_written_for_invalid_configuration(
    create_bundle, journal, tmp_path, config_text, expected_error
):
    (tmp_path / "config.toml").write_text(config_text)
    journal.write_text(f"could not read: {config_text}")
    status, text = create_bundle(tmp_path / "config.toml")
    assert status == 78
    assert "hunter2" not in text
    bundle = json.loads(text)
    assert_format_1(bundle)
    assert expected_error in bundle["findings"][0]["detail"]
    assert bundle["journal"][0].startswith("could not read")


def test_bundle_reports_library_import_error(journal, monkeypatch, tmp_path):
    (tmp_path / "bin/onnxruntime.py").write_text("raise ImportError('wrong GLIBC')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "bin"))
    options = [
        "--config",
        write_video_config(tmp_path, get_awake_image(), 1),
        "--bundle",
        tmp_path / "out",
    ]
    process = subprocess.run([sys.executable, "-m", "drowsyd", "doctor", *options], check=False)
    bundle = json.loads((tmp_path / "out").read_text())
    assert process.returncode == 1
    assert bundle["versions"]["onnxruntime"] == bundle["timings"] == "not available: wrong GLIBC"


@pytest.mark.parametrize("name", ["config.toml", "bin", "nowhere/bundle.json"])
def test_invalid_bundle_path_is_rejected_before_checks_and_overwrites_nothing(
    drowsyd, journal, tmp_path, name
):
    path = write_video_config(tmp_path, get_awake_image(), 1).rename(tmp_path / "config.toml")
    original_text = path.read_text()
    status, stdout, stderr = drowsyd("doctor", "--config", path, "--bundle", tmp_path / name)
    assert (status, stdout) == (1, "")
    assert name in stderr
    assert path.read_text() == original_text


@pytest.mark.parametrize(
    ("line", "expected_line"),
    [
        ("rtsp://a:old@10.0.0.9:554/s?pwd=x: timed out", "rtsp://10.0.0.9:554: timed out"),
        ("'http://cam/user=a&password=old' failed", "'http://cam' failed"),
        ("/etc/drowsyd/rtsp:/a:old@cam/s: no such file", "/etc/drowsyd/(an address): no such file"),
        ("RTSP://a:o ld@x@cam/s failed", "(an address) failed"),
        ("opening a:old@cam/s now", "opening (an address) now"),
        ("mqtts://broker:8883 is down", "mqtts://broker:8883 is down"),
        ("12:30:01 modprobe@videodev.service", "12:30:01 modprobe@videodev.service"),
    ],
)
def test_redactor_removes_credentials_from_unconfigured_urls(line, expected_line):
    assert Redactor([]).redact(line) == expected_line
