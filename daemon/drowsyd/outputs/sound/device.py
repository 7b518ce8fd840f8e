"""Chooses the ALSA device. On a Pi or a Jetson, ALSA's own default is often the HDMI port.

This module needs only the standard library, because the script that plays the fault tone after a
crash of the daemon also imports it.
"""

import os
import re
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path

ROOT = Path("/")  # the root of /proc, /sys and /etc; tests replace it
_DEFAULT_DEVICE = "default"
_CARD_PATTERN = re.compile(r"^ *(\d+) \[(\S+) *\]: (.*)$", re.MULTILINE)  # in /proc/asound/cards
_PLAYBACK_PATTERN = re.compile(
    r"^(\d+)-(\d+): (.*) : playback", re.MULTILINE
)  # in /proc/asound/pcm
_JETSON_HUB = "APE"  # accepts any stream, but is not connected on a developer kit
_CARDS_WITHOUT_SPEAKER = (_JETSON_HUB, "Loopback", "Dummy", "pcsp")
_PI_JACK = "Headphones"


class SpeakerError(Exception):
    """No sound can be played. The message is written for the installer."""


class _OutputType(IntEnum):
    """In descending order of the likelihood that a speaker is connected."""

    USB = 0
    OTHER = 1  # an amplifier board, or a built-in sound card
    PI_JACK = 2  # always listed, and has no plug detection
    HDMI = 3


@dataclass(frozen=True, order=True)
class _PlaybackDevice:
    output_type: _OutputType
    card: str
    device: int

    @property
    def alsa_name(self) -> str:
        return f"plughw:CARD={self.card},DEV={self.device}"


def _read_text_or_empty(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8", errors="replace")
    except OSError:
        return ""


def _list_outputs() -> list[_PlaybackDevice]:
    """Return all playback devices, in the order of `_OutputType`."""
    card_lines = _CARD_PATTERN.findall(_read_text_or_empty(ROOT / "proc/asound/cards"))
    cards = {int(card_index): (card, description) for card_index, card, description in card_lines}
    outputs = []
    for card_index, device, name in _PLAYBACK_PATTERN.findall(
        _read_text_or_empty(ROOT / "proc/asound/pcm")
    ):
        if int(card_index) not in cards:  # it was plugged in between the two reads
            continue
        card, description = cards[int(card_index)]
        if description.startswith("USB-Audio"):
            output_type = _OutputType.USB
        elif "hdmi" in f"{card} {name}".lower():
            output_type = _OutputType.HDMI
        else:
            output_type = _OutputType.PI_JACK if card == _PI_JACK else _OutputType.OTHER
        outputs.append(_PlaybackDevice(output_type, card, int(device)))
    return sorted(outputs)


def _is_default_configured(is_jetson: bool) -> bool:
    """Return whether a user or a desktop's sound server has configured ALSA's default device."""
    paths = [Path(os.environ.get("HOME", "/"), ".asoundrc")]
    if not is_jetson:  # JetPack ships this file, so there it is not a user's setting
        paths.append(ROOT / "etc/asound.conf")
    if runtime_directory := os.environ.get("XDG_RUNTIME_DIR"):
        paths += [Path(runtime_directory, "pipewire-0"), Path(runtime_directory, "pulse/native")]
    # Unlike Path.exists before Python 3.14, os.path.exists does not raise PermissionError.
    return "ALSA_CONFIG_PATH" in os.environ or any(map(os.path.exists, paths))


def _find_display_device(hdmi_cards: set[str]) -> str:
    """Return the ALSA device of the connected display, which may have a speaker."""
    for status_path in sorted((ROOT / "sys/class/drm").glob("card*/status")):
        port = re.fullmatch(r"card\d+-(?:HDMI-A|DP)-(\d+)", status_path.parent.name)
        if port and _read_text_or_empty(status_path).strip() == "connected":
            pi_card = f"vc4hdmi{int(port[1]) - 1}"  # these cards need their `default` PCM
            return f"default:CARD={pi_card}" if pi_card in hdmi_cards else _DEFAULT_DEVICE
    raise SpeakerError(
        "the only sound output is an HDMI port with nothing on it; plug in a USB speaker"
    )


def choose_device(configured: str, previous: str | None = None) -> str:
    """Return the ALSA device for the `configured` audio.device, or raise SpeakerError.

    Pass the last result as `previous`, so that an unplugged speaker is a fault. The sound would
    otherwise move unnoticed to a headphone jack or a display.
    """
    if configured != _DEFAULT_DEVICE:
        return configured
    outputs = _list_outputs()
    if _is_default_configured(is_jetson=any(output.card == _JETSON_HUB for output in outputs)):
        return configured
    outputs = [output for output in outputs if output.card not in _CARDS_WITHOUT_SPEAKER]
    had_speaker = previous and previous.startswith("plughw:") and f"={_PI_JACK}," not in previous
    if had_speaker and (not outputs or outputs[0].output_type >= _OutputType.PI_JACK):
        raise SpeakerError(f"the speaker {previous} has been unplugged")
    if not outputs:
        return configured  # aplay reports the error, if there is one
    if outputs[0].output_type is _OutputType.HDMI:
        return _find_display_device({output.card for output in outputs})
    return outputs[0].alsa_name
