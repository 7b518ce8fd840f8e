"""The files in the depot's directory: `depot.toml` and `secrets.json`."""

import base64
import secrets
import tomllib
import zoneinfo
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Literal, get_args
from urllib.parse import urlsplit

import msgspec
from msgspec import Meta, Struct

from drowsyd.protocol.broker import parse_address
from drowsyd.protocol.errors import ConfigError
from drowsyd.protocol.files import read_text, replace_atomically

DEFAULT_DIRECTORY = Path("/var/lib/drowsyd-depot")
DIRECTORY_VARIABLE = "DROWSYD_DEPOT_DIR"
SETTINGS_FILENAME, SECRETS_FILENAME, SQLITE_FILENAME = "depot.toml", "secrets.json", "depot.db"
_EXAMPLE_SETTINGS_PATH = Path(__file__).with_name(SETTINGS_FILENAME)
_MAX_FILE_MB = 1
_Days = Annotated[float, Meta(gt=0, le=36500)]
_Seconds = Annotated[float, Meta(ge=0, le=86400)]
_Port = Annotated[int, Meta(ge=0, le=65535)]
_WebhookName = Annotated[str, Meta(pattern=r"^[\w-]{1,50}\Z")]
# The types that ask a person to act, and those that only inform another system.
_AlertType = Literal["alarm", "escalation", "lost_in_alarm", "reminder", "fatigue", "blind", "gone"]
NotificationType = Literal[_AlertType, "acknowledgement", "end", "verdict"]
ALERT_TYPES: tuple[NotificationType, ...] = get_args(_AlertType)


def _validate_http_url(key: str, url: str) -> None:
    """The error messages omit `url`, because it may contain a password."""
    try:
        parts = urlsplit(url)
        is_valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        raise ValueError(
            f"{key} has an invalid host or port; in a login, write / as %2F, ? as %3F and # as %23"
        ) from None
    if not is_valid:
        raise ValueError(f"{key} must start with http:// or https:// and name a host")


class _Section(Struct, frozen=True, forbid_unknown_fields=True):
    """A table of `depot.toml`. The field names are the documented keys."""


class WebSettings(_Section, frozen=True):
    listen: str = "127.0.0.1"
    port: _Port = 8600
    url: str = ""

    def __post_init__(self) -> None:
        if self.url:
            _validate_http_url("web.url", self.url)
        if "?" in self.url or "#" in self.url:
            raise ValueError("web.url may have a path, but no query (?) or fragment (#)")


class BrokerSettings(_Section, frozen=True):
    url: str = "mqtt://127.0.0.1:1883"
    username: str = ""
    password: str = ""
    ca_file: str = ""
    topic_prefix: Annotated[str, Meta(pattern=r"^[^+#$\s][^+#\n]*\Z")] = "drowsyd"
    workers: Annotated[int, Meta(ge=1, le=32)] = 1

    def __post_init__(self) -> None:
        parse_address(self.url, "broker.url")


class EmailSettings(_Section, frozen=True):
    to: tuple[Annotated[str, Meta(pattern=r"^[^@\s]+@[^@\s]+\Z")], ...] = ()
    sender: str = "drowsyd-depot@localhost"
    host: str = "localhost"
    port: _Port = 587
    security: Literal["starttls", "tls", "none"] = "starttls"
    username: str = ""
    password: str = ""
    types: tuple[NotificationType, ...] = ALERT_TYPES


class WebhookSettings(_Section, frozen=True):
    url: str
    types: tuple[NotificationType, ...] = get_args(NotificationType)

    def __post_init__(self) -> None:
        _validate_http_url("url", self.url)


class NotificationSettings(_Section, frozen=True):
    webhook: str = ""
    webhooks: dict[_WebhookName, WebhookSettings] = {}
    late_after_s: _Seconds = 300
    blind_after_s: _Seconds = 120
    gone_after_s: _Seconds = 300
    # Reminders must be due while the board still shows the alarm, which is for 15 minutes.
    remind_after_s: Annotated[float, Meta(ge=1, le=600)] = 120
    max_reminders: Annotated[int, Meta(ge=0, le=100)] = 3

    def __post_init__(self) -> None:
        if self.webhook:
            _validate_http_url("notices.webhook", self.webhook)


class RetentionSettings(_Section, frozen=True):
    days: _Days = 365
    clip_days: _Days = 30


class Settings(_Section, frozen=True):
    """The `depot.toml` in this package documents each key."""

    database: str = ""
    time_zone: str = ""
    web: WebSettings = WebSettings()
    broker: BrokerSettings = BrokerSettings()
    notices: NotificationSettings = NotificationSettings()
    email: EmailSettings = EmailSettings()
    keep: RetentionSettings = RetentionSettings()

    def __post_init__(self) -> None:
        if self.database and urlsplit(self.database).scheme not in ("postgres", "postgresql"):
            raise ValueError("database must be empty, for SQLite, or start with postgresql://")
        if self.broker.workers > 1 and not self.database:
            raise ValueError("broker.workers above 1 requires PostgreSQL; set database")
        if self.time_zone and self.time_zone not in zoneinfo.available_timezones():
            raise ValueError(f"time_zone is {self.time_zone!r}; use a name like Europe/Berlin")


class Secrets(Struct, frozen=True):
    sessions: str
    webhook: str
    broker_password: str
    # Any client that connects with an MQTT client id takes over its queue, so the id is random.
    client_id: str


class Config(Struct, frozen=True):
    directory: Path
    settings: Settings
    secrets: Secrets

    @property
    def sqlite_path(self) -> Path:
        return self.directory / SQLITE_FILENAME

    @property
    def is_initialized(self) -> bool:
        return (self.directory / SECRETS_FILENAME).exists()


def write_private_file(path: Path, text: str) -> None:
    """Replace `path` atomically with a file that only its owner can read."""
    with replace_atomically(path, mode=0o600) as temp_path:
        temp_path.write_text(text, encoding="utf-8")


def _generate_secrets() -> Secrets:
    return Secrets(
        sessions=secrets.token_urlsafe(48),
        webhook="whsec_" + base64.b64encode(secrets.token_bytes(32)).decode(),
        broker_password=secrets.token_urlsafe(24),
        client_id=secrets.token_hex(7),
    )


def load_config(directory: Path) -> Config:
    """Read the files in `directory`. Without secrets.json, use new, unsaved secrets."""
    try:
        if (path := directory / SECRETS_FILENAME).exists():
            text = read_text(path, ConfigError, _MAX_FILE_MB)
            depot_secrets, is_initialized = msgspec.json.decode(text, type=Secrets), True
        else:
            depot_secrets, is_initialized = _generate_secrets(), False
        # The defaults must not replace a lost depot.toml: it may have named another database.
        path = directory / SETTINGS_FILENAME
        text = read_text(path, ConfigError, _MAX_FILE_MB) if is_initialized or path.exists() else ""
        settings = msgspec.convert(tomllib.loads(text), Settings)
    except (tomllib.TOMLDecodeError, msgspec.DecodeError) as error:
        raise ConfigError(f"{path}: {error}") from error
    return Config(directory.absolute(), settings, depot_secrets)


def apply_overrides(config: Config, overrides: Mapping[str, object]) -> Config:
    """`overrides` has dotted keys such as "web.port". Values of None are ignored."""
    values = msgspec.to_builtins(config.settings)
    for key, value in overrides.items():
        if value is not None:
            section, _, name = key.rpartition(".")
            (values[section] if section else values)[name] = value
    try:
        return msgspec.structs.replace(config, settings=msgspec.convert(values, Settings))
    except msgspec.ValidationError as error:
        raise ConfigError(str(error)) from error


def initialize_directory(config: Config) -> None:
    """Create config.directory, the example depot.toml and secrets.json, where they are missing."""
    config.directory.mkdir(0o700, parents=True, exist_ok=True)
    if not (path := config.directory / SETTINGS_FILENAME).exists():
        write_private_file(path, _EXAMPLE_SETTINGS_PATH.read_text(encoding="utf-8"))
    if not (path := config.directory / SECRETS_FILENAME).exists():
        write_private_file(path, msgspec.json.format(msgspec.json.encode(config.secrets).decode()))
