import time

from django.contrib import messages
from django.db.models import Q
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST

from drowsyd.protocol.errors import DrowsydError
from drowsyd.report.statistics import get_natural_sort_key
from drowsyd_depot.fleet import roster
from drowsyd_depot.fleet.roster_file import RosterError, parse_roster
from drowsyd_depot.models import Driver, Role, RosterChange, Shift, Vehicle
from drowsyd_depot.statistics.segments import recompute_stale_trips
from drowsyd_depot.web.forms import format_form_errors, paginate_rows
from drowsyd_depot.web.permissions import AuthenticatedRequest, require_role
from drowsyd_depot.web.roster.forms import HistoryFilterForm, RosterUploadForm, ShiftForm
from drowsyd_depot.web.time_zones import override_time_zone


def _add_submitted_shifts(request: AuthenticatedRequest) -> None:
    form = (RosterUploadForm if request.FILES else ShiftForm)(request.POST, request.FILES)
    if not form.is_valid():
        raise DrowsydError(format_form_errors(form))
    values, username, warnings = form.cleaned_data, request.user.actor_name, []
    if "file" in values:
        parsed_file = parse_roster(values["file"].read(), values["first"] or None)
        outcomes = roster.import_roster(parsed_file, username, values["replace"])
        warnings = parsed_file.warnings
    else:
        outcomes = roster.add_shifts([values["row"]], username)
    messages.success(request, " ".join([roster.format_outcomes(outcomes), *warnings]))
    recompute_stale_trips()  # one batch now; the background job does the rest


@require_role(Role.REVIEWER)
@override_time_zone(None)  # the table must be in the same zone as the input
def show_roster(request: AuthenticatedRequest) -> HttpResponse:
    error_messages = []
    if request.method == "POST":
        try:
            _add_submitted_shifts(request)
        except DrowsydError as error:
            error_messages = error.messages if isinstance(error, RosterError) else [str(error)]
        else:
            return redirect("roster")
    shifts = Shift.objects.filter(Q(end=None) | Q(end__gt=time.time()), driver__isnull=False)
    shifts = shifts.select_related("vehicle", "driver").order_by("start", "id")
    vehicle_names = Vehicle.objects.values_list("name", flat=True)
    context = {
        "error_messages": error_messages,
        "page": paginate_rows(request, shifts),
        "now": time.time(),
        "driver_names": Driver.objects.values_list("name", flat=True),
        "vehicle_names": sorted(vehicle_names, key=get_natural_sort_key),
    }
    return render(request, "roster/roster.html", context, status=400 if error_messages else 200)


@require_role(Role.REVIEWER)
def show_history(request: HttpRequest) -> HttpResponse:
    changes = RosterChange.objects.prefetch_related("vehicle", "driver").order_by("-id")
    if driver_id := HistoryFilterForm.parse_query(request)["driver"]:
        changes = changes.filter(driver=driver_id)
    return render(request, "roster/history.html", {"page": paginate_rows(request, changes)})


@require_POST
@require_role(Role.REVIEWER)
def end_shift(request: AuthenticatedRequest, shift_id: int) -> HttpResponse:
    shift = get_object_or_404(Shift, id=shift_id, driver__isnull=False)
    try:
        if "remove" in request.POST:
            roster.remove_shift(shift, request.user.actor_name)
            messages.success(request, "The shift is removed.")
        else:
            roster.end_shift(shift, time.time(), request.user.actor_name)
            messages.success(request, "The shift has ended.")
    except DrowsydError as error:
        messages.error(request, f"Nothing was changed: {error}.")
    recompute_stale_trips()
    return redirect("driver", shift.driver_id)
