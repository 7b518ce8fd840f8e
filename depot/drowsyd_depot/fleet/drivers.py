"""Finds, creates and renames drivers."""

import time

from django.db import transaction

from drowsyd.protocol.errors import DrowsydError
from drowsyd_depot.database.locks import lock_vehicles
from drowsyd_depot.fleet.names import MAX_NAME_LENGTH, clean_text, normalize_name
from drowsyd_depot.models import Driver, RosterChange


def lock_roster() -> None:
    """Serialize the changes of the roster. A driver's shifts can be in any vehicle."""
    lock_vehicles()


def _clean_identifier(text: str, description: str) -> str:
    if not 0 < len(text := clean_text(text)) <= MAX_NAME_LENGTH:
        raise DrowsydError(
            f"the driver's {description} must have 1 to {MAX_NAME_LENGTH} characters"
        )
    return text


def find_driver(text: str) -> Driver | None:
    """Return the driver whose external id is `text`, or else the one with that name."""
    if driver := Driver.objects.filter(external_id=clean_text(text)).first():
        return driver
    drivers = list(Driver.objects.filter(key=normalize_name(text)))
    if len(drivers) > 1:
        raise DrowsydError(f"{len(drivers)} drivers are named {text!r}; give the driver's id")
    return drivers[0] if drivers else None


@transaction.atomic
def update_driver(driver: Driver, name: str, external_id: str | None, username: str) -> Driver:
    """Save `driver`, which may be unsaved, with these values."""
    lock_roster()
    name = _clean_identifier(name, "name")
    other_drivers = Driver.objects.exclude(id=driver.id)
    if external_id is not None:
        external_id = _clean_identifier(external_id, "id")
        if other_drivers.filter(external_id=external_id).exists():
            raise DrowsydError(f"another driver has the id {external_id!r}")
    elif other_drivers.filter(key=normalize_name(name)).exists():
        raise DrowsydError(f"another driver is named {name!r}; give this one an id")
    if driver.id and (driver.name, driver.external_id) == (name, external_id):
        return driver
    if driver.id:
        RosterChange.objects.create(
            time=time.time(),
            user=username,
            action="renamed",
            driver=driver,
            previous_name=f"{driver.name} ({driver.external_id or 'no id'})",
        )
    driver.name, driver.key, driver.external_id = name, normalize_name(name), external_id
    driver.save()
    return driver


@transaction.atomic
def save_driver(external_id: str, name: str, username: str) -> tuple[Driver, bool]:
    """Create or rename the driver with `external_id`. Return it, and whether it was created.

    A new `external_id` is assigned to an existing driver who has that name and no id.
    """
    lock_roster()
    driver = (
        Driver.objects.filter(external_id=clean_text(external_id)).first()
        or Driver.objects.filter(external_id=None, key=normalize_name(name)).first()
    )
    return update_driver(driver or Driver(), name, external_id, username), driver is None
