"""Totals and rates, and the ranking of vehicles, trips and drivers that need attention."""

import json
import math
import re
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field

from drowsyd.report.intervals import compute_poisson_interval, compute_wilson_interval

_MIN_RATE_HOURS = 0.1  # with less monitored time, a rate is reported as unknown
_MIN_CERTAIN_HOURS = 5.0  # below about half a shift, a single alarm changes the rate too much
# Mirror checks and brief glare cannot explain a quarter of the driving time.
UNMONITORED_FRACTION_THRESHOLD = 0.25
_MIN_UNMONITORED_S = 600
# A long period dilutes a few shifts with a covered lens, so whole unmonitored hours are summed
# separately. Their threshold is longer than a break with an empty seat and no speed source.
SUSTAINED_INTERVAL_S, _SUSTAINED_FRACTION, _SUSTAINED_THRESHOLD_S = 3600, 0.9, 2 * 3600
UNMONITORED_EVENTS = ("driver_not_visible", "eyes_not_visible")
# A rate is flagged at twice the rate of the rest of the fleet, and always from 1 per hour.
_RATE_RATIO_THRESHOLD, _HOURLY_RATE_THRESHOLD = 2.0, 1.0
_MIN_ALARM_COUNT = 3  # fewer alarms can be chance, even on a short trip


@dataclass(frozen=True)
class Rate:
    """Events per monitored hour, with a 95% quasi-Poisson interval from `low` to `high`."""

    count: int
    hours: float
    dispersion: float = 1  # the variance of `count` over its mean; above 1 if events cluster

    @property
    def is_known(self) -> bool:
        return self.hours >= _MIN_RATE_HOURS

    @property
    def is_uncertain(self) -> bool:
        return self.hours < _MIN_CERTAIN_HOURS

    def _divide_by_hours(self, count: float) -> float:
        return count / self.hours if self.is_known else 0.0

    @property
    def value(self) -> float:
        return self._divide_by_hours(self.count)

    def _compute_bound(self, index: int) -> float:
        bounds = compute_poisson_interval(self.count / self.dispersion)
        return self._divide_by_hours(bounds[index] * self.dispersion)

    @property
    def low(self) -> float:
        return self._compute_bound(0)

    @property
    def high(self) -> float:
        return self._compute_bound(1)


@dataclass(frozen=True)
class Proportion:
    """A fraction with a 95% Wilson interval from `low` to `high`. `total_count` must not be 0."""

    count: int
    total_count: int

    @property
    def value(self) -> float:
        return self.count / self.total_count

    @property
    def low(self) -> float:
        return compute_wilson_interval(self.count, self.total_count)[0]

    @property
    def high(self) -> float:
        return compute_wilson_interval(self.count, self.total_count)[1]


@dataclass
class Totals:
    """Sums over trips. `alarms` counts episodes; `is_event_counted` decides which events count.

    The field names are also columns in the depot, and keys of `drowsyd report --json`.
    """

    trips: int = 0
    monitored_s: float = 0
    blind_s: float = 0
    standing_s: float = 0
    alarms: int = 0
    trial_alarms: int = 0  # the part of `alarms` that a silent trial made inaudible
    untimed_alarms: int = 0  # the part from trips without coverage records; not in `alarm_rate`
    sustained_blind_s: float = 0  # the part of `blind_s` in hours that were almost all unmonitored
    # The seconds of UNMONITORED_EVENTS by reason, on the trips that have `sustained_blind_s`.
    blind_reasons: Counter[str] = field(default_factory=Counter)
    events: Counter[str] = field(default_factory=Counter)

    @property
    def driving_s(self) -> float:
        return self.monitored_s + self.blind_s

    @property
    def unmonitored_fraction(self) -> float | None:
        return self.blind_s / self.driving_s if self.driving_s else None

    @property
    def alarm_rate(self) -> Rate:
        return Rate(self.alarms - self.untimed_alarms, self.monitored_s / 3600)

    def compute_event_rate(self, event: str) -> Rate:
        return Rate(self.events[event], self.monitored_s / 3600)

    def add_coverage(self, monitored_s: float, blind_s: float, standing_s: float) -> None:
        self.monitored_s += monitored_s
        self.blind_s += blind_s
        self.standing_s += standing_s

    def add_interval(self, monitored_s: float, blind_s: float) -> None:
        """Update `sustained_blind_s` with the coverage of one SUSTAINED_INTERVAL_S of a trip."""
        if blind_s >= max(_MIN_UNMONITORED_S, _SUSTAINED_FRACTION * (monitored_s + blind_s)):
            self.sustained_blind_s += blind_s

    def add_unmonitored_event(self, name: str, details: str, duration_s: float | None) -> None:
        """Update `blind_reasons` with one of UNMONITORED_EVENTS. `details` is JSON text."""
        with suppress(ValueError, TypeError, KeyError):
            reason = "eyes_hidden" if name == "eyes_not_visible" else json.loads(details)["reason"]
            self.blind_reasons[str(reason)] += round(duration_s or 1)

    def add_alarms(self, count: int, is_trial: bool = False, is_timed: bool = True) -> None:
        """Add `count` episodes. `is_timed` is false if their trip has no coverage records."""
        self.alarms += count
        self.trial_alarms += count if is_trial else 0
        self.untimed_alarms += 0 if is_timed else count

    def add(self, other: "Totals") -> None:
        """Add every field of `other`, including those that a subclass declares."""
        for name, value in vars(other).items():
            if isinstance(value, Counter):
                getattr(self, name).update(value)
            else:
                setattr(self, name, getattr(self, name, 0) + value)


def sum_totals(items: Iterable[Totals]) -> Totals:
    result = Totals()
    for totals in items:
        result.add(totals)
    return result


@dataclass(frozen=True, order=True)
class AttentionReason:
    rank: int  # lower is more urgent
    kind: str  # the CSS class of its badge
    text: str


NO_RECORDS = AttentionReason(2, "blind", "No records in this period")
UNDATED = AttentionReason(5, "note", "Clock never set: the date is unknown")


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def _describe_high_alarm_rate(totals: Totals, fleet_totals: Totals) -> str | None:
    rate, fleet_rate = totals.alarm_rate, fleet_totals.alarm_rate
    if rate.count < _MIN_ALARM_COUNT or not rate.is_known:
        has_alarms = totals.alarms >= _MIN_ALARM_COUNT
        return f"{totals.alarms:,} alarms with no watched time on record" if has_alarms else None
    other_rate = Rate(fleet_rate.count - rate.count, fleet_rate.hours - rate.hours)
    is_significant = other_rate.is_known and rate.low > other_rate.value
    if is_significant and rate.value >= _RATE_RATIO_THRESHOLD * other_rate.value:
        return f"{rate.value:.2f} alarms an hour, against {other_rate.value:.2f} for the rest"
    return f"{rate.value:.2f} alarms an hour" if rate.value >= _HOURLY_RATE_THRESHOLD else None


def _describe_unmonitored_time(totals: Totals) -> str | None:
    fraction = totals.unmonitored_fraction or 0
    if fraction >= UNMONITORED_FRACTION_THRESHOLD and totals.blind_s >= _MIN_UNMONITORED_S:
        text = f"Blind for {fraction:.0%} of the driving"
    elif totals.sustained_blind_s >= _SUSTAINED_THRESHOLD_S:
        text = f"Blind throughout {totals.sustained_blind_s / 3600:,.0f} hours of driving"
    else:
        return None
    for reason, _ in totals.blind_reasons.most_common(1):
        text += f": {reason.replace('_', ' ')}"
    return text


def find_attention_reasons(totals: Totals, fleet_totals: Totals) -> list[AttentionReason]:
    """Return the reasons, the most urgent first. `fleet_totals` includes `totals`."""
    reasons = []
    if sleep_count := totals.events["sleep"]:
        text = f"Asleep for 3 s or more, {format_count(sleep_count, 'time')}"
        reasons.append(AttentionReason(0, "alarm", text))
    if rate_text := _describe_high_alarm_rate(totals, fleet_totals):
        reasons.append(AttentionReason(1, "alarm", rate_text))
    if unmonitored_text := _describe_unmonitored_time(totals):
        reasons.append(AttentionReason(2, "blind", unmonitored_text))
    if fault_count := totals.events["fault"]:
        reasons.append(AttentionReason(3, "fault", format_count(fault_count, "fault")))
    return reasons


def get_natural_sort_key(name: str) -> list[str | int]:
    """Return a key that sorts truck-2 before truck-10."""
    parts = re.split(r"([0-9]{1,18})", name.casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]


@dataclass
class RankingRow:
    """A vehicle or a driver in a ranking."""

    name: str
    totals: Totals
    attention_reasons: list[AttentionReason] = field(default_factory=list)
    note: str = ""
    url: str = ""


def _get_ranking_key(row: RankingRow) -> tuple:
    rank = row.attention_reasons[0].rank if row.attention_reasons else math.inf
    totals = row.totals
    fraction = (totals.unmonitored_fraction or 0) if rank == NO_RECORDS.rank else 0
    rate = totals.alarm_rate
    low_rate = Rate(rate.count, rate.hours).low  # alarms in one trip are not less urgent
    return rank, -fraction, -low_rate, -totals.alarms, get_natural_sort_key(row.name)


def rank_rows(rows: Iterable[RankingRow], fleet_totals: Totals) -> list[RankingRow]:
    """Add the attention reasons of each row, and return the rows with the most urgent first.

    Rates are compared by their lower confidence bound, so that one alarm on a short trip does not
    rank first.
    """
    rows = list(rows)
    for row in rows:
        reasons = find_attention_reasons(row.totals, fleet_totals)
        row.attention_reasons = sorted([*row.attention_reasons, *reasons])
    return sorted(rows, key=_get_ranking_key)
