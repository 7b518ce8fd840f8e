"""CPU time and alarm latency of the live pipeline, normally and with failed connections.

Usage: live.py

The demo clip plays in real time at 640x480 and 30 fps. ALSA writes into a pipe that is read at a
sound card's rate. It needs aplay and mosquitto.
"""

from drowsyd.core.process import configure_libraries, retain_freed_memory

configure_libraries()
retain_freed_memory(64)  # both as the commands do

# ruff: noqa: E402
import fcntl
import os
import signal
import socket
import statistics
import subprocess
import tempfile
import threading
import time
from collections import deque
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import scenes
from measurement import print_heading, print_row

from drowsyd.capture.live import open_source
from drowsyd.config.loader import load_config
from drowsyd.config.schema import Config
from drowsyd.media.video import DEMO_CLIP, VideoFile
from drowsyd.monitor import replay_frames
from drowsyd.outputs.sound.tones import SAMPLE_RATE_HZ
from drowsyd.perception.model import load_model
from drowsyd.service.pipeline import Pipeline

FRAME_COUNT, _READ_BYTES = 900, 480


def _measure_cpu_ms(items: Iterable) -> float:
    start_time = time.process_time()
    deque(items, 0)
    return 1000 * (time.process_time() - start_time) / FRAME_COUNT


def _simulate_sound_card(pipe: Path, audible_times: list[float]) -> None:
    """Read `pipe` in real time, and append the time of each non-silent block to `audible_times`."""
    with pipe.open("rb", 0) as samples:
        fcntl.fcntl(samples, fcntl.F_SETPIPE_SZ, 4096)
        due_time = time.monotonic()
        while data := samples.read(_READ_BYTES):
            if data.strip(b"\0"):
                audible_times.append(time.monotonic())
            due_time += len(data) / 2 / SAMPLE_RATE_HZ
            time.sleep(max(due_time - time.monotonic(), 0))


def _measure_pipeline(title: str, config: Config, pipe: Path) -> None:
    audible_times: list[float] = []
    card_thread = threading.Thread(
        target=_simulate_sound_card, args=(pipe, audible_times), daemon=True
    )
    card_thread.start()
    assert card_thread.ident
    card_clock = time.pthread_getcpuclockid(card_thread.ident)
    pipeline, latencies, alarms, was_sounding = Pipeline(config), [], [], False
    start_time = time.process_time()
    for step in pipeline.run_steps():
        current_time, card_cpu_s = time.monotonic(), time.clock_gettime(card_clock)
        latencies.append(current_time - pipeline.source.start_time - step.frame.t)
        if step.decision.alarm and not was_sounding:
            alarms.append((current_time, step.frame.t))
        was_sounding = bool(step.decision.alarm)
    cpu_ms = 1000 * (time.process_time() - start_time - card_cpu_s) / FRAME_COUNT
    sound_delays = [
        next(t for t in audible_times if t > decision_time) - decision_time
        for decision_time, _ in alarms
    ]
    print_row(
        title,
        f"{cpu_ms:.2f} ms",
        f"{1000 * np.percentile(latencies, 99):.1f} ms",
        f"{1000 * statistics.median(sound_delays):.0f} ms",
        f"{alarms[0][1]:.2f} s",
    )


def main(directory: Path) -> None:
    video, pipe = (
        scenes.write_looped_video(
            scenes.read_images(DEMO_CLIP), FRAME_COUNT, directory / "cab.avi"
        ),
        directory / "card",
    )
    os.mkfifo(pipe)
    alsa_config = (
        f'pcm.!default {{ type file; slave.pcm {{ type null }}; file "{pipe}"; format raw }}'
    )
    (directory / "asound.conf").write_text(alsa_config, encoding="utf-8")
    os.environ["ALSA_CONFIG_PATH"] = str(directory / "asound.conf")

    def load_test_config(extra_toml: str) -> Config:
        (directory / "config.toml").write_text(
            f"camera.source = 'cab.avi'\n{extra_toml}", encoding="utf-8"
        )
        return load_config(directory / "config.toml")

    default_config = load_test_config("storage.dir = '.'")
    model = load_model(default_config)
    print_heading("", "CPU a frame", "Capture to decision, 99%", "Decision to ALSA", "First alarm")
    print_row(
        "Replay",
        f"{_measure_cpu_ms(replay_frames(VideoFile(video), model, default_config)):.2f} ms",
        *"---",
    )
    print_row(
        "Capture alone",
        f"{_measure_cpu_ms(open_source(default_config.camera, False)):.2f} ms",
        *"---",
    )
    paced_steps = replay_frames(open_source(default_config.camera, False), model, default_config)
    print_row(
        "Capture and replay's loop, at 30 fps", f"{_measure_cpu_ms(paced_steps):.2f} ms", *"---"
    )
    _measure_pipeline("Live", default_config, pipe)
    (directory / "full").mkdir()
    (directory / "full/events.db").symlink_to("/dev/full")
    with (
        socket.create_server(("127.0.0.1", 0)) as broker_socket,
        socket.create_server(("127.0.0.1", 0)) as gpsd_socket,
    ):
        port, closed_port = broker_socket.getsockname()[1], gpsd_socket.getsockname()[1]
    with subprocess.Popen(["mosquitto", "-p", str(port)], stderr=subprocess.DEVNULL) as broker:
        threading.Timer(2, broker.send_signal, [signal.SIGSTOP]).start()
        connection_toml = (
            f"mqtt.url = 'mqtt://127.0.0.1:{port}'\n"
            f"gps = {{host = '127.0.0.1', port = {closed_port}}}"
        )
        try:
            _measure_pipeline(
                "Broker hung, disk full, gpsd gone",
                load_test_config(f"storage.dir = 'full'\n{connection_toml}"),
                pipe,
            )
        finally:
            broker.kill()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temp_directory:
        main(Path(temp_directory))
