"""The operations that write drivers and shifts."""

from typing import Annotated

from django.shortcuts import get_object_or_404
from ninja import Status
from pydantic import BaseModel, ConfigDict, Field

from drowsyd.protocol.errors import DrowsydError
from drowsyd_depot.api.access import ApiRequest, Error, describe_operation
from drowsyd_depot.api.lists import load_item, router
from drowsyd_depot.fleet import drivers, roster
from drowsyd_depot.fleet.names import MAX_NAME_LENGTH, clean_text
from drowsyd_depot.fleet.shift_times import VALID_YEARS
from drowsyd_depot.models import Driver, Role, Shift, Vehicle
from drowsyd_depot.tables.fields import Id, InputTime, Text, build_condition
from drowsyd_depot.tables.registry import TABLES
from drowsyd_depot.tables.roster import DriverItem, ShiftItem

_Name = Annotated[Text, Field(min_length=1, max_length=MAX_NAME_LENGTH)]


class DriverInput(BaseModel):
    model_config = ConfigDict(extra="forbid")

    external_id: _Name = Field(description="The driver's id in your other systems.")
    name: _Name


class ShiftInput(BaseModel):
    """Give `driver_id` or `driver_external_id`, and `vehicle_id` or `vehicle_name`."""

    model_config = ConfigDict(extra="forbid", strict=True)

    driver_id: Id | None = None
    driver_external_id: _Name | None = None
    vehicle_id: Id | None = None
    vehicle_name: _Name | None = None
    start: InputTime
    end: InputTime | None = Field(None, description="Null means until further notice.")


@router.post("/drivers", **describe_operation(Role.REVIEWER, {200: DriverItem, 201: DriverItem}))
def save_driver(request: ApiRequest, values: DriverInput) -> Status:
    """Create the driver with `external_id`, or rename that driver. It is safe to repeat.

    A new `external_id` is assigned to an existing driver who has that name and no external id.
    """
    driver, is_created = drivers.save_driver(
        values.external_id, values.name, request.auth.actor_name
    )
    return Status(201 if is_created else 200, load_item(request, "drivers", driver.id))


@router.put("/drivers/{id}", **describe_operation(Role.REVIEWER, {200: DriverItem}))
def update_driver(request: ApiRequest, id: Id, values: DriverInput) -> BaseModel:
    driver = get_object_or_404(Driver, id=id)
    drivers.update_driver(driver, values.name, values.external_id, request.auth.actor_name)
    return load_item(request, "drivers", id)


def _find_referenced[Model: (Driver, Vehicle)](model: type[Model], **lookups: object) -> Model:
    noun = model._meta.model_name
    if not (condition := build_condition(**lookups)):
        raise DrowsydError(f"give {' or '.join(f'{noun}_{column}' for column in lookups)}")
    if instance := model.objects.filter(condition).first():
        return instance
    given = (f"{noun}_{column}={value!r}" for column, value in lookups.items() if value is not None)
    raise DrowsydError(f"no {noun} has {' and '.join(given)}")


def _save_shift(request: ApiRequest, shift_id: int | None, values: ShiftInput) -> BaseModel:
    if any(time and time.year not in VALID_YEARS for time in (values.start, values.end)):
        raise DrowsydError(f"start and end must be in {VALID_YEARS[0]} to {VALID_YEARS[-1]}")
    external_id = values.driver_external_id and clean_text(values.driver_external_id)
    shift = Shift(
        id=shift_id,
        driver=_find_referenced(Driver, id=values.driver_id, external_id=external_id),
        vehicle=_find_referenced(Vehicle, id=values.vehicle_id, name=values.vehicle_name),
        start=values.start.timestamp(),
        end=values.end.timestamp() if values.end else None,
    )
    return load_item(request, "shifts", roster.save_shift(shift, request.auth.actor_name).id)


def _find_shift(request: ApiRequest, shift_id: int) -> Shift:
    return get_object_or_404(TABLES["shifts"].select_visible(request.auth), id=shift_id)


@router.post("/shifts", **describe_operation(Role.REVIEWER, {200: ShiftItem, 409: Error}))
def save_shift(request: ApiRequest, values: ShiftInput) -> BaseModel:
    """Add a shift, or set the end of the one with the same driver, vehicle and start.

    An earlier open shift of the driver or the vehicle is ended. Any other overlap fails with 409.
    """
    return _save_shift(request, None, values)


@router.put("/shifts/{id}", **describe_operation(Role.REVIEWER, {200: ShiftItem, 409: Error}))
def update_shift(request: ApiRequest, id: Id, values: ShiftInput) -> BaseModel:
    return _save_shift(request, _find_shift(request, id).id, values)


@router.delete("/shifts/{id}", **describe_operation(Role.REVIEWER, {204: None}))
def remove_shift(request: ApiRequest, id: Id) -> Status:
    roster.remove_shift(_find_shift(request, id), request.auth.actor_name)
    return Status(204, None)
