"""Sums of trip segments: for each driver and day, each driver, and each vehicle."""

import datetime
import itertools
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar

from django.db.models import F, Q, Sum
from pydantic import BaseModel, Field

from drowsyd.protocol.events import COUNTED_TYPES
from drowsyd_depot.models import Account, Driver, TripSegment, Vehicle
from drowsyd_depot.statistics.totals import (
    SUM_COLUMNS,
    ReviewedTotals,
    build_aggregates,
    build_totals,
    sum_segments_by,
)
from drowsyd_depot.tables.base import DriverReference, Key, Row, Table, iterate_batches
from drowsyd_depot.tables.fields import Id, PeriodFilters, build_condition

_DEFAULT_PERIOD_S = 30 * 86400  # as on the pages Drivers and Vehicles
_SEGMENT_BATCH_SIZE = 2000  # about one day of a large fleet
# Each sum's expression for a single segment.
_SUMMANDS = {
    name: aggregate.get_source_expressions()[0]
    for name, aggregate in build_aggregates(excludes_false=True).items()
    if isinstance(aggregate, Sum)
}


class Figures(BaseModel):
    trips: int
    monitored_s: float
    blind_s: float
    standing_s: float
    alarms: int = Field(description="The sum of the real, false and unreviewed alarms.")
    real_alarms: int
    false_alarms: int
    unreviewed_alarms: int
    alarms_per_hour: float | None = Field(
        description="Alarms not reviewed as false, for each monitored hour. Null if unknown."
    )
    sleep: int
    drowsy: int
    distracted: int
    yawn: int
    fault: int


def _build_figures(totals: ReviewedTotals) -> Row:
    """`totals` must have been summed with excludes_false=True, as in the ranking of drivers."""
    rate = totals.alarm_rate
    return {name: round(getattr(totals, name), 1) for name in SUM_COLUMNS} | {
        "trips": totals.trips,
        "alarms": totals.alarms + totals.false_alarms,
        "unreviewed_alarms": totals.unreviewed_alarms,
        "alarms_per_hour": round(rate.value, 4) if rate.is_known else None,
        **{name: totals.events[name] for name in COUNTED_TYPES},
    }


def add_figures(rows: Sequence[Row], column: str, condition: Q) -> None:
    """Add the sums of the segments that match `condition` and whose `column` is the row's id."""
    segments = TripSegment.objects.filter(**{f"{column}__in": [row["id"] for row in rows]})
    totals_by_id = sum_segments_by(segments.filter(condition), column, excludes_false=True)
    for row in rows:
        row |= _build_figures(totals_by_id.get(row["id"], ReviewedTotals()))


class TotalsFilters(PeriodFilters):
    """The period selects the segments that are summed, and not the rows."""

    def to_condition(self) -> Q:
        return Q()

    def to_segment_condition(self) -> Q:
        end = self.until.timestamp() if self.until else time.time()
        return build_condition(
            start__gte=self.since or end - _DEFAULT_PERIOD_S, start__lt=self.until
        )


class DriverTotalsItem(Figures, DriverReference):
    pass


class DriverTotalsTable(Table):
    name = "driver-totals"
    description = "The figures of each driver over a period, by default 30 days"
    model, item_class, filters_class = Driver, DriverTotalsItem, TotalsFilters
    driver_column = "id"
    annotations: ClassVar = {
        "driver_id": F("id"),
        "driver_name": F("name"),
        "driver_external_id": F("external_id"),
    }

    def complete_rows(self, rows: list[Row], filters: TotalsFilters) -> None:
        add_figures(rows, "driver", filters.to_segment_condition())


class _VehicleReference(BaseModel):
    vehicle_id: int
    vehicle_name: str


class VehicleTotalsItem(Figures, _VehicleReference):
    pass


class VehicleTotalsTable(Table):
    name = "vehicle-totals"
    description = "The figures of each vehicle over a period, by default 30 days"
    model, item_class, filters_class = Vehicle, VehicleTotalsItem, TotalsFilters
    annotations: ClassVar = {"vehicle_id": F("id"), "vehicle_name": F("name")}

    def complete_rows(self, rows: list[Row], filters: TotalsFilters) -> None:
        add_figures(rows, "vehicle", filters.to_segment_condition())


class _DriverDay(DriverReference):
    date: datetime.date = Field(description="In the depot's time zone.")


class DriverDayItem(Figures, _DriverDay):
    pass


class DriverDayFilters(PeriodFilters):
    driver_id: Id | None = None

    def to_condition(self) -> Q:
        return build_condition(start__gte=self.since, start__lt=self.until, driver=self.driver_id)


def _compute_day_start(timestamp: float) -> float:
    return time.mktime((*time.localtime(timestamp)[:3], 0, 0, 0, 0, 0, -1))


def _sum_rows(segments: Sequence[Row]) -> ReviewedTotals:
    sums = {name: sum(row[name] for row in segments) for name in _SUMMANDS}
    return build_totals(sums | {"trip_count": len({row["trip"] for row in segments})})


class DriverDayTable(Table):
    """Days are grouped in Python, because SQL does not know the process's time zone."""

    name = "driver-days"
    description = "The figures of each driver on each day, the oldest first"
    model, item_class, filters_class = TripSegment, DriverDayItem, DriverDayFilters
    driver_column = "driver"

    def _iterate_rows(self, account: Account, condition: Q, after: Key | None) -> Iterator[Row]:
        segments = self.select_visible(account).filter(condition)
        segments = segments.values("id", "start", "driver", "trip", **_SUMMANDS)
        batches = iterate_batches(
            segments, ("start", "id"), after and (after[0], 0), _SEGMENT_BATCH_SIZE
        )
        for day_start, day_segments in itertools.groupby(
            itertools.chain.from_iterable(batches), lambda row: _compute_day_start(row["start"])
        ):
            segments_by_driver = defaultdict(list)
            for segment in day_segments:
                if segment["driver"] and (not after or (day_start, segment["driver"]) > after):
                    segments_by_driver[segment["driver"]].append(segment)
            for driver_id, driver_segments in sorted(segments_by_driver.items()):
                yield _build_figures(_sum_rows(driver_segments)) | {
                    "key": (day_start, driver_id),
                    "date": datetime.date.fromtimestamp(day_start),
                    "driver_id": driver_id,
                }

    def complete_rows(self, rows: list[Row], filters: Any) -> None:
        drivers = Driver.objects.in_bulk({row["driver_id"] for row in rows})
        for row in rows:
            driver = drivers.get(row["driver_id"], Driver())  # it may have just been erased
            row |= {"driver_name": driver.name, "driver_external_id": driver.external_id}

    def iterate_items(
        self, account: Account, filters: DriverDayFilters, after: Key | None, batch_size: int
    ) -> Iterator[tuple[Key, BaseModel]]:
        condition = filters.to_condition() & Q(driver__isnull=False)
        rows = self._iterate_rows(account, condition, after)
        for batch in itertools.batched(rows, batch_size, strict=False):
            items = self.build_items(list(batch), account, filters)
            yield from zip((row["key"] for row in batch), items, strict=True)
