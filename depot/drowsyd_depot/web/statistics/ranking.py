"""Searches, sorts and paginates a ranking of drivers or vehicles."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

from django import forms
from django.core.paginator import Page
from django.http import HttpRequest
from django.urls import reverse

from drowsyd.report.page import RANKING_COLUMNS
from drowsyd.report.statistics import RankingRow, Totals, get_natural_sort_key, rank_rows
from drowsyd_depot.web.forms import FilterForm, paginate_rows

_COLUMNS = {"alarms": RANKING_COLUMNS["alarms"], "unreviewed": "Unreviewed"} | RANKING_COLUMNS
# Each returns a row's value, or None if that is unknown. The other columns are event counts.
_VALUE_GETTERS: dict[str, Callable[[Any], Any]] = {
    "name": lambda row: get_natural_sort_key(row.name),
    "alarms": lambda row: row.totals.alarms,
    "unreviewed": lambda row: row.totals.unreviewed_alarms,
    "rate": lambda row: rate.value if (rate := row.totals.alarm_rate).is_known else None,
    "watched": lambda row: row.totals.monitored_s,
    "blind": lambda row: row.totals.unmonitored_fraction,
    "trips": lambda row: row.totals.trips,
}


class _RankingForm(FilterForm):
    """`sort` is a column's key. The prefix "-" selects descending order."""

    sort = forms.ChoiceField(
        choices=[(sign + key, key) for key in ("name", *_COLUMNS) for sign in ("", "-")],
        required=False,
    )


@dataclass(frozen=True)
class Ranking:
    page: Page[RankingRow]
    sort_key: str  # empty means the most urgent first
    is_descending: bool
    columns: ClassVar = _COLUMNS

    def get_next_sort(self, key: str) -> str:
        """Return the `sort` parameter for the heading of the column `key`."""
        is_descending = not self.is_descending if key == self.sort_key else key != "name"
        return f"-{key}" if is_descending else key


def _sort_rows(rows: list[RankingRow], key: str, is_descending: bool) -> list[RankingRow]:
    """Rows with an unknown value are last in both directions."""
    get_value = _VALUE_GETTERS.get(key, lambda row: row.totals.events[key])
    known_rows = [row for row in rows if get_value(row) is not None]
    known_rows.sort(key=get_value, reverse=is_descending)
    return known_rows + [row for row in rows if get_value(row) is None]


def build_ranking(
    request: HttpRequest, rows_by_id: Mapping[int, RankingRow], fleet_totals: Totals, url_name: str
) -> Ranking:
    """Each row links to the page `url_name`, with its key in `rows_by_id` as the argument."""
    query = _RankingForm.parse_query(request)
    rows = rank_rows(
        (row for row in rows_by_id.values() if query["q"] in row.name.casefold()), fleet_totals
    )
    sort = query["sort"] or ""
    sort_key, is_descending = sort.removeprefix("-"), sort.startswith("-")
    page = paginate_rows(request, _sort_rows(rows, sort_key, is_descending) if sort else rows)
    visible_rows = set(map(id, page))
    for row_id, row in rows_by_id.items():
        if id(row) in visible_rows:  # `reverse` is too slow to call for every row
            row.url = reverse(url_name, args=[row_id])
    return Ranking(page, sort_key, is_descending)
