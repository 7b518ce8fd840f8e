"""Recomputes the TripSegment rows of stale trips.

Segments are always rebuilt from the trip's periods and events. So nothing is counted twice, and a
late roster, verdict or clock correction updates all statistics.
"""

import math
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from django.db import transaction
from django.db.models import F, Q, QuerySet

from drowsyd.protocol.dating import DatingSource
from drowsyd.protocol.events import COUNTED_TYPES, is_event_counted
from drowsyd.report.statistics import SUSTAINED_INTERVAL_S, Totals
from drowsyd_depot.database.locks import lock_vehicles
from drowsyd_depot.models import (
    CoveragePeriod,
    Episode,
    Event,
    Shift,
    StateEntry,
    Trip,
    TripSegment,
)
from drowsyd_depot.retention.erasure import delete_shift_records
from drowsyd_depot.statistics.totals import (
    DAY_HOUR_COUNT,
    HOURLY_DTYPE,
    HOURLY_SHAPE,
    SHIFT_HOUR_COUNT,
    SUM_COLUMNS,
    ReviewedTotals,
)

# A longer shift is a vehicle assignment, whose start is not the start of a working day.
MAX_WORKING_SHIFT_S = 86400
_TRIP_BATCH_SIZE = 50  # each batch blocks ingestion
_TIME_ZONE_KEY, _FORMAT_KEY = "time_zone", "segment_format"


def mark_trips_stale(trips: QuerySet[Trip]) -> None:
    trips.filter(stale_since=None).update(stale_since=time.time())


def get_overlapping_trips(vehicle_id: int, start: float, end: float | None) -> QuerySet[Trip]:
    trips = Trip.objects.filter(vehicle=vehicle_id, end__gte=start)
    return trips if end is None else trips.filter(start__lt=end)


@transaction.atomic
def invalidate_outdated_segments() -> None:
    """Mark the trips stale whose segments are from another time zone or an earlier release."""
    time_zone = [time.timezone, time.altzone, *time.tzname]
    if StateEntry.get_value(_TIME_ZONE_KEY) != time_zone:  # segments have totals by local hour
        mark_trips_stale(Trip.objects.all())
        StateEntry.set_value(_TIME_ZONE_KEY, time_zone)
    if not StateEntry.get_value(_FORMAT_KEY):
        # Release 0.4.1 has no sustained_blind_s, and its hourly totals include false alarms.
        is_affected = Q(false_alarms__gt=0) | Q(blind_s__gte=SUSTAINED_INTERVAL_S / 2)
        segments = TripSegment.objects.filter(is_affected)
        mark_trips_stale(Trip.objects.filter(id__in=segments.values("trip")))
        StateEntry.set_value(_FORMAT_KEY, 2)


@dataclass
class _Accumulator:
    start: float = math.inf
    totals: ReviewedTotals = field(default_factory=ReviewedTotals)
    hourly_totals: np.ndarray = field(default_factory=lambda: np.zeros(HOURLY_SHAPE, HOURLY_DTYPE))


class _SegmentBuilder:
    """Builds the segments of one trip."""

    def __init__(self, trip: Trip, shifts: Sequence[Shift], default_model: str) -> None:
        self._trip, self._is_dated = trip, trip.dating_source != DatingSource.UNKNOWN
        self._shifts = shifts if self._is_dated else ()  # an undated trip has no driver
        self._default_model = default_model  # the periods of release 0.3.0 have no model
        self._accumulators: dict[tuple, _Accumulator] = defaultdict(_Accumulator)

    def find_shift(self, uptime_s: float) -> Shift | None:
        timestamp = self._trip.boot_time + uptime_s
        for shift in self._shifts:
            if shift.start <= timestamp < (shift.end or math.inf):
                return shift
        return None

    def add_row(self, row: Any, monitored_s: float = 0, alarm_count: int = 0) -> ReviewedTotals:
        """Assign a period, event or episode to its segment, and return that segment's totals.

        `monitored_s` and `alarm_count` are added to the hourly totals only.
        """
        shift, timestamp = self.find_shift(row.uptime_s), self._trip.boot_time + row.uptime_s
        key = shift and shift.driver_id, row.settings, row.model or self._default_model, row.trial
        accumulator = self._accumulators[key]
        accumulator.start = min(accumulator.start, timestamp)
        if (monitored_s or alarm_count) and self._is_dated:
            work_start = self._trip.start
            if shift and shift.end and shift.end - shift.start <= MAX_WORKING_SHIFT_S:
                work_start = shift.start
            shift_hour = min(max(int((timestamp - work_start) / 3600), 0), SHIFT_HOUR_COUNT - 1)
            row_index = 1 if alarm_count else 0
            for column in (time.localtime(timestamp).tm_hour, DAY_HOUR_COUNT + shift_hour):
                accumulator.hourly_totals[row_index, column] += alarm_count or monitored_s
        return accumulator.totals

    def build_segments(self) -> Iterator[TripSegment]:
        for (driver_id, settings, model, trial), accumulator in self._accumulators.items():
            yield TripSegment(
                trip_id=self._trip.id,
                vehicle_id=self._trip.vehicle_id,
                driver_id=driver_id,
                settings=settings,
                model=model,
                trial=trial,
                start=accumulator.start,
                hourly_totals=accumulator.hourly_totals.tobytes(),
                **{name: getattr(accumulator.totals, name) for name in SUM_COLUMNS},
                **accumulator.totals.events,
            )


def _load_rows_by_trip(
    model: type[CoveragePeriod | Event | Episode], trips: Sequence[Trip], *columns: str
) -> dict[int, list]:
    columns = "trip_id", "uptime_s", "settings", "model", "trial", *columns
    rows_by_trip = defaultdict(list)
    for row in model.objects.filter(trip__in=trips).values_list(*columns, named=True):
        rows_by_trip[row[0]].append(row)
    return rows_by_trip


def _update_episode_drivers_and_times(
    builder: _SegmentBuilder, trip: Trip, episodes: Sequence[Any]
) -> None:
    outdated_ids_by_driver = defaultdict(list)
    for episode in episodes:
        shift = builder.find_shift(episode.uptime_s)
        driver_id = shift.driver_id if shift else None
        time_error_s = abs(trip.boot_time + episode.uptime_s - episode.time)
        if driver_id != episode.driver_id or time_error_s > 1:
            outdated_ids_by_driver[driver_id].append(episode.id)
    for driver_id, episode_ids in outdated_ids_by_driver.items():
        Episode.objects.filter(id__in=episode_ids).update(
            driver=driver_id, time=F("uptime_s") + trip.boot_time
        )


def _add_periods(builder: _SegmentBuilder, periods: Sequence[Any]) -> None:
    intervals: dict[tuple[int, float], tuple[ReviewedTotals, Totals]] = {}
    for period in periods:
        totals = builder.add_row(period, monitored_s=period.monitored_s)
        totals.add_coverage(period.monitored_s, period.blind_s, period.standing_s)
        if (key := (id(totals), period.uptime_s // SUSTAINED_INTERVAL_S)) not in intervals:
            intervals[key] = totals, Totals()
        intervals[key][1].add_coverage(period.monitored_s, period.blind_s, 0)
    for totals, interval in intervals.values():
        totals.add_interval(interval.monitored_s, interval.blind_s)


def _add_records(
    builder: _SegmentBuilder, periods: Sequence[Any], events: Sequence[Any], episodes: Sequence[Any]
) -> None:
    _add_periods(builder, periods)
    # An alarm with the verdict "false" is not evidence of sleep, so its events are not counted.
    false_uids = {episode.uid for episode in episodes if episode.verdict == "false"}
    for event in events:
        totals = builder.add_row(event)
        if (
            event.name in COUNTED_TYPES
            and is_event_counted(event.name, event.silent, event.silent_reason)
            and event.episode not in false_uids
        ):
            totals.events[event.name] += 1
    is_timed = bool(periods)
    for episode in episodes:
        if not episode.silent:
            totals = builder.add_row(episode, alarm_count=is_timed and episode.verdict != "false")
            totals.add_alarms(1, is_trial=episode.trial, is_timed=is_timed)
            totals.false_alarms += episode.verdict == "false"
            totals.real_alarms += episode.verdict == "real"
            totals.uncoached_alarms += episode.verdict == "real" and not episode.coached


def _compute_segments(
    trips: Sequence[Trip], shifts_by_trip: dict[int, list[Shift]]
) -> Iterator[TripSegment]:
    periods = _load_rows_by_trip(CoveragePeriod, trips, "monitored_s", "blind_s", "standing_s")
    events = _load_rows_by_trip(Event, trips, "name", "silent", "silent_reason", "episode")
    episodes = _load_rows_by_trip(
        Episode, trips, "id", "uid", "time", "driver_id", "silent", "verdict", "coached"
    )
    for trip in trips:
        default_model = next((event.model for event in events[trip.id]), "")
        builder = _SegmentBuilder(trip, shifts_by_trip[trip.id], default_model)
        _add_records(builder, periods[trip.id], events[trip.id], episodes[trip.id])
        _update_episode_drivers_and_times(builder, trip, episodes[trip.id])
        yield from builder.build_segments()


def _load_shifts_by_trip(trips: Sequence[Trip]) -> dict[int, list[Shift]]:
    overlaps_any_trip = Q()
    for trip in trips:
        ends_after_start = Q(end=None) | Q(end__gt=trip.start)
        overlaps_any_trip |= Q(ends_after_start, vehicle=trip.vehicle_id, start__lte=trip.end)
    shifts = list(Shift.objects.filter(overlaps_any_trip))
    return {
        trip.id: [
            shift
            for shift in shifts
            if shift.vehicle_id == trip.vehicle_id
            and shift.start <= trip.end
            and (shift.end or math.inf) > trip.start
        ]
        for trip in trips
    }


@transaction.atomic
def recompute_trips(trip_ids: Sequence[int]) -> None:
    queryset = Trip.objects.filter(id__in=trip_ids)
    lock_vehicles(id__in=list(queryset.values_list("vehicle", flat=True)))
    if not (trips := list(queryset)):
        return
    shifts_by_trip = _load_shifts_by_trip(trips)
    for trip in trips:
        for shift in shifts_by_trip[trip.id]:
            if shift.driver_id is None:
                delete_shift_records(trip, shift)
    TripSegment.objects.filter(trip__in=trips).delete()
    TripSegment.objects.bulk_create(_compute_segments(trips, shifts_by_trip))
    queryset.update(stale_since=None)
    queryset.filter(segments=None).delete()  # all of the trip's records were erased


def recompute_stale_trips(min_age_s: float = 0) -> bool:
    """Recompute one batch of the trips stale for `min_age_s`. Return whether more may remain."""
    trips = Trip.objects.filter(stale_since__lte=time.time() - min_age_s).order_by("stale_since")
    if trip_ids := list(trips.values_list("id", flat=True)[:_TRIP_BATCH_SIZE]):
        recompute_trips(trip_ids)
    return len(trip_ids) == _TRIP_BATCH_SIZE


def recompute_all_stale_trips() -> None:
    while recompute_stale_trips():
        pass
