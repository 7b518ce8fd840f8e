"""Normalizes the names of drivers and vehicles."""

import unicodedata

MAX_NAME_LENGTH = 200
_JOINERS = "\u200c\u200d"  # invisible, but part of the spelling in Persian and Indian scripts


def clean_text(text: str) -> str:
    """Apply NFC, collapse whitespace, and remove the non-printing characters of pasted text."""
    text = " ".join(unicodedata.normalize("NFC", text).split())
    return "".join(char for char in text if char.isprintable() or char in _JOINERS)


def normalize_name(name: str) -> str:
    """Return a comparison key that ignores case and spacing."""
    return clean_text(name).casefold()
