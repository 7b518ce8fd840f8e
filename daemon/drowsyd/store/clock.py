"""Determines whether the wall clock is set. On a board without a battery it may be years off."""

import ctypes
import time
from pathlib import Path

from drowsyd.protocol.dating import MAX_CLOCK_DRIFT_S
from drowsyd.vehicle.motion import GpsFix

_TIME_ERROR = 5  # the result of adjtimex until a time service has set the clock
_TIMESYNCD_FLAG_PATH = Path("/run/systemd/timesync/synchronized")


def _is_synchronized() -> bool:
    """The service's sandbox forbids adjtimex, so under it only systemd-timesyncd is detected."""
    return (
        _TIMESYNCD_FLAG_PATH.exists()
        or 0 <= ctypes.CDLL(None).adjtimex(ctypes.create_string_buffer(512)) < _TIME_ERROR
    )


def read_boot_id() -> str:
    return Path("/proc/sys/kernel/random/boot_id").read_text(encoding="ascii").strip()


class Clock:
    def __init__(self) -> None:
        self.boot_id = read_boot_id()
        self._verified_offset_s: float | None = None  # from the monotonic to the wall clock

    def is_set(self, fix: GpsFix | None) -> bool:
        """Return whether a time service or `fix` has confirmed the clock since its last jump."""
        now = time.time()
        offset_s = now - time.monotonic()
        if _is_synchronized() or (fix and abs((fix.time or 0) - now) < MAX_CLOCK_DRIFT_S):
            self._verified_offset_s = offset_s
        verified_s = self._verified_offset_s
        return verified_s is not None and abs(offset_s - verified_s) < MAX_CLOCK_DRIFT_S
