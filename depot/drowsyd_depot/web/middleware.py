"""Response headers for all pages."""

from collections.abc import Callable

from django.http import HttpRequest, HttpResponse

type _Handler = Callable[[HttpRequest], HttpResponse]


def disable_caching(get_response: _Handler) -> _Handler:
    """Pages and clips contain personal data, so no browser or proxy may store them."""

    def add_header(request: HttpRequest) -> HttpResponse:
        response = get_response(request)
        response["Cache-Control"] = "no-store"
        return response

    return add_header
