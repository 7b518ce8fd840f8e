"""Real ALSA, configured to write to a file instead of a sound card."""

import shutil

import numpy as np
import pytest

from drowsyd.outputs.sound.tones import SAMPLE_RATE_HZ

needs_aplay = pytest.mark.skipif(
    not shutil.which("aplay"), reason="aplay is absent; install alsa-utils"
)
MISSING_CARD_CONFIG = "pcm.!default { type hw; card 9 }"


def build_recording_config(path):
    return f'pcm.!default {{ type file; slave.pcm {{ type null }}; file "{path}"; format raw }}'


def apply_config(monkeypatch, directory, definition):
    (directory / "asound.conf").write_text(definition)
    monkeypatch.setenv("ALSA_CONFIG_PATH", str(directory / "asound.conf"))


def read_samples(path):
    return np.fromfile(path, "<i2") / 32768


def measure_pitch_hz(samples):
    return np.abs(np.fft.rfft(samples)).argmax() * SAMPLE_RATE_HZ / len(samples)
