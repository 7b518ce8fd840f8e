"""Vehicles, with their state on the board and their latest health."""

from typing import Any

from django.db.models import Q
from pydantic import BaseModel, Field

from drowsyd_depot.fleet.status import get_vehicle_statuses
from drowsyd_depot.models import Vehicle
from drowsyd_depot.tables.base import Row, Table
from drowsyd_depot.tables.fields import Filters, Text, Time, build_condition

# An allowlist, because a later field of the health message may be personal data.
_HEALTH_FIELDS = (
    "version",
    "speed_kmh",
    "trial",
    "blind_reason",
    "fatigue_level",
    "faults",
    "links",
)


class VehicleItem(BaseModel):
    id: int
    name: str
    state: str = Field(description="The worst state, as in the board's `state` parameter.")
    states: list[str] = Field(description="All states that apply, the worst first.")
    state_since: Time | None
    notes: list[str]
    is_connected: bool
    last_seen_time: Time | None
    version: str | None
    speed_kmh: float | None
    trial: bool | None
    blind_reason: str | None
    fatigue_level: int | None
    faults: dict[str, str] | None
    links: dict[str, str | None] | None


class VehicleFilters(Filters):
    name: Text | None = None

    def to_condition(self) -> Q:
        return build_condition(name=self.name)


class VehicleTable(Table):
    name = "vehicles"
    description = "Vehicles with their current state and health"
    model, item_class, filters_class = Vehicle, VehicleItem, VehicleFilters

    def complete_rows(self, rows: list[Row], filters: Any) -> None:
        rows_by_id = {row["id"]: row for row in rows}
        for status in get_vehicle_statuses(id__in=list(rows_by_id)):
            rows_by_id[status.vehicle.id] |= {
                "state": status.state.value,
                "states": [state.value for state in status.states],
                "state_since": status.since,
                "notes": status.notes,
                "is_connected": status.is_connected,
                **{name: status.vehicle.health.get(name) for name in _HEALTH_FIELDS},
            }
