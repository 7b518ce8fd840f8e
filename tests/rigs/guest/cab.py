"""The simulated cab: writes frames to a loopback camera and records a loopback sound card."""

import itertools
import os
import shlex
import subprocess
import threading
import time
from pathlib import Path

import numpy as np

from .system import run_shell, wait_until

ALARM_HZ, FAULT_HZ, READY_HZ = (1100,), (620, 470, 350), (554, 784)
ANY_ALARM_HZ = (1100, 1400, 1750, 1800, 2200, 2600)
IMAGES = dict(np.load("driver.npz"))
# A symbolic link, so that the libcamera stub can read the scene's name from inside the sandbox.
_SCENE_LINK = Path("/run/scene")
# 50 ms of 16-bit samples at 48 kHz, which gives a spectrum with bins of 20 Hz.
_CHUNK_BYTES, _BIN_WIDTH_HZ = 4800, 20


def encode_frame(luma, pixel_format):
    """The bytes that a camera sends for a greyscale image. For MJPG it is always "awake"."""
    if pixel_format == "MJPG":
        return Path("awake-0.jpg").read_bytes()
    chroma = np.full_like(luma, 128)
    planar = np.vstack([luma, chroma[: len(luma) // 2]])
    packed = {"YUYV": np.dstack([luma, chroma]), "UYVY": np.dstack([chroma, luma]), "GREY": luma}
    return packed.get(pixel_format, planar).tobytes()


def open_loopback_camera(device_path, pixel_format):
    """Return a file descriptor to which 320x240 frames in pixel_format can be written."""
    descriptor = os.open(device_path, os.O_RDWR)
    video_format = f"width=320,height=240,pixelformat={pixel_format}"
    run_shell(f"v4l2-ctl -d {device_path} --set-fmt-video-out={video_format}")
    return descriptor


class Cab:
    """Set scene to "awake", "asleep", "frozen" (identical frames) or "hung" (no frames)."""

    def __init__(self):
        self.scene, self._pitches = "awake", []
        threading.Thread(target=self._record_pitches, daemon=True).start()

    @property
    def scene(self):
        return str(_SCENE_LINK.readlink())

    @scene.setter
    def scene(self, name):
        _SCENE_LINK.with_suffix(".new").symlink_to(name)
        _SCENE_LINK.with_suffix(".new").replace(_SCENE_LINK)

    def start_camera(self, device_path):
        threading.Thread(target=self._write_frames, args=(device_path,), daemon=True).start()

    def find_tone_time(self, frequencies_hz, since):
        """The first time after since at which one of frequencies_hz was recorded, or None."""
        return next(
            (
                record_time
                for record_time, pitch_hz in self._pitches
                if record_time > since
                and any(abs(pitch_hz - hz) <= _BIN_WIDTH_HZ for hz in frequencies_hz)
            ),
            None,
        )

    def wait_for_tone(self, frequencies_hz, since, timeout_s=30):
        return wait_until(
            f"tone of {frequencies_hz} Hz",
            lambda: self.find_tone_time(frequencies_hz, since),
            timeout_s,
        )

    def _record_pitches(self):
        command = shlex.split("arecord -qD hw:Loopback,1 -t raw -f S16_LE -r 48000 -B 1000000")
        while True:
            with subprocess.Popen(
                command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
            ) as recorder:
                while len(chunk := recorder.stdout.read(_CHUNK_BYTES)) == _CHUNK_BYTES:
                    if chunk.strip(b"\0"):
                        spectrum = np.abs(np.fft.rfft(np.frombuffer(chunk, "<i2")))
                        self._pitches.append((time.monotonic(), spectrum.argmax() * _BIN_WIDTH_HZ))
            time.sleep(0.5)

    def _write_frames(self, device_path):
        descriptor = open_loopback_camera(device_path, "YUYV")
        noise = np.random.default_rng(0).integers(0, 2, (7, 240, 320), np.uint8)
        for index in itertools.count():
            if (scene := self.scene) == "frozen":
                os.write(descriptor, encode_frame(IMAGES["awake"], "YUYV"))
            elif scene != "hung":
                # Blink every 30 s, because a face that never blinks is classified as a photo.
                scene = "asleep" if index % 180 > 177 else scene
                os.write(descriptor, encode_frame(IMAGES[scene] ^ noise[index % 7], "YUYV"))
            time.sleep(1 / 6)
