"""Selection of the ALSA device from the kernel's card list, and the aplay stream."""

import os
from contextlib import closing

import pytest

from drowsyd.outputs.sound import device
from drowsyd.outputs.sound.aplay import AplayStream
from drowsyd.outputs.sound.device import SpeakerError, choose_device
from drowsyd.outputs.sound.speaker import Speaker
from support.outputs import create_context, run_until_joined
from support.polling import wait_until

# Each card as its line in /proc/asound/cards, then its lines in /proc/asound/pcm.
HDMI_0 = "[vc4hdmi0       ]: vc4-hdmi - vc4-hdmi-0", "00: MAI PCM i2s-hifi-0 : x : playback 1"
HDMI_1 = "[vc4hdmi1       ]: vc4-hdmi - vc4-hdmi-1", "00: MAI PCM i2s-hifi-0 : x : playback 1"
JACK = "[Headphones     ]: bcm2835_headpho - bcm2835 Headphones", "00: Headphones : x : playback 8"
USB = "[UACDemoV10     ]: USB-Audio - UACDemoV1.0", "00: USB Audio : USB Audio : playback 1"
WEBCAM = "[WEBCAM         ]: USB-Audio - C270 HD WEBCAM", "00: USB Audio : USB Audio : capture 1"
AMPLIFIER = "[MAX98357A      ]: simple-card - MAX98357A", "00: HiFi : HiFi : playback 1"
ORIN_HDMI = "[HDA            ]: tegra-hda - Orin Nano HDA", "03: HDMI 0 : HDMI 0 : playback 1"
ORIN_HUB = "[APE            ]: tegra-ape - Orin Nano APE", "00: ADMAIF1 :  : playback 1 : capture 1"
PI_5 = (HDMI_0, HDMI_1)
USB_DEVICE = "plughw:CARD=UACDemoV10,DEV=0"


@pytest.fixture
def set_cards(monkeypatch, tmp_path):
    """A function that simulates a board with exactly the given cards and extra `files`."""
    monkeypatch.setattr(device, "ROOT", tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("XDG_RUNTIME_DIR", str(tmp_path / "session"))
    monkeypatch.delenv("ALSA_CONFIG_PATH", raising=False)

    def write_card_files(*cards, files=()):
        indexed_cards = list(enumerate(cards))
        contents = {
            "proc/asound/cards": "".join(
                f"{index:2} {card}\n     more\n" for index, (card, _) in indexed_cards
            ),
            "proc/asound/pcm": "".join(f"{index:02}-{pcm}\n" for index, (_, pcm) in indexed_cards),
            "sys/class/drm/card1-HDMI-A-1/status": "disconnected\n",
            "sys/class/drm/card1-Writeback-1/status": "connected\n",
        }
        for name, text in (contents | dict.fromkeys(files, "connected\n")).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)

    return write_card_files


@pytest.fixture
def replace_aplay(monkeypatch, tmp_path):
    """A function that replaces aplay with a shell script."""

    def write_script(script):
        (tmp_path / "aplay").write_text(f"#!/bin/sh\n{script}")
        (tmp_path / "aplay").chmod(0o755)
        monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")

    return write_script


@pytest.mark.parametrize(
    ("cards", "expected"),
    [
        ((*PI_5, WEBCAM, USB), USB_DEVICE),
        ((JACK, *PI_5, USB), USB_DEVICE),
        ((JACK, *PI_5, AMPLIFIER), "plughw:CARD=MAX98357A,DEV=0"),
        ((*PI_5, JACK, WEBCAM), "plughw:CARD=Headphones,DEV=0"),
        ((ORIN_HDMI, ORIN_HUB, USB), USB_DEVICE),
        ((), "default"),
    ],
)
def test_device_most_likely_to_have_a_speaker_is_selected(set_cards, cards, expected):
    set_cards(*cards)
    assert choose_device("default") == expected


@pytest.mark.parametrize("cards", [PI_5, (*PI_5, WEBCAM), (ORIN_HDMI, ORIN_HUB)])
def test_disconnected_hdmi_port_is_a_fault(set_cards, cards):
    set_cards(*cards)
    with pytest.raises(SpeakerError, match="HDMI port with nothing on it"):
        choose_device("default")


def test_connected_hdmi_port_is_selected(set_cards):
    set_cards(*PI_5, files=["sys/class/drm/card1-HDMI-A-2/status"])
    assert choose_device("default") == "default:CARD=vc4hdmi1"


def test_unplugged_speaker_is_a_fault_despite_the_headphone_jack(set_cards):
    set_cards(JACK, *PI_5)
    with pytest.raises(SpeakerError, match="unplugged"):
        choose_device("default", previous=USB_DEVICE)
    jack_device = choose_device("default", previous=choose_device("default"))
    set_cards(JACK, *PI_5, USB)
    assert choose_device("default", previous=jack_device) == USB_DEVICE


@pytest.mark.parametrize("file", ["etc/asound.conf", "home/.asoundrc", "session/pipewire-0"])
def test_user_configured_default_is_kept(set_cards, file):
    set_cards(*PI_5, USB, files=[file])
    assert choose_device("default") == "default"


def test_jetpack_default_is_not_treated_as_user_configuration(set_cards):
    set_cards(ORIN_HDMI, ORIN_HUB, USB, files=["etc/asound.conf"])
    assert choose_device("default") == USB_DEVICE


def test_configured_device_is_used_unchanged(set_cards):
    set_cards(*PI_5, USB)
    assert choose_device("hdmi:CARD=vc4hdmi0") == "hdmi:CARD=vc4hdmi0"


def test_underruns_are_counted_and_not_reported_as_the_error(replace_aplay):
    """The script prints aplay's messages. The VM rig covers real underruns."""
    replace_aplay(
        "exec >&2\nprintf 'underrun!!! (at least 3.120 ms long)\\nunder'\nsleep 0.1\n"
        "echo 'run!!! (at least 0.010 ms long)'\necho 'aplay: write error: No such device'\n"
        "echo 'underrun!!! (at least 9.000 ms long)'"
    )
    with closing(AplayStream("usb")) as stream, pytest.raises(SpeakerError) as caught:
        while True:
            stream.wait_for_room()
            stream.write(bytes(1920))
    assert str(caught.value) == "usb: aplay: write error: No such device"
    assert stream.underrun_count == 3


def test_speaker_follows_card_changes_and_sums_underruns(set_cards, replace_aplay, caplog):
    replace_aplay("echo 'underrun!!! (at least 1.000 ms long)' >&2; cat >/dev/null")
    set_cards(*PI_5)
    with run_until_joined(Speaker(create_context())) as speaker:
        wait_until(lambda: "HDMI port with nothing on it" in str(speaker.fault))
        set_cards(*PI_5, JACK)
        wait_until(lambda: not speaker.fault)
        assert "gaps so far: 1" in caplog.text
        set_cards(*PI_5, JACK, USB)
        wait_until(lambda: speaker.device == USB_DEVICE and speaker.underrun_count >= 2)
        set_cards(*PI_5, JACK)
        wait_until(lambda: speaker.fault == f"the speaker {USB_DEVICE} has been unplugged")
