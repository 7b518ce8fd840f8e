"""The age of a stored file, which stays correct when the wall clock is set or jumps.

A small file beside it records the boot and the uptime at which it was created.
"""

import os
import time
from contextlib import suppress
from pathlib import Path

import msgspec

from drowsyd.protocol.files import replace_atomically
from drowsyd.store.clock import read_boot_id

CREATION_SUFFIX = ".created"


class _Creation(msgspec.Struct):
    boot: str
    uptime_s: float
    clock_set: bool  # the file's modification time is correct


def _read_uptime_s() -> float:
    return time.clock_gettime(time.CLOCK_BOOTTIME)  # it also advances during a suspend


def save_creation_time(path: Path, clock_is_set: bool, age_s: float = 0) -> None:
    """Record that `path` was created `age_s` ago."""
    os.utime(path, (timestamp := time.time() - age_s, timestamp))
    creation = _Creation(read_boot_id(), _read_uptime_s() - age_s, clock_is_set)
    with replace_atomically(path.with_suffix(CREATION_SUFFIX)) as temp_path:
        temp_path.write_bytes(msgspec.json.encode(creation))


def measure_age_s(path: Path, clock_is_set: bool) -> float:
    """Return the age of `path`. Correct its modification time if the clock has since been set."""
    wall_age_s = time.time() - path.stat().st_mtime
    if clock_is_set:  # a time in the future is then wrong, and must not keep the file for years
        wall_age_s = abs(wall_age_s)
    try:
        creation = msgspec.json.decode(
            path.with_suffix(CREATION_SUFFIX).read_bytes(), type=_Creation
        )
    except (OSError, msgspec.DecodeError):  # releases up to 0.4.1 wrote none
        return wall_age_s
    is_same_boot = creation.boot == read_boot_id()
    needs_correction = clock_is_set and not creation.clock_set
    if not (is_same_boot or needs_correction):
        return wall_age_s
    # A file from an earlier boot is at least as old as this boot.
    age_s = _read_uptime_s() - (creation.uptime_s if is_same_boot else 0)
    if needs_correction:
        with suppress(OSError):  # a full disk must not prevent the deletion of old files
            save_creation_time(path, clock_is_set, age_s)
    return age_s
