"""Runs the daemon and other commands as subprocesses, with a video file as the camera."""

import json
import subprocess
import sys
from contextlib import contextmanager

from drowsyd.config.loader import load_config
from drowsyd.service.control import is_running, send_request
from support.footage import write_video
from support.polling import wait_until

_encoded_videos = {}  # encoding takes longer than most tests that use a video


def write_config(directory, source, extra_toml=""):
    path = directory / "unit.toml"
    path.write_text(
        f"[camera]\nsource = '{source}'\n[storage]\ndir = '.'\nrun_dir = 'run'\n{extra_toml}"
    )
    return path


def write_video_config(directory, image, duration_s=60, extra_toml=""):
    """Write a video of the still `image`, and a configuration that uses it as the camera."""
    path, key = directory / "cab.mp4", (image.tobytes(), image.shape, duration_s)
    if key in _encoded_videos:
        path.write_bytes(_encoded_videos[key])
    else:
        _encoded_videos[key] = write_video(path, [image] * 15 * duration_s, 15).read_bytes()
    return write_config(directory, path, extra_toml)


@contextmanager
def start_command(*arguments):
    command = [sys.executable, "-m", "drowsyd", *arguments, "--json"]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as process:
        try:
            yield process
        finally:
            process.terminate()


@contextmanager
def start_daemon(path):
    config = load_config(path)
    with start_command("run", "--config", path) as process:
        wait_until(lambda: is_running(config) and send_request(config, "status")["frames"] > 3)
        yield process


@contextmanager
def start_aim_server(path):
    with start_command("aim", "--config", path, "--port", "0") as process:
        yield json.loads(process.stdout.readline())["url"]
