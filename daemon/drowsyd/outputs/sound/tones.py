"""The built-in sounds, and the WAV files that replace them."""

from pathlib import Path

import numpy as np

from drowsyd.config.schema import Config
from drowsyd.outputs.sound.recordings import read_recording
from drowsyd.protocol.events import Sound

SAMPLE_RATE_HZ = 48_000
_FADE_S = 0.004  # keeps a note from clicking
# Strong harmonics keep an alarm audible over engine noise, and despite hearing loss at one pitch.
_HARSH_TIMBRE, _SOFT_TIMBRE = (1.0, 0.6, 0.5, 0.35), (1.0, 0.2)
# The amplitude, the harmonics, and the notes as (pitch in Hz, seconds on, seconds off).
_TONE_DEFINITIONS = {
    Sound.TICK: (0.15, _SOFT_TIMBRE, [(300, 0.03, 0.0)]),
    Sound.READY: (0.3, _SOFT_TIMBRE, [(440, 0.08, 0.02), (554, 0.08, 0.02), (784, 0.16, 0.0)]),
    Sound.NOTICE: (0.3, _SOFT_TIMBRE, [(520, 0.18, 0.05), (660, 0.25, 0.0)]),
    Sound.FAULT: (0.55, _SOFT_TIMBRE, [(620, 0.25, 0.05), (470, 0.25, 0.05), (350, 0.45, 0.0)]),
    Sound.DROWSY: (0.65, _SOFT_TIMBRE, [(700, 0.2, 0.06), (880, 0.3, 0.25)] * 2),
    Sound.DISTRACTED: (0.6, _SOFT_TIMBRE, [(980, 0.07, 0.05)] * 3),
    Sound.ALARM: (0.85, _HARSH_TIMBRE, [(1100, 0.18, 0.07)]),
    Sound.SLEEP: (0.95, _HARSH_TIMBRE, [(1400, 0.11, 0.04), (1750, 0.11, 0.04)]),
    Sound.UNRESPONSIVE: (
        1.0,
        _HARSH_TIMBRE,
        [(1800, 0.07, 0.02), (2200, 0.07, 0.02), (2600, 0.07, 0.02)],
    ),
}


def _synthesize_tone(sound: Sound) -> np.ndarray:
    amplitude, harmonics, notes = _TONE_DEFINITIONS[sound]
    segments = []
    for pitch_hz, on_s, off_s in notes:
        t = np.arange(round(on_s * SAMPLE_RATE_HZ)) / SAMPLE_RATE_HZ
        wave = np.sin(2 * np.pi * pitch_hz * np.outer(t, np.arange(len(harmonics)) + 1)) @ harmonics
        fade = np.minimum(np.minimum(t, on_s - t) / _FADE_S, 1)
        segments += [
            amplitude * fade * wave / np.abs(wave).max(),
            np.zeros(round(off_s * SAMPLE_RATE_HZ)),
        ]
    return np.concatenate(segments)


def encode_pcm(samples: np.ndarray, config: Config) -> bytes:
    """Return 16-bit mono samples at the configured volume."""
    volume = np.iinfo(np.int16).max * config.audio.volume_percent / 100
    return (samples.clip(-1, 1) * volume).astype("<i2").tobytes()


def load_sounds(config: Config) -> dict[Sound, bytes]:
    """Return the PCM samples of each sound, at SAMPLE_RATE_HZ."""
    sounds = {}
    for sound in Sound:
        path = getattr(config.sounds, sound.key)
        samples = (
            read_recording(Path(path), sound, SAMPLE_RATE_HZ) if path else _synthesize_tone(sound)
        )
        sounds[sound] = encode_pcm(samples, config)
    return sounds
