"""Adds, changes and removes the shifts that assign drivers to vehicles, and records each change."""

import itertools
import math
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import cache

from django.db import transaction
from django.db.models import Q

from drowsyd.protocol.errors import DrowsydError
from drowsyd_depot.fleet.drivers import find_driver, lock_roster, save_driver, update_driver
from drowsyd_depot.fleet.names import normalize_name
from drowsyd_depot.fleet.roster_file import RosterError, RosterFile, RosterRow
from drowsyd_depot.fleet.roster_plan import (
    OverlapPolicy,
    PlannedShift,
    RosterPlan,
    plan_roster_change,
)
from drowsyd_depot.models import Driver, RosterChange, Shift, Vehicle
from drowsyd_depot.retention.tombstones import load_erasure_filter
from drowsyd_depot.statistics.segments import get_overlapping_trips, mark_trips_stale

_BATCH_SIZE = 500  # below SQLite's limit on the parameters of a query


def _load_shifts(min_end: float, condition: Q) -> list[PlannedShift]:
    shifts = Shift.objects.filter(condition, Q(end=None) | Q(end__gt=min_end))
    vehicles = Vehicle.objects.filter(id__in=shifts.values("vehicle")).only("name").in_bulk()
    drivers = Driver.objects.filter(id__in=shifts.values("driver")).in_bulk()
    return [
        PlannedShift(vehicles[vehicle_id], drivers.get(driver_id), start, end or math.inf, shift_id)
        for shift_id, vehicle_id, driver_id, start, end in shifts.values_list(
            "id", "vehicle", "driver", "start", "end"
        )
    ]


def _build_model(shift: PlannedShift) -> Shift:
    vehicle_id, driver_id, start = shift.identity
    return Shift(
        id=shift.id, vehicle_id=vehicle_id, driver_id=driver_id, start=start, end=shift.stored_end
    )


def _record_changes(
    action: str, shifts: Iterable[tuple[Shift, float | None]], username: str
) -> None:
    """Write the history, and mark the trips stale. Each shift is paired with its previous end."""
    now, changes, bounds_by_vehicle = time.time(), [], defaultdict[int, list[float]](list)
    for shift, previous_end in shifts:
        assert shift.driver_id  # a tombstone never changes
        changes.append(
            RosterChange(
                time=now,
                user=username,
                action=action,
                driver_id=shift.driver_id,
                vehicle_id=shift.vehicle_id,
                start=shift.start,
                end=shift.end,
                previous_end=previous_end,
            )
        )
        other_bound = previous_end if action == "changed" else shift.start
        bounds_by_vehicle[shift.vehicle_id] += [other_bound or math.inf, shift.end or math.inf]
    RosterChange.objects.bulk_create(changes, _BATCH_SIZE)
    for vehicle_id, bounds in bounds_by_vehicle.items():
        end = max(bounds) if math.inf not in bounds else None
        mark_trips_stale(get_overlapping_trips(vehicle_id, min(bounds), end))


def _apply_plan(plan: RosterPlan, username: str) -> list[Shift]:
    """Return the added shifts."""
    for batch in itertools.batched(plan.removed, _BATCH_SIZE, strict=False):
        Shift.objects.filter(id__in=[shift.id for shift in batch if shift.id]).delete()
    _record_changes("removed", ((_build_model(shift), None) for shift in plan.removed), username)
    changed = [(_build_model(shift), end) for shift, end in plan.changed.items()]
    Shift.objects.bulk_update([shift for shift, _ in changed], ["end"], _BATCH_SIZE)
    _record_changes("changed", changed, username)
    added = Shift.objects.bulk_create(map(_build_model, plan.added), _BATCH_SIZE)
    _record_changes("added", ((shift, None) for shift in added), username)
    return added


class _RowResolver:
    """Converts the names in rows to vehicles and drivers. New drivers are created."""

    def __init__(self, username: str) -> None:
        self._username, self._names_by_id = username, dict[str, str]()
        self._vehicles = Vehicle.objects.only("name").in_bulk(field_name="name")
        self.get_vehicle = cache(self._find_vehicle)
        self.get_driver = cache(self._find_or_create_driver)

    def _find_vehicle(self, name: str) -> Vehicle | None:
        """Case is ignored unless that is ambiguous."""
        if name in self._vehicles:
            return self._vehicles[name]
        key = normalize_name(name)
        matches = [other for other in self._vehicles if normalize_name(other) == key]
        return self._vehicles[matches[0]] if len(matches) == 1 else None

    def _find_or_create_driver(self, name: str, external_id: str) -> Driver:
        if name and external_id:
            other_name = self._names_by_id.setdefault(external_id, name)
            if normalize_name(other_name) != normalize_name(name):
                raise DrowsydError(
                    f"the id {external_id!r} is given to both {other_name!r} and {name!r}"
                )
            # save_driver takes the roster's lock again, which is slow in a large fleet.
            unchanged_driver = Driver.objects.filter(
                external_id=external_id, name=other_name
            ).first()
            return unchanged_driver or save_driver(external_id, other_name, self._username)[0]
        text = name or external_id
        return find_driver(text) or update_driver(
            Driver(), text, external_id or None, self._username
        )


@transaction.atomic
def add_shifts(
    rows: Sequence[RosterRow],
    username: str = "",
    policy: OverlapPolicy = OverlapPolicy.REFUSE,
    parse_errors: Sequence[str] = (),
) -> Counter[str]:
    """Add all of `rows`, and return the number of shifts with each outcome.

    If any row is invalid or there are `parse_errors`, change nothing and raise RosterError.
    """
    lock_roster()
    # One day earlier, because OverlapPolicy.REPLACE covers whole days.
    stored_shifts = _load_shifts(min((row.start for row in rows), default=time.time()) - 86400, Q())
    tombstones = {shift.identity for shift in stored_shifts if not shift.driver}
    is_erased = load_erasure_filter()  # it also covers the future shifts, which have no tombstone
    resolver, error_messages = _RowResolver(username), list(parse_errors)
    new_shifts, erased_count = [], 0
    for row in rows:
        try:
            if not (vehicle := resolver.get_vehicle(row.vehicle)):
                raise DrowsydError(f"no vehicle is named {row.vehicle!r}; correct it, or enrol it")
            if (vehicle.id, None, row.start) in tombstones or is_erased(
                normalize_name(row.driver or row.external_id), row.external_id or None, row.start
            ):
                erased_count += 1
                continue
            driver = resolver.get_driver(row.driver, row.external_id)
        except DrowsydError as error:
            error_messages.append(f"{row.location}: {error}")
        else:
            end, location = row.end or math.inf, row.location or "this shift"
            new_shifts.append(PlannedShift(vehicle, driver, row.start, end, location=location))
    plan = plan_roster_change(stored_shifts, new_shifts, policy)
    if error_messages := error_messages + plan.error_messages:
        raise RosterError(error_messages)
    _apply_plan(plan, username)
    return plan.outcomes + Counter({"erased before": erased_count})


def import_roster(roster: RosterFile, username: str, replace: bool = False) -> Counter[str]:
    """A file corrects the shifts that an earlier version of it has added."""
    policy = OverlapPolicy.REPLACE if replace else OverlapPolicy.CORRECT
    return add_shifts(roster.rows, username, policy, roster.error_messages)


def format_outcomes(outcomes: Counter[str]) -> str:
    return f"Shifts: {', '.join(f'{count:,} {outcome}' for outcome, count in outcomes.items())}."


@transaction.atomic
def save_shift(shift: Shift, username: str) -> Shift:
    """Save a new or modified `shift`, and return the stored row. Raise RosterError on an overlap.

    A new shift with the same vehicle, driver and start as a stored one sets the end of that one.
    """
    if shift.end is not None and shift.end <= shift.start:
        raise DrowsydError("the end of the shift is not after its start")
    lock_roster()
    planned = PlannedShift(
        shift.vehicle, shift.driver, shift.start, shift.end or math.inf, location="this shift"
    )
    previous = Shift.objects.filter(id=shift.id).first()
    if previous and (previous.vehicle_id, previous.driver_id, previous.start) != planned.identity:
        remove_shift(previous, username)
        reused_id = shift.id
    else:
        reused_id = None
    stored_shifts = _load_shifts(shift.start, Q(vehicle=shift.vehicle) | Q(driver=shift.driver))
    plan = plan_roster_change(stored_shifts, [planned], OverlapPolicy.REFUSE)
    if plan.error_messages:
        raise RosterError(plan.error_messages)
    planned.id = planned.id or reused_id
    added = _apply_plan(plan, username)
    return added[0] if added else _build_model(planned)


@transaction.atomic
def remove_shift(shift: Shift, username: str) -> None:
    lock_roster()
    if Shift.objects.filter(id=shift.id, driver__isnull=False).delete()[0]:
        _record_changes("removed", [(shift, None)], username)


@transaction.atomic
def end_shift(shift: Shift, end_time: float, username: str) -> None:
    """End `shift` no later than `end_time`."""
    lock_roster()
    shift.refresh_from_db()
    if end_time <= shift.start:
        raise DrowsydError("the shift has not started; remove it instead")
    if shift.driver_id and end_time < (shift.end or math.inf):
        previous_end, shift.end = shift.end, end_time
        shift.save()
        _record_changes("changed", [(shift, previous_end)], username)
