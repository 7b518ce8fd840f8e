"""The read operations that are generated for each table."""

from typing import Any

from django.http import Http404, StreamingHttpResponse
from ninja import Query, Router
from pydantic import BaseModel, create_model

from drowsyd_depot.api.access import ApiRequest, describe_operation
from drowsyd_depot.api.pagination import (
    ChangeParameters,
    Page,
    PageParameters,
    is_tracked,
    load_page,
)
from drowsyd_depot.tables.base import Table
from drowsyd_depot.tables.csv_export import build_csv_response
from drowsyd_depot.tables.fields import Id
from drowsyd_depot.tables.registry import TABLES

# All modules share it, because the operations of one path must be in one router.
router = Router()


def load_item(request: ApiRequest, table_name: str, item_id: int) -> BaseModel:
    if item := TABLES[table_name].load_items(request.auth, [item_id]).get(item_id):
        return item
    raise Http404


def _add_table_operations(table: Table) -> None:
    noun, min_role = table.item_class.__name__.removesuffix("Item"), table.get_min_role()
    page_class = create_model(f"{noun}Page", __base__=Page[table.item_class])  # type: ignore[name-defined]
    parameters_class = create_model(
        f"{noun}Parameters",
        __base__=(ChangeParameters if is_tracked(table) else PageParameters, table.filters_class),
    )

    def list_items(request: ApiRequest, parameters: Query[parameters_class]) -> Any:  # type: ignore[valid-type]
        return page_class(**load_page(table, request.auth, parameters))

    def export_items(
        request: ApiRequest,
        filters: Query[table.filters_class],  # type: ignore[name-defined]
    ) -> StreamingHttpResponse:
        return build_csv_response(table, request.auth, filters)

    def get_item(request: ApiRequest, id: Id) -> BaseModel:
        return load_item(request, table.name, id)

    operations: list[tuple] = [
        ("list", "", list_items, table.description, {200: page_class}, ""),
        ("export", ".csv", export_items, "All rows as CSV", {200: None}, "text/csv"),
    ]
    if is_tracked(table):
        operations.append(("get", "/{id}", get_item, "One item", {200: table.item_class}, ""))
    for verb, suffix, view, summary, responses, media_type in operations:
        operation_id = f"{verb}_{table.name.replace('-', '_')}"
        router.get(
            f"/{table.name}{suffix}",
            operation_id=operation_id,
            url_name=operation_id,
            summary=summary,
            **describe_operation(min_role, responses, media_type),
        )(view)


for _table in TABLES.values():
    _add_table_operations(_table)
