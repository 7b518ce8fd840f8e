import time
from collections import Counter

from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST

from drowsyd_depot.fleet.status import VehicleState, get_vehicle_statuses
from drowsyd_depot.models import Vehicle
from drowsyd_depot.notifications import acknowledgements
from drowsyd_depot.web.board.forms import BoardFilterForm
from drowsyd_depot.web.forms import PAGE_SIZE, paginate_rows
from drowsyd_depot.web.permissions import AuthenticatedRequest


def show_board(request: HttpRequest, template_name: str) -> HttpResponse:
    statuses, query = get_vehicle_statuses(), BoardFilterForm.parse_query(request)
    matching_statuses = [
        status
        for status in statuses
        if query["q"] in status.vehicle.name.casefold()
        and (not query["state"] or query["state"] in status.states)
    ]
    context = {
        "page": paginate_rows(request, matching_statuses, 2 * PAGE_SIZE),
        "render_time": time.time(),
        "vehicle_count": len(statuses),
        "state_counts": Counter(state for status in statuses for state in status.states),
        "states": VehicleState,
        "selected_state": query["state"],
    }
    return render(request, template_name, context)


@require_POST
def acknowledge_alarms(request: AuthenticatedRequest, vehicle_id: int) -> HttpResponse:
    """Viewers may acknowledge, because a dispatcher needs no access to clips or verdicts."""
    get_object_or_404(Vehicle, id=vehicle_id)
    stages = request.POST.get("stages", "").splitlines()
    acknowledgements.acknowledge_alarms(vehicle_id, stages, request.user.actor_name)
    if request.headers.get("X-Requested-With") == "fetch":
        return HttpResponse(status=204)
    return redirect("board")
