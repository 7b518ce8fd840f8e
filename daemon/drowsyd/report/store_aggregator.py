"""Aggregates one store by trip and by hour. SQLite does the counting, to bound memory use."""

import sqlite3
import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from drowsyd.protocol.dating import DatingSource, TripTimeIndex, TripTimeSpan
from drowsyd.protocol.events import WARNING_TYPES, is_event_counted
from drowsyd.protocol.records import parse_silent_reason
from drowsyd.protocol.store_reader import RecordFilter, query_store
from drowsyd.report.statistics import (
    SUSTAINED_INTERVAL_S,
    UNMONITORED_EVENTS,
    AttentionReason,
    Totals,
)
from drowsyd.report.timeline import Timeline

_QUARTER_HOUR_S = 900  # every UTC offset is a multiple of this
# The first operand avoids a Python call for each audible event.
_IS_COUNTED = "(NOT silent OR is_silent_event_counted(event, details))"
_JOIN_SELECTED = "CROSS JOIN selected_trips ON trip_id = trip"


@dataclass
class TripSummary:
    id: str
    vehicle: str
    span: TripTimeSpan
    totals: Totals = field(default_factory=lambda: Totals(trips=1))
    attention_reasons: list[AttentionReason] = field(default_factory=list)
    timeline: Timeline | None = None

    @property
    def is_dated(self) -> bool:
        return self.span.source == DatingSource.BY_CLOCK

    @property
    def start(self) -> float:
        return self.span.boot_time + self.span.first_s

    @property
    def length_s(self) -> float:
        return self.span.last_s - self.span.first_s

    @property
    def needs_attention(self) -> bool:
        return bool(self.totals.alarms or self.attention_reasons)


def _is_silent_event_counted(name: str, details: str) -> bool:
    return is_event_counted(name, silent=True, silent_reason=parse_silent_reason(details))


class StoreAggregator:
    """`trips` has the totals of the records at `path` that `record_filter` selects."""

    def __init__(self, path: Path, record_filter: RecordFilter) -> None:
        self.path, self._filter = path, record_filter
        query_store(path, self._aggregate_trips)

    def _select_rows(self, connection: sqlite3.Connection, query: str) -> sqlite3.Cursor:
        """Execute `query` with the filter's condition substituted for {where}."""
        connection.create_function("is_silent_event_counted", 2, _is_silent_event_counted)
        where, parameters = self._filter.build_where_clause(connection, self._time_index)
        return connection.execute(query.format(where=where), parameters)

    def _extend_trip(self, trip_id: str, vehicle: str, first_s: float, last_s: float) -> Totals:
        if trip_id not in self.trips:
            span = self._time_index.create_span(trip_id)
            self.trips[trip_id] = TripSummary(trip_id, vehicle, span)
        self.trips[trip_id].span.extend_range(first_s, last_s)
        return self.trips[trip_id].totals

    def _aggregate_trips(self, connection: sqlite3.Connection) -> None:
        self._time_index = TripTimeIndex(connection)
        self.trips: dict[str, TripSummary] = {}
        # By vehicle, including the trips outside the filter's time range.
        self.all_trip_ids: dict[str, set[str]] = defaultdict(set)
        vehicle_filter = RecordFilter(vehicles=self._filter.vehicles)
        where, parameters = vehicle_filter.build_where_clause(connection)
        for table in ("events", "periods"):
            query = f"SELECT DISTINCT vehicle, trip FROM {table} WHERE {where}"
            for vehicle, trip_id in connection.execute(query, parameters):
                self.all_trip_ids[vehicle].add(trip_id)
        for monitored_s, blind_s, standing_s, *trip in self._select_rows(
            connection,
            "SELECT total(monitored_s), total(blind_s), total(standing_s), trip, vehicle, "
            "min(uptime_s), max(uptime_s + monitored_s + blind_s + standing_s) "
            "FROM periods WHERE {where} "
            f"GROUP BY trip, CAST(uptime_s / {SUSTAINED_INTERVAL_S} AS INTEGER)",
        ):
            totals = self._extend_trip(*trip)
            totals.add_coverage(monitored_s, blind_s, standing_s)
            totals.add_interval(monitored_s, blind_s)
        timed_trip_ids = set(self.trips)
        for event, count, *trip in self._select_rows(
            connection,
            f"SELECT event, sum({_IS_COUNTED}), trip, vehicle, min(uptime_s), max(uptime_s) "
            "FROM events WHERE {where} GROUP BY trip, event",
        ):
            totals = self._extend_trip(*trip)
            if count:
                totals.events[event] += count
        for trip_id, is_trial, count in self._select_rows(
            connection,
            "SELECT trip, trial, count(DISTINCT episode) FROM events "
            f"WHERE episode IS NOT NULL AND {_IS_COUNTED} AND {{where}} GROUP BY trip, trial",
        ):
            self.trips[trip_id].totals.add_alarms(count, is_trial, trip_id in timed_trip_ids)
        if any(trip.totals.sustained_blind_s for trip in self.trips.values()):
            self._aggregate_unmonitored_events(connection)

    def _aggregate_unmonitored_events(self, connection: sqlite3.Connection) -> None:
        for trip_id, *event in self._select_rows(
            connection,
            "SELECT trip, event, details, duration_s FROM events "
            f"WHERE event IN {UNMONITORED_EVENTS} AND {_IS_COUNTED} AND {{where}}",
        ):
            if (totals := self.trips[trip_id].totals).sustained_blind_s:
                totals.add_unmonitored_event(*event)

    def load_details(self, trips: Sequence[TripSummary], listed_ids: set[str]) -> list[Totals]:
        """Set the timeline of the `trips` in `listed_ids`. Return the totals by local hour."""

        def run_queries(connection: sqlite3.Connection) -> list[Totals]:
            connection.execute(
                "CREATE TEMP TABLE selected_trips (trip_id TEXT UNIQUE, boot_time, is_listed)"
            )
            for trip in trips:
                has_hours = trip.is_dated and not trip.totals.untimed_alarms
                row = trip.id, trip.span.boot_time if has_hours else None, trip.id in listed_ids
                connection.execute("INSERT INTO selected_trips VALUES (?, ?, ?)", row)
            if listed_trips := [trip for trip in trips if trip.id in listed_ids]:
                self._build_timelines(connection, listed_trips)
            return self._aggregate_hours(connection)

        return query_store(self.path, run_queries)

    def _aggregate_hours(self, connection: sqlite3.Connection) -> list[Totals]:
        hourly_totals = [Totals() for _ in range(24)]

        def get_totals(quarter_index: int) -> Totals:
            return hourly_totals[time.localtime(quarter_index * _QUARTER_HOUR_S).tm_hour]

        quarter = f"CAST((boot_time + uptime_s) / {_QUARTER_HOUR_S} AS INTEGER)"
        dated = f"{_JOIN_SELECTED} WHERE boot_time IS NOT NULL AND {{where}}"
        for quarter_index, monitored_s, blind_s in self._select_rows(
            connection,
            f"SELECT {quarter}, total(monitored_s), total(blind_s) FROM periods {dated} GROUP BY 1",
        ):
            get_totals(quarter_index).add_coverage(monitored_s, blind_s, standing_s=0)
        for (quarter_index,) in self._select_rows(
            connection,
            f"SELECT min({quarter}) FROM events {dated} AND episode IS NOT NULL "
            f"AND {_IS_COUNTED} GROUP BY episode",
        ):
            get_totals(quarter_index).add_alarms(1)
        warning_list = ", ".join(f"'{name}'" for name in WARNING_TYPES)
        for quarter_index, event, count in self._select_rows(
            connection,
            f"SELECT {quarter}, event, count(*) FROM events {dated} AND event IN ({warning_list}) "
            f"AND {_IS_COUNTED} GROUP BY 1, 2",
        ):
            get_totals(quarter_index).events[event] += count
        return hourly_totals

    def _build_timelines(
        self, connection: sqlite3.Connection, trips: Sequence[TripSummary]
    ) -> None:
        timelines = {}
        for trip in trips:
            trip.timeline = timelines[trip.id] = Timeline(trip.span.first_s, trip.span.last_s)
        listed = f"{_JOIN_SELECTED} WHERE is_listed AND {{where}}"
        query = f"SELECT trip, uptime_s, monitored_s, blind_s, standing_s FROM periods {listed}"
        for trip_id, *period in self._select_rows(connection, query):
            timelines[trip_id].add_period(*period)
        query = f"SELECT trip, uptime_s, event, episode FROM events {listed} AND {_IS_COUNTED}"
        for trip_id, uptime_s, event, episode_id in self._select_rows(connection, query):
            timelines[trip_id].add_event(uptime_s, event, is_alarm=bool(episode_id))
