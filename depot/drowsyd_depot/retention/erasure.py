"""Selects and deletes the records within a shift."""

from typing import NamedTuple

from django.db.models import Q, QuerySet

from drowsyd_depot.models import ClipPart, CoveragePeriod, Episode, Event, Shift, Trace, Trip


class ShiftRecords(NamedTuple):
    episodes: QuerySet[Episode]
    events: QuerySet[Event]  # includes those of an episode that continues after the shift
    periods: QuerySet[CoveragePeriod]


def select_shift_records(trip: Trip, shift: Shift) -> ShiftRecords:
    """Return the records of `trip` that fall within `shift`."""
    in_shift = Q(uptime_s__gte=shift.start - trip.boot_time)
    if shift.end is not None:
        in_shift &= Q(uptime_s__lt=shift.end - trip.boot_time)
    episodes = trip.episodes.filter(in_shift)
    events = trip.events.filter(in_shift | Q(episode__in=episodes.values("uid")))
    return ShiftRecords(episodes, events, trip.periods.filter(in_shift))


def delete_episodes(episodes: QuerySet[Episode]) -> None:
    """Delete `episodes` with their traces and clips, which no foreign key cascades to."""
    for vehicle_id in set(episodes.values_list("vehicle", flat=True)):
        uids = episodes.filter(vehicle=vehicle_id).values("uid")
        for model in (Trace, ClipPart):
            model.objects.filter(vehicle=vehicle_id, episode__in=uids).delete()
    episodes.delete()


def delete_shift_records(trip: Trip, shift: Shift) -> None:
    """Delete the records of `trip` that fall within the erased `shift`."""
    assert shift.end is not None  # erasure closes an open shift
    records = select_shift_records(trip, shift)
    records.events.delete()  # first, because the query refers to the episodes
    delete_episodes(records.episodes)
    records.periods.delete()
