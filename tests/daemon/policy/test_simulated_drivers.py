"""A quick run of the driver simulator. benchmarks/simulated_drivers.py runs 1,000 hours."""

from collections import Counter

import pytest

from support.simulation_scores import score_trip


@pytest.mark.slow(duration_s=10)
def test_dozes_alarm_and_every_alarm_ends_when_driver_wakes():
    counts = sum((score_trip(seed, 500) for seed in range(24)), Counter())
    assert counts["dozes"] > 40
    assert (counts["interrupted"], counts["split"], counts["stuck"]) == (0, 0, 0)
    # Shut eyes that read only 0.5 can take over 3 s; docs/model-card.md has the rate.
    assert counts["missed"] + counts["late"] <= 1
