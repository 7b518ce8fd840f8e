"""The latest health of each vehicle, loaded quickly enough for a board that is polled."""

from datetime import datetime
from typing import Any

import msgspec
from django.db.models import TextField
from django.db.models.functions import Cast

from drowsyd_depot.models import Vehicle

_MOVING_KMH = 8  # for release 0.3.0, whose health has no `standing` field
_MAX_LAST_WILL_DELAY_S = 90  # twice the 45 s of silence after which the broker publishes it


class VehicleHealth(msgspec.Struct):
    """Columns of Vehicle. Model instances take three times as long to load."""

    health: dict[str, Any]
    id: int
    name: str
    online: bool | None
    clean_stop: bool | None
    last_seen_time: float | None
    unmonitored_since: float | None
    boot_time: float | None

    @property
    def health_time(self) -> float:
        """When the device sent `health`. A last will overwrites `last_seen_time`."""
        if self.health.get("clock_set") and self.health.get("time"):
            return datetime.fromisoformat(self.health["time"]).timestamp()
        if self.boot_time is not None and self.health.get("boot_uptime_s") is not None:
            return self.boot_time + self.health["boot_uptime_s"]
        # Release 0.3.0 sends no time.
        return (self.last_seen_time or 0) - (0 if self.online else _MAX_LAST_WILL_DELAY_S)

    @property
    def is_moving(self) -> bool | None:
        """None if the speed is unknown."""
        if (speed_kmh := self.health.get("speed_kmh")) is None:
            return None
        is_stationary = self.health.get("standing")
        return speed_kmh >= _MOVING_KMH if is_stationary is None else not is_stationary


def load_vehicle_health(**filters: Any) -> list[VehicleHealth]:
    vehicles = Vehicle.objects.filter(**filters)
    rows = vehicles.values_list(Cast("health", TextField()), *VehicleHealth.__struct_fields__[1:])
    return [VehicleHealth(msgspec.json.decode(row[0]), *row[1:]) for row in rows]
