"""Reads custom WAV files, and rejects those that are unfit to alert a driver."""

from pathlib import Path

import numpy as np

from drowsyd.protocol.errors import ConfigError
from drowsyd.protocol.events import Sound
from drowsyd.protocol.files import require_file

_MAX_DURATION_S, _MIN_DURATION_S = 60, 0.01
_WINDOW_S = 0.01  # the RMS window; it excludes frequencies below about 50 Hz
# The minimum RMS of a sound, and of an alarm: 20 dB below the built-in alarm.
_MIN_RMS, _MIN_ALARM_RMS = 0.005, 0.05
# Leading silence delays an alarm, and long gaps let the driver fall asleep again.
_MAX_LEADING_SILENCE_S, _MAX_GAP_S = 0.5, 3.0


def _read_mono(path: Path) -> tuple[np.ndarray, int]:
    import soundfile

    require_file(path, ConfigError)
    try:
        with soundfile.SoundFile(path) as file:
            if file.frames > _MAX_DURATION_S * file.samplerate:
                raise ConfigError(f"{path}: longer than the limit of {_MAX_DURATION_S} s")
            if not file.seekable():
                raise ConfigError(
                    f"{path}: coded as {file.subtype_info}; save it as a PCM WAV file"
                )
            return file.read(always_2d=True).mean(axis=1), file.samplerate
    except (soundfile.SoundFileError, TypeError, ValueError) as error:
        raise ConfigError(f"{path}: not a WAV file that can be read") from error


def _find_validation_error(samples: np.ndarray, rate_hz: int, is_alarm: bool) -> str | None:
    if not np.isfinite(samples).all():
        return "some of its samples are not numbers"
    window_size = max(round(_WINDOW_S * rate_hz), 1)
    trimmed = samples[: len(samples) // window_size * window_size].clip(-1, 1)
    rms = trimmed.reshape(-1, window_size).std(axis=1)
    if not (rms > _MIN_RMS).any():
        return f"the sound is silent, or shorter than {_MIN_DURATION_S} s"
    if not is_alarm:
        return None
    loud_times_s = np.flatnonzero(rms > _MIN_ALARM_RMS) * _WINDOW_S
    if not len(loud_times_s):
        return "too faint for an alarm; normalise it, and use audio.volume_percent to turn it down"
    if loud_times_s[0] > _MAX_LEADING_SILENCE_S:
        return (
            f"an alarm must sound at once, but this is quiet for its first {loud_times_s[0]:.1f} s"
        )
    gap_s = np.diff(loud_times_s, append=loud_times_s[0] + len(samples) / rate_hz).max()
    if gap_s > _MAX_GAP_S:
        return f"an alarm must keep sounding, but this is quiet for {gap_s:.1f} s"
    return None


def read_recording(path: Path, sound: Sound, rate_hz: int) -> np.ndarray:
    """Return the mono samples of `path` at `rate_hz`, after validating them for `sound`."""
    samples, file_rate_hz = _read_mono(path)
    if error_message := _find_validation_error(
        samples, file_rate_hz, is_alarm=sound >= Sound.ALARM
    ):
        raise ConfigError(f"{path}: {error_message}")
    return resample_audio(samples, file_rate_hz, rate_hz)


def resample_audio(samples: np.ndarray, from_hz: int, to_hz: int) -> np.ndarray:
    positions = np.arange(0, len(samples), from_hz / to_hz)
    return np.interp(positions, np.arange(len(samples)), samples)
