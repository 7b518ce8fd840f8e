"""Runs the policy over simulated drivers, and counts its errors.

Usage: PYTHONPATH=tests python benchmarks/simulated_drivers.py [--hours 1000]
"""

import argparse
import sys
from collections import Counter, defaultdict

from measurement import print_heading, print_row

from support.driver_simulator import SimulatedTrip
from support.simulation_scores import score_trip

_TRIP_S = 1800
_FIRST_SEED = 10_000  # the tests and the tuning use lower seeds
_COLUMNS = {
    "dozes": "Dozes",
    "missed": "No alarm",
    "late": "Alarm after 3 s",
    "interrupted": "Alarm ended early",
    "stuck": "Alarm over 20 s awake",
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hours", type=float, default=1000)
    parser.add_argument("--first-seed", type=int, default=_FIRST_SEED)
    arguments = parser.parse_args()
    totals: dict[str, Counter[str]] = defaultdict(Counter)
    trip_count = round(arguments.hours * 3600 / _TRIP_S)
    for seed in range(arguments.first_seed, arguments.first_seed + trip_count):
        counts = score_trip(seed, _TRIP_S)
        totals[SimulatedTrip(seed, 0).eyes].update(counts)
        if errors := {name: counts[name] for name in list(_COLUMNS)[1:] if counts[name]}:
            print(f"seed {seed}: {errors}", file=sys.stderr)
    print_heading("Eyes", "Hours", *_COLUMNS.values(), "False alarms an hour")
    for eyes, counts in sorted(totals.items()):
        hours = counts["seconds"] / 3600
        false_rate = f"{counts['false'] / hours:.2f}"
        print_row(eyes, f"{hours:.0f}", *(counts[name] for name in _COLUMNS), false_rate)


if __name__ == "__main__":
    main()
