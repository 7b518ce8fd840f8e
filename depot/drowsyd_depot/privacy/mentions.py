"""Finds a driver's name in free text, such as the notes on other drivers' alarms."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from urllib.parse import unquote

from django.db.models import Model

from drowsyd_depot.models import AuditLogEntry, Dispute, Driver, Episode, ReviewChange, RosterChange

_REPLACEMENT = "[erased]"
# Every column that people type into, except the names of drivers, vehicles and accounts.
FREE_TEXT_COLUMNS: dict[type[Model], str] = {
    Episode: "note",
    ReviewChange: "note",
    Dispute: "text",
    RosterChange: "previous_name",
    AuditLogEntry: "subject",
}
_SEPARATOR = r"[\s,._+-]+"
# A shorter id, such as 17 or 2024, would also match ordinary numbers in a note.
_DISTINCTIVE_ID = re.compile(r"\d{5,}|(?=.*\D).{4,}")
_JSON_ESCAPE = re.compile(r"\\u([0-9a-fA-F]{4})|\\[nrt]")


def get_driver_names(driver: Driver) -> set[str]:
    """Return the driver's current and previous names."""
    renames = driver.roster_changes.filter(action="renamed").values_list("previous_name", flat=True)
    return {driver.name, *(text.rpartition(" (")[0] for text in renames)}


def _remove_accents(text: str) -> str:
    characters = unicodedata.normalize("NFD", text)
    without_accents = re.sub("[\u0300-\u036f]", "", characters)
    return unicodedata.normalize("NFC", without_accents)


def _build_word_pattern(words: list[str]) -> str:
    # Scripts without case, such as Chinese, often have no spaces around a name.
    def get_boundary(character: str, pattern: str) -> str:
        return pattern if character.isdigit() or character.lower() != character.upper() else ""

    start = get_boundary(words[0][0], r"(?<![^\W_])")
    end = get_boundary(words[-1][-1], r"(?![^\W_])")
    return start + _SEPARATOR.join(map(re.escape, words)) + end


def _build_name_pattern(names: Iterable[str]) -> str:
    """Match each name also without its accents, and with the surname at the other end."""
    patterns: set[str] = set()
    for name in names:
        for spelling in (name, name.upper(), _remove_accents(name) or name):
            words = re.sub(_SEPARATOR, " ", spelling).split() or [spelling]
            orders = words, [words[-1], *words[:-1]], [*words[1:], words[0]]
            patterns.update(map(_build_word_pattern, orders))
    return "|".join(sorted(patterns, key=len, reverse=True))


class NameMatcher:
    """Matches the names and the external id of one driver."""

    def __init__(self, driver: Driver) -> None:
        names = get_driver_names(driver)
        if driver.external_id and _DISTINCTIVE_ID.fullmatch(driver.external_id):
            names.add(driver.external_id)
        pattern = re.compile(_build_name_pattern(names), re.IGNORECASE)
        # "Ann Lee-Smith" is another driver, although that name contains "Ann Lee".
        longer_names = [
            name
            for name in Driver.objects.values_list("name", flat=True)
            if pattern.search(name) and not pattern.fullmatch(name)
        ]
        other_pattern = _build_name_pattern(longer_names) or "(?!)"
        self._pattern = re.compile(f"{other_pattern}|({pattern.pattern})", re.IGNORECASE)

    def is_mentioned(self, text: str) -> bool:
        """`text` may be encoded as in JSON or in a URL."""
        unescaped = _JSON_ESCAPE.sub(lambda match: chr(int(match[1] or "20", 16)), unquote(text))
        # JSON escapes a character above U+FFFF as a pair of surrogates.
        unescaped = unescaped.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        return any(
            match[1]
            for candidate in (text, unescaped)
            for match in self._pattern.finditer(unicodedata.normalize("NFC", candidate))
        )

    def redact_text(self, text: str) -> str:
        return self._pattern.sub(
            lambda match: _REPLACEMENT if match[1] else match[0], unicodedata.normalize("NFC", text)
        )

    def find_mentions(self) -> Iterator[tuple[type[Model], int, str]]:
        """Yield the model, the row's id and the text of each mention in FREE_TEXT_COLUMNS."""
        for model, column in FREE_TEXT_COLUMNS.items():
            rows = model._default_manager.exclude(**{column: ""}).values_list("pk", column)
            yield from ((model, row_id, text) for row_id, text in rows if self.is_mentioned(text))
