"""Token authentication, and the routing options that follow from an operation's minimum role."""

from typing import Any

from django.core.exceptions import PermissionDenied
from django.http import HttpRequest
from ninja.security import HttpBearer
from pydantic import BaseModel

from drowsyd_depot.accounts.tokens import find_token
from drowsyd_depot.models import ApiToken, Role


class ApiRequest(HttpRequest):
    """For type annotations: the request that an operation receives."""

    auth: ApiToken


class Error(BaseModel):
    detail: str


class TokenAuth(HttpBearer):
    def __init__(self, min_role: Role) -> None:
        super().__init__()
        self._min_role = min_role

    def authenticate(self, request: HttpRequest, token: str) -> ApiToken | None:
        account = find_token(token.strip())
        if account and account.role < self._min_role:
            raise PermissionDenied(f"this requires the role of {self._min_role.label}")
        return account


def describe_operation(
    min_role: Role, responses: dict[int, Any], media_type: str = ""
) -> dict[str, Any]:
    """Return the arguments of a router's decorator. `media_type` is for a body that is not JSON."""
    extra: dict[str, Any] = {"x-min-role": min_role.label}
    if media_type:
        content = {media_type: {"schema": {"type": "string", "format": "binary"}}}
        extra["responses"] = {status: {"content": content} for status in responses if status < 300}
    return {
        "auth": TokenAuth(min_role),
        "response": dict.fromkeys((400, 401, 403, 404, 422), Error) | responses,
        "openapi_extra": extra,
    }
