"""The latest speed and location. The GPS and CAN readers write it, and the main loop reads it."""

import math
import time
from dataclasses import dataclass

from drowsyd.config.schema import SpeedSettings

_METRES_PER_DEGREE = 111_195.0


@dataclass(frozen=True, slots=True)
class GpsFix:
    latitude: float
    longitude: float
    time: float | None  # the receiver's time, as a Unix timestamp

    def compute_distance_m(self, other: "GpsFix") -> float:
        """Use the equirectangular approximation, which suffices for fixes a few seconds apart."""
        east_deg = math.remainder(other.longitude - self.longitude, 360)
        east_deg *= math.cos(math.radians(self.latitude))
        return _METRES_PER_DEGREE * math.hypot(east_deg, other.latitude - self.latitude)


class MotionState:
    def __init__(self, settings: SpeedSettings) -> None:
        self._settings = settings
        # For each source: its speed in km/h (None if unreliable) and the monotonic update time.
        self._speeds: dict[str, tuple[float | None, float]] = {}
        self._fix: tuple[GpsFix | None, float] = None, -math.inf

    def set_speed(self, source: str, speed_kmh: float | None) -> None:
        """A `speed_kmh` of None means that `source` has no valid speed and suspects motion."""
        self._speeds = self._speeds | {source: (speed_kmh, time.monotonic())}

    def remove_source(self, source: str) -> None:
        self._speeds = {name: reading for name, reading in self._speeds.items() if name != source}

    def set_fix(self, fix: GpsFix) -> None:
        self._fix = fix, time.monotonic()

    def is_fresh(self, update_time: float) -> bool:
        return time.monotonic() - update_time <= self._settings.stale_s

    @property
    def speed_kmh(self) -> float | None:
        """The maximum over all sources, so that a sensor stuck at 0 cannot suppress an alarm."""
        speeds = [
            speed for speed, update_time in self._speeds.values() if self.is_fresh(update_time)
        ]
        max_speed = max((speed for speed in speeds if speed is not None), default=None)
        if max_speed is None or (None in speeds and self._settings.is_stationary(max_speed)):
            return None
        return round(max_speed, 1)

    @property
    def fix(self) -> GpsFix | None:
        fix, update_time = self._fix
        return fix if self.is_fresh(update_time) else None
