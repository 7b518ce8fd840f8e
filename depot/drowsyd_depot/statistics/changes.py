"""Finds each change of device configuration, with the driving directly before and after it."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from django.db.models import Count, Max, Min, QuerySet

from drowsyd.report.statistics import Rate
from drowsyd_depot.models import TripSegment
from drowsyd_depot.statistics.configurations import (
    ConfigurationStep,
    DeviceConfiguration,
    load_steps,
)
from drowsyd_depot.statistics.rate_comparison import RateComparison, VehiclePeriods, compare_rates
from drowsyd_depot.statistics.totals import ReviewedTotals, build_aggregates, build_totals

type _Row = dict[str, Any]

# Each sum takes time in a large fleet, so only these are computed.
_SUM_NAMES = (
    *("monitored_s", "blind_s", "alarms", "trial_alarms", "untimed_alarms", "real_alarms"),
    *("false_alarms", "alarms_squared", "alarms_by_seconds", "seconds_squared"),
)


@dataclass
class ConfigurationPeriod:
    """Consecutive driving of one vehicle with one configuration."""

    configuration: DeviceConfiguration
    rows: list[_Row]  # aggregates of segments, in order of start_time

    def sum_column(self, name: str) -> float:
        return sum(row[f"sum_{name}"] for row in self.rows)

    def sum_by_driver(self) -> dict[int | None, ReviewedTotals]:
        totals_by_driver: dict[int | None, ReviewedTotals] = {}
        for row in self.rows:
            totals = build_totals(row)
            if (existing := totals_by_driver.setdefault(row["driver"], totals)) is not totals:
                existing.add(totals)
        return totals_by_driver


def _sum_periods(periods: Iterable[ConfigurationPeriod]) -> ReviewedTotals:
    rows = [row for period in periods for row in period.rows]
    keys = "trip_count", *(f"sum_{name}" for name in _SUM_NAMES)
    return build_totals({key: sum(row[key] for row in rows) for key in keys})


@dataclass
class ConfigurationChange:
    step: ConfigurationStep
    # For each time that a vehicle took the step: its id, and the periods before and after.
    transitions: list[tuple[int, ConfigurationPeriod, ConfigurationPeriod]] = field(repr=False)

    @property
    def start_time(self) -> float:
        return min(after.rows[0]["start_time"] for _, _, after in self.transitions)

    @property
    def vehicle_count(self) -> int:
        return len({vehicle_id for vehicle_id, _, _ in self.transitions})

    @property
    def is_upgrade_only(self) -> bool:
        step = self.step
        return step.is_upgrade and not (step.has_new_model or step.changed_settings)

    @cached_property
    def before(self) -> ReviewedTotals:
        return _sum_periods(before for _, before, _ in self.transitions)

    @cached_property
    def after(self) -> ReviewedTotals:
        return _sum_periods(after for _, _, after in self.transitions)

    @cached_property
    def comparison(self) -> RateComparison | None:
        """None if no vehicle has enough monitored time on both sides."""
        strata = [
            VehiclePeriods(vehicle_id, *(period.sum_by_driver() for period in periods))
            for vehicle_id, *periods in self.transitions
            if all(_is_long_enough(period.sum_column("monitored_s")) for period in periods)
        ]
        return compare_rates(strata) if strata else None


def _is_long_enough(duration_s: float) -> bool:
    return Rate(0, duration_s / 3600).is_known


def _load_rows(segments: QuerySet[TripSegment], *extra_columns: str) -> dict[int, list[_Row]]:
    """Return each vehicle's aggregates by driver and configuration, in order of start_time."""
    aggregates = build_aggregates()
    rows = segments.values("vehicle", "driver", *DeviceConfiguration._fields, *extra_columns)
    rows_by_vehicle = defaultdict(list)
    for row in rows.annotate(
        trip_count=Count("*"),
        start_time=Min("start"),
        last_start_time=Max("start"),
        **{f"sum_{name}": aggregates[f"sum_{name}"] for name in _SUM_NAMES},
    ).order_by("start_time"):
        rows_by_vehicle[row["vehicle"]].append(row)
    return rows_by_vehicle


def _group_rows(rows: Iterable[_Row]) -> list[ConfigurationPeriod]:
    groups = itertools.groupby(rows, DeviceConfiguration.from_row)
    return [ConfigurationPeriod(configuration, list(group)) for configuration, group in groups]


def _has_overlapping_periods(periods: Sequence[ConfigurationPeriod]) -> bool:
    latest_time = -math.inf
    for period in periods:
        if period.rows[0]["start_time"] < latest_time:
            return True
        latest_time = max(row["last_start_time"] for row in period.rows)
    return False


def _load_periods(segments: QuerySet[TripSegment]) -> dict[int, list[ConfigurationPeriod]]:
    """Return each vehicle's periods in order of time, without those that have almost no driving."""
    periods = {key: _group_rows(rows) for key, rows in _load_rows(segments).items()}
    # A vehicle that returned to an earlier configuration needs one row for each segment.
    returned_ids = [key for key in periods if _has_overlapping_periods(periods[key])]
    for key, rows in _load_rows(segments.filter(vehicle__in=returned_ids), "start").items():
        periods[key] = _group_rows(rows)
    return {
        key: _group_rows(
            row
            for period in vehicle_periods
            if _is_long_enough(period.sum_column("monitored_s") + period.sum_column("blind_s"))
            for row in period.rows
        )
        for key, vehicle_periods in periods.items()
    }


def find_configuration_changes(segments: QuerySet[TripSegment]) -> list[ConfigurationChange]:
    """Return the changes, the newest first."""
    transitions = defaultdict(list)
    for vehicle_id, periods in _load_periods(segments).items():
        for old, new in itertools.pairwise(periods):
            transitions[old.configuration, new.configuration].append((vehicle_id, old, new))
    changes = map(ConfigurationChange, load_steps(transitions), transitions.values(), strict=True)
    return sorted(changes, key=lambda change: change.start_time, reverse=True)
