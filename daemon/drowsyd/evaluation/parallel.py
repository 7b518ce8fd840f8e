"""Runs one job per core. Threads suffice, because decoding and inference release the GIL."""

import os
import threading
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import CancelledError, ThreadPoolExecutor
from typing import TypeVar

Job = TypeVar("Job")
Item = TypeVar("Item")


def map_in_parallel(
    generate_items: Callable[[Job], Iterable[Item | None]], jobs: Iterable[Job]
) -> Generator[list[Item], None, None]:
    """Yield the list of each job's items, in the order of `jobs`, without the None items.

    An error or Ctrl-C cancels the other jobs at their next item, so a job should yield None often.
    """
    cancel_event = threading.Event()

    def collect_items(job: Job) -> list[Item]:
        items = []
        for item in generate_items(job):
            if cancel_event.is_set():
                raise CancelledError
            if item is not None:
                items.append(item)
        return items

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        try:
            yield from pool.map(collect_items, jobs)
        finally:
            cancel_event.set()
