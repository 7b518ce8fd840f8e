"""The error pages."""

from django.contrib.auth.views import LoginView
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse


def render_forbidden(request: HttpRequest, exception: Exception) -> HttpResponse:
    return render(request, "error.html", {"message": str(exception)}, status=403)


def render_not_found(request: HttpRequest, exception: Exception) -> HttpResponse:
    message = "There is no such page. Its records may have expired, or been erased."
    return render(request, "error.html", {"message": message}, status=404)


def render_csrf_failure(request: HttpRequest, reason: str = "") -> HttpResponse:
    """A login replaces the CSRF token, so the forms in all other tabs have an outdated one."""
    if request.path == reverse("login") and request.user.is_authenticated:
        return redirect(LoginView(request=request).get_success_url())
    message = (
        "Nothing was saved, because the form is out of date or did not come from this depot. "
        "Go back, reload the page and try again. If that fails, allow cookies, and ask an admin "
        f"to check that web.url is the address of this page. ({reason})"
    )
    return render(request, "error.html", {"message": message}, status=403)
