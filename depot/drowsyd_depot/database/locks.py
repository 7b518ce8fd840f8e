"""Row locks."""

from typing import Any

from drowsyd_depot.models import Vehicle


def lock_vehicles(**filters: Any) -> dict[str, int]:
    """Lock the matching vehicles until the transaction ends, and return their ids by name.

    Every writer of a vehicle's records takes this lock first. Locking in id order prevents
    deadlocks.
    """
    vehicles = Vehicle.objects.select_for_update(no_key=True).filter(**filters).order_by("id")
    return dict(vehicles.values_list("name", "id"))
