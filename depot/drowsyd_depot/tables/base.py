"""The interface of a table, and iteration over its rows without OFFSET."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar

from django.db.models import F, Model, Q, QuerySet
from pydantic import BaseModel

from drowsyd_depot.models import Account, Role
from drowsyd_depot.tables.fields import Filters

type Row = dict[str, Any]
# The position of a row in its table's order. The second value is unique for one first value.
type Key = tuple[int | float, int]

# The values that a row with a `driver` foreign key adds to its own columns.
DRIVER_COLUMNS = {"driver_name": F("driver__name"), "driver_external_id": F("driver__external_id")}
VEHICLE_COLUMNS = {"vehicle_name": F("vehicle__name")}
_PERSONAL_COLUMNS = ("latitude", "longitude", "note", "text", "external_id", "driver_external_id")


class DriverReference(BaseModel):
    driver_id: int | None
    driver_name: str | None
    driver_external_id: str | None


def iterate_batches(
    rows: QuerySet[Any, Any], ordering: Sequence[str], after: Key | None, batch_size: int
) -> Iterator[list[Row]]:
    """Yield the `rows` that follow `after`. Both columns of `ordering` have the same direction."""
    first, second = (column.removeprefix("-") for column in ordering)
    forward, backward = ("lte", "gte") if ordering[0].startswith("-") else ("gte", "lte")
    while True:
        remaining = rows.order_by(*ordering)
        if after:
            remaining = remaining.filter(**{f"{first}__{forward}": after[0]}).exclude(
                **{first: after[0], f"{second}__{backward}": after[1]}
            )
        if not (batch := list(remaining[:batch_size])):
            return
        after = batch[-1][first], batch[-1][second]
        yield batch
        if len(batch) < batch_size:
            return


class Table:
    name: ClassVar[str]  # in URLs and file names
    description: ClassVar[str]
    model: ClassVar[type[Model]]
    item_class: ClassVar[type[BaseModel]]
    filters_class: ClassVar[type[Filters]]
    min_role: ClassVar[Role] = Role.VIEWER
    driver_column: ClassVar[str | None] = None  # if set, a driver can read their own rows
    ordering: ClassVar[tuple[str, str]] = ("id", "id")
    annotations: ClassVar[dict[str, Any]] = {}

    def get_min_role(self) -> Role:
        return Role.DRIVER if self.driver_column else self.min_role

    def select_visible(self, account: Account) -> QuerySet[Any]:
        """Return the rows that `account` may read. It must have at least `get_min_role()`."""
        rows = self.model._default_manager.all()
        if account.role == Role.DRIVER:
            return rows.filter(**{f"{self.driver_column}__in": [account.driver_id]})
        return rows

    def complete_rows(self, rows: list[Row], filters: Any) -> None:
        """Add the fields of `item_class` that are neither columns nor annotations."""

    def restrict_row(self, row: Row, account: Account) -> None:
        """Remove the values that `account` may not read."""
        if not account.can_see_personal_data:
            row |= dict.fromkeys(_PERSONAL_COLUMNS)
        if row.get("driver_name"):
            row["driver_name"] = account.format_driver_name(row["driver_id"], row["driver_name"])

    def build_condition(self, account: Account, filters: Any) -> Q:
        return filters.to_condition()

    def build_items(self, rows: list[Row], account: Account, filters: Any) -> list[BaseModel]:
        self.complete_rows(rows, filters)
        for row in rows:
            self.restrict_row(row, account)
        return [self.item_class.model_validate(row) for row in rows]

    def _select_values(self, account: Account, condition: Q) -> QuerySet[Any, Row]:
        return self.select_visible(account).filter(condition).annotate(**self.annotations).values()

    def load_items(self, account: Account, ids: Sequence[int]) -> dict[int, BaseModel]:
        """Return the items with these `ids` that exist and that `account` may read."""
        rows = list(self._select_values(account, Q(id__in=ids)))
        items = self.build_items(rows, account, self.filters_class())
        return {row["id"]: item for row, item in zip(rows, items, strict=True)}

    def iterate_items(
        self, account: Account, filters: Any, after: Key | None, batch_size: int
    ) -> Iterator[tuple[Key, BaseModel]]:
        rows = self._select_values(account, self.build_condition(account, filters))
        first, second = (column.removeprefix("-") for column in self.ordering)
        return itertools.chain.from_iterable(
            zip(
                [(row[first], row[second]) for row in batch],
                self.build_items(batch, account, filters),
                strict=True,
            )
            for batch in iterate_batches(rows, self.ordering, after, batch_size)
        )
