"""Whether a device is connected, as far as the depot can know."""

import enum
import math
from typing import Self

from drowsyd_depot.fleet.health import VehicleHealth
from drowsyd_depot.jobs import JobState, get_job_state

# After the broker returns, devices need time to reconnect, and the depot to ingest its backlog.
RECONNECT_GRACE_S = 60
_MIN_HEALTH_TIMEOUT_S, _MAX_MISSED_HEALTH_COUNT = 300, 3
# A broker that stops publishes every last will. They arrive this close to either end of the outage.
_OUTAGE_MARGIN_S = 5


class Connectivity(enum.Enum):
    ONLINE = enum.auto()
    OFFLINE = enum.auto()
    UNKNOWN = enum.auto()  # because the depot itself has had no connection to the broker


class BrokerConnection:
    """The state of the depot's own connection to the broker at the time `now`."""

    def __init__(self, state: JobState | None, now: float) -> None:
        self._now = now
        self.is_down = bool(state and state["problem"])
        self.connected_s = now - state["since"] if state and not self.is_down else 0
        self._is_unreliable = state is not None and self.connected_s < RECONNECT_GRACE_S
        # A disconnect within this range of last_seen_time may be the broker's, not the device's.
        self._outage_start, self._outage_end = math.inf, math.inf
        if state and self.is_down:
            self._outage_start = state["since"] - _OUTAGE_MARGIN_S
        elif state and "failed_since" in state:
            # A last will that was queued for long leaves the time of the last health message.
            self._outage_start = state["failed_since"] - _MIN_HEALTH_TIMEOUT_S
            self._outage_end = state["since"] + _OUTAGE_MARGIN_S

    @classmethod
    def load_state(cls, now: float) -> Self:
        return cls(get_job_state("broker"), now)

    def get_connectivity(self, vehicle: VehicleHealth) -> Connectivity:
        last_seen_time = vehicle.last_seen_time or 0
        if vehicle.online:
            # A broker that has crashed publishes no last will, so a health timeout also applies.
            interval_s = vehicle.health.get("every_s") or 0
            timeout_s = max(_MIN_HEALTH_TIMEOUT_S, _MAX_MISSED_HEALTH_COUNT * interval_s)
            if self._now - last_seen_time < timeout_s and not self.is_down:
                return Connectivity.ONLINE
            return Connectivity.UNKNOWN if self._is_unreliable else Connectivity.OFFLINE
        is_in_outage = self._outage_start <= last_seen_time <= self._outage_end
        if self._is_unreliable and is_in_outage and not vehicle.clean_stop:
            return Connectivity.UNKNOWN
        return Connectivity.OFFLINE
