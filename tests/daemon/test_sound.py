"""Tones, custom WAV files, the mixer and the speaker output."""

import os

import numpy as np
import pytest
import soundfile
from pytest import approx

from drowsyd.config.schema import AudioSettings, Config, SoundSettings
from drowsyd.outputs.sound import aplay
from drowsyd.outputs.sound.mixer import Mixer
from drowsyd.outputs.sound.speaker import Speaker
from drowsyd.outputs.sound.tones import SAMPLE_RATE_HZ, load_sounds
from drowsyd.protocol.errors import ConfigError
from drowsyd.protocol.events import ALARM_TYPES, Sound
from support import alsa
from support.alsa import measure_pitch_hz, needs_aplay
from support.outputs import create_context, run_until_joined
from support.polling import wait_until
from support.scripted_trips import SHUT, run_trip

BEEP = 0.5 * np.sin(np.arange(8000))


def load_samples(sound, config=None):
    return np.frombuffer(load_sounds(config or Config())[sound], "<i2") / 32768


def test_every_sound_has_a_distinct_pitch():
    assert len({round(measure_pitch_hz(load_samples(sound)), -1) for sound in Sound}) == len(Sound)


@pytest.mark.parametrize("sound", sorted(set(ALARM_TYPES.values())))
def test_alarm_is_loud_high_pitched_harmonic_and_pulsed(sound):
    samples = load_samples(sound)
    fundamental_hz, spectrum = measure_pitch_hz(samples), np.abs(np.fft.rfft(samples))
    harmonics = [
        spectrum[round(n * fundamental_hz * len(samples) / SAMPLE_RATE_HZ) + np.arange(-3, 4)].max()
        for n in (2, 3, 4)
    ]
    assert fundamental_hz >= 1000
    assert min(harmonics) > 0.2 * spectrum.max()
    assert samples.max() > 0.8
    assert 0.1 < np.mean(samples == 0) < 0.4


def test_volume_scales_the_samples():
    assert load_samples(Sound.ALARM, Config(audio=AudioSettings(volume_percent=25))) == approx(
        load_samples(Sound.ALARM) / 4, abs=1e-4
    )


@pytest.mark.parametrize(
    ("rate", "channels", "subtype"),
    [(8000, 1, "PCM_U8"), (44100, 2, "PCM_24"), (96000, 2, "FLOAT")],
)
def test_custom_wav_keeps_its_pitch_and_length(tmp_path, rate, channels, subtype):
    tone = 0.5 * np.sin(2 * np.pi * 1500 * np.arange(rate) / rate)
    soundfile.write(tmp_path / "a.wav", np.column_stack([tone] * channels), rate, subtype)
    samples = load_samples(Sound.ALARM, Config(sounds=SoundSettings(alarm=str(tmp_path / "a.wav"))))
    assert (measure_pitch_hz(samples), len(samples)) == approx((1500, SAMPLE_RATE_HZ), abs=1)


@pytest.mark.parametrize(
    ("write_file", "error_text"),
    [
        (lambda path: None, "No such file"),
        (lambda path: path.write_text("beep"), "not a WAV file"),
        (lambda path: soundfile.write(path, np.zeros(8000), 8000), "silent"),
        (lambda path: soundfile.write(path, np.ones(8000 * 61), 8000), "limit of 60 s"),
        (lambda path: soundfile.write(path, BEEP, 8000, "GSM610"), "coded as GSM.*save it as"),
        (lambda path: soundfile.write(path, np.full(8000, 0.9), 8000), "silent"),
        (lambda path: soundfile.write(path, BEEP / 25, 8000), "too faint"),
        (lambda path: soundfile.write(path, np.pad(BEEP, (40_000, 0)), 8000), "first 5.0 s"),
        (lambda path: soundfile.write(path, np.pad(BEEP, (0, 80_000)), 8000), "quiet for 10.0 s"),
        (lambda path: soundfile.write(path, BEEP * np.nan, 8000, "FLOAT"), "not numbers"),
    ],
)
def test_unsuitable_wav_is_rejected(tmp_path, write_file, error_text):
    write_file(tmp_path / "a.wav")
    with pytest.raises(ConfigError, match=f"a.wav: .*{error_text}"):
        load_sounds(Config(sounds=SoundSettings(alarm=str(tmp_path / "a.wav"))))


def test_higher_priority_sound_preempts_and_lower_priority_is_queued():
    mixer = Mixer(
        {
            Sound.TICK: b"t",
            Sound.NOTICE: b"nnnn",
            Sound.DROWSY: b"dd",
            Sound.ALARM: b"Aa",
            Sound.SLEEP: b"Sss",
        }
    )
    requests = [
        (None, Sound.NOTICE),
        (Sound.ALARM, None),
        (Sound.ALARM, Sound.DROWSY),
        (Sound.SLEEP, Sound.TICK),
        (None, None),
        (None, None),
    ]
    chunks = [mixer.request_sounds(*request) or mixer.read(3) for request in requests]
    assert chunks == [b"nnn", b"AaA", b"aAa", b"Sss", b"dd\0", b"\0\0\0"]


@needs_aplay
@pytest.mark.parametrize(
    "alsa_config",
    [alsa.MISSING_CARD_CONFIG, alsa.build_recording_config("/dev/full")],
    ids=["missing", "failing"],
)
def test_recovered_speaker_plays_the_active_alarm(monkeypatch, tmp_path, alsa_config):
    alsa.apply_config(monkeypatch, tmp_path, alsa_config)
    with run_until_joined(Speaker(create_context())) as speaker:
        wait_until(lambda: speaker.fault)
        speaker.handle_step(run_trip((2, SHUT)).steps[-1])
        alsa.apply_config(monkeypatch, tmp_path, alsa.build_recording_config(tmp_path / "out.raw"))
        wait_until(lambda: not speaker.fault)
    assert measure_pitch_hz(alsa.read_samples(tmp_path / "out.raw")) == approx(1100, abs=10)


@needs_aplay
def test_hung_speaker_is_a_fault(monkeypatch, tmp_path):
    os.mkfifo(tmp_path / "unread")
    alsa.apply_config(monkeypatch, tmp_path, alsa.build_recording_config(tmp_path / "unread"))
    monkeypatch.setattr(aplay, "_WRITE_TIMEOUT_S", 0.3)
    with run_until_joined(Speaker(create_context())) as speaker:
        wait_until(lambda: speaker.fault)
    assert speaker.fault == "default: the speaker takes no more sound"


def test_missing_aplay_fault_names_the_package(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with run_until_joined(Speaker(create_context())) as speaker:
        wait_until(lambda: speaker.fault)
    assert "install alsa-utils" in speaker.fault
