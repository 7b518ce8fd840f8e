"""LiveSource: frame dropping, stall detection and error propagation."""

import threading
import time
from contextlib import closing

import numpy as np
import pytest

from drowsyd.capture import live
from drowsyd.capture.live import LiveSource, open_source
from drowsyd.config.camera import CameraSettings
from drowsyd.core.frame import Frame
from drowsyd.protocol.errors import SourceError
from support.footage import write_video


def create_image(level):
    return np.full((4, 4), level, np.uint8)


@pytest.mark.parametrize(("history_s", "expected_history"), [(0, []), (3.5, [6, 7, 8])])
def test_slow_consumer_receives_newest_frame_and_drop_count(history_s, expected_history):
    first_frame_read, all_frames_sent = threading.Event(), threading.Event()

    def generate_frames():
        yield Frame(0, create_image(0))
        first_frame_read.wait()
        yield from (Frame(index, create_image(index)) for index in range(1, 10))
        all_frames_sent.set()

    source = LiveSource(generate_frames(), history_s)
    frames = (frame for frame in source.stream_frames() if frame.image is not None)
    next(frames)
    first_frame_read.set()
    assert all_frames_sent.wait(20)
    [frame] = frames
    assert (frame.image[0, 0], source.dropped_count) == (9, 8)
    assert [dropped.image[0, 0] for dropped in frame.dropped_frames] == expected_history


def test_stalled_camera_reports_fault_while_timestamps_advance(monkeypatch):
    monkeypatch.setattr(live, "_STALL_TIMEOUT_S", 0.1)
    release_event = threading.Event()

    def generate_frames():
        yield Frame(0, create_image(1))
        release_event.wait()

    with closing(LiveSource(generate_frames()).stream_frames()) as frames:
        frame = next(frame for frame in frames if frame.fault)
        release_event.set()
    assert (frame.image, frame.fault) == (None, "the camera has stopped answering")
    assert frame.t > 0.1


def test_source_error_is_raised_in_consumer():
    def generate_frames():
        yield Frame(0, create_image(1))
        raise SourceError("truncated")

    with pytest.raises(SourceError, match="truncated"):
        list(LiveSource(generate_frames()).stream_frames())


def test_rotation_deg_rotates_clockwise(tmp_path):
    image = np.zeros((32, 64, 3), np.uint8)
    image[:16, :16] = 255
    settings = CameraSettings(str(write_video(tmp_path / "a.mp4", [image])), rotation_deg=90)
    frame = next(open_source(settings, colour=False))
    assert frame.image.shape == (64, 32)
    assert frame.image[0, -1] > 200


def test_camera_that_sends_only_heartbeats_has_fault_but_is_not_hung(monkeypatch):
    monkeypatch.setattr(live, "_STARTUP_TIMEOUT_S", 0.1)

    def generate_heartbeats():
        while True:
            time.sleep(0.02)
            yield Frame(time.monotonic(), None)

    source = LiveSource(generate_heartbeats())
    with closing(source.stream_frames()) as frames:
        assert next(frame.fault for frame in frames if frame.t > 0.2).endswith("answering")
        assert not source.is_hung
