"""Video helpers for tests: the built-in clip, the public clips if present, and a writer."""

import json
from functools import cache
from pathlib import Path

import cv2
import pytest

from drowsyd.config.schema import Config
from drowsyd.core.frame import Frame
from drowsyd.media.video import DEMO_CLIP as DEMO
from drowsyd.media.video import VideoFile
from drowsyd.monitor import replay_frames

DATA = Path(__file__).parents[3] / "shared" / "data"
CLIPS = DATA / "clips"
needs_data = pytest.mark.skipif(
    not DATA.is_dir(), reason="../shared/data, the public data, is absent"
)


@cache
def read_frames(path):
    return list(VideoFile(path, colour=True))


def sample_images(path, start_s, end_s, fps=30):
    """Resample the clip at `path` to `fps`, from `start_s` to `end_s`."""
    frames = read_frames(path)
    times = [start_s + index / fps for index in range(round((end_s - start_s) * fps))]
    return [min(frames, key=lambda frame: abs(frame.t - t)).image for t in times]


def get_awake_image():
    return read_frames(DEMO)[0].image


def get_asleep_image():
    return read_frames(DEMO)[270].image


def write_video(path, images, fps=30, codec="mp4v"):
    writer = cv2.VideoWriter()
    for image in images:
        if not writer.isOpened():
            assert writer.open(
                str(path), cv2.VideoWriter.fourcc(*codec), fps, image.shape[1::-1], image.ndim == 3
            )
        writer.write(image)
    writer.release()
    return path


def replay_images(images, model, fps=10, config=None):
    frames = (Frame(index / fps, image) for index, image in enumerate(images))
    return list(replay_frames(frames, model, config or Config()))


def get_event_names(steps):
    return [event.name for step in steps for event in step.decision.events]


def parse_json_lines(text):
    return [json.loads(line) for line in text.splitlines()]
