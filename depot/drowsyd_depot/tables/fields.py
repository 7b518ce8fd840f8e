"""Field types, and the filters that several tables share."""

from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Annotated, Any

from django.db.models import Q
from pydantic import (
    AwareDatetime,
    BaseModel,
    BeforeValidator,
    Field,
    PlainSerializer,
    WithJsonSchema,
)

from drowsyd.protocol.messages import format_timestamp


def _parse_time(value: object) -> datetime:
    """Pydantic alone would also accept a number, and read it as a Unix timestamp."""
    if not isinstance(value, str):
        raise ValueError("expected a time such as 2027-01-10T08:00:00Z")
    return datetime.fromisoformat(value)


def _convert_integral_float(value: object) -> object:
    """JSON Schema counts 7.0 as an integer, but Pydantic's strict mode does not."""
    return int(value) if isinstance(value, float) and value.is_integer() else value


Id = Annotated[int, Field(ge=1, lt=2**53), BeforeValidator(_convert_integral_float)]
Version = Annotated[int, Field(ge=0, lt=2**31), BeforeValidator(_convert_integral_float)]
Text = Annotated[str, Field(pattern=r"^[^\x00]*$")]  # PostgreSQL cannot store NUL
InputTime = Annotated[AwareDatetime, BeforeValidator(_parse_time)]
# A Unix timestamp in Python, and ISO 8601 in UTC when it is serialized.
Time = Annotated[
    float,
    PlainSerializer(format_timestamp),
    WithJsonSchema({"type": "string", "format": "date-time"}),
]


def build_condition(**lookups: object) -> Q:
    """Return the conjunction of the `lookups` that are not None. Times become Unix timestamps."""
    return Q(
        **{
            lookup: value.timestamp() if isinstance(value, datetime) else value
            for lookup, value in lookups.items()
            if value is not None
        }
    )


class Filters(BaseModel):
    """The query parameters that select the rows of a table."""

    def to_condition(self) -> Q:
        raise NotImplementedError


class PeriodFilters(Filters):
    """Selects by the column `time`, unless a subclass overrides `to_condition`."""

    since: InputTime | None = Field(None, description="The start of the period, inclusive.")
    until: InputTime | None = Field(None, description="The end of the period, exclusive.")

    def to_condition(self) -> Q:
        return build_condition(time__gte=self.since, time__lt=self.until)


def format_validation_errors(errors: Iterable[Mapping[str, Any]]) -> str:
    """`errors` are Pydantic's."""
    return "; ".join(f"{error['loc'][-1]}: {error['msg']}" for error in errors)
