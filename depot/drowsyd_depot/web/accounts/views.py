"""The pages that every user has: the login and the profile."""

from django.contrib import messages
from django.contrib.auth.forms import AuthenticationForm
from django.contrib.auth.views import LoginView
from django.http import HttpResponse
from django.shortcuts import redirect, render

from drowsyd_depot.models import Role
from drowsyd_depot.web.accounts.forms import TimeZoneForm
from drowsyd_depot.web.pending_forms import pop_pending_form
from drowsyd_depot.web.permissions import AuthenticatedRequest, require_role


class DepotLoginView(LoginView):
    template_name = "accounts/login.html"

    def form_valid(self, form: AuthenticationForm) -> HttpResponse:
        response = super().form_valid(form)
        self.request.session.set_expiry(None)  # save_pending_form may have shortened it
        return response


@require_role(Role.DRIVER)
def resume_pending_form(request: AuthenticatedRequest) -> HttpResponse:
    """The user must confirm, because another person may have filled in the form."""
    if pending_form := pop_pending_form(request):
        return render(request, "accounts/resume.html", pending_form)
    return redirect("board")


@require_role(Role.DRIVER)
def show_profile(request: AuthenticatedRequest) -> HttpResponse:
    form = TimeZoneForm(request.POST or None, initial={"time_zone": request.user.time_zone})
    if not form.is_valid():
        return render(request, "accounts/profile.html", {"form": form})
    request.user.time_zone = form.cleaned_data["time_zone"]
    request.user.save(update_fields=["time_zone"])
    messages.success(request, "Saved.")
    return redirect("profile")
