"""Assigns wall-clock times to trips, including those recorded while the clock was not set."""

import enum
import math
import sqlite3
from collections import defaultdict
from dataclasses import dataclass
from typing import TypeVar

from msgspec.structs import replace

from drowsyd.protocol.records import CoverageRecord, EventRecord

MAX_CLOCK_DRIFT_S = 10.0  # a clock counts as set only while it stays this close to its reference
_ARRIVAL_TOLERANCE_S = 120  # an unset clock this close to a message's arrival time is correct
_MAX_CLOCK_LEAD_S = 86400  # a set clock this far ahead of a message's arrival time is wrong
_MIN_PLAUSIBLE_TIME = 1_700_000_000  # before drowsyd existed; an earlier time is an unset clock
_TRIP_QUERY = (
    "SELECT trip, max(CASE WHEN clock_set THEN time - uptime_s END), max(time - uptime_s), "
    "min(uptime_s), max(uptime_s) FROM {table} GROUP BY trip ORDER BY min(rowid)"
)
_TripRecord = TypeVar("_TripRecord", EventRecord, CoverageRecord)


class DatingSource(enum.IntEnum):
    """The basis of a trip's boot time, in ascending order of reliability. The depot stores it."""

    UNKNOWN = 0  # the clock was not set, and the records were read after the trip
    BY_ARRIVAL = 1  # the clock was not set, but messages arrived during the trip
    BY_CLOCK = 2


@dataclass
class TripTimeSpan:
    """The wall-clock time at uptime 0 (`boot_time`), and the range of uptimes in a trip."""

    source: int = DatingSource.UNKNOWN
    boot_time: float = math.inf
    first_s: float = math.inf
    last_s: float = -math.inf

    def update_estimate(self, source: int, boot_time: float) -> None:
        """Keep the first estimate by a set clock, or else the earliest, as delays are positive."""
        if self.source != DatingSource.BY_CLOCK:
            is_exact = source == DatingSource.BY_CLOCK
            self.boot_time = boot_time if is_exact else min(self.boot_time, boot_time)
            self.source = max(self.source, source)

    def extend_range(self, first_s: float, last_s: float) -> None:
        self.first_s, self.last_s = min(self.first_s, first_s), max(self.last_s, last_s)

    def add_record(self, record: _TripRecord, now: float, is_live: bool) -> _TripRecord:
        """Update the span from `record`, and return it with an uptime consistent with `boot_time`.

        `now` is the arrival time. `is_live` is false for a record imported from a store.
        """
        duration_s = record.duration_s if isinstance(record, CoverageRecord) else 0
        device_estimate = record.time - record.uptime_s
        arrival_estimate = now - record.uptime_s - duration_s
        lead_s = device_estimate - arrival_estimate
        if record.clock_set and not (is_live and lead_s > _MAX_CLOCK_LEAD_S):
            self.update_estimate(DatingSource.BY_CLOCK, device_estimate)
            # The uptime does not advance while a board is suspended.
            if abs(device_estimate - self.boot_time) > MAX_CLOCK_DRIFT_S:
                record = replace(record, uptime_s=round(record.time - self.boot_time, 3))
        elif is_live and abs(lead_s) < _ARRIVAL_TOLERANCE_S:
            self.update_estimate(DatingSource.BY_ARRIVAL, device_estimate)
        elif not is_live and _MIN_PLAUSIBLE_TIME < device_estimate < arrival_estimate:
            self.update_estimate(DatingSource.UNKNOWN, device_estimate)
        else:
            self.update_estimate(DatingSource.UNKNOWN, arrival_estimate)
        self.extend_range(record.uptime_s, record.uptime_s + duration_s)
        return record


class TripTimeIndex:
    """Dates the trips of one store. A clock that is set at any time in a trip dates all of it.

    An undated trip is bounded by the dated trips that were written before and after it.
    """

    def __init__(self, connection: sqlite3.Connection) -> None:
        tables = [
            connection.execute(_TRIP_QUERY.format(table=table)).fetchall()
            for table in ("periods", "events")
        ]
        self._spans: dict[str, TripTimeSpan] = defaultdict(TripTimeSpan)
        for rows in tables:
            for trip_id, set_boot_time, device_boot_time, _, _ in rows:
                if set_boot_time is None:
                    self._spans[trip_id].update_estimate(DatingSource.UNKNOWN, device_boot_time)
                else:
                    self._spans[trip_id].update_estimate(DatingSource.BY_CLOCK, set_boot_time)
        self._min_times: dict[str, float] = defaultdict(lambda: -math.inf)
        self._max_times: dict[str, float] = defaultdict(lambda: math.inf)
        for rows in tables:
            min_time, max_time = -math.inf, math.inf
            for trip_id, *_, last_s in rows:
                if self._is_dated(trip_id):
                    min_time = self._spans[trip_id].boot_time + last_s
                self._min_times[trip_id] = max(self._min_times[trip_id], min_time)
            for trip_id, *_, first_s, _ in reversed(rows):
                if self._is_dated(trip_id):
                    max_time = self._spans[trip_id].boot_time + first_s
                self._max_times[trip_id] = min(self._max_times[trip_id], max_time)

    def _is_dated(self, trip_id: str) -> bool:
        return self._spans[trip_id].source == DatingSource.BY_CLOCK

    def create_span(self, trip_id: str) -> TripTimeSpan:
        """Return a span with the boot time of `trip_id` and an empty range of uptimes."""
        return TripTimeSpan(self._spans[trip_id].source, self._spans[trip_id].boot_time)

    def may_be_within(self, trip_id: str, uptime_s: float, since: float, until: float) -> bool:
        """Return whether a record can lie in the time range from `since` to `until`."""
        if self._is_dated(trip_id):
            return since <= self._spans[trip_id].boot_time + uptime_s < until
        return self._max_times[trip_id] >= since and self._min_times[trip_id] < until
