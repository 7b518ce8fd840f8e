"""The totals and timeline of individual trips."""

from collections.abc import Sequence
from dataclasses import dataclass

from drowsyd.protocol.events import is_event_counted
from drowsyd.report.timeline import Timeline
from drowsyd_depot.models import CoveragePeriod, Event, Trip, TripSegment
from drowsyd_depot.statistics.totals import ReviewedTotals, sum_segments_by


@dataclass(frozen=True)
class TripSummary:
    """Has the attributes that the report's `trips` macro reads."""

    trip: Trip
    totals: ReviewedTotals
    timeline: Timeline

    @property
    def start(self) -> float:
        return self.trip.start

    @property
    def length_s(self) -> float:
        return self.trip.last_uptime_s - self.trip.first_uptime_s


def summarize_trips(trips: Sequence[Trip]) -> list[TripSummary]:
    totals_by_trip = sum_segments_by(TripSegment.objects.filter(trip__in=trips), "trip")
    timelines = {trip.id: Timeline(trip.first_uptime_s, trip.last_uptime_s) for trip in trips}
    for period in CoveragePeriod.objects.filter(trip__in=trips).values_list(
        "trip", "uptime_s", "monitored_s", "blind_s", "standing_s"
    ):
        timelines[period[0]].add_period(*period[1:])
    for event in Event.objects.filter(trip__in=trips).values_list(
        "trip_id", "uptime_s", "name", "silent", "silent_reason", "episode", named=True
    ):
        if is_event_counted(event.name, event.silent, event.silent_reason):
            timelines[event.trip_id].add_event(event.uptime_s, event.name, bool(event.episode))
    return [
        TripSummary(trip, totals_by_trip.get(trip.id, ReviewedTotals()), timelines[trip.id])
        for trip in trips
    ]
