import time
from dataclasses import dataclass
from datetime import UTC, datetime

from django import forms
from django.db.models import QuerySet
from django.http import HttpRequest

from drowsyd_depot.models import TripSegment
from drowsyd_depot.web.forms import FilterForm

FLEET_DAY_CHOICES = (1, 7, 30, 90)
# Aggregating a year takes seconds for a large fleet, so only detail pages offer it.
DETAIL_DAY_CHOICES = (*FLEET_DAY_CHOICES, 365)


class DateRangeForm(FilterForm):
    days = forms.IntegerField(required=False)


@dataclass(frozen=True)
class DateRange:
    """The last `days` days, which is one of `day_choices`."""

    days: int
    day_choices: tuple[int, ...]

    @property
    def start(self) -> datetime:
        return datetime.fromtimestamp(time.time() - self.days * 86400, UTC)

    def get_segments(self) -> QuerySet[TripSegment]:
        return TripSegment.objects.filter(start__gte=self.start.timestamp())


def parse_date_range(
    request: HttpRequest, day_choices: tuple[int, ...] = FLEET_DAY_CHOICES, default_days: int = 30
) -> DateRange:
    days = DateRangeForm.parse_query(request)["days"]
    return DateRange(days if days in day_choices else default_days, day_choices)
