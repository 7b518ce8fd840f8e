"""Compares alarm rates before and after a change, within each vehicle.

The statistic is the Mantel-Haenszel score: the alarms after the change, minus those expected if
each vehicle's rate was multiplied by a given ratio. The 95% interval has the ratios that this
test does not reject. Alarms are not independent, so the score's variance has two parts:

- Within one driver in one vehicle, it is estimated from the variation between trips.
- Between the drivers of one vehicle, each driver is one observation. So a new driver who arrives
  with the new settings is not evidence.

Neither part is below its Poisson value. If the vehicles vary more than the sum of both, their
variance is used instead, which covers the drivers that the roster does not name.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from operator import attrgetter

import numpy as np

from drowsyd.report.intervals import Z_95
from drowsyd_depot.statistics.totals import ReviewedTotals, estimate_count_variance

type TotalsByDriver = Mapping[int | None, ReviewedTotals]

_MAX_LOG_RATIO = math.log(1000)  # a bound beyond this is reported as absent
_BISECTION_STEP_COUNT = 13  # gives a bound to 0.2%
_CONTINUITY_CORRECTION = 0.5
_get_values = attrgetter(
    *("trips", "alarms", "untimed_alarms", "monitored_s"),
    *("alarms_squared", "alarms_by_seconds", "seconds_squared"),
)


@dataclass(frozen=True)
class VehiclePeriods:
    """The driving of one vehicle directly before and directly after one change."""

    vehicle_id: int
    before: TotalsByDriver
    after: TotalsByDriver


@dataclass(frozen=True)
class RateComparison:
    """The rates are per monitored hour, and each vehicle has the same weight in both."""

    rate_before: float
    rate_after: float
    low: float  # the bounds of rate_after / rate_before
    high: float | None  # None if there is no upper bound

    @property
    def conclusion(self) -> str:
        """Return "fewer", "more" or "unclear"."""
        if self.high is not None and self.high <= 1:
            return "fewer"
        return "more" if self.low >= 1 else "unclear"


def _index_keys(keys: Sequence[object]) -> np.ndarray:
    indices: dict[object, int] = {}
    return np.array([indices.setdefault(key, len(indices)) for key in keys], int)


class _ScoreTest:
    """A stratum is one VehiclePeriods, and a cell is one driver in it. Arrays are by cell."""

    def __init__(self, strata: Sequence[VehiclePeriods]) -> None:
        empty, cells, values = ReviewedTotals(), [], []
        for index, stratum in enumerate(strata):
            for driver_id in {**stratum.before, **stratum.after}:
                sides = stratum.before.get(driver_id, empty), stratum.after.get(driver_id, empty)
                if sides[0].monitored_s + sides[1].monitored_s:
                    cells.append((index, stratum.vehicle_id, driver_id or -stratum.vehicle_id))
                    values.append(tuple(map(_get_values, sides)))
        self._strata, self._vehicles, self._drivers = map(_index_keys, zip(*cells, strict=True))
        # Each of these has the shape (2, cell count): before and after.
        trips, alarms, untimed_alarms, self._seconds, *self._products = np.array(values, float).T
        self._counts, self._trip_counts = alarms - untimed_alarms, trips.sum(axis=0)

    def _sum_by_stratum(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self._strata, values)

    def compute_weighted_rates(self) -> list[float]:
        hours = np.array([self._sum_by_stratum(side) for side in self._seconds]) / 3600
        counts = np.array([self._sum_by_stratum(side) for side in self._counts])
        weights = hours.prod(axis=0) / hours.sum(axis=0)
        return (counts / hours @ weights / weights.sum()).tolist()

    def compute_z(self, log_ratio: float) -> float:
        """Return the standardized score. It is positive if the true ratio seems to be larger."""
        scale = np.array([1, math.exp(log_ratio)])
        counts, exposures = self._counts.sum(axis=0), scale @ self._seconds
        after_fractions = scale[1] * self._seconds[1] / exposures
        stratum_exposures = self._sum_by_stratum(exposures)[self._strata]
        stratum_counts = self._sum_by_stratum(counts)[self._strata]
        stratum_fractions = self._sum_by_stratum(after_fractions * exposures)[self._strata]
        stratum_fractions /= stratum_exposures
        scores = self._counts[1] - stratum_fractions * counts

        product_sums = [scale**power @ sums for power, sums in enumerate(self._products)]
        trip_variances = estimate_count_variance(
            np.maximum(self._trip_counts, 2), counts / exposures, product_sums
        )
        weights = after_fractions * (1 - after_fractions)
        within_variance = max(weights @ trip_variances, weights @ counts)

        imbalances = after_fractions - stratum_fractions
        expected_counts = stratum_counts * exposures / stratum_exposures
        # Residuals from the stratum's own rate are too small, by one degree of freedom.
        cell_counts = np.maximum(np.bincount(self._strata)[self._strata], 2)
        residuals = (counts - expected_counts) * np.sqrt(cell_counts / (cell_counts - 1))
        driver_scores = np.bincount(self._drivers, imbalances * residuals)
        between_variance = max(driver_scores @ driver_scores, imbalances**2 @ expected_counts)

        variance, score = within_variance + between_variance, scores.sum()
        information = stratum_fractions * (1 - stratum_fractions) * counts
        if not information.any():
            return 0
        deviations = np.bincount(self._vehicles, scores - score * information / information.sum())
        if (vehicle_count := len(deviations)) > 1:
            variance = max(variance, deviations @ deviations * vehicle_count / (vehicle_count - 1))
        corrected_score = math.copysign(max(abs(score) - _CONTINUITY_CORRECTION, 0), score)
        return corrected_score / math.sqrt(variance)


def _find_bound(is_rejected: Callable[[float], bool]) -> float | None:
    """Return the lowest rejected log ratio, or None. The first step tests 0, which is no change."""
    low, high = -_MAX_LOG_RATIO, _MAX_LOG_RATIO
    for _ in range(_BISECTION_STEP_COUNT):
        middle = (low + high) / 2
        low, high = (low, middle) if is_rejected(middle) else (middle, high)
    return high if high < _MAX_LOG_RATIO else None


def compare_rates(strata: Sequence[VehiclePeriods]) -> RateComparison:
    """Each of `strata` must have monitored time on both sides."""
    test = _ScoreTest(strata)
    rate_before, rate_after = test.compute_weighted_rates()
    upper = _find_bound(lambda log_ratio: test.compute_z(log_ratio) < -Z_95)
    negated_lower = _find_bound(lambda log_ratio: test.compute_z(-log_ratio) > Z_95)
    return RateComparison(
        rate_before,
        rate_after,
        low=0 if negated_lower is None else math.exp(-negated_lower),
        high=None if upper is None else math.exp(upper),
    )
