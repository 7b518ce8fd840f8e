"""Keeps a form that was submitted after the login had expired, until the user has logged in."""

from typing import TypedDict

from django.http import HttpRequest
from django.urls import reverse

_SESSION_KEY = "pending_form"
# Anonymous clients cause these writes, so their size and lifetime are limited.
_MAX_CHARACTER_COUNT, _LIFETIME_S = 20_000, 3600


class PendingForm(TypedDict):
    action: str
    fields: list[tuple[str, str]] | None  # None if the form cannot be stored


def save_pending_form(request: HttpRequest) -> None:
    """The request has passed the CSRF check. Files and passwords are never stored."""
    if request.path == reverse("logout"):
        return
    fields = [
        (name, value)
        for name, values in request.POST.lists()
        for value in values
        if name != "csrfmiddlewaretoken"
    ]
    is_storable = not (
        request.FILES
        or any("password" in name for name, _ in fields)
        or len(str(fields)) > _MAX_CHARACTER_COUNT
    )
    request.session[_SESSION_KEY] = PendingForm(
        action=request.get_full_path(), fields=fields if is_storable else None
    )
    request.session.set_expiry(_LIFETIME_S)


def pop_pending_form(request: HttpRequest) -> PendingForm | None:
    return request.session.pop(_SESSION_KEY, None)
