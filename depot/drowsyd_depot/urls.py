"""The root URL configuration. Only the login page and the static files are public."""

from django.contrib.auth.decorators import login_not_required
from django.urls import include, path
from django.views.static import serve

from drowsyd.report.page import TEMPLATE_DIRECTORY
from drowsyd_depot.web import errors

urlpatterns = [
    path("", include("drowsyd_depot.web.board.urls")),
    path("", include("drowsyd_depot.web.reviews.urls")),
    path("", include("drowsyd_depot.web.statistics.urls")),
    path("", include("drowsyd_depot.web.roster.urls")),
    path("", include("drowsyd_depot.web.erasure.urls")),
    path("export/", include("drowsyd_depot.web.export.urls")),
    path("api/v1/", include("drowsyd_depot.api.urls")),
    path("my/", include("drowsyd_depot.web.driver_portal.urls")),
    path("", include("drowsyd_depot.web.accounts.urls")),
    path(
        "style.css",
        login_not_required(serve),
        {"document_root": TEMPLATE_DIRECTORY, "path": "style.css"},
        name="report_style",
    ),
]
handler403, handler404 = errors.render_forbidden, errors.render_not_found
