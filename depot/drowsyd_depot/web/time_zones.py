"""Formats times in the time zone of the current request's user."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import datetime
from zoneinfo import ZoneInfo

from django.conf import settings
from django.http import HttpRequest, HttpResponse

type _Handler = Callable[[HttpRequest], HttpResponse]

# None is the process's zone. django.utils.timezone cannot represent it, as it may have no name.
_time_zone: ContextVar[ZoneInfo | None] = ContextVar("time_zone", default=None)


@contextmanager
def override_time_zone(name: str | None) -> Iterator[None]:
    """An empty `name` selects the depot's zone. This is also a decorator for views."""
    with _time_zone.set(ZoneInfo(name) if name else None):
        yield


def apply_user_time_zone(get_response: _Handler) -> _Handler:
    def handle_request(request: HttpRequest) -> HttpResponse:
        with override_time_zone(getattr(request.user, "time_zone", None)):
            return get_response(request)

    return handle_request


def get_time_zone() -> ZoneInfo | None:
    """Return None for the depot's zone, which is the process's."""
    return _time_zone.get()


def format_time(timestamp: float, pattern: str = "%Y-%m-%d %H:%M") -> str:
    return datetime.fromtimestamp(round(timestamp, 2), get_time_zone()).strftime(pattern)


def format_recent_time(timestamp: float) -> str:
    """Return the time of day, with the date unless it is today."""
    return format_time(timestamp).removeprefix(format_time(time.time(), "%Y-%m-%d "))


def describe_time_zone() -> str:
    return str(get_time_zone() or settings.LOCAL_TIME_ZONE or "/".join(dict.fromkeys(time.tzname)))
