"""One drive with every kind of fault. Each test continues from the state of the previous one."""

import itertools
import json
import os
import signal
import socket
import sqlite3
import struct
import subprocess
import threading
import time
import urllib.request
import wave
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pytest

from .cab import ALARM_HZ, ANY_ALARM_HZ, FAULT_HZ, READY_HZ, Cab
from .system import (
    CONFIG_PATH,
    RECOVERY_TIMEOUT_S,
    find_log_time,
    get_property,
    get_status,
    reload_config,
    run_shell,
    succeeds_in_sandbox,
    wait_for_log,
    wait_until,
    wait_until_watching,
)

MAX_REPORT_DELAY_S = 10
STORE_PATH = Path("/var/lib/drowsyd/events.db")


@pytest.fixture(scope="module")
def cab():
    return Cab()


def assert_fault_reported(cab, since, part):
    report_times = [wait_for_log(since, f"fault  part={part}", 30)]
    if part != "speaker":
        report_times.append(cab.wait_for_tone(FAULT_HZ, since))
    delays_s = [report_time - since for report_time in report_times]
    print(f"\n{part}: reported after", [round(delay_s, 1) for delay_s in delays_s], "s")
    assert max(delays_s) < MAX_REPORT_DELAY_S


def assert_alarm_sounds(cab):
    wait_until_watching()
    since, cab.scene = time.monotonic(), "asleep"
    try:
        wait_for_log(since, event="microsleep", timeout_s=30)
        cab.wait_for_tone(ALARM_HZ, since)
    finally:
        cab.scene = "awake"
    wait_until("silence", lambda: not cab.find_tone_time(ANY_ALARM_HZ, time.monotonic() - 1.5))


@contextmanager
def expect_outage(cab, part):
    """The block must break part, call the yielded assertion, and then repair part."""
    since, pid = time.monotonic(), get_property("MainPID")
    yield lambda: assert_fault_reported(cab, since, part)
    wait_for_log(since, event="recovered", part=part)
    assert get_property("MainPID") == pid


def test_service_starts_at_boot_and_reports_missing_camera(cab):
    start_time = wait_for_log(0, "watching auto", 300)
    assert_fault_reported(cab, start_time, "camera")
    assert (get_property("ActiveState"), get_property("User")) == ("active", "drowsyd")
    status_text = wait_until("status text", lambda: get_property("StatusText"))
    assert "camera fault: no camera found" in status_text


def test_hot_plugged_camera_is_detected_and_ready_chime_plays(cab):
    since = time.monotonic()
    run_shell("modprobe vivid node_types=0x1 num_inputs=1 input_types=0")
    wait_for_log(since, event="recovered", part="camera")
    assert get_property("NRestarts") == "0"
    cab.wait_for_tone(READY_HZ, since)


def test_unplugged_camera_recovers_under_different_device_path(cab):
    with expect_outage(cab, "camera") as assert_reported:
        run_shell("echo vivid.0 >/sys/bus/platform/drivers/vivid/unbind")
        assert_reported()
        # exclusive_caps hides a camera until it has a writer, which then sets the format first.
        run_shell("modprobe v4l2loopback video_nr=7,8,9,10,11,12,13 exclusive_caps=1,1,1,1,1,1,1")
        run_shell("udevadm settle")
        cab.start_camera("/dev/video7")
    assert_alarm_sounds(cab)


@pytest.mark.parametrize("scene", ["frozen", "hung"])
def test_stalled_camera_is_reported_and_recovers(cab, scene):
    with expect_outage(cab, "camera") as assert_reported:
        since, cab.scene = time.monotonic(), scene
        try:
            assert_reported()
            time.sleep(10)
            assert not find_log_time(since, event="recovered")
        finally:
            cab.scene = "awake"
    assert_alarm_sounds(cab)


def test_removed_speaker_is_reported_and_recovers(cab):
    with expect_outage(cab, "speaker") as assert_reported:
        run_shell("echo snd_aloop.0 >/sys/bus/platform/drivers/snd_aloop/unbind")
        try:
            assert_reported()
        finally:
            run_shell("echo snd_aloop.0 >/sys/bus/platform/drivers/snd_aloop/bind")
    assert_alarm_sounds(cab)


@pytest.mark.parametrize(
    ("fault_command", "repair_command"),
    [
        ("fallocate -l 19M /var/lib/drowsyd/big", "rm /var/lib/drowsyd/big"),
        ("mount -o remount,ro /var/lib/drowsyd", "mount -o remount,rw /var/lib/drowsyd"),
    ],
    ids=["full", "read-only"],
)
def test_alarm_sounds_during_disk_fault(cab, fault_command, repair_command):
    with expect_outage(cab, "disk") as assert_reported:
        run_shell(fault_command)
        try:
            assert_reported()
            assert_alarm_sounds(cab)
        finally:
            run_shell(repair_command)


def test_clock_jump_causes_no_alarm_or_fault(cab):
    since, pid = time.monotonic(), get_property("MainPID")
    run_shell("date -s '+1 year'")
    wait_for_log(since, "the clock jumped", MAX_REPORT_DELAY_S)
    assert not find_log_time(since, event="microsleep")
    assert_alarm_sounds(cab)
    assert (get_property("MainPID"), find_log_time(since, event="fault")) == (pid, None)


def test_faults_leak_no_file_descriptors_or_child_processes():
    pid = get_property("MainPID")
    assert len(list(Path(f"/proc/{pid}/fd").iterdir())) < 16
    assert len(run_shell(f"cat /proc/{pid}/task/*/children").split()) == 1


@pytest.mark.parametrize("signal_number", [signal.SIGKILL, signal.SIGSTOP], ids=["kill", "stop"])
def test_killed_or_stopped_daemon_is_reported_and_restarted(cab, signal_number):
    pid, since = int(get_property("MainPID")), time.monotonic()
    os.kill(pid, signal_number)
    assert_fault_reported(cab, since, "service")
    wait_for_log(since, "watching auto")
    assert_alarm_sounds(cab)


def test_status_doctor_and_aim_work_while_service_uses_camera(cab):
    print(status := get_status())
    assert (status["state"], status["faults"]) == ("watching", {})
    assert status["rate_fps"] > 0
    since = time.monotonic()
    lines = run_shell("drowsyd doctor --json", check=False).splitlines()
    results = {row["check"]: row["result"] for row in map(json.loads, lines)}
    for check in ("service", "camera", "exposure", "speaker", "disk"):
        assert results[check] == "ok", check
    assert cab.find_tone_time(ALARM_HZ, since)
    with subprocess.Popen(["drowsyd", "aim", "--json"], stdout=subprocess.PIPE) as aim_process:
        try:
            url, key = json.loads(aim_process.stdout.readline())["url"].split("#")
            request = urllib.request.Request(
                url.replace("localhost", "127.0.0.1") + "view", headers={"X-Key": key}
            )
            assert json.load(urllib.request.urlopen(request))["picture"]["head"]
        finally:
            aim_process.terminate()


def test_reload_rejects_invalid_config_and_applies_valid_config(cab):
    pid = get_property("MainPID")
    CONFIG_PATH.write_text("[thresholds]\neyes_shut = 90")
    assert run_shell("systemctl reload drowsyd 2>/dev/null; echo $?") == "1"
    wait_until(
        "error message",
        lambda: "eyes_shut is 90" in run_shell("journalctl -n 20 -o cat -u drowsyd"),
        20,
    )
    assert_alarm_sounds(cab)
    reload_config("[policy]\nmicrosleep_s = 1.5")
    assert_alarm_sounds(cab)
    assert get_property("MainPID") == pid


def test_speech_is_synthesized_inside_sandbox(cab):
    pid = get_property("MainPID")
    since = reload_config("audio.language = 'en'")
    assert_alarm_sounds(cab)
    assert (get_property("MainPID"), find_log_time(since, "reload refused")) == (pid, None)


def test_sandbox_allows_each_link_only_when_configured(cab):
    run_shell("systemctl start mosquitto && ip link add can0 type vcan && ip link set can0 up")
    connect_code = "import socket; socket.create_connection(('127.0.0.1', 1883), 3)"
    assert not succeeds_in_sandbox(connect_code)
    CONFIG_PATH.write_text(
        "mqtt.url = 'mqtt://localhost'\ncan.channel = 'can0'\nmetrics.dir = '/var/lib/textfile'\n"
        "clips = {enabled = true, before_s = 1, after_s = 1}"
    )
    speed_kmh = 80

    def broadcast_speed():
        with socket.socket(socket.AF_CAN, socket.SOCK_RAW, socket.CAN_RAW) as bus:
            bus.bind(("can0",))
            while True:
                bus.send(struct.pack("=IB3x3B5x", 0x98FEF100, 8, 0, 0, speed_kmh))
                time.sleep(0.3)

    def count_unsent_events():
        query = "SELECT count(*) FROM events WHERE NOT sent"
        return sqlite3.connect(STORE_PATH, 20).execute(query).fetchone()[0]

    threading.Thread(target=broadcast_speed, daemon=True).start()
    run_shell("systemctl reload drowsyd")
    wait_until("speed of 80 km/h", lambda: get_status().get("speed_kmh") == 80)
    assert_alarm_sounds(cab)
    wait_until("delivery to the broker", lambda: count_unsent_events() == 0)
    wait_until("clip", lambda: list(STORE_PATH.parent.glob("clips/*.mp4")))
    assert get_status()["links"] == dict.fromkeys(("store", "clips", "mqtt", "can", "metrics"))
    metrics = run_shell("runuser -u nobody cat /var/lib/textfile/drowsyd.prom")
    assert "drowsyd_frames_total" in metrics
    assert "denied" in run_shell(
        f"runuser -u nobody ls {STORE_PATH.parent}/clips 2>&1", check=False
    )
    speed_kmh = 0
    wait_until("speed of 0 km/h", lambda: get_status()["speed_kmh"] == 0)
    since, cab.scene = time.monotonic(), "asleep"
    wait_for_log(since, event="sleep", timeout_s=30)
    cab.scene = "awake"
    assert not cab.find_tone_time(ALARM_HZ, since)
    assert "silent" in run_shell("drowsyd events --event sleep").splitlines()[-1]
    CONFIG_PATH.write_text("")
    run_shell("systemctl reload drowsyd")
    assert not succeeds_in_sandbox(connect_code)


def test_alarm_has_no_underruns_under_full_cpu_load(cab):
    wait_until_watching()
    time.sleep(11)  # until any earlier underrun has been logged
    since = time.monotonic()
    busy_processes = [subprocess.Popen(["sh", "-c", "while :; do :; done"]) for _ in range(8)]
    try:
        cab.scene = "asleep"
        cab.wait_for_tone(ALARM_HZ, since, 60)
        time.sleep(10)
    finally:
        cab.scene = "awake"
        for process in busy_processes:
            process.kill()
    assert not find_log_time(since, "gaps so far")
    assert not find_log_time(since, event="fault", part="speaker")
    wait_until_watching(RECOVERY_TIMEOUT_S)


def test_audio_underrun_is_logged():
    since, player_pid = time.monotonic(), int(run_shell("pidof aplay"))
    os.kill(player_pid, signal.SIGSTOP)
    time.sleep(0.5)
    os.kill(player_pid, signal.SIGCONT)
    wait_for_log(since, "gaps so far", 30)


def test_default_output_switches_to_usb_speaker_and_reports_its_removal():
    since = reload_config("audio.device = 'default'")
    run_shell("modprobe snd-usb-audio")
    read_pcm_state = "cat /proc/asound/Audio/pcm0p/sub0/status 2>/dev/null"
    wait_until("USB playback", lambda: "RUNNING" in run_shell(read_pcm_state, check=False))
    run_shell("echo 0 >/sys/bus/usb/devices/usb1/authorized")
    wait_until("speaker fault", lambda: "unplugged" in str(get_status()["faults"]), 30)
    assert find_log_time(since, event="fault", part="speaker")
    reload_config("")


def test_pi_camera_works_in_sandbox_after_reload_and_reopen(cab):
    """The real picamera2 and the kernel's own DMA heap, with only libcamera stubbed."""
    run_shell("cp -r pi/. /usr/local/lib/drowsyd && cp driver.npz /usr/local/lib/drowsyd")
    # On a Pi 5, udev creates this link and sets these permissions.
    run_shell("ln -s system /dev/dma_heap/vidbuf_cached")
    run_shell("chgrp video /dev/dma_heap/system && chmod 660 /dev/dma_heap/system")
    tuning_directory = Path("/usr/share/libcamera/ipa/rpi/vc4")
    tuning_directory.mkdir(parents=True)
    for name in ("imx219_noir", "other"):
        (tuning_directory / f"{name}.json").write_text(f'"{name}"')
    config_text = "[camera]\nsource = 'picamera'\nwidth_px = 320\nheight_px = 240\nrate_fps = 6\n"

    def assert_camera_started(since, tuning):
        wait_for_log(since, f"libcamera: {tuning} at (1640, 1232)")
        assert_alarm_sounds(cab)

    CONFIG_PATH.write_text(f"{config_text}tuning_file = 'imx219_noir.json'")
    since = time.monotonic()
    run_shell("systemctl restart drowsyd")
    assert_camera_started(since, "imx219_noir")
    pid = get_property("MainPID")
    assert_camera_started(reload_config(f"{config_text}tuning_file = 'other.json'"), "other")
    with expect_outage(cab, "camera") as assert_reported:
        since, cab.scene = time.monotonic(), "hung"
        try:
            assert_reported()
        finally:
            cab.scene = "awake"
    assert_camera_started(since, "other")
    assert get_property("MainPID") == pid


def test_network_camera_works_in_sandbox_without_leaking_password(cab):
    class MjpegHandler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Type", "multipart/x-mixed-replace; boundary=next")
            self.end_headers()
            with suppress(OSError):
                for index in itertools.count():
                    jpeg = Path(f"{cab.scene}-{index % 2}.jpg").read_bytes()
                    header = f"--next\r\nContent-Type: image/jpeg\r\nContent-Length: {len(jpeg)}"
                    self.wfile.write(f"{header}\r\n\r\n".encode() + jpeg + b"\r\n")
                    time.sleep(1 / 6)

        def log_message(self, *_):
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), MjpegHandler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    url = f"http://admin:hunter2@127.0.0.1:{server.server_port}/?pwd=hunter2"
    CONFIG_PATH.write_text(f"camera.source = '{url}'")
    run_shell("systemctl restart drowsyd")
    assert_alarm_sounds(cab)
    output = run_shell("journalctl -o export -u drowsyd; drowsyd status --json; drowsyd events")
    assert "hunter2" not in output
    assert not run_shell("grep -rl hunter2 /var/lib/drowsyd /run/drowsyd", check=False)


def test_long_fault_sound_does_not_skip_later_stop_commands():
    with wave.open("/etc/drowsyd/long.wav", "wb") as sound:
        sound.setparams((1, 2, 48000, 0, "NONE", ""))
        sound.writeframes((20000 * np.sin(np.arange(9 * 48000) / 10)).astype("<i2").tobytes())
    reload_config("sounds.fault = '../long.wav'")
    wait_until("long fault.raw", lambda: Path("/run/drowsyd/fault.raw").stat().st_size > 8 * 96000)
    drop_in = "[Service]\nExecStopPost=echo last step"
    run_shell(f"systemctl edit --runtime --stdin drowsyd <<E\n{drop_in}\nE")
    since = time.monotonic()
    os.kill(int(get_property("MainPID")), signal.SIGKILL)
    wait_for_log(since, "last step", 30)
    wait_for_log(since, "watching auto")


def test_jetson_drop_in_removes_device_allowlist():
    open_unlisted_device = "open('/dev/loop-control')"
    assert not succeeds_in_sandbox(open_unlisted_device)
    CONFIG_PATH.write_text("")
    run_shell("cp /usr/share/drowsyd/jetson.conf /run/systemd/system/drowsyd.service.d")
    run_shell("systemctl daemon-reload && systemctl restart drowsyd")
    assert succeeds_in_sandbox(open_unlisted_device)


def test_service_stops_cleanly():
    wait_until_watching()
    run_shell("systemctl stop drowsyd")
    assert get_property("Result") == "success"


def test_invalid_config_plays_fault_tone_and_prevents_restart(cab):
    CONFIG_PATH.write_text("[thresholds]\neyes_shut = 90")
    since = time.monotonic()
    run_shell("systemctl start drowsyd 2>/dev/null", check=False)
    wait_until(
        "service fault", lambda: "fault  part=service" in run_shell("journalctl -n 6 -o cat"), 20
    )
    cab.wait_for_tone(FAULT_HZ, since, 20)
    time.sleep(3)
    assert (get_property("ActiveState"), get_property("ExecMainStatus")) == ("failed", "78")
