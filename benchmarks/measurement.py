"""Measures the cost of a process, and prints Markdown tables for the docs."""

import subprocess
import sys
from collections.abc import Sequence
from typing import NamedTuple

DROWSYD_COMMAND = (sys.executable, "-m", "drowsyd")
# A child inherits its parent's peak memory, so a small intermediate process measures it.
_WRAPPER_SCRIPT = """
import resource, subprocess, sys, time
start_time = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, check=True)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(usage.ru_utime + usage.ru_stime, time.perf_counter() - start_time, usage.ru_maxrss / 1024)
"""


class Cost(NamedTuple):
    cpu_s: float
    wall_s: float
    peak_memory_mb: float


def measure_process(*command: object) -> Cost:
    output = subprocess.check_output([sys.executable, "-c", _WRAPPER_SCRIPT, *map(str, command)])
    return Cost(*map(float, output.split()))


def get_minimum_cost(costs: Sequence[Cost]) -> Cost:
    return Cost(*map(min, zip(*costs, strict=True)))


def print_row(*cells: object) -> None:
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def print_heading(*titles: str) -> None:
    print_row(*titles)
    print("|---" * len(titles) + "|")
