"""Streams a table as a CSV file, in constant memory."""

import csv
import io
import itertools
import json
from collections.abc import Iterable, Iterator

from django.http import StreamingHttpResponse
from pydantic import BaseModel

from drowsyd.protocol.spreadsheets import escape_formula
from drowsyd_depot.accounts.audit import log_action
from drowsyd_depot.models import Account
from drowsyd_depot.tables.base import Table
from drowsyd_depot.tables.fields import Filters

_BATCH_SIZE = 1000


def _format_cell(value: object) -> object:
    is_json = isinstance(value, bool | list | dict)
    return json.dumps(value, ensure_ascii=False) if is_json else escape_formula(value)


def _generate_chunks(columns: Iterable[str], items: Iterable[BaseModel]) -> Iterator[str]:
    yield "\ufeff"  # without a byte order mark, Excel does not read the file as UTF-8
    rows = itertools.chain([columns], (item.model_dump(mode="json").values() for item in items))
    for batch in itertools.batched(rows, _BATCH_SIZE, strict=False):
        # Quoting all text keeps a ";" from starting a new cell in locales that separate with it.
        writer = csv.writer(buffer := io.StringIO(), quoting=csv.QUOTE_STRINGS)
        writer.writerows(map(_format_cell, row) for row in batch)
        yield buffer.getvalue()


def build_csv_response(table: Table, account: Account, filters: Filters) -> StreamingHttpResponse:
    items = (item for _, item in table.iterate_items(account, filters, None, _BATCH_SIZE))
    log_action(account, "exported a table", table.name)
    return StreamingHttpResponse(
        _generate_chunks(table.item_class.model_fields, items),
        content_type="text/csv; charset=utf-8",
        headers={"Content-Disposition": f'attachment; filename="{table.name}.csv"'},
    )
