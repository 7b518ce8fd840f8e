"""Parses the start and end of a shift, in the formats that spreadsheets write."""

import re
from collections.abc import Iterable
from datetime import date, datetime, time, timedelta
from functools import lru_cache

from dateutil import parser, tz

DATE_ORDERS = ("day", "month")  # which comes first in 01/02/2027
_DAY_AND_MONTH = re.compile(r"(?<![\d/.:-])(\d{1,2})([/.-])(\d{1,2})\2\d{2,4}\b")
# Text is parsed with both defaults. A component that the text omits differs between the results.
_DEFAULTS = datetime(2000, 1, 1, 0), datetime(2004, 3, 3, 1)
VALID_YEARS = range(2000, 2100)


def detect_date_order(cells: Iterable[str]) -> str | None:
    """Return the one of DATE_ORDERS that `cells` imply, or None if they imply neither or both."""
    orders = set()
    for match in filter(None, map(_DAY_AND_MONTH.search, cells)):
        if int(match[1]) > 12 or match[2] == ".":
            orders.add("day")
        elif int(match[3]) > 12:
            orders.add("month")
    return orders.pop() if len(orders) == 1 else None


def _resolve_time_zone(name: str | None, offset_s: int | None) -> tz.tzoffset | None:
    if name and offset_s is None:
        raise ValueError(f"unknown time zone {name!r}")
    return None if offset_s is None else tz.tzoffset(name, offset_s)


def _split_extra_day(text: str) -> tuple[str, timedelta]:
    """Spreadsheets write the end of a day as 24:00, and 06:00 on the next day as 30:00."""
    match = re.search(r"(?<![\d:+-])(2[4-9]|3\d|4[0-7])(:\d\d(?::00)?)$", text)
    if not match:
        return text, timedelta()
    return f"{text[: match.start()]}{int(match[1]) - 24:02}{match[2]}", timedelta(days=1)


@lru_cache(maxsize=4096)  # a roster repeats few dates and times
def _parse_date_and_time(text: str, date_order: str | None) -> tuple[date | None, time | None]:
    match = _DAY_AND_MONTH.search(text)
    if match and not date_order and int(match[1]) != int(match[3]):
        raise ValueError(f"{text!r} could have the day or the month first; choose which")
    format_error = ValueError(f"{text!r} is not a date or time; use the form 2027-03-01 06:30")
    is_day_first = bool(match) and date_order == "day"
    try:
        parsed, reparsed = (
            parser.parse(text, default=default, dayfirst=is_day_first, tzinfos=_resolve_time_zone)
            for default in _DEFAULTS
        )
    except (ValueError, OverflowError) as error:
        raise format_error from error
    has_date, has_time = parsed.date() == reparsed.date(), parsed.hour == reparsed.hour
    default_dates = tuple(default.date() for default in _DEFAULTS)
    is_date_incomplete = not has_date and (parsed.date(), reparsed.date()) != default_dates
    is_order_swapped = match and int(match[1]) != (parsed.day if is_day_first else parsed.month)
    is_time_ambiguous = has_time and not re.search(r"(?i)\d:\d|\d ?[ap]\.?m", text)
    if (
        is_date_incomplete
        or is_order_swapped
        or is_time_ambiguous
        or parsed.year not in VALID_YEARS
        or not (has_date or has_time)
    ):
        raise format_error
    return (
        parsed.date() if has_date else None,
        parsed.timetz() if has_time else None,
    )


def parse_shift_times(
    start_text: str, end_text: str, date_text: str = "", date_order: str | None = None
) -> tuple[float, float | None]:
    """Return the start and end as timestamps. Times without a zone are local.

    An end without a date is the next occurrence of that time. An end without a time includes
    the whole day. An empty end gives None.
    """
    if not start_text:
        raise ValueError("the start is empty")
    start_text, start_offset = _split_extra_day(start_text)
    start_date, start_time = _parse_date_and_time(start_text, date_order)
    if not start_date and date_text:
        start_date, _ = _parse_date_and_time(date_text, date_order)
    if not start_date:
        raise ValueError(f"the start, {start_text!r}, has no date; add one, or a column named date")
    start = datetime.combine(start_date + start_offset, start_time or time()).timestamp()
    if not end_text:
        return start, None
    normalized_end_text, end_offset = _split_extra_day(end_text)
    end_date, end_time = _parse_date_and_time(normalized_end_text, date_order)
    end = datetime.combine((end_date or start_date) + end_offset, end_time or time())
    if end_time is None or (not end_date and end.timestamp() <= start):
        end += timedelta(days=1)
    if end.timestamp() <= start:
        raise ValueError(f"the end, {end_text!r}, is not after the start")
    return start, end.timestamp()
