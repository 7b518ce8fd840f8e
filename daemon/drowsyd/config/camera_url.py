"""Recognizes, validates and redacts network camera URLs, which often contain a password."""

import re

# A scheme followed by a slash, or USER:PASSWORD@ without a scheme.
_URL_PREFIX = re.compile(r"\s*(?:[a-z][a-z0-9+.-]*:/|[^/]*:[^/]*@)", re.IGNORECASE)
# As in FFmpeg, the credentials end at the last "@" before the path.
_VALID_URL = re.compile(
    r"(?P<scheme>rtsps?|https?)://(?:[^/?#\s]*@)?"
    r"(?P<host>[\w.-]+|\[[0-9a-f:.]+\])(?P<port>:\d{1,5})?(?:[/?][^@\s]*)?",
    re.IGNORECASE,
)


def is_url(source: str) -> bool:
    """Return whether `source` is a URL, valid or not, rather than a path."""
    return _URL_PREFIX.match(source) is not None


def redact_url(source: str) -> str:
    """Return `source` in a form that is safe to print, store or send.

    Only the scheme, host and port of a URL are kept, because many cameras take their password in
    the path or the query.
    """
    if match := _VALID_URL.fullmatch(source):
        return f"{match['scheme']}://{match['host']}{match['port'] or ''}"
    return "(an address)" if is_url(source) else source


def get_url_host(source: str) -> str:
    """Return the host if `source` is a valid camera URL, and otherwise an empty string."""
    match = _VALID_URL.fullmatch(source)
    return match["host"].strip("[]").lower() if match else ""


def find_url_error(source: str) -> str | None:
    """Return an error message if `source` is an invalid URL. The message never contains it."""
    match = _VALID_URL.fullmatch(source)
    if not is_url(source) or (match and 0 < int((match["port"] or ":1")[1:]) <= 65535):
        return None
    return (
        "write the URL as rtsp://USER:PASSWORD@HOST:PORT/PATH, or with rtsps, http or https. "
        "In a password, write / as %2F, ? as %3F, # as %23, @ as %40 and a space as %20"
    )
