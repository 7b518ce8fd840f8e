"""Camera selection and reopening, freeze and frame rate checks, and the Jetson backend.

Pi and network cameras have their own test files. The VM rig tests V4L2 on a real kernel.
"""

import itertools
import os
import shutil
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from drowsyd.capture import camera, checks, jetson, v4l2_nodes
from drowsyd.config.camera import CameraSettings
from support import boards
from support.boards.scenes import SimulatedCamera

needs_gstreamer = pytest.mark.skipif(
    not shutil.which("gst-launch-1.0"), reason="GStreamer is not installed"
)


@pytest.fixture(autouse=True)
def isolated_devices(monkeypatch, tmp_path):
    monkeypatch.setattr(camera, "_RETRY_INTERVAL_S", 0)
    monkeypatch.setattr(v4l2_nodes, "DEVICE_DIRECTORY", tmp_path)


def skip_heartbeats(frames):
    return (frame for frame in frames if frame.fault or frame.image is not None)


def read_frames(source, frame_count):
    with closing(camera.stream_camera_frames(CameraSettings(source), False)) as frames:
        return list(itertools.islice(skip_heartbeats(frames), frame_count))


def install_fake_gstreamer(monkeypatch, directory, setup_script):
    """Put a gst-launch-1.0 on the PATH that runs `setup_script`, then writes one black frame."""
    program = directory / "gst-launch-1.0"
    program.write_text(
        f"#!/bin/bash\n{setup_script}\n"
        'last=${!#}; exec head -c 345600 /dev/zero >&"${last#fd=}"'
    )
    program.chmod(0o755)
    monkeypatch.setenv("PATH", f"{directory}:{os.environ['PATH']}")
    monkeypatch.setattr(jetson, "_POLL_INTERVAL_S", 0.01)


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("gcc"), reason="gcc is not installed")
def test_v4l2_cases_pass_with_real_opencv_and_fake_kernel(tmp_path):
    hook_path = tmp_path / "hook.so"
    subprocess.run(["gcc", "-shared", "-fPIC", "-o", hook_path, boards.IOCTL_HOOK_PATH], check=True)
    package_directory = boards.install_picamera2(tmp_path / "packages")
    (import_directory := tmp_path / "path").mkdir()
    (package_directory / "videodev2").rename(import_directory / "videodev2")
    process = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", Path(__file__).with_name("v4l2_cases.py")],
        env=os.environ | {"LD_PRELOAD": str(hook_path), "PYTHONPATH": str(import_directory)},
        capture_output=True,
        text=True,
    )
    assert process.returncode == 0, process.stdout + process.stderr


@pytest.mark.parametrize("negotiated_fps", [30, None])
def test_rate_warning_is_set_at_half_rate_and_cleared_on_recovery(negotiated_fps):
    monitor, t, warnings = checks.FrameRateMonitor(negotiated_fps), 0, []
    for rate_fps in (30, 27, 15, 30):
        for _ in range(9 * rate_fps):
            t += 1 / rate_fps
            monitor.record_frame(t)
        warnings.append(monitor.warning and monitor.warning.split(";")[0])
    assert warnings == [None, None, "the camera has slowed from 30 to 15 fps", None]


@pytest.mark.parametrize(("negotiated_fps", "burst_frame_count"), [(30, 0), (None, 60)])
@pytest.mark.parametrize("stall_start_s", [6.5, 7.5, 8.5])
def test_stall_and_following_burst_set_no_rate_warning(
    negotiated_fps, burst_frame_count, stall_start_s
):
    stall_end_s = stall_start_s + 2
    frame_times = [
        *np.arange(0, stall_start_s, 1 / 30),
        *[stall_end_s] * burst_frame_count,
        *np.arange(stall_end_s, 20, 1 / 30),
    ]
    monitor = checks.FrameRateMonitor(negotiated_fps)
    for t in frame_times:
        monitor.record_frame(t)
        assert monitor.warning is None


@needs_gstreamer
def test_gstreamer_pipeline_is_read_and_restarted(monkeypatch):
    pipeline = "videotestsrc num-buffers=2 pattern=gradient ! videoconvert"
    monkeypatch.setattr(jetson, "_SOURCE_PIPELINE", pipeline)
    frames = read_frames("jetson-csi", 4)
    faults = [frame.fault for frame in frames]
    assert faults == [None, None, "jetson-csi: the camera gives no frames", None]
    image = frames[1].image.astype(int)
    assert image.shape == (360, 640)
    assert np.ptp(image, axis=1).max() == 0
    assert np.ptp(image) > 150


@needs_gstreamer
def test_gstreamer_exits_gracefully_on_close(monkeypatch):
    monkeypatch.setattr(jetson, "_SOURCE_PIPELINE", "videotestsrc is-live=true ! videoconvert")
    monkeypatch.setattr(jetson, "_SHUTDOWN_TIMEOUT_S", 30)
    with closing(jetson.JetsonCamera(CameraSettings())) as device:
        for _ in range(10):
            while device.read() is None:
                pass
    assert device._process.returncode == 0


def test_slow_gstreamer_startup_yields_heartbeats_until_first_frame(monkeypatch, tmp_path):
    ready_path = tmp_path / "ready"
    install_fake_gstreamer(monkeypatch, tmp_path, f"until [ -e {ready_path} ]; do sleep 0.05; done")
    monkeypatch.setattr(jetson, "_FRAME_TIMEOUT_S", 0.01)
    with closing(camera.stream_camera_frames(CameraSettings("jetson-csi"), False)) as frames:
        startup_frames = itertools.islice(frames, 20)
        assert {(frame.image, frame.fault) for frame in startup_frames} == {(None, None)}
        ready_path.touch()
        assert next(skip_heartbeats(frames)).image.shape == (360, 640)


def test_gstreamer_does_not_block_on_large_stderr_output(monkeypatch, tmp_path):
    install_fake_gstreamer(monkeypatch, tmp_path, "yes warning | head -c 1000000 >&2")
    assert read_frames("jetson-csi", 1)[0].image.shape == (360, 640)


@needs_gstreamer
def test_fault_contains_gstreamer_error_message():
    assert 'no element "nvarguscamerasrc"' in read_frames("jetson-csi", 1)[0].fault


@pytest.mark.parametrize(
    ("source", "expected_fault"),
    [
        ("/dev/v4l/by-id/none", "no such camera"),
        ("/dev/null", "not a V4L2 camera"),
        ("picamera", "install python3-picamera2"),
        ("auto", "no camera found"),
    ],
)
def test_open_failure_is_reported_as_fault_and_retried(source, expected_fault):
    first_frame, second_frame = read_frames(source, 2)
    assert expected_fault in first_frame.fault
    assert second_frame.fault == first_frame.fault


def test_frozen_image_is_fault_across_reopening_unless_uniform(monkeypatch):
    image = np.zeros((48, 64), np.uint8)
    monkeypatch.setattr(checks, "_FREEZE_TIMEOUT_S", 0)
    monkeypatch.setattr(checks, "_REOPEN_GRACE_S", 0)
    monkeypatch.setattr(camera, "V4l2Camera", lambda *_: SimulatedCamera(lambda *_: image))
    assert {frame.fault for frame in read_frames("/dev/video9", 5)} == {None}
    image[0, 0] = 200
    faults = [frame.fault for frame in read_frames("/dev/video9", 4)]
    assert faults == [None] + ["the camera's picture is frozen"] * 3


def test_stale_first_image_after_reopening_is_skipped_without_fault():
    detector, stale_image = checks.FreezeDetector(), np.eye(48, dtype=np.uint8)
    assert detector.is_live(0, stale_image, time_since_open_s=0)
    assert not detector.is_live(10, stale_image, time_since_open_s=0)
    assert detector.is_live(10.1, stale_image * 2, time_since_open_s=0.1)
