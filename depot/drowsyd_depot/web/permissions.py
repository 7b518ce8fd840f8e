"""Login and role checks. By default, a view requires a login with at least Role.VIEWER."""

from collections.abc import Callable
from typing import Any

from django.contrib.auth.middleware import LoginRequiredMiddleware
from django.contrib.auth.views import redirect_to_login
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponse
from django.http.response import HttpResponseBase
from django.shortcuts import redirect
from django.urls import reverse

from drowsyd_depot.models import Role, User
from drowsyd_depot.web.pending_forms import save_pending_form

type _View = Callable[..., HttpResponseBase]


class AuthenticatedRequest(HttpRequest):
    """For type annotations: the request that a view behind the login receives."""

    user: User


def require_role(role: Role) -> Callable[[_View], _View]:
    """Set the minimum role of a view. AccessMiddleware enforces it."""

    def set_min_role(view: _View) -> _View:
        view.min_role = role  # type: ignore[attr-defined]
        return view

    return set_min_role


class AccessMiddleware(LoginRequiredMiddleware):
    def process_view(
        self, request: HttpRequest, view_func: _View, view_args: Any, view_kwargs: Any
    ) -> HttpResponseBase | None:
        if not getattr(view_func, "login_required", True):
            return None
        if not request.user.is_authenticated:
            return self._request_login(request, view_func)
        if request.user.role >= (min_role := getattr(view_func, "min_role", Role.VIEWER)):
            return None
        if request.path == reverse("board"):
            return redirect("own_episodes")
        raise PermissionDenied(f"This requires the role of {min_role.label}.")

    def _request_login(self, request: HttpRequest, view: _View) -> HttpResponseBase:
        if request.headers.get("X-Requested-With") == "fetch":
            return HttpResponse("The login has expired.", "text/plain", status=401)
        if request.method == "POST":
            # After the login, the browser would request this URL with GET, which it may not allow.
            save_pending_form(request)
            return redirect_to_login(reverse("resume"))
        return self.handle_no_permission(request, view)
