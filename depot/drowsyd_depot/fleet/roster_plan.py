"""Computes how new shifts change the stored ones. It does not access the database.

A vehicle has one driver at a time, and a driver has one vehicle at a time.
"""

import bisect
import enum
import math
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from drowsyd_depot.models import Driver, Vehicle
from drowsyd_depot.statistics.segments import MAX_WORKING_SHIFT_S

# A stored shift that a file covers by less is its neighbour, and not an earlier version of a row.
_MIN_COVERED_FRACTION = 0.5


class OverlapPolicy(enum.Enum):
    """What happens to a stored shift that has an end and overlaps a new shift."""

    REFUSE = enum.auto()
    CORRECT = enum.auto()  # remove it if it is an earlier version of the new shift
    REPLACE = enum.auto()  # remove it, and all other shifts of the same vehicles in the period


@dataclass(eq=False, slots=True)
class PlannedShift:
    """A stored shift has an `id`. A new one has a `location` for error messages."""

    vehicle: Vehicle
    driver: Driver | None  # None is a tombstone
    start: float
    end: float  # math.inf means open-ended
    id: int | None = None
    location: str = ""

    @property
    def identity(self) -> tuple:
        return self.vehicle.id, self.driver and self.driver.id, self.start

    @property
    def stored_end(self) -> float | None:
        return None if self.end == math.inf else self.end

    def compute_overlap_s(self, other: PlannedShift) -> float:
        return min(self.end, other.end) - max(self.start, other.start)


@dataclass
class RosterPlan:
    added: list[PlannedShift] = field(default_factory=list)
    # Each shift has its new end, and maps to the previous one.
    changed: dict[PlannedShift, float | None] = field(default_factory=dict)
    removed: list[PlannedShift] = field(default_factory=list)
    outcomes: Counter[str] = field(default_factory=Counter)
    error_messages: list[str] = field(default_factory=list)


def _group_shifts(shifts: Iterable[PlannedShift]) -> Iterable[list[PlannedShift]]:
    """Return the shifts of each vehicle and of each driver, in order of start."""
    groups = defaultdict(list)
    for shift in sorted(shifts, key=lambda shift: shift.start):
        groups["vehicle", shift.vehicle.id].append(shift)
        if shift.driver:
            groups["driver", shift.driver.id].append(shift)
    return groups.values()


def _end_open_shifts(shifts: Sequence[PlannedShift]) -> None:
    """End each open shift when the next shift of its vehicle or its driver starts."""
    open_shifts = {shift for shift in shifts if shift.end == math.inf}
    for group in _group_shifts(shifts):
        for shift in filter(open_shifts.__contains__, group):
            index = bisect.bisect_right(group, shift.start, key=lambda other: other.start)
            # An overlap of two stored shifts is not part of this change.
            if index < len(group) and (shift.location or group[index].location):
                shift.end = min(shift.end, group[index].start)


def _find_overlaps(shifts: Sequence[PlannedShift]) -> Iterator[tuple[PlannedShift, PlannedShift]]:
    """Yield pairs of a new shift and another shift. A pair can occur twice."""
    for group in _group_shifts(shifts):
        active_shifts: list[PlannedShift] = []
        for shift in group:
            active_shifts = [other for other in active_shifts if other.end > shift.start]
            for other in active_shifts:
                if shift.location or other.location:
                    yield (shift, other) if shift.location else (other, shift)
            # One error for each new shift is enough, and it keeps this loop linear.
            if not (shift.location and any(other.location for other in active_shifts)):
                active_shifts.append(shift)


def _describe_overlap(shift: PlannedShift, other: PlannedShift) -> str:
    driver_name = other.driver.name if other.driver else "a driver who was erased"
    start_text = time.strftime("%Y-%m-%d %H:%M", time.localtime(other.start))
    remedy = f"see {other.location}" if other.location else "end or remove that shift first"
    return (
        f"{shift.location}: {driver_name} already has {other.vehicle.name} then, "
        f"from {start_text}" + (f"; {remedy}" if other.driver else "")
    )


def _is_earlier_version(stored: PlannedShift, new_shifts: Iterable[PlannedShift]) -> bool:
    duration_s, covered_s = stored.end - stored.start, 0.0
    for shift in new_shifts:
        is_same_assignment = shift.identity[:2] == stored.identity[:2]
        if shift.start == stored.start or (
            is_same_assignment and duration_s <= MAX_WORKING_SHIFT_S
        ):
            return True
        covered_s += shift.compute_overlap_s(stored)
    return covered_s >= _MIN_COVERED_FRACTION * duration_s


def _select_superseded(
    stored_shifts: Iterable[PlannedShift], new_shifts: Sequence[PlannedShift]
) -> set[PlannedShift]:
    """Return the stored shifts of the same vehicles that start in the period of `new_shifts`."""
    vehicle_ids = {shift.vehicle.id for shift in new_shifts}
    start = min(shift.start for shift in new_shifts)
    last_date = time.localtime(max(shift.start for shift in new_shifts))[:3]
    return {
        shift
        for shift in stored_shifts
        if shift.driver
        and shift.vehicle.id in vehicle_ids
        and time.localtime(start)[:3] <= time.localtime(shift.start)[:3] <= last_date
    }


def _resolve_overlaps(
    shifts: Sequence[PlannedShift], policy: OverlapPolicy, plan: RosterPlan
) -> None:
    errors: dict[PlannedShift, str] = {}
    new_shifts_by_stored: dict[PlannedShift, set[PlannedShift]] = defaultdict(set)
    for shift, other in _find_overlaps(shifts):
        if other.location or not other.driver or policy == OverlapPolicy.REFUSE:
            errors.setdefault(shift, _describe_overlap(shift, other))
        else:
            new_shifts_by_stored[other].add(shift)
    for stored, new_shifts in new_shifts_by_stored.items():
        if policy == OverlapPolicy.REPLACE or _is_earlier_version(stored, new_shifts):
            plan.removed.append(stored)
        else:
            errors |= {shift: _describe_overlap(shift, stored) for shift in new_shifts}
    plan.error_messages = [errors[shift] for shift in shifts if shift in errors]


def plan_roster_change(
    stored_shifts: Sequence[PlannedShift], new_shifts: Sequence[PlannedShift], policy: OverlapPolicy
) -> RosterPlan:
    """Modifies the `id` and `end` of its arguments."""
    plan, previous_ends = RosterPlan(), {shift.id: shift.stored_end for shift in stored_shifts}
    unmatched = {shift.identity: shift for shift in stored_shifts}
    unique_shifts = list({(shift.identity, shift.end): shift for shift in new_shifts}.values())
    for shift in unique_shifts:
        if stored := unmatched.pop(shift.identity, None):
            shift.id = stored.id
    superseded = set()
    if policy == OverlapPolicy.REPLACE and new_shifts:
        superseded = _select_superseded(unmatched.values(), new_shifts)
    plan.removed += sorted(superseded, key=lambda shift: shift.start)
    shifts = [*(shift for shift in unmatched.values() if shift not in superseded), *unique_shifts]
    _end_open_shifts(shifts)
    _resolve_overlaps(shifts, policy, plan)

    removed = set(plan.removed)
    for shift in shifts:
        if shift in removed:
            continue
        if shift.id is None:
            plan.added.append(shift)
        elif shift.stored_end != previous_ends[shift.id]:
            plan.changed[shift] = previous_ends[shift.id]
    changed_count = sum(bool(shift.location) for shift in plan.changed)
    plan.outcomes = +Counter(
        {
            "added": len(plan.added),
            "changed": changed_count,
            "already known": len(new_shifts) - len(plan.added) - changed_count,
            "ended by the next shift": len(plan.changed) - changed_count,
            "removed": len(plan.removed),
        }
    )
    return plan
