"""Spoken warnings and notices. They are synthesized once, when the configuration loads."""

import io
import subprocess
from dataclasses import asdict
from pathlib import Path

import numpy as np
import tomli

from drowsyd.config.schema import Config
from drowsyd.core.step import Step
from drowsyd.outputs.sound.recordings import read_recording, resample_audio
from drowsyd.outputs.sound.tones import SAMPLE_RATE_HZ, encode_pcm
from drowsyd.protocol.errors import ConfigError
from drowsyd.protocol.events import EVENT_TYPES, Sound

PHRASES_PATH = Path(__file__).parents[2] / "assets" / "phrases.toml"
_WORDS_PER_MINUTE = 150  # slower than espeak-ng's 175, to be understood over engine noise
_PEAK_AMPLITUDE = 0.8  # of full scale: speech sounds much quieter than a tone with the same peaks
_PAUSE_S = 0.15  # between the tone and the speech
_TIMEOUT_S = 3.0  # a phrase takes a fraction of this even on a Pi Zero


def _synthesize_speech(phrase: str, voice: str) -> np.ndarray:
    import soundfile

    command = [
        "espeak-ng",
        "--stdin",
        "--stdout",
        "-b",
        "1",
        f"-s{_WORDS_PER_MINUTE}",
        f"-v{voice}",
    ]
    # Remove espeak-ng's markup: it reads [[...]] as phonemes, and Ctrl-A starts a command.
    text = "".join(
        character if character.isprintable() and character != "[" else " " for character in phrase
    )
    try:
        result = subprocess.run(
            command, input=text.encode(), capture_output=True, timeout=_TIMEOUT_S, check=False
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise ConfigError(f"audio.language needs espeak-ng; install it ({error})") from error
    if result.returncode:
        raise ConfigError(f"audio.language is {voice!r}, which is not in: espeak-ng --voices")
    samples, rate_hz = (
        soundfile.read(io.BytesIO(result.stdout)) if result.stdout else (np.zeros(1), 1)
    )
    if not (peak := np.abs(samples).max(initial=0)):
        raise ConfigError(f"the phrase {phrase!r} has nothing in it to say")
    return resample_audio(samples * (_PEAK_AMPLITUDE / peak), rate_hz, SAMPLE_RATE_HZ)


def _load_phrases(config: Config) -> dict[str, str]:
    """Return the built-in phrases for audio.language, overridden by the `[phrases]` table."""
    custom = {name: text for name, text in asdict(config.phrases).items() if text}
    if not (language := config.audio.language):
        return custom
    built_in = tomli.loads(PHRASES_PATH.read_text(encoding="utf-8"))
    if not (phrases := built_in.get(language.partition("-")[0], {}) | custom):
        raise ConfigError(
            f"audio.language is {language!r}; choose one of {', '.join(built_in)}, "
            "or give your own words in [phrases]"
        )
    return phrases


class SpeechCache:
    def __init__(self, config: Config) -> None:
        self._samples: dict[str, bytes] = {}
        for name, text in _load_phrases(config).items():
            if text.lower().endswith(".wav"):
                samples = read_recording(Path(text), Sound.NOTICE, SAMPLE_RATE_HZ)
            elif config.audio.language:
                samples = _synthesize_speech(text, config.audio.language)
            else:
                raise ConfigError(f"phrases.{name} has words, so audio.language must be set")
            self._samples[name] = encode_pcm(
                np.pad(samples, (round(_PAUSE_S * SAMPLE_RATE_HZ), 0)), config
            )

    def get_samples(self, step: Step) -> bytes:
        """Return the speech that follows the chime of `step`, preferring that for its `reason`."""
        for event in step.decision.audible:
            if EVENT_TYPES[event.name].sound == step.decision.chime:
                reason = str(event.details.get("reason"))
                return self._samples.get(reason) or self._samples.get(event.name, b"")
        return b""
