import itertools
import json
import tempfile
from typing import Any

from django.contrib import messages
from django.http import FileResponse, HttpRequest, HttpResponse, HttpResponseBadRequest
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.views.decorators.http import require_POST

from drowsyd.report.statistics import format_count
from drowsyd_depot.accounts.audit import log_action
from drowsyd_depot.models import Driver, Episode, Role, Trace, Vehicle
from drowsyd_depot.reviews import verdicts
from drowsyd_depot.reviews.clips import get_clip_parts
from drowsyd_depot.reviews.disputes import resolve_disputes
from drowsyd_depot.reviews.labels import export_labels
from drowsyd_depot.web.forms import PAGE_SIZE, format_form_errors, paginate_rows
from drowsyd_depot.web.permissions import AuthenticatedRequest, require_role
from drowsyd_depot.web.reviews.clip_response import build_clip_response
from drowsyd_depot.web.reviews.forms import EPISODE_LISTS, EpisodeSelection, ReviewForm
from drowsyd_depot.web.reviews.trace_chart import build_chart_series

_MAX_QUEUE_LENGTH = 200 * PAGE_SIZE  # counting a million rows would slow down every request


def show_queue(request: HttpRequest) -> HttpResponse:
    selection = EpisodeSelection.from_request(request)
    ids = list(selection.get_episodes().values_list("id", flat=True)[:_MAX_QUEUE_LENGTH])
    page = paginate_rows(request, ids)
    page_episodes = Episode.objects.filter(id__in=list(page)).order_by("-time", "-id")
    context = {
        "lists": EPISODE_LISTS,
        "selection": selection,
        "vehicle": selection.vehicle and get_object_or_404(Vehicle, id=selection.vehicle),
        "driver": selection.driver and get_object_or_404(Driver, id=selection.driver),
        "dispute_count": Episode.objects.filter(disputed=True).count(),
        "page": page,
        "is_truncated": len(ids) == _MAX_QUEUE_LENGTH,
        "episodes": list(page_episodes.select_related("vehicle", "driver", "trip")),
        "reasons": verdicts.REASONS,
    }
    return render(request, "reviews/queue.html", context)


def _redirect_with_selection(request: HttpRequest, url_name: str, *ids: int) -> HttpResponse:
    query_string = EpisodeSelection.from_request(request).query_string
    return redirect(reverse(url_name, args=ids) + query_string)


def redirect_to_next_episode(request: HttpRequest, episode_id: int) -> HttpResponse:
    current = get_object_or_404(Episode, id=episode_id)
    if next_episode := EpisodeSelection.from_request(request).find_next_episode(current):
        return _redirect_with_selection(request, "episode", next_episode.id)
    return _redirect_with_selection(request, "review_queue")


def _render_episode(
    request: HttpRequest, episode_id: int, rejected_values: dict[str, Any] | None = None
) -> HttpResponse:
    """`rejected_values` are those of a save that conflicted with another reviewer's."""
    episode = get_object_or_404(
        Episode.objects.select_related("vehicle", "driver", "trip"), id=episode_id
    )
    trace = Trace.objects.filter(vehicle=episode.vehicle_id, episode=episode.uid).first()
    samples = json.loads(trace.samples) if trace else None
    versions = [verdicts.EMPTY_REVIEW, *episode.review_changes.order_by("version").values()]
    context = {
        "episode": episode,
        "selection": EpisodeSelection.from_request(request),
        "events": episode.trip.events.filter(episode=episode.uid).order_by("uptime_s"),
        "samples": samples,
        "chart_series": build_chart_series(samples) if samples else [],
        "clip_parts": list(get_clip_parts(episode).defer("data")),
        "history": list(itertools.pairwise(versions))[::-1],
        "disputes": list(episode.disputes.select_related("driver").order_by("-time")),
        "rejected_values": rejected_values,
        "max_note_length": verdicts.MAX_NOTE_LENGTH,
        "reasons": verdicts.REASONS,
    }
    return render(request, "reviews/episode.html", context, status=409 if rejected_values else 200)


def show_episode(request: HttpRequest, episode_id: int) -> HttpResponse:
    return _render_episode(request, episode_id)


@require_POST
@require_role(Role.REVIEWER)
def save_review(request: AuthenticatedRequest, episode_id: int) -> HttpResponse:
    """review.js receives the updated page directly. A plain form is redirected to it."""
    episode, form = get_object_or_404(Episode, id=episode_id), ReviewForm(request.POST)
    if not form.is_valid():
        return HttpResponseBadRequest(format_form_errors(form), content_type="text/plain")
    values = form.get_review_values()
    try:
        verdicts.save_review(episode, request.user.actor_name, values, form.cleaned_data["version"])
    except verdicts.ReviewConflictError:
        return _render_episode(request, episode_id, values)
    if request.headers.get("X-Requested-With") == "fetch":
        return _render_episode(request, episode_id)
    messages.success(request, "Saved.")
    url_name = "next_episode" if "next" in form.data else "episode"
    return _redirect_with_selection(request, url_name, episode_id)


@require_POST
@require_role(Role.REVIEWER)
def keep_verdict(request: AuthenticatedRequest, episode_id: int) -> HttpResponse:
    resolve_disputes(get_object_or_404(Episode, id=episode_id), request.user.actor_name)
    messages.success(request, "The dispute is closed, and the verdict is unchanged.")
    return _redirect_with_selection(request, "episode", episode_id)


@require_role(Role.REVIEWER)
def serve_clip(request: AuthenticatedRequest, episode_id: int) -> HttpResponse:
    return build_clip_response(request, request.user, get_object_or_404(Episode, id=episode_id))


@require_POST
@require_role(Role.ADMIN)
def download_labels(request: AuthenticatedRequest) -> FileResponse:
    file = tempfile.TemporaryFile()  # noqa: SIM115  (the response closes it)
    clip_count = export_labels(file)
    log_action(request.user, "exported the reviewed clips", format_count(clip_count, "clip"))
    file.seek(0)
    return FileResponse(file, as_attachment=True, filename="reviewed-clips.zip")
