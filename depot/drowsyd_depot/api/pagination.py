"""Cursor pagination, in a table's own order or in the order of changes."""

import base64
import itertools
from datetime import datetime
from typing import Annotated, Any

import msgspec
from django.db.models import BooleanField, ExpressionWrapper, Q
from pydantic import BaseModel, Field

from drowsyd.protocol.errors import DrowsydError
from drowsyd_depot.database.changes import TRACKED_MODELS, block_commits
from drowsyd_depot.models import Account, Change, Role
from drowsyd_depot.tables.base import Key, Table, iterate_batches
from drowsyd_depot.tables.fields import InputTime

# It bounds a request's time when a filter matches few of the changed rows.
_MAX_SCANNED_CHANGE_COUNT = 2000
_Integer = Annotated[int, msgspec.Meta(ge=-(2**62), le=2**62)]


class PageParameters(BaseModel):
    limit: int = Field(100, ge=1, le=500)
    cursor: str | None = Field(None, description="`next_cursor` of the previous page.")


class ChangeParameters(PageParameters):
    changed_since: InputTime | None = Field(
        None,
        description="List the rows that changed at or after this time, in the order of their "
        "latest change. The last page also has a `next_cursor`, for later requests.",
    )


class Page[Item](BaseModel):
    items: list[Item]
    deleted_ids: list[int] = Field(description="Only when following changes.")
    next_cursor: str | None
    has_more: bool


class _Cursor(msgspec.Struct, array_like=True):
    table_name: str
    follows_changes: bool
    key: tuple[_Integer | float, _Integer]

    def encode(self) -> str:
        return base64.urlsafe_b64encode(msgspec.json.encode(self)).decode().rstrip("=")


def _decode_cursor(text: str, table: Table) -> _Cursor:
    try:
        cursor = msgspec.json.decode(base64.urlsafe_b64decode(text + "=="), type=_Cursor)
    except (ValueError, msgspec.DecodeError) as error:
        raise DrowsydError("cursor is not a next_cursor from this API") from error
    if cursor.table_name != table.name:
        raise DrowsydError(f"cursor is not from /{table.name}")
    return cursor


def is_tracked(table: Table) -> bool:
    """Whether each item is one row of a model whose changes are recorded."""
    return table.model in TRACKED_MODELS and "id" in table.item_class.model_fields


def _load_changes(table: Table, account: Account, parameters: Any, after: Key) -> dict[str, Any]:
    rows = Change.objects.filter(model_name=table.model._meta.model_name).values(
        "time_us", "row_id"
    )
    with block_commits():
        batches = iterate_batches(rows, ("time_us", "row_id"), after, _MAX_SCANNED_CHANGE_COUNT)
        changes = next(batches, [])
    # In a WHERE clause, the filter could make the database scan an index of the whole table.
    condition = table.build_condition(account, parameters) or Q(id__isnull=False)
    matches_by_id = dict(
        table.select_visible(account)
        .filter(id__in=[change["row_id"] for change in changes])
        .values_list("id", ExpressionWrapper(condition, BooleanField()))
    )
    # A row that is missing has been deleted, except that a driver also misses all others' rows.
    reports_deletions = account.role != Role.DRIVER
    row_ids: list[int] = []
    has_more = len(changes) == _MAX_SCANNED_CHANGE_COUNT
    for change in changes:
        if len(row_ids) == parameters.limit:
            has_more = True
            break
        after = change["time_us"], change["row_id"]
        if matches_by_id.get(change["row_id"], reports_deletions):
            row_ids.append(change["row_id"])
    items = table.load_items(account, row_ids)
    return {
        "items": [items[row_id] for row_id in row_ids if row_id in items],
        "deleted_ids": [row_id for row_id in row_ids if row_id not in items],
        "next_cursor": _Cursor(table.name, True, after).encode(),
        "has_more": has_more,
    }


def load_page(table: Table, account: Account, parameters: Any) -> dict[str, Any]:
    """Return the fields of a Page. `parameters` has the table's filters and PageParameters."""
    cursor = _decode_cursor(parameters.cursor, table) if parameters.cursor else None
    changed_since: datetime | None = getattr(parameters, "changed_since", None)
    if cursor and cursor.follows_changes and is_tracked(table):
        return _load_changes(table, account, parameters, cursor.key)
    if changed_since and cursor:
        raise DrowsydError("cursor is from a request without changed_since")
    if changed_since:
        return _load_changes(table, account, parameters, (int(changed_since.timestamp() * 1e6), 0))
    limit, after = parameters.limit, cursor.key if cursor else None
    keyed_items = table.iterate_items(account, parameters, after, limit + 1)
    entries = list(itertools.islice(keyed_items, limit + 1))
    has_more = len(entries) > limit
    return {
        "items": [item for _, item in entries[:limit]],
        "deleted_ids": [],
        "next_cursor": _Cursor(table.name, False, entries[-2][0]).encode() if has_more else None,
        "has_more": has_more,
    }
