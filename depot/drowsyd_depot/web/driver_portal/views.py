import json

from django.contrib import messages
from django.core.exceptions import PermissionDenied
from django.db.models import QuerySet
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render

from drowsyd.protocol.errors import DrowsydError
from drowsyd_depot.models import Episode, Role, Trace
from drowsyd_depot.reviews.clips import get_clip_parts
from drowsyd_depot.reviews.disputes import MAX_DISPUTE_LENGTH, open_dispute
from drowsyd_depot.reviews.verdicts import REASONS
from drowsyd_depot.web.forms import paginate_rows
from drowsyd_depot.web.permissions import AuthenticatedRequest, require_role
from drowsyd_depot.web.reviews.clip_response import build_clip_response
from drowsyd_depot.web.reviews.trace_chart import build_chart_series


def _get_own_episodes(request: AuthenticatedRequest) -> QuerySet[Episode]:
    """All views in this module must find their episodes through this function."""
    if request.user.driver_id is None:
        raise PermissionDenied("This page is only for drivers.")
    return Episode.objects.filter(driver=request.user.driver_id).select_related("vehicle", "trip")


@require_role(Role.DRIVER)
def show_own_episodes(request: AuthenticatedRequest) -> HttpResponse:
    page = paginate_rows(request, _get_own_episodes(request).order_by("-time", "-id"))
    return render(request, "driver_portal/episodes.html", {"page": page, "reasons": REASONS})


@require_role(Role.DRIVER)
def show_own_episode(request: AuthenticatedRequest, episode_id: int) -> HttpResponse:
    """A POST disputes the verdict. Notes are not shown, because they can name other drivers."""
    episode = get_object_or_404(_get_own_episodes(request), id=episode_id)
    text, status = request.POST.get("text", "").replace("\r\n", "\n").replace("\0", ""), 200
    if request.method == "POST":
        assert episode.driver
        try:
            open_dispute(episode, episode.driver, text)
        except DrowsydError as error:
            messages.error(request, f"Nothing was sent: {error}.")
            status = 400
        else:
            messages.success(request, "Your dispute was sent to the reviewers.")
            return redirect("own_episode", episode_id)
    trace = Trace.objects.filter(vehicle=episode.vehicle_id, episode=episode.uid).first()
    samples = json.loads(trace.samples) if trace else None
    context = {
        "episode": episode,
        "samples": samples,
        "chart_series": build_chart_series(samples) if samples else [],
        "clip_parts": list(get_clip_parts(episode).defer("data")),
        "disputes": episode.disputes.filter(driver=request.user.driver_id).order_by("time"),
        "dispute_text": text,
        "max_dispute_length": MAX_DISPUTE_LENGTH,
        "reasons": REASONS,
    }
    return render(request, "driver_portal/episode.html", context, status=status)


@require_role(Role.DRIVER)
def serve_own_clip(request: AuthenticatedRequest, episode_id: int) -> HttpResponse:
    episode = get_object_or_404(_get_own_episodes(request), id=episode_id)
    return build_clip_response(request, request.user, episode)
