"""Aggregates trip segments."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from django.db import connection
from django.db.models import Aggregate, Count, F, QuerySet, Sum
from django.db.models.functions import Least

from drowsyd.protocol.events import COUNTED_TYPES
from drowsyd.report.statistics import UNMONITORED_EVENTS, Proportion, Rate, Totals
from drowsyd_depot.models import TripSegment

# TripSegment.hourly_totals is an array of this shape and dtype. Row 0 is monitored seconds and
# row 1 is the alarms without the verdict "false". The columns are the hours of the day, then the
# hours since the shift's start. The last column includes all later hours.
DAY_HOUR_COUNT, SHIFT_HOUR_COUNT = 24, 13
HOURLY_SHAPE, HOURLY_DTYPE = (2, DAY_HOUR_COUNT + SHIFT_HOUR_COUNT), "<f4"
# One trip cannot show its own variation. With 1, chance flags 7% of simulated equal drivers.
_SINGLE_TRIP_DISPERSION = 2


@dataclass
class ReviewedTotals(Totals):
    """The report's totals, with the counts of verdicts and the variation between trips."""

    real_alarms: int = 0
    false_alarms: int = 0
    uncoached_alarms: int = 0  # a subset of real_alarms
    unreviewed_alarms: int = 0
    # Sums over segments of the products of the rate's alarm count and monitored seconds.
    alarms_squared: float = 0
    alarms_by_seconds: float = 0
    seconds_squared: float = 0

    @property
    def false_proportion(self) -> Proportion | None:
        reviewed_count = self.real_alarms + self.false_alarms
        return Proportion(self.false_alarms, reviewed_count) if reviewed_count else None

    @property
    def alarm_rate(self) -> Rate:
        """Its interval is wider if the alarms are concentrated in a few of the trips."""
        count, hours = self.alarms - self.untimed_alarms, self.monitored_s / 3600
        if not (count and hours):
            return Rate(count, hours)
        if self.trips == 1:
            return Rate(count, hours, min(count, _SINGLE_TRIP_DISPERSION))
        variance = estimate_count_variance(
            self.trips,
            count / self.monitored_s,
            (self.alarms_squared, self.alarms_by_seconds, self.seconds_squared),
        )
        return Rate(count, hours, max(variance / count, 1))


def estimate_count_variance(trip_count: Any, rate: Any, product_sums: Sequence[Any]) -> Any:
    """Estimate the variance of a total count from the residuals of its trips, given their `rate`.

    `product_sums` are the sums of count², count * exposure and exposure². `trip_count` must exceed
    1. The arguments are numbers, or arrays with one item for each group of trips.
    """
    residual_sum = product_sums[0] - 2 * rate * product_sums[1] + rate**2 * product_sums[2]
    return residual_sum * trip_count / (trip_count - 1)


# The fields of ReviewedTotals that are TripSegment columns with the same name.
SUM_COLUMNS = tuple(
    field.name for field in fields(ReviewedTotals) if hasattr(TripSegment, field.name)
)
SUM_AGGREGATES = {f"sum_{name}": Sum(name) for name in (*SUM_COLUMNS, *COUNTED_TYPES)}
_SUM_FIELDS = {
    f"sum_{field.name}": field.name for field in fields(ReviewedTotals) if field.name != "events"
}


def build_aggregates(excludes_false: bool = False) -> dict[str, Aggregate]:
    """Return the aggregates for `build_totals`.

    If `excludes_false` is true, `alarms` and the rate omit the alarms with the verdict "false".
    """
    aggregates = dict[str, Aggregate](SUM_AGGREGATES, trip_count=Count("trip", distinct=True))
    alarms: Any = F("alarms")
    untimed_alarms: Any = F("untimed_alarms")
    if excludes_false:
        # In one segment, trial_alarms and untimed_alarms each equal either 0 or `alarms`.
        alarms -= F("false_alarms")
        untimed_alarms = Least(untimed_alarms, alarms)
        aggregates |= {
            "sum_alarms": Sum(alarms),
            "sum_trial_alarms": Sum(Least("trial_alarms", alarms)),
            "sum_untimed_alarms": Sum(untimed_alarms),
        }
    count, seconds = alarms - untimed_alarms, F("monitored_s")
    return aggregates | {
        "sum_unreviewed_alarms": Sum(F("alarms") - F("real_alarms") - F("false_alarms")),
        "sum_alarms_squared": Sum(count * count),
        "sum_alarms_by_seconds": Sum(count * seconds),
        "sum_seconds_squared": Sum(seconds * seconds),
    }


def build_totals(row: Mapping[str, Any]) -> ReviewedTotals:
    """`row` has `trip_count` and some of the other aggregates. The absent ones give 0."""
    return ReviewedTotals(
        trips=row["trip_count"],
        events=Counter(
            {name: count for name in COUNTED_TYPES if (count := row.get(f"sum_{name}"))}
        ),
        **{name: value for key, name in _SUM_FIELDS.items() if (value := row.get(key))},
    )


def sum_segments(segments: QuerySet[TripSegment], excludes_false: bool = False) -> ReviewedTotals:
    return build_totals(segments.aggregate(**build_aggregates(excludes_false)))


def sum_segments_by(
    segments: QuerySet[TripSegment],
    column: str,
    excludes_false: bool = False,
    omitted_fields: Sequence[str] = (),
) -> dict[Any, ReviewedTotals]:
    """`omitted_fields` stay 0. Each sum takes time in a large fleet."""
    aggregates = build_aggregates(excludes_false)
    for name in omitted_fields:
        del aggregates[f"sum_{name}"]
    rows = segments.values(column).annotate(**aggregates)
    return {row[column]: build_totals(row) for row in rows}


def load_blind_reasons(
    segments: QuerySet[TripSegment], column: str, totals_by_key: Mapping[Any, Totals]
) -> None:
    """Set `blind_reasons` in the result of sum_segments_by(segments, column)."""
    keys = [key for key, totals in totals_by_key.items() if key and totals.sustained_blind_s]
    rows = segments.filter(
        **{f"{column}__in": keys},
        sustained_blind_s__gt=0,
        trip__events__name__in=UNMONITORED_EVENTS,
    ).values_list(column, *(f"trip__events__{name}" for name in ("name", "details", "duration_s")))
    for key, *event in rows:
        totals_by_key[key].add_unmonitored_event(*event)


def compute_hourly_rates(segments: QuerySet[TripSegment]) -> tuple[list[Rate], list[Rate]]:
    """Return the alarm rate for each hour of the day, and for each hour of a shift."""
    with connection.cursor() as cursor:  # iterating a queryset takes twice as long
        cursor.execute(*segments.values("hourly_totals").query.sql_with_params())
        values = np.frombuffer(b"".join([row[0] for row in cursor.fetchall()]), HOURLY_DTYPE)
    monitored_s, alarm_counts = values.reshape(-1, *HOURLY_SHAPE).sum(axis=0, dtype=float)
    rates = [
        Rate(int(count), hours)
        for count, hours in zip(alarm_counts, monitored_s / 3600, strict=True)
    ]
    return rates[:DAY_HOUR_COUNT], rates[DAY_HOUR_COUNT:]
