"""Spoken warnings, through the real espeak-ng."""

import shutil
from dataclasses import fields

import numpy as np
import pytest
import soundfile
import tomli
from pytest import approx

from drowsyd.config.schema import Config, PhraseSettings
from drowsyd.core.observation import Observation
from drowsyd.core.step import Inputs
from drowsyd.outputs.sound.mixer import Mixer
from drowsyd.outputs.sound.speaker import Speaker
from drowsyd.outputs.sound.speech import PHRASES_PATH, SpeechCache
from drowsyd.outputs.sound.tones import SAMPLE_RATE_HZ
from drowsyd.policy.replay import replay_signals
from drowsyd.protocol.events import Sound
from support.alsa import measure_pitch_hz, needs_aplay
from support.outputs import create_config, create_context, run_until_joined
from support.polling import wait_until
from support.scripted_trips import build_config

pytestmark = pytest.mark.skipif(not shutil.which("espeak-ng"), reason="espeak-ng is absent")
LANGUAGES = tomli.loads(PHRASES_PATH.read_text(encoding="utf-8"))


def build_notice_step(detail=0.0):
    """Return the step that reports a covered lens or, if `detail` is above 0, an empty seat."""
    rows = ((Observation(n / 2, scene={"detail": detail}), Inputs()) for n in range(30))
    return next(step for step in replay_signals(rows, Config()) if step.sound)


def synthesize_samples(config, step=None):
    return (
        np.frombuffer(SpeechCache(config).get_samples(step or build_notice_step()), "<i2") / 32768
    )


@pytest.mark.parametrize("language", LANGUAGES)
def test_every_language_has_every_phrase_and_is_synthesized(language):
    assert set(LANGUAGES[language]) == {key.name for key in fields(PhraseSettings)}
    samples = synthesize_samples(build_config(audio__language=language))
    assert 1 < len(samples) / SAMPLE_RATE_HZ < 4
    assert np.abs(samples).max() == approx(0.8, abs=0.05)


def test_speech_is_off_by_default_and_each_reason_has_a_phrase():
    assert len(synthesize_samples(Config())) == 0
    english = build_config(audio__language="en-gb")
    custom = build_config(
        audio__language="en-gb", phrases__lens_covered="The camera cannot see you"
    )
    assert len(synthesize_samples(english)) != len(synthesize_samples(custom))
    assert len(synthesize_samples(custom)) == len(
        synthesize_samples(english, build_notice_step(detail=0.1))
    )


def test_custom_phrase_is_not_interpreted_as_options_or_markup(tmp_path):
    phrase = f"--version -w {tmp_path}/a $(touch {tmp_path}/b) [[h@l'oU]]"
    assert (
        len(synthesize_samples(build_config(audio__language="en", phrases__lens_covered=phrase)))
        > SAMPLE_RATE_HZ
    )
    assert list(tmp_path.iterdir()) == []


def test_custom_recording_needs_no_language(tmp_path):
    soundfile.write(tmp_path / "own.WAV", 0.5 * np.sin(np.arange(8000) * np.pi / 8), 8000)
    samples = synthesize_samples(create_config(tmp_path, "phrases.lens_covered = 'own.WAV'"))
    assert measure_pitch_hz(samples) == approx(500, abs=5)


@pytest.mark.parametrize(
    ("text", "error_text"),
    [
        ("audio.language = 'klingon'", "choose one of de, en"),
        ("audio.language = 'xx'\nphrases.drowsy = 'a'", "not in: espeak-ng --voices"),
        ("phrases.drowsy = 'Rest'", "audio.language must be set"),
        ("audio.language = 'en'\nphrases.drowsy = '['", "nothing in it to say"),
    ],
)
def test_config_check_rejects_invalid_speech_settings(drowsyd, tmp_path, text, error_text):
    (tmp_path / "a.toml").write_text(text)
    status, _, message = drowsyd("config", "check", "--config", tmp_path / "a.toml")
    assert status == 78
    assert error_text in message


def test_alarm_interrupts_speech():
    mixer = Mixer({Sound.NOTICE: b"n", Sound.ALARM: b"A"})
    mixer.request_sounds(None, Sound.NOTICE, b"words and words")
    assert mixer.read(4) == b"nwor"
    mixer.request_sounds(Sound.ALARM, None)
    assert mixer.read(4) == b"AAAA"


@needs_aplay
def test_speech_follows_the_chime(recorded_audio):
    with run_until_joined(Speaker(create_context(build_config(audio__language="en")))) as speaker:
        speaker.handle_step(build_notice_step())
        wait_until(lambda: len(np.trim_zeros(recorded_audio())) > 1.5 * SAMPLE_RATE_HZ)
    start = np.flatnonzero(recorded_audio())[0]
    assert measure_pitch_hz(recorded_audio()[start : start + SAMPLE_RATE_HZ // 6]) == approx(
        520, abs=10
    )
