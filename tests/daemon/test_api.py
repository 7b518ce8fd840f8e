"""`drowsyd.Monitor`, as an integrator's program uses it."""

import os
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest

from drowsyd import Monitor, Sound
from support.footage import DEMO, get_asleep_image, get_awake_image

REPOSITORY_ROOT = Path(__file__).parents[2]


def test_example_runs_and_matches_the_api_docs():
    example_path = REPOSITORY_ROOT / "examples" / "watch_video.py"
    lines = subprocess.check_output([sys.executable, example_path, DEMO], text=True).splitlines()
    assert [line.split(": ")[1] for line in lines] == ["yawn", "microsleep"]
    code = (
        example_path.read_text().partition("from drowsyd")[2].replace("sys.argv[1]", '"trip.mp4"')
    )
    assert code in (REPOSITORY_ROOT / "docs" / "api.md").read_text()


@pytest.mark.parametrize(
    "convert_image",
    [
        pytest.param(np.copy, id="BGR"),
        pytest.param(lambda image: cv2.cvtColor(image, cv2.COLOR_BGR2GRAY), id="grey"),
        pytest.param(lambda image: image[:, ::-1], id="a mirrored view"),
    ],
)
def test_closure_sounds_alarm_with_epoch_timestamps_unless_stationary(model, convert_image):
    images = [convert_image(get_awake_image())] * 10 + [convert_image(get_asleep_image())] * 15
    for speed_kmh, expected_sound in ((None, Sound.ALARM), (0, None)):
        monitor = Monitor(model=model)
        steps = [
            monitor.process(image, 1.8e9 + index / 10, speed_kmh)
            for index, image in enumerate(images)
        ]
        assert [event.name for step in steps for event in step.events] == ["microsleep"]
        assert steps[-1].sound == expected_sound


@pytest.mark.parametrize(
    ("image", "t", "expected_message"),
    [
        (np.zeros((48, 64), np.float32), 2, "it must be uint8"),
        (np.zeros((48, 64, 4), np.uint8), 2, "for BGR"),
        (np.zeros((0, 64), np.uint8), 2, "of shape"),
        ([[0]], 2, "it must be a numpy array"),
        (None, 0.5, "not decrease"),
        (None, float("nan"), "a finite number of seconds"),
    ],
)
def test_invalid_input_raises_and_monitor_stays_usable(model, image, t, expected_message):
    monitor = Monitor(model=model)
    monitor.process(get_awake_image(), 1)
    with pytest.raises((TypeError, ValueError), match=expected_message):
        monitor.process(image, t)
    assert monitor.process(get_awake_image(), 1.1).signals["eyes_visible"] > 0.5


_HOST_SCRIPT = """
import ctypes, logging, os, signal, sys, threading
import cv2, numpy

def get_process_state():
    handlers = [signal.getsignal(number) for number in signal.valid_signals()]
    return dict(os.environ), handlers, sys.getswitchinterval(), cv2.getNumThreads(), \\
        threading.active_count(), logging.root.handlers[:], numpy.geterr()

initial_state, load_library, library_names = get_process_state(), ctypes.CDLL, []
ctypes.CDLL = lambda name, *args, **kwargs: (
    library_names.append(name) or load_library(name, *args, **kwargs)
)
from drowsyd import Monitor
Monitor().process(numpy.zeros((48, 64), "u1"), 0)
assert get_process_state() == initial_state
assert None not in library_names, "libc was loaded, which indicates a change to the allocator"
"""


def test_monitor_leaves_process_state_unchanged_and_writes_no_files(tmp_path):
    environment = {"PATH": os.environ["PATH"], "HOME": str(tmp_path), "TMPDIR": str(tmp_path)}
    subprocess.run([sys.executable, "-c", _HOST_SCRIPT], check=True, env=environment, cwd=tmp_path)
    assert list(tmp_path.iterdir()) == []
