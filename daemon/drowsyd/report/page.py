"""Renders the report as one self-contained HTML page without scripts."""

import math
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jinja2

from drowsyd.protocol.events import ALARM_TYPES, COUNTED_TYPES, EVENT_TYPES, WARNING_TYPES
from drowsyd.protocol.store_reader import RecordFilter
from drowsyd.report.statistics import format_count
from drowsyd.report.stores import FleetSummary
from drowsyd.report.timeline import BIN_COUNT, MARK_KINDS

TEMPLATE_DIRECTORY = Path(__file__).with_name("templates")
# Alarms are counted by episode in one column, not by type.
COUNT_COLUMNS = {
    name: EVENT_TYPES[name].count_label for name in COUNTED_TYPES if name not in ALARM_TYPES
}
# The headings of a ranking, in the order of the macro `cells` in figures.html.
RANKING_COLUMNS = {
    "alarms": "Alarms",
    "rate": "Alarms an hour",
    "watched": "Watched, h:mm",
    "blind": "Blind",
    **COUNT_COLUMNS,
    "trips": "Trips",
}


def _format_local_time(timestamp: float, pattern: str = "%Y-%m-%d %H:%M") -> str:
    return time.strftime(pattern, time.localtime(round(timestamp, 2)))


def _format_hours(duration_s: float) -> str:
    return "{:,}:{:02}".format(*divmod(round(duration_s / 60), 60))


def _compute_axis_ticks(values: Sequence[float]) -> list[float]:
    """Return round tick values from 0 to at least the maximum of `values`."""
    max_value = max(values, default=0) or 1
    power = 10 ** math.floor(math.log10(max_value / 4))
    step = next(power * factor for factor in (1, 2, 5, 10) if 4 * power * factor >= max_value)
    return [round(step * index, 9) for index in range(math.ceil(max_value / step - 1e-9) + 1)]


def create_environment(**options: Any) -> jinja2.Environment:
    """Return an autoescaping environment with the filters and globals that figures.html uses."""
    options |= {"autoescape": True, "undefined": jinja2.StrictUndefined}
    environment = jinja2.Environment(trim_blocks=True, lstrip_blocks=True, **options)
    environment.filters.update(
        local=_format_local_time,
        hours=_format_hours,
        ticks=_compute_axis_ticks,
        counted=format_count,
        number="{:,}".format,
        percent="{:.0%}".format,
    )
    environment.globals.update(
        BIN_COUNT=BIN_COUNT,
        MARK_KINDS=MARK_KINDS,
        COUNT_COLUMNS=COUNT_COLUMNS,
        RANKING_COLUMNS=RANKING_COLUMNS,
        WARNING_LABELS={name: EVENT_TYPES[name].label for name in WARNING_TYPES},
        zone=lambda: "/".join(dict.fromkeys(time.tzname)),
    )
    return environment


def render_report(fleet: FleetSummary, record_filter: RecordFilter) -> str:
    dated_trips = [trip for trip in fleet.trips if trip.is_dated]
    first_time = min((trip.start for trip in dated_trips), default=None)
    last_time = max((trip.start + trip.length_s for trip in dated_trips), default=None)
    environment = create_environment(loader=jinja2.FileSystemLoader(TEMPLATE_DIRECTORY))
    return environment.get_template("report.html").render(
        fleet=fleet,
        listed_trips=[trip for trip in fleet.trips if trip.timeline],
        since=record_filter.since if math.isfinite(record_filter.since) else first_time,
        until=record_filter.until if math.isfinite(record_filter.until) else last_time,
    )
