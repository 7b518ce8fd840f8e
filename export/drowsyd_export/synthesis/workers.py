"""Synthesizes chunks of training data in worker processes. This module imports no TensorFlow."""

import multiprocessing
import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from pathlib import Path

import numpy as np

from drowsyd_export.synthesis.drawing import Rng
from drowsyd_export.synthesis.synthesizer import Synthesizer

type ChunkGenerator[Chunk] = Callable[[Synthesizer, Rng], Chunk]
_get_synthesizer = cache(Synthesizer)


def _exit_with_parent() -> None:
    """Terminate this worker when the parent process exits, for example after SIGKILL."""

    def wait_for_parent() -> None:
        parent = multiprocessing.parent_process()
        assert parent
        parent.join()
        os._exit(1)

    threading.Thread(target=wait_for_parent, daemon=True).start()


def _generate_chunk[Chunk](
    generate: ChunkGenerator[Chunk], work_directory: Path, held_out: bool, seed: tuple[int, ...]
) -> Chunk:
    return generate(_get_synthesizer(work_directory, held_out), np.random.default_rng(seed))


def generate_in_workers[Chunk](
    generate: ChunkGenerator[Chunk],
    work_directory: Path,
    seeds: Sequence[tuple[int, ...]],
    cpu_fraction: float = 0.5,
    held_out: bool = False,
) -> Iterator[Chunk]:
    """Yield one chunk per seed, in order, using `cpu_fraction` of the cores."""
    worker_count = max(int((os.process_cpu_count() or 1) * cpu_fraction), 1)
    with ProcessPoolExecutor(
        worker_count, multiprocessing.get_context("spawn"), _exit_with_parent
    ) as pool:
        pending_futures: deque = deque()
        for seed in seeds:
            pending_futures.append(
                pool.submit(_generate_chunk, generate, work_directory, held_out, seed)
            )
            if len(pending_futures) > 2 * worker_count:
                yield pending_futures.popleft().result()
        while pending_futures:
            yield pending_futures.popleft().result()
