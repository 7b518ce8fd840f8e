"""Removes credentials from configuration values before they are printed or sent."""

from dataclasses import asdict

from drowsyd.config.camera_url import redact_url
from drowsyd.config.schema import Config

REDACTED = "(hidden)"


def redact_value(name: str, value: object) -> object:
    """Redact `value` if the key `name` is secret. Some brokers use a token as the user name."""
    if name in ("mqtt.password", "mqtt.username"):
        return value and REDACTED
    return redact_url(str(value)) if name == "camera.source" else value


def redact_config(config: Config) -> dict[str, object]:
    return {
        section: {key: redact_value(f"{section}.{key}", value) for key, value in table.items()}
        for section, table in asdict(config).items()
    }
