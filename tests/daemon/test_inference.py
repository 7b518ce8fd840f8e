import json
import os
import shutil
import subprocess
import sys
import threading
import time

import numpy as np
import pytest
from pytest import approx

from drowsyd.capture.live import LiveSource
from drowsyd.config.loader import load_config
from drowsyd.core.frame import Frame
from drowsyd.core.step import Inputs
from drowsyd.monitor import Monitor
from drowsyd.perception.model import SignalExtractor, load_model
from drowsyd.perception.model_directory import DEFAULT_MODEL_DIRECTORY
from drowsyd.perception.window import FrameWindow
from drowsyd.protocol.errors import ModelError
from support.footage import DEMO, get_awake_image, parse_json_lines, write_video
from support.graphs import write_face_model, write_model
from support.polling import wait_until


def process_frames(frames, config):
    monitor = Monitor(config)
    return (monitor.process_frame(frame, Inputs()) for frame in frames)


@pytest.mark.parametrize(
    ("fps", "expected"),
    [
        (30, list(range(51, 61))),
        (29.97, list(range(51, 61))),
        (60, list(range(42, 61, 2))),
        (10, [57, 57, 57, 58, 58, 58, 59, 59, 59, 60]),
        (6, [58, 58, 58, 58, 59, 59, 59, 59, 59, 60]),
    ],
)
def test_window_slots_are_filled_by_timestamp(fps, expected):
    window = FrameWindow()
    assert window.push_item(0, np.array([0])).tolist() == [[0] * 10]
    slots = [window.push_item(round(index / fps, 3), np.array([index])) for index in range(1, 61)]
    assert slots[-1].tolist() == [expected]


@pytest.mark.parametrize("shape", ["N,10,24,32,1", "1,1,10,24,32", "N,10,H,W,1"])
def test_onnx_file_with_paper_interface_runs(drowsyd, tmp_path, shape):
    dark, bright = (np.full((48, 64, 3), value, np.uint8) for value in (0, 255))
    clip = write_video(tmp_path / "a.mp4", [dark] * 30 + [bright] * 30)
    status, stdout, _ = drowsyd(
        "replay", "--json", "--model", write_model(tmp_path / "m.onnx", shape), clip
    )
    assert status == 0
    assert [(line["event"], line["t"]) for line in parse_json_lines(stdout)] == [
        ("drowsy", approx(1.17, abs=0.04))
    ]


@pytest.mark.parametrize(
    ("create_file", "expected_message"),
    [
        (lambda path: None, "No such file"),
        (lambda path: path.write_bytes(b""), "the file is empty"),
        (lambda path: shutil.copy(DEMO, path), "not an ONNX model"),
        (lambda path: path.mkdir(), "model.json: No such file"),
        (lambda path: write_model(path, "N,3,224,224"), "wrong shape: input is [N,3,224,224]"),
        (lambda path: write_model(path, "N,16,24,32,1"), "wrong shape: input is [N,16,24,32,1]"),
        (
            lambda path: write_model(path, columns=["awake"] * 3, output="N,3"),
            "wrong shape: output is [1,3]",
        ),
        (
            lambda path: write_model(path, columns=["z", "z"], body="n = Neg(bright)\nz = Sqrt(n)"),
            "returns NaN",
        ),
        (
            lambda path: write_model(path, columns=["bright", "z"], body="z = Neg(bright)"),
            "drowsy is -0.5, not from 0 to 1",
        ),
    ],
)
def test_invalid_model_error_names_file_and_cause(drowsyd, tmp_path, create_file, expected_message):
    create_file(tmp_path / "m.onnx")
    status, stdout, message = drowsyd("replay", "--model", tmp_path / "m.onnx", DEMO)
    assert (status, stdout, message.count("\n")) == (1, "", 1)
    assert "m.onnx" in message
    assert expected_message in message


def test_model_failure_raises_fault_then_recovers(drowsyd, tmp_path):
    path = write_model(tmp_path / "m.onnx", columns=["z", "awake"], body="z = Div(bright, bright)")
    config = load_config(None, str(path))
    images = [np.full((24, 32, 3), value, np.uint8) for value in [200] * 2 + [0] * 2 + [200] * 4]
    steps = process_frames((Frame(index / 2, image) for index, image in enumerate(images)), config)
    events = [event for step in steps for event in step.decision.events if "part" in event.details]
    assert [(event.name, event.details["part"]) for event in events] == [
        ("fault", "model"),
        ("recovered", "model"),
    ]
    status, _, message = drowsyd(
        "replay", "--model", path, write_video(tmp_path / "a.avi", images, 2, "FFV1")
    )
    assert status == 1
    assert "returns NaN" in message


def test_model_directory_is_validated(drowsyd, tmp_path):
    directory = shutil.copytree(DEFAULT_MODEL_DIRECTORY, tmp_path / "model")
    shutil.copy(directory / "finder.onnx", directory / "temporal.onnx")
    assert "temporal.onnx: wrong shape" in drowsyd("replay", "--model", directory, DEMO)[2]
    (directory / "model.json").write_text(json.dumps({"format": 5}))
    assert "this release reads formats 1 to 4" in drowsyd("replay", "--model", directory, DEMO)[2]


BASIC_SIGNALS = {"eyes_shut": 0.25, "yawning": 0.0, "head_down": 0.5, "eyes_visible": 1.0}


def extract_signals(directory):
    config = load_config(None, str(directory))
    return SignalExtractor(load_model(config), config).extract_signals(0, get_awake_image()).signals


def test_model_directory_of_format_1_runs(tmp_path):
    assert (
        extract_signals(write_face_model(tmp_path / "m", 1, BASIC_SIGNALS.items())) == BASIC_SIGNALS
    )


def test_format_3_passes_known_signals_and_ignores_unknown_ones(tmp_path):
    extra_signals = {"gaze_yaw_deg": -20.0, "lid_opening": 1.5}
    outputs = {"phone_in_hand": 700.0, **extra_signals, **BASIC_SIGNALS, "drowsy": 1.0}
    assert (
        extract_signals(write_face_model(tmp_path / "m", 3, outputs.items()))
        == BASIC_SIGNALS | extra_signals
    )


@pytest.mark.parametrize(
    ("format_version", "outputs", "expected_message"),
    [
        (
            3,
            [*BASIC_SIGNALS.items(), ("gaze_pitch_deg", -91)],
            "gaze_pitch_deg is -91, not from -90 to 90",
        ),
        (3, (BASIC_SIGNALS | {"yawning": 1.5}).items(), "yawning is 1.5, not from 0 to 1"),
        (3, [*BASIC_SIGNALS.items()][1:], "signals must list eyes_shut"),
        (3, [*BASIC_SIGNALS.items(), ("yawning", 0)], "appears twice"),
        (3, [*BASIC_SIGNALS.items(), (["lid_opening"], 0)], "signals must list"),
        (1, [*BASIC_SIGNALS.items(), ("lid_opening", 1)], "must list only"),
    ],
)
def test_invalid_signals_error_names_cause(tmp_path, format_version, outputs, expected_message):
    with pytest.raises(ModelError, match=expected_message):
        extract_signals(write_face_model(tmp_path / "m", format_version, outputs))


def test_replay_writes_no_telemetry_and_imports_no_training_code(tmp_path):
    script = (
        "import os, sys, drowsyd.cli as c; c.main(['replay', sys.argv[1]]);"
        "print(os.environ['ORT_DISABLE_TELEMETRY'],"
        "{'tensorflow', 'drowsyd_export'} & set(sys.modules))"
    )
    environment = {"PATH": os.environ["PATH"], "HOME": str(tmp_path), "TMPDIR": str(tmp_path)}
    stdout = subprocess.check_output(
        [sys.executable, "-c", script, DEMO], text=True, env=environment, cwd=tmp_path
    )
    assert stdout.endswith("1 set()\n")
    assert list(tmp_path.iterdir()) == []


def test_missing_gpu_falls_back_to_cpu_with_message(drowsyd, tmp_path):
    (tmp_path / "a.toml").write_text("[model]\nprovider = 'TensorRT'")
    status, stdout, message = drowsyd("replay", "--config", tmp_path / "a.toml", DEMO)
    assert status == 0
    assert "microsleep" in stdout
    assert "tensorrt does not work, so the model runs on the CPU" in message


def test_slow_two_class_model_receives_latest_ten_consecutive_frames(tmp_path):
    config = load_config(None, str(write_model(tmp_path / "m.onnx")))
    resume_event = threading.Event()

    def generate_frames():
        start_time = time.monotonic()
        for index in range(41):
            yield Frame(start_time + index / 30, np.full((24, 32), index, np.uint8))
            resume_event.wait()

    source = LiveSource(generate_frames(), history_s=1 / 3)
    steps = process_frames(source.stream_frames(), config)
    next(steps)
    resume_event.set()
    wait_until(lambda: source.dropped_count == 39)
    mean_of_window = 255 * next(steps).observation.signals["drowsy"]
    assert mean_of_window == approx(np.mean(range(31, 41)), abs=0.01)
