"""depot.toml, and the Django settings that are derived from it."""

import re
import subprocess
import sys

import msgspec
import pytest

from drowsyd.protocol.errors import ConfigError
from drowsyd_depot.config import DIRECTORY_VARIABLE, Settings, initialize_directory, load_config
from support.depots import ENVIRONMENT

RELEASED_KEYS = {
    "web": {"listen", "port", "url"},
    "broker": {"url", "username", "password", "ca_file", "topic_prefix", "workers"},
    "notices": {"webhook", "late_after_s", "blind_after_s", "gone_after_s"},
    "email": {"to", "sender", "host", "port", "security", "username", "password"},
    "keep": {"days", "clip_days"},
}


@pytest.fixture
def settings_path(tmp_path):
    initialize_directory(load_config(tmp_path))
    return tmp_path / "depot.toml"


def test_released_keys_still_exist():
    values = msgspec.to_builtins(Settings())
    assert values.keys() >= {"database", "time_zone"}
    for section, keys in RELEASED_KEYS.items():
        assert values[section].keys() >= keys


@pytest.mark.parametrize(
    ("text", "expected_error"),
    [
        ("[web]\nprot = 1", "unknown field `prot`"),
        ("keep.days = 0", "keep.days"),
        ("broker.workers = 2", "requires PostgreSQL"),
        ("broker.url = 'mqtt://u:hunter2@host'", "broker.url must .* user"),
        ("notices.webhook = 'file:///hunter2'", "must start with http"),
        ("notices.webhook = 'https://u:hunter2/x@host'", "write / as %2F"),
        ("notices.webhooks.pager.url = 'hunter2'", "must start with http.*notices.webhooks"),
        ("notices.webhooks.pager = {url = 'http://h', types = ['ended']}", "'ended'"),
        ("web.url = 'https://host/depot?hunter2'", "no query"),
        ("database = 'mysql://u:hunter2@host/db'", "postgresql://"),
        ("time_zone = 'Berlin'", "Europe/Berlin"),
    ],
)
def test_invalid_setting_is_named_without_revealing_secrets(settings_path, text, expected_error):
    settings_path.write_text(text)
    with pytest.raises(ConfigError, match=expected_error) as error:
        load_config(settings_path.parent)
    assert "hunter2" not in str(error.value)


def test_missing_settings_file_of_existing_depot_is_an_error(settings_path):
    settings_path.unlink()
    with pytest.raises(ConfigError, match=r"depot\.toml"):
        load_config(settings_path.parent)


def test_example_settings_equal_the_defaults_which_are_local_only(settings_path):
    settings_path.write_text(re.sub(r"(?m)^#(\w)", r"\1", settings_path.read_text()))
    settings = load_config(settings_path.parent).settings
    assert settings == Settings()
    assert settings.web.listen == "127.0.0.1"
    assert (settings.notices.webhook, settings.email.to) == ("", ())


@pytest.mark.parametrize(("text", "expected"), [("", "JST"), ("time_zone = 'Asia/Kolkata'", "IST")])
def test_process_uses_configured_or_else_system_time_zone(settings_path, text, expected):
    settings_path.write_text(text)
    variables = {
        "TZ": "Asia/Tokyo",
        "DJANGO_SETTINGS_MODULE": "drowsyd_depot.settings",
        DIRECTORY_VARIABLE: str(settings_path.parent),
    }
    command = [sys.executable, "-c", "import django, time; django.setup(); print(time.tzname[0])"]
    assert (
        subprocess.check_output(command, env=ENVIRONMENT | variables, text=True) == f"{expected}\n"
    )
