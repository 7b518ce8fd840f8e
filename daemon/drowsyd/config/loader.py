"""Reads and validates the configuration files."""

import difflib
from collections.abc import Mapping
from dataclasses import fields, replace
from operator import attrgetter
from pathlib import Path
from typing import Any

import tomli

from drowsyd.config.keys import validate_value
from drowsyd.config.schema import Config
from drowsyd.protocol.errors import ConfigError
from drowsyd.protocol.files import read_text

SYSTEM_FILE = Path("/etc/drowsyd/config.toml")
FORMAT = 1
_SECTIONS = vars(Config())
_KEYS = {
    f"{name}.{key.name}": key for name, section in _SECTIONS.items() for key in fields(section)
}


def list_config_files(path: Path | None) -> list[Path]:
    """Return the main file, then the files in its `conf.d`. Only SYSTEM_FILE may be missing."""
    main_file = path or SYSTEM_FILE
    drop_in_files = sorted(
        file
        for file in (main_file.parent / "conf.d").glob("*")
        if file.suffix.lower() == ".toml" and file.name[0] != "."
    )
    return [main_file, *drop_in_files] if path or main_file.exists() else drop_in_files


def _describe_unknown_key(name: str) -> str:
    key_name = name.rpartition(".")[2]
    keys_with_same_name = [key for key in _KEYS if key.partition(".")[2] == key_name]
    suggestion = difflib.get_close_matches(name, keys_with_same_name or _KEYS, 1, 0)[0]
    return f"unknown key {name!r}; did you mean {suggestion!r}?"


def read_file_settings(path: Path) -> dict[str, object]:
    """Return the validated values that the file at `path` sets, keyed by "section.key"."""
    try:
        document = tomli.loads(read_text(path, ConfigError, max_size_mb=1))
    except (ValueError, RecursionError) as error:
        raise ConfigError(f"{path}: not valid TOML: {error}") from error
    if (file_format := document.pop("format", FORMAT)) != FORMAT:
        raise ConfigError(f"{path}: format is {file_format!r}; this release reads format {FORMAT}")
    settings: dict[str, object] = {}
    for section, table in document.items():
        if not isinstance(table, dict) or (not table and section.lower() not in _SECTIONS):
            raise ConfigError(f"{path}: {_describe_unknown_key(section.lower())}")
        for key, value in table.items():
            name = f"{section}.{key}".lower()
            if name not in _KEYS:
                raise ConfigError(f"{path}: {_describe_unknown_key(name)}")
            if name in settings:
                raise ConfigError(f"{path}: {name} is set twice")
            if isinstance(value, str):
                value = _KEYS[name].metadata["rule"].from_file(value, path.parent)
            try:
                settings[name] = validate_value(name, _KEYS[name], value)
            except ConfigError as error:
                raise ConfigError(f"{path}: {error}") from error
    return settings


def get_setting(config: Config, name: str) -> object:
    """Return the value of the key `name`, which has the form "section.key"."""
    if name not in _KEYS:
        raise ConfigError(_describe_unknown_key(name))
    return attrgetter(name)(config)


def override_settings(config: Config, settings: Mapping[str, object]) -> Config:
    """Return a copy of `config` with the values in `settings`, which is keyed by "section.key"."""
    changes: dict[str, dict[str, Any]] = {}
    for name, value in settings.items():
        if name not in _KEYS:
            raise ConfigError(_describe_unknown_key(name))
        section, key = name.split(".")
        changes.setdefault(section, {})[key] = validate_value(name, _KEYS[name], value)
    sections = {name: replace(getattr(config, name), **keys) for name, keys in changes.items()}
    return replace(config, **sections)


def override_model(config: Config, path: Path | str) -> Config:
    return override_settings(config, {"model.path": str(path)})


def load_config(path: Path | str | None = None, model: str | None = None) -> Config:
    """Apply each file to the defaults in order. If `model` is given, it overrides model.path."""
    files = list_config_files(Path(path) if path else None)
    settings = {name: value for file in files for name, value in read_file_settings(file).items()}
    if "storage.keep_days" in settings:  # only the default limit exempts data from older releases
        settings.setdefault("storage.keep_legacy", False)
    try:
        config = override_settings(Config(), settings)
    except ConfigError as error:
        raise ConfigError(f"{', '.join(map(str, files))}: {error}") from error
    return override_model(config, model) if model else config
