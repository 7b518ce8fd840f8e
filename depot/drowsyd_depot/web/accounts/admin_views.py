"""The admin page: users, tokens, rejected messages and the audit log."""

from django.conf import settings
from django.contrib import messages
from django.core.paginator import Paginator
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST

from drowsyd.protocol.errors import DrowsydError
from drowsyd_depot.accounts.audit import log_action
from drowsyd_depot.accounts.users import find_or_build_account, reset_password
from drowsyd_depot.models import ApiToken, AuditLogEntry, Notification, RejectedMessage, Role, User
from drowsyd_depot.web.accounts.forms import NewUserForm, PermissionsForm
from drowsyd_depot.web.forms import PAGE_SIZE, format_form_errors, paginate_rows
from drowsyd_depot.web.permissions import AuthenticatedRequest, require_role

_MAX_LISTED_REJECTION_COUNT = 20
_PASSWORD_COOKIE, _PASSWORD_COOKIE_LIFETIME_S = "new_password", 60


def _redirect_with_new_password(user: User) -> HttpResponse:
    """A reload must not repeat the POST. The session would store the password in the database."""
    password, response = reset_password(user), redirect("admin")
    response.set_signed_cookie(
        _PASSWORD_COOKIE,
        f"{user.id}:{password}",
        max_age=_PASSWORD_COOKIE_LIFETIME_S,
        secure=settings.SESSION_COOKIE_SECURE,
        httponly=True,
        samesite="Strict",
    )
    return response


def _add_user(request: AuthenticatedRequest) -> HttpResponse:
    if not (form := NewUserForm(request.POST)).is_valid():
        raise DrowsydError(format_form_errors(form))
    if (user := find_or_build_account(User, form.cleaned_data["name"])).id:
        raise DrowsydError(f"{user.username} is already a user")
    (permissions := form.get_permissions()).apply_to(user)
    log_action(request.user, f"added a {permissions}", user.actor_name)
    return _redirect_with_new_password(user)


@require_role(Role.ADMIN)
def show_admin_page(request: AuthenticatedRequest) -> HttpResponse:
    if request.method == "POST":
        try:
            return _add_user(request)
        except DrowsydError as error:
            messages.error(request, f"Nobody was added: {error}.")
    cookie = request.get_signed_cookie(_PASSWORD_COOKIE, "", max_age=_PASSWORD_COOKIE_LIFETIME_S)
    user_id, _, password = (cookie or "0").partition(":")
    users = User.objects.select_related("driver").order_by("-role", "username")
    context = {
        "new_username": users.filter(id=user_id).values_list("username", flat=True).first(),
        "new_password": password,
        "users": Paginator(users, PAGE_SIZE).get_page(request.GET.get("users_page")),
        "tokens": ApiToken.objects.order_by("username"),
        "page": paginate_rows(request, AuditLogEntry.objects.order_by("-time")),
        "rejected_messages": RejectedMessage.objects.order_by("-id")[:_MAX_LISTED_REJECTION_COUNT],
        "rejected_count": RejectedMessage.get_total_count(),
        "pending_notification_count": Notification.objects.filter(due_time__isnull=False).count(),
    }
    response = render(request, "accounts/admin.html", context)
    if cookie:
        response.delete_cookie(_PASSWORD_COOKIE)
    return response


def _change_permissions(request: AuthenticatedRequest, user: User) -> None:
    if not (form := PermissionsForm(request.POST)).is_valid():
        raise DrowsydError(format_form_errors(form))
    (permissions := form.get_permissions()).apply_to(user)
    user.save()
    log_action(request.user, f"gave the role of {permissions}", user.actor_name)


@require_POST
@require_role(Role.ADMIN)
def update_user(request: AuthenticatedRequest, user_id: int) -> HttpResponse:
    """Admins cannot update their own account here, so at least one admin always remains."""
    user = get_object_or_404(User.objects.exclude(id=request.user.id), id=user_id)
    if "password" in request.POST:
        log_action(request.user, "set a user's password", user.actor_name)
        return _redirect_with_new_password(user)
    if "remove" in request.POST:
        if "confirmed" not in request.POST:
            return render(request, "accounts/remove_user.html", {"account": user})
        log_action(request.user, "removed a user", user.actor_name)
        user.delete()
        messages.success(request, "The user is removed.")
        return redirect("admin")
    try:
        _change_permissions(request, user)
        messages.success(request, "Saved.")
    except DrowsydError as error:
        messages.error(request, f"Nothing was saved: {error}.")
    return redirect("admin")
