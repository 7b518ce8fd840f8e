"""Drivers, shifts, and the history of both."""

from typing import Any, ClassVar

from django.core.exceptions import PermissionDenied
from django.db.models import Q, QuerySet
from pydantic import BaseModel

from drowsyd_depot.models import Account, Driver, Role, RosterChange, Shift
from drowsyd_depot.tables.base import DRIVER_COLUMNS, VEHICLE_COLUMNS, DriverReference, Row, Table
from drowsyd_depot.tables.fields import Filters, Id, PeriodFilters, Text, Time, build_condition


class DriverItem(BaseModel):
    id: int
    external_id: str | None
    name: str


class DriverFilters(Filters):
    external_id: Text | None = None

    def to_condition(self) -> Q:
        return build_condition(external_id=self.external_id)


class DriverTable(Table):
    name = "drivers"
    description = "Drivers"
    model, item_class, filters_class = Driver, DriverItem, DriverFilters
    driver_column = "id"

    def build_condition(self, account: Account, filters: DriverFilters) -> Q:
        if filters.external_id is not None and not account.can_see_personal_data:
            raise PermissionDenied("external_id requires access to personal data")
        return filters.to_condition()

    def restrict_row(self, row: Row, account: Account) -> None:
        super().restrict_row(row, account)
        row["name"] = account.format_driver_name(row["id"], row["name"])


class ShiftItem(DriverReference):
    id: int
    vehicle_id: int
    vehicle_name: str
    start: Time
    end: Time | None


class ShiftFilters(PeriodFilters):
    """Selects the shifts that overlap the period."""

    vehicle_id: Id | None = None
    driver_id: Id | None = None

    def to_condition(self) -> Q:
        condition = build_condition(
            start__lt=self.until, vehicle=self.vehicle_id, driver=self.driver_id
        )
        if self.since:
            condition &= Q(end=None) | build_condition(end__gt=self.since)
        return condition


class ShiftTable(Table):
    name = "shifts"
    description = "Shifts, the last added first"
    model, item_class, filters_class = Shift, ShiftItem, ShiftFilters
    driver_column = "driver"
    ordering = ("-id", "-id")
    annotations: ClassVar = DRIVER_COLUMNS | VEHICLE_COLUMNS

    def select_visible(self, account: Account) -> QuerySet[Any]:
        return super().select_visible(account).filter(driver__isnull=False)  # not tombstones


class RosterChangeItem(DriverReference):
    id: int
    time: Time
    user: str
    action: str
    vehicle_id: int | None
    vehicle_name: str | None
    start: Time | None
    end: Time | None
    previous_end: Time | None
    previous_name: str


class RosterChangeTable(Table):
    name = "roster-changes"
    description = "Changes of shifts and drivers, the newest first"
    model, item_class, filters_class = RosterChange, RosterChangeItem, PeriodFilters
    min_role = Role.REVIEWER
    ordering = ("-time", "-id")
    annotations: ClassVar = DRIVER_COLUMNS | VEHICLE_COLUMNS
