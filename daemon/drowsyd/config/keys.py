"""Defines typed configuration keys, and the base class that validates a section on construction."""

import json
from collections.abc import Callable
from dataclasses import Field, dataclass, field, fields
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from drowsyd.protocol.errors import ConfigError

_NO_NUL_PATTERN = r"\A[^\x00]*\Z"  # system calls reject strings that contain NUL


@dataclass(frozen=True)
class KeyRule:
    """The validation and conversion of one key's value."""

    accepted_type: Any  # checked by msgspec
    description: str  # describes the accepted values in error messages
    convert: Callable[[Any], object] = lambda value: value  # applied after validation
    # Applied before validation to a string from a file, with that file's directory.
    from_file: Callable[[str, Path], str] = lambda text, directory: text


def define_key(default: object, rule: KeyRule, secret: bool = False) -> Any:
    """If `secret` is true, the value is omitted from repr() and from error messages."""
    return field(default=default, repr=not secret, metadata={"rule": rule})


def define_number(
    default: float, minimum: float, maximum: float, description: str = "a number"
) -> Any:
    accepted_type = Annotated[float, Meta(ge=minimum, le=maximum)]
    rule = KeyRule(accepted_type, f"{description} from {minimum:g} to {maximum:g}")
    return define_key(default, rule)


def define_integer(
    default: int, minimum: int, maximum: int, description: str = "an integer"
) -> Any:
    accepted_type = Annotated[float, Meta(ge=minimum, le=maximum, multiple_of=1)]
    rule = KeyRule(accepted_type, f"{description} from {minimum} to {maximum}", convert=int)
    return define_key(default, rule)


def define_probability(default: float) -> Any:
    return define_number(default, 0.01, 0.999, "a probability")


def define_duration(default: float, minimum: float = 0.1, maximum: float = 3600) -> Any:
    return define_number(default, minimum, maximum, "a time in seconds")


def define_flag(default: bool) -> Any:
    return define_key(default, KeyRule(bool, "true or false"))


def define_choice(*choices: object) -> Any:
    """The first of `choices` is the default. Values from a file are case-insensitive."""
    description = f"one of {', '.join(map(json.dumps, choices))}"
    rule = KeyRule(Literal[choices], description, from_file=lambda text, _: text.lower())
    return define_key(choices[0], rule)


def define_text(
    default: str = "",
    max_length: int | None = None,
    secret: bool = False,
    from_file: Callable[[str, Path], str] = lambda text, directory: text,
) -> Any:
    """If `default` is not empty, the value must not be empty either."""
    constraints = Meta(pattern=_NO_NUL_PATTERN, min_length=len(default[:1]), max_length=max_length)
    description = "text in quotes" + (", not empty" if default else "")
    if max_length:
        description += f", within the limit of {max_length} characters"
    rule = KeyRule(Annotated[str, constraints], description, from_file=from_file)
    return define_key(default, rule, secret)


def resolve_path(name: str, directory: Path) -> str:
    return name and str(directory / name)


def define_path(default: str = "") -> Any:
    """A relative value is resolved against the directory of the file that sets it."""
    return define_text(default, from_file=resolve_path)


def validate_value(name: str, definition: Field, value: object) -> object:
    """Return `value` converted for the key `name`. Raise ConfigError if it is invalid."""
    rule: KeyRule = definition.metadata["rule"]
    try:
        return rule.convert(msgspec.convert(value, rule.accepted_type))
    except (msgspec.ValidationError, ValueError) as error:
        value_text = json.dumps(value, default=str)[:80] if definition.repr else "invalid"
        hint = ""
        if "probability" in rule.description and isinstance(value, int | float) and 1 < value < 100:
            hint = f" (for {value:g}%, write {value / 100:g})"
        raise ConfigError(f"{name} is {value_text}; it must be {rule.description}{hint}") from error


@dataclass(frozen=True)
class Section:
    """One TOML table. The constructor raises ConfigError if a value is invalid."""

    def __post_init__(self) -> None:
        for definition in fields(self):
            value = validate_value(definition.name, definition, getattr(self, definition.name))
            object.__setattr__(self, definition.name, value)
        if error_message := self.find_validation_error():
            raise ConfigError(error_message)

    def find_validation_error(self) -> str | None:
        """Return an error message if a constraint that involves several keys is violated."""
        return None
