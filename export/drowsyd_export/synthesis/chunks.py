"""Caches numbered chunks of synthetic frames on disk, because rendering is slow."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from drowsyd_export.files import create_directory_atomically
from drowsyd_export.synthesis.labels import LabelledFrames
from drowsyd_export.synthesis.workers import ChunkGenerator, generate_in_workers

# The stored file of each field of `LabelledFrames`, in order.
_ARRAY_FILES = ("images.npy", "truths.npy", "eye_places.npy")


def load_or_generate_chunks(
    generate: ChunkGenerator[LabelledFrames],
    work_directory: Path,
    name: str,
    seed: tuple[int, ...],
    chunk_count: int,
    cpu_fraction: float,
) -> Iterator[LabelledFrames]:
    """Yield memory-mapped chunks from `work_directory / name`, generating the missing ones."""
    directories = [work_directory / name / str(index) for index in range(chunk_count)]
    missing_indices = [index for index in range(chunk_count) if not directories[index].exists()]
    generated_chunks = generate_in_workers(
        generate, work_directory, [(*seed, index) for index in missing_indices], cpu_fraction
    )
    for index, directory in enumerate(directories):
        if index in missing_indices:
            with create_directory_atomically(directory) as temp_directory:
                for file_name, values in zip(_ARRAY_FILES, next(generated_chunks), strict=True):
                    np.save(temp_directory / file_name, values)
        arrays = (np.load(directory / file_name, mmap_mode="r") for file_name in _ARRAY_FILES)
        yield LabelledFrames(*map(np.asarray, arrays))
