"""Combines many stores, which may be copies of each other, into the summary of a fleet."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from drowsyd.protocol.errors import DrowsydError, print_error
from drowsyd.protocol.store_reader import RecordFilter
from drowsyd.report.statistics import (
    NO_RECORDS,
    UNDATED,
    AttentionReason,
    RankingRow,
    Totals,
    find_attention_reasons,
    rank_rows,
    sum_totals,
)
from drowsyd.report.store_aggregator import StoreAggregator, TripSummary

MAX_LISTED_TRIP_COUNT = 300  # more timelines would make the page too large to send by e-mail
_DUPLICATE_NAME = AttentionReason(4, "note", "Another unit has the same name")
_TRIP_WITH_ALARM_RANK = 1.5  # one alarm flags a trip: below a high rate, above unmonitored time


@dataclass
class FleetSummary:
    totals: Totals
    vehicles: list[RankingRow]  # the most urgent first
    trips: list[TripSummary]  # the most urgent first; MAX_LISTED_TRIP_COUNT have a timeline
    hours: list[Totals]  # by local hour of the day
    unreadable: list[str]  # an error message for each store that was skipped


@dataclass
class _Device:
    """Stores with the same vehicle name belong to one device if they share a trip."""

    store_paths: list[Path]
    trip_ids: set[str]


def _group_by_device(stores: Sequence[StoreAggregator]) -> dict[str, list[_Device]]:
    devices: dict[str, list[_Device]] = defaultdict(list)
    for store in stores:
        for vehicle, trip_ids in store.all_trip_ids.items():
            device = _Device([store.path], set(trip_ids))
            for match in [other for other in devices[vehicle] if other.trip_ids & trip_ids]:
                devices[vehicle].remove(match)
                device = _Device(
                    match.store_paths + device.store_paths, match.trip_ids | device.trip_ids
                )
            devices[vehicle].append(device)
    return devices


def _build_vehicle_rows(
    stores: Sequence[StoreAggregator], trips: dict[str, TripSummary], record_filter: RecordFilter
) -> list[RankingRow]:
    rows = []
    for vehicle, devices in _group_by_device(stores).items():
        for device in devices:
            device_trips = [trips[trip_id] for trip_id in device.trip_ids if trip_id in trips]
            row = RankingRow(vehicle, sum_totals(trip.totals for trip in device_trips))
            if not device_trips:
                row.attention_reasons.append(NO_RECORDS)
            if not all(trip.is_dated for trip in device_trips):
                row.attention_reasons.append(UNDATED)
            if len(devices) > 1:
                row.attention_reasons.append(_DUPLICATE_NAME)
                row.note = str(device.store_paths[-1])
            rows.append(row)
    if not record_filter.vehicles:  # an empty store has no vehicle name to match
        empty_stores = (store for store in stores if not store.all_trip_ids)
        rows += [RankingRow(str(store.path), Totals(), [NO_RECORDS]) for store in empty_stores]
    return rows


def _get_urgency_key(trip: TripSummary) -> tuple:
    rank = trip.attention_reasons[0].rank if trip.attention_reasons else math.inf
    if trip.totals.alarms:
        rank = min(rank, _TRIP_WITH_ALARM_RANK)
    return rank, -trip.totals.alarms, -trip.start


def _select_longest_copies(stores: Sequence[StoreAggregator]) -> dict[str, TripSummary]:
    trips: dict[str, TripSummary] = {}
    for store in stores:
        for trip in store.trips.values():
            other = trips.setdefault(trip.id, trip)
            if (trip.span.last_s, trip.totals.alarms) > (other.span.last_s, other.totals.alarms):
                trips[trip.id] = trip
    return trips


def summarize_stores(paths: Sequence[Path], record_filter: RecordFilter) -> FleetSummary:
    """Count each trip once. Report and skip an unreadable store, unless all are unreadable."""
    stores, errors = [], []
    for path in paths:
        try:
            stores.append(StoreAggregator(path, record_filter))
        except DrowsydError as error:
            errors.append(error)
    if not stores:
        raise errors[0]
    for store_error in errors:
        print_error(store_error)

    trips_by_id = _select_longest_copies(stores)
    fleet_totals = sum_totals(trip.totals for trip in trips_by_id.values())
    for trip in trips_by_id.values():
        trip.attention_reasons = find_attention_reasons(trip.totals, fleet_totals)
    trips = sorted(trips_by_id.values(), key=_get_urgency_key)
    listed_ids = {trip.id for trip in trips[:MAX_LISTED_TRIP_COUNT]}

    hourly_totals = [Totals() for _ in range(24)]
    for store in stores:
        if store_trips := [trip for trip in store.trips.values() if trips_by_id[trip.id] is trip]:
            for hour, totals in enumerate(store.load_details(store_trips, listed_ids)):
                hourly_totals[hour].add(totals)
    vehicles = rank_rows(_build_vehicle_rows(stores, trips_by_id, record_filter), fleet_totals)
    return FleetSummary(fleet_totals, vehicles, trips, hourly_totals, list(map(str, errors)))
