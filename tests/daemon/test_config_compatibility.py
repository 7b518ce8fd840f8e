"""Pins what users and the depot have stored: configuration keys, defaults and settings ids."""

from dataclasses import dataclass, replace
from pathlib import Path

import pytest
import tomli

from drowsyd.config import keys
from drowsyd.config.loader import load_config, override_settings
from drowsyd.config.schema import Config, PolicySettings

RELEASED_CONFIG_PATH = Path(__file__).with_name("data") / "config-0.4.1.toml"
DEFAULT_SETTINGS_ID = "44136fa355b3"


def compute_settings_id(settings):
    return override_settings(Config(), settings).settings_id


def test_every_released_key_keeps_its_name_and_default():
    assert len(tomli.loads(RELEASED_CONFIG_PATH.read_text())) == 1 + 20  # format, and the sections
    # The age limit now has a finite default. A file that states the old value still disables it.
    changed_defaults = {"storage.keep_days": 0, "storage.keep_legacy": False}
    assert load_config(RELEASED_CONFIG_PATH) == override_settings(Config(), changed_defaults)


@pytest.mark.parametrize(
    ("settings", "expected_id"),
    [
        ({}, DEFAULT_SETTINGS_ID),
        ({"policy.microsleep_s": 2.0}, "6e3cd6a7e0c2"),
        ({"audio.silent_trial": True}, "3cf4228fe257"),
        (
            {
                "trend.yawns": 5,
                "thresholds.eyes_shut": 0.6,
                "speed.quiet_below_kmh": 5,
                "distraction.sound": False,
            },
            "2033c9c10504",
        ),
    ],
)
def test_settings_id_is_stable_across_releases(settings, expected_id):
    assert compute_settings_id(settings) == expected_id


@pytest.mark.parametrize(
    ("key", "value"), [("policy.microsleep_s", 1), ("policy.microsleep_s", 2), ("trend.yawns", 5)]
)
def test_settings_id_is_equal_for_integer_and_float_notation(key, value):
    assert compute_settings_id({key: value}) == compute_settings_id({key: float(value)})


def test_settings_id_ignores_class_name_and_new_key_at_its_default():
    @dataclass(frozen=True)
    class RenamedSettings(PolicySettings):
        new_key_s: float = keys.define_duration(2.0)

    assert replace(Config(), policy=RenamedSettings()).settings_id == DEFAULT_SETTINGS_ID
    assert replace(Config(), policy=RenamedSettings(new_key_s=3)).settings_id != DEFAULT_SETTINGS_ID


def test_settings_id_ignores_device_names_and_wiring():
    settings = {
        "vehicle.id": "truck-12",
        "camera.source": "/dev/video2",
        "driver.region_fraction": (0.5, 0, 1, 1),
        "audio.device": "plughw:CARD=Headphones",
        "gpio.buzzer_pin": 17,
        "gps.host": "localhost",
        "can.channel": "can1",
        "mqtt.url": "mqtts://broker.example",
        "storage.dir": "/data",
    }
    assert compute_settings_id(settings) == DEFAULT_SETTINGS_ID
