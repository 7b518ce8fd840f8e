"""Trips and their events."""

import json
from collections import defaultdict
from typing import Any, ClassVar

from django.db.models import BooleanField, ExpressionWrapper, F, Q
from pydantic import BaseModel, Field

from drowsyd.protocol.dating import DatingSource
from drowsyd_depot.models import Event, Trip, TripSegment
from drowsyd_depot.tables.base import VEHICLE_COLUMNS, Row, Table
from drowsyd_depot.tables.fields import Id, PeriodFilters, Time, build_condition
from drowsyd_depot.tables.figures import Figures, add_figures

IS_DATED_DESCRIPTION = "If false, the device's clock was never set, and the times are a guess."


def build_is_dated(dating_source_column: str) -> ExpressionWrapper:
    return ExpressionWrapper(~Q(**{dating_source_column: DatingSource.UNKNOWN}), BooleanField())


class _TripFields(BaseModel):
    id: int
    uid: str
    vehicle_id: int
    vehicle_name: str
    start: Time
    end: Time
    is_dated: bool = Field(description=IS_DATED_DESCRIPTION)
    driver_ids: list[int]


class TripItem(Figures, _TripFields):
    pass


class TripFilters(PeriodFilters):
    """Selects the trips that overlap the period."""

    vehicle_id: Id | None = None

    def to_condition(self) -> Q:
        return build_condition(end__gte=self.since, start__lt=self.until, vehicle=self.vehicle_id)


class TripTable(Table):
    name = "trips"
    description = "Trips with their figures, the latest first"
    model, item_class, filters_class = Trip, TripItem, TripFilters
    ordering = ("-end", "-id")
    annotations: ClassVar = {**VEHICLE_COLUMNS, "is_dated": build_is_dated("dating_source")}

    def complete_rows(self, rows: list[Row], filters: Any) -> None:
        add_figures(rows, "trip", Q())
        driver_ids_by_trip = defaultdict(set)
        segments = TripSegment.objects.filter(trip__in=[row["id"] for row in rows])
        for trip_id, driver_id in segments.values_list("trip", "driver"):
            driver_ids_by_trip[trip_id].add(driver_id)
        for row in rows:
            row["driver_ids"] = sorted(driver_ids_by_trip[row["id"]] - {None})


class EventItem(BaseModel):
    id: int
    uid: str
    time: Time
    vehicle_id: int
    vehicle_name: str
    trip_id: int
    event: str
    episode_uid: str | None
    ended: bool
    duration_s: float | None
    silent: bool
    silent_reason: str | None
    trial: bool
    speed_kmh: float | None
    latitude: float | None
    longitude: float | None
    settings: str
    model: str
    details: dict[str, Any]


class EventFilters(TripFilters):
    """Selects all events of the trips that overlap the period."""

    trip_id: Id | None = None

    def to_condition(self) -> Q:
        return build_condition(
            trip__end__gte=self.since or 0,  # without a bound, SQLite sorts the whole table
            trip__start__lt=self.until,
            trip__vehicle=self.vehicle_id,
            trip=self.trip_id,
        )


class EventTable(Table):
    name = "events"
    description = "All events that devices sent, those of the latest trip first"
    model, item_class, filters_class = Event, EventItem, EventFilters
    ordering = ("-trip_end", "-id")  # events have no time index of their own
    annotations: ClassVar = {
        "trip_end": F("trip__end"),
        "time": F("trip__boot_time") + F("uptime_s"),
        "vehicle_id": F("trip__vehicle"),
        "vehicle_name": F("trip__vehicle__name"),
        "event": F("name"),
        "episode_uid": F("episode"),
    }

    def complete_rows(self, rows: list[Row], filters: Any) -> None:
        for row in rows:
            row["details"] = json.loads(row["details"])
