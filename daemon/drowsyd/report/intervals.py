"""95% confidence intervals for counts and proportions."""

import math

Z_95 = 1.96


def compute_poisson_interval(count: float) -> tuple[float, float]:
    """Return the interval of the mean of a Poisson `count`, in Byar's approximation."""

    def compute_bound(n: float, z: float) -> float:
        return n * (1 - 1 / (9 * n) + z / (3 * math.sqrt(n))) ** 3

    low = max(compute_bound(count, -Z_95), 0.0) if count else 0.0
    return low, compute_bound(count + 1, Z_95)


def compute_wilson_interval(count: int, total_count: int) -> tuple[float, float]:
    """Return the Wilson score interval of `count / total_count`. `total_count` must not be 0."""
    centre, denominator = count + Z_95**2 / 2, total_count + Z_95**2
    margin = Z_95 * math.sqrt(count * (1 - count / total_count) + Z_95**2 / 4)
    return max((centre - margin) / denominator, 0.0), min((centre + margin) / denominator, 1.0)
