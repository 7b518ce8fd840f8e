"""Assembles the API, and converts exceptions to responses of the form {"detail": message}."""

from functools import cache
from typing import Any

from django.contrib.auth.decorators import login_not_required
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.urls import re_path
from django.views.decorators.csrf import csrf_exempt
from ninja import NinjaAPI
from ninja.errors import AuthenticationError, ValidationError
from ninja.operation import Operation

from drowsyd.protocol.errors import DrowsydError
from drowsyd_depot.api import episodes, roster  # noqa: F401  (they add operations to `router`)
from drowsyd_depot.api.access import TokenAuth
from drowsyd_depot.api.lists import router
from drowsyd_depot.fleet.roster_file import RosterError
from drowsyd_depot.models import Role
from drowsyd_depot.reviews.verdicts import ReviewConflictError
from drowsyd_depot.tables.fields import format_validation_errors


class _DepotApi(NinjaAPI):
    def get_openapi_operation_id(self, operation: Operation) -> str:
        """The default includes the module's name, which would tie generated clients to it."""
        return operation.view_func.__name__


api = _DepotApi(title="drowsyd depot", version="1", urls_namespace="api", openapi_url=None)


def _build_error(status: int, message: object, **headers: str) -> HttpResponse:
    return JsonResponse({"detail": str(message)}, status=status, headers=headers)


@api.exception_handler(AuthenticationError)
def _handle_authentication_error(request: HttpRequest, error: Exception) -> HttpResponse:
    message = "send a valid token in the header Authorization: Bearer TOKEN"
    return _build_error(401, message, **{"WWW-Authenticate": "Bearer"})


@api.exception_handler(PermissionDenied)
def _handle_permission_error(request: HttpRequest, error: Exception) -> HttpResponse:
    return _build_error(403, error)


@api.exception_handler(ValidationError)
def _handle_validation_error(request: HttpRequest, error: ValidationError) -> HttpResponse:
    return _build_error(422, format_validation_errors(error.errors))


@api.exception_handler(DrowsydError)
def _handle_rule_violation(request: HttpRequest, error: Exception) -> HttpResponse:
    return _build_error(409 if isinstance(error, RosterError | ReviewConflictError) else 400, error)


@cache
def _build_schema() -> dict[str, Any]:
    return api.get_openapi_schema()


@router.get("/openapi.json", auth=TokenAuth(Role.DRIVER), include_in_schema=False)
def get_schema(request: HttpRequest) -> dict[str, Any]:
    return _build_schema()


@csrf_exempt
@login_not_required
def _respond_not_found(request: HttpRequest) -> HttpResponse:
    return _build_error(404, "there is no such endpoint; see openapi.json")


api.add_router("", router)
_patterns, app_name = api.urls[0], api.urls_namespace
for _pattern in _patterns:
    login_not_required(_pattern.callback)  # type: ignore[type-var]  # a token is required instead
urlpatterns = [re_path("^$", _respond_not_found), *_patterns, re_path("", _respond_not_found)]
