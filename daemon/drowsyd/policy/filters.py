"""Signal filters that several detectors share."""

import math

# The head counts as settled, and a pose or reading as regained, after this long. It is shorter
# than a look at the road between two glances, and longer than a swing through the same pose.
SETTLE_S = 0.4


def compute_log_odds(probability: float) -> float:
    """The offset keeps the result finite, and hides changes among very small probabilities."""
    return math.log((probability + 0.002) / (1.002 - probability))


def compute_lower_limit(threshold: float, hysteresis: float) -> float:
    """Return the value down to which a signal that has passed `threshold` still counts."""
    return max(threshold - hysteresis, threshold / 2)


class HysteresisThreshold:
    """Turns on above `threshold`, and off again below its lower limit."""

    def __init__(self, threshold: float, hysteresis: float) -> None:
        self._threshold = threshold
        self._lower_limit = compute_lower_limit(threshold, hysteresis)
        self._is_on = False

    def update_state(self, value: float) -> bool:
        self._is_on = value > (self._lower_limit if self._is_on else self._threshold)
        return self._is_on
