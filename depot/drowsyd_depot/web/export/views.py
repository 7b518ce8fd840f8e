from datetime import UTC, datetime, timedelta

from django.core.exceptions import PermissionDenied
from django.http import Http404, HttpResponse, HttpResponseBadRequest
from django.http.response import HttpResponseBase
from django.shortcuts import render
from pydantic import ValidationError

from drowsyd_depot.models import Role
from drowsyd_depot.tables.csv_export import build_csv_response
from drowsyd_depot.tables.fields import format_validation_errors
from drowsyd_depot.tables.registry import TABLES
from drowsyd_depot.web.permissions import AuthenticatedRequest, require_role

_DAY_CHOICES = (7, 30, 90, 365)


@require_role(Role.DRIVER)
def show_tables(request: AuthenticatedRequest) -> HttpResponse:
    tables = [table for table in TABLES.values() if request.user.role >= table.get_min_role()]
    return render(request, "export/tables.html", {"tables": tables, "day_choices": _DAY_CHOICES})


@require_role(Role.DRIVER)
def export_table(request: AuthenticatedRequest, table_name: str) -> HttpResponseBase:
    """The query has the table's filters. `days` sets `since` to that many days ago."""
    if not (table := TABLES.get(table_name)):
        raise Http404
    if request.user.role < table.get_min_role():
        raise PermissionDenied(f"This requires the role of {table.min_role.label}.")
    query = request.GET.dict()
    if (days := request.GET.get("days", "")).isdecimal() and len(days) <= 4:
        query["since"] = (datetime.now(UTC) - timedelta(days=int(days))).isoformat()
    try:
        filters = table.filters_class.model_validate(query)
    except ValidationError as error:
        message = format_validation_errors(error.errors())
        return HttpResponseBadRequest(message, content_type="text/plain")
    return build_csv_response(table, request.user, filters)
