"""The error rates of "Did it help?" and of the driver ranking, on seeded simulated fleets."""

from dataclasses import dataclass, replace

import numpy as np
import pytest

from drowsyd.report.statistics import RankingRow, rank_rows, sum_totals
from drowsyd_depot.statistics.rate_comparison import VehiclePeriods, compare_rates
from drowsyd_depot.statistics.totals import ReviewedTotals
from support.depots import IS_RIG

RUN_COUNT = 1000 if IS_RIG else 60


@dataclass(frozen=True)
class Fleet:
    """Each vehicle makes one trip a day. A `_cv` is the coefficient of variation of the rate."""

    vehicle_count: int = 12
    day_count: int = 24
    hourly_rate: float = 0.3
    vehicle_cv: float = 0.7
    driver_cv: float = 0.7
    trip_cv: float = 1.2
    driver_days: int = 1000  # how long a driver keeps a vehicle
    has_roster: bool = True
    changes_driver: bool = False  # on the day on which the settings change


FLEETS = {
    "independent alarms": Fleet(driver_cv=0, trip_cv=0),
    "fixed drivers": Fleet(),
    "daily rotation": Fleet(driver_days=1),
    "weekly rotation": Fleet(driver_days=7),
    "weekly rotation without a roster": Fleet(driver_days=7, has_roster=False),
    "new drivers with the new settings": Fleet(changes_driver=True),
    "one vehicle": Fleet(vehicle_count=1),
    "one vehicle with a new driver": Fleet(vehicle_count=1, changes_driver=True),
    "rare alarms": Fleet(vehicle_count=3, hourly_rate=0.03),
}


def draw_factors(rng, cv, size):
    return rng.gamma(cv**-2, cv**2, size) if cv else np.ones(size)


def build_totals(counts, seconds):
    return ReviewedTotals(
        trips=len(counts),
        alarms=int(counts.sum()),
        monitored_s=seconds.sum(),
        alarms_squared=counts @ counts,
        alarms_by_seconds=counts @ seconds,
        seconds_squared=seconds @ seconds,
    )


def simulate_change(rng, fleet, ratio):
    """The vehicles with higher rates change later, so their pooled rate falls with no effect."""
    count, days, strata = fleet.vehicle_count, np.arange(fleet.day_count), []
    driver_factors = draw_factors(rng, fleet.driver_cv, 2 * count)
    change_days = np.sort(rng.integers(2, fleet.day_count - 1, count))
    for index, factor in enumerate(np.sort(draw_factors(rng, fleet.vehicle_cv, count))):
        is_after = days >= change_days[index]
        drivers = (
            index + days // fleet.driver_days
        ) % count + count * is_after * fleet.changes_driver
        seconds = rng.uniform(2, 10, len(days)) * 3600
        rates = fleet.hourly_rate * factor * driver_factors[drivers] * np.where(is_after, ratio, 1)
        counts = rng.poisson(rates * draw_factors(rng, fleet.trip_cv, len(days)) * seconds / 3600)
        driver_ids = (drivers + 1) * fleet.has_roster
        sides = [
            {
                driver_id or None: build_totals(counts[mask], seconds[mask])
                for driver_id in set(driver_ids[side].tolist())
                for mask in [side & (driver_ids == driver_id)]
            }
            for side in (~is_after, is_after)
        ]
        strata.append(VehiclePeriods(index + 1, *sides))
    return compare_rates(strata)


def test_at_most_5_percent_of_changes_without_effect_are_findings():
    """Only the rig has enough runs to measure each fleet separately."""
    rng, fractions = np.random.default_rng(1), []
    for name, fleet in FLEETS.items():
        conclusions = [simulate_change(rng, fleet, 1).conclusion for _ in range(RUN_COUNT)]
        fractions.append(1 - conclusions.count("unclear") / RUN_COUNT)
        print(f"{name}: {fractions[-1]:.1%} findings")
    assert (max if IS_RIG else np.mean)(fractions) <= 0.05


@pytest.mark.parametrize(("ratio", "expected"), [(0.5, "fewer"), (2, "more")])
def test_known_effect_is_found_and_inside_the_interval(ratio, expected):
    rng, fleet = np.random.default_rng(1), replace(FLEETS["weekly rotation"], vehicle_count=40)
    results = [simulate_change(rng, fleet, ratio) for _ in range(RUN_COUNT // 2)]
    power = np.mean([result.conclusion == expected for result in results])
    coverage = np.mean([result.low <= ratio <= result.high for result in results])
    print(f"ratio {ratio}: found in {power:.1%}, inside the interval in {coverage:.1%}")
    assert power >= 0.9
    assert coverage >= 0.9
    estimates = [result.rate_after / result.rate_before for result in results]
    assert np.median(estimates) == pytest.approx(ratio, rel=0.1)


def simulate_ranking(rng, trip_count, first_driver_ratio):
    """Return the rows of 20 drivers, who have the same true rate except for the driver "0"."""
    rows = []
    for index in range(20):
        seconds = rng.uniform(2, 10, trip_count) * 3600
        rates = 0.2 * draw_factors(rng, 1.2, trip_count) * (1 if index else first_driver_ratio)
        rows.append(
            RankingRow(str(index), build_totals(rng.poisson(rates * seconds / 3600), seconds))
        )
    return rank_rows(rows, sum_totals(row.totals for row in rows))


@pytest.mark.parametrize("trip_count", [1, 2, 5, 22])
def test_at_most_5_percent_of_equal_drivers_are_flagged(trip_count):
    rng = np.random.default_rng(1)
    rows = [row for _ in range(RUN_COUNT) for row in simulate_ranking(rng, trip_count, 1)]
    fraction = np.mean([bool(row.attention_reasons) for row in rows])
    print(f"{trip_count} trips: {fraction:.1%} flagged")
    assert fraction <= 0.05


def test_driver_with_four_times_the_rate_is_flagged_and_first():
    rng = np.random.default_rng(1)
    first_rows = [simulate_ranking(rng, 22, 4)[0] for _ in range(RUN_COUNT)]
    fraction = np.mean([row.name == "0" and bool(row.attention_reasons) for row in first_rows])
    print(f"{fraction:.1%} flagged and first")
    assert fraction >= 0.9
