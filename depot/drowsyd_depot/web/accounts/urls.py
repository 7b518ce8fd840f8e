from django.contrib.auth.views import LogoutView, PasswordChangeView
from django.urls import path, reverse_lazy

from drowsyd_depot.models import Role
from drowsyd_depot.web.accounts import admin_views, views
from drowsyd_depot.web.permissions import require_role

_change_password = PasswordChangeView.as_view(
    template_name="accounts/password.html", success_url=reverse_lazy("board")
)
urlpatterns = [
    path("admin/", admin_views.show_admin_page, name="admin"),
    path("admin/users/<int:user_id>", admin_views.update_user, name="update_user"),
    path("login/", views.DepotLoginView.as_view(), name="login"),
    path("login/resume", views.resume_pending_form, name="resume"),
    path("logout/", require_role(Role.DRIVER)(LogoutView.as_view()), name="logout"),
    path("password/", require_role(Role.DRIVER)(_change_password), name="change_password"),
    path("profile/", views.show_profile, name="profile"),
]
