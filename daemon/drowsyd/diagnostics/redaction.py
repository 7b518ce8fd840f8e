"""Removes passwords from text that leaves the device, such as journal lines and errors."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, unquote

import tomli

from drowsyd.config.camera_url import is_url, redact_url
from drowsyd.config.secrets import REDACTED

# Some brokers use a token as the user name. This also matches misspelt keys such as "pasword".
_SECRET_KEY = re.compile(r"pas+w|pass$|secret|token|username", re.IGNORECASE)
_ASSIGNMENT = re.compile(r"([\w.-]+)[\"']?\s*[=:]\s*(.+)")
# Matches up to the last "@" of the line, because a password may contain spaces. It requires only
# one slash, because a URL that was normalized as a path has lost the second.
_URL = re.compile(
    r"(?:rtsps?|https?|mqtts?):/(?:.*@)?[^\s\"']*?(?=[:;,.]?(?:[\s\"']|$))|[^\s\"'/]+:[^\s/]+@\S+",
    re.IGNORECASE,
)
_BROKER_URL_WITHOUT_CREDENTIALS = re.compile(r"mqtts?://[\w.-]+(?::\d+)?/?", re.IGNORECASE)
_CREDENTIALS = re.compile(r"(?:\w+:/+)?[^:]*:(.+)@")
_MAX_FILE_BYTES = 2**20  # the loader's limit for a configuration file


def _extract_secrets(key: str, value: str) -> Iterator[str]:
    if _SECRET_KEY.search(key):
        yield value
    elif is_url(value):
        if credentials := _CREDENTIALS.match(value.strip()):
            yield from (credentials[1], unquote(credentials[1]))
        for name, text in parse_qsl(value.partition("?")[2]):
            if _SECRET_KEY.search(name) or name.lower() == "pwd":
                yield text


def _parse_assignments(text: str) -> Iterator[tuple[str, str]]:
    """Yield (key, value) pairs. The regular expression also covers comments and invalid TOML."""
    for key, raw_value in _ASSIGNMENT.findall(text):
        yield key, raw_value.partition(" #")[0].strip().strip("\"'")
    with suppress(ValueError, RecursionError):
        for table in tomli.loads(text).values():
            if isinstance(table, dict):
                yield from ((key, value) for key, value in table.items() if isinstance(value, str))


def _redact_match(match: re.Match[str]) -> str:
    url = match[0]
    if _BROKER_URL_WITHOUT_CREDENTIALS.fullmatch(url):
        return url
    return redact_url(url) if is_url(url) else REDACTED


class Redactor:
    """Redacts the secrets in `config_files`, and all but the scheme, host and port of any URL."""

    def __init__(self, config_files: Iterable[Path]) -> None:
        secrets: set[str] = set()
        for path in config_files:
            with suppress(OSError), path.open(encoding="utf-8-sig", errors="replace") as file:
                for key, value in _parse_assignments(file.read(_MAX_FILE_BYTES)):
                    secrets.update(_extract_secrets(key, value))
        # A message may contain a secret with JSON or Python escapes.
        secrets |= {
            quoted[1:-1] for secret in secrets for quoted in (json.dumps(secret), repr(secret))
        }
        self._secrets = sorted(filter(None, secrets), key=len, reverse=True)

    def redact(self, value: Any) -> Any:
        """Return a copy of the JSON-compatible `value` with all of its strings redacted."""
        if isinstance(value, dict):
            return {key: self.redact(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self.redact(item) for item in value]
        if not isinstance(value, str):
            return value
        text = _URL.sub(_redact_match, value)
        for secret in self._secrets:
            text = text.replace(secret, REDACTED)
        return text
