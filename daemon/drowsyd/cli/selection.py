"""Parses the options with which `events` and `report` select stores and records."""

import math
import re
import time
from argparse import Namespace
from datetime import datetime
from pathlib import Path

from drowsyd.config.schema import Config
from drowsyd.protocol.errors import DrowsydError
from drowsyd.protocol.store_reader import RecordFilter, find_stores
from drowsyd.protocol.store_schema import STORE_FILE_NAME

_SECONDS_PER_UNIT = {"m": 60, "h": 3600, "d": 86400}


def _parse_time(flag: str, text: str | None, default: float) -> float:
    if text is None:
        return default
    if relative_time := re.fullmatch(r"(\d{1,9}) ?([mhd])", text.strip().lower()):
        return time.time() - int(relative_time[1]) * _SECONDS_PER_UNIT[relative_time[2]]
    try:
        return datetime.fromisoformat(text.strip().upper().replace("Z", "+00:00")).timestamp()
    except (ValueError, OverflowError) as error:
        raise DrowsydError(
            f"{flag} is {text!r}; write 2027-03-01, 2027-03-01T06:30, or a time ago such as 12h"
        ) from error


def parse_selection(arguments: Namespace, config: Config) -> tuple[list[Path], RecordFilter]:
    since = _parse_time("--since", arguments.since, -math.inf)
    until = _parse_time("--until", arguments.until, math.inf)
    if until <= since:
        raise DrowsydError("--until must be after --since; a date alone is the start of that day")
    record_filter = RecordFilter(
        since, until, arguments.vehicle or (), getattr(arguments, "event", None) or ()
    )
    return find_stores(
        arguments.stores or [Path(config.storage.dir, STORE_FILE_NAME)]
    ), record_filter
