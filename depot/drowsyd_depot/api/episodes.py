"""An episode's trace and clip, and the operations that write its review."""

import json
from typing import Annotated, Literal

from django.core.exceptions import PermissionDenied
from django.http import HttpResponse
from django.shortcuts import get_object_or_404
from ninja import Status
from pydantic import BaseModel, ConfigDict, Field

from drowsyd_depot.api.access import ApiRequest, Error, describe_operation
from drowsyd_depot.api.lists import load_item, router
from drowsyd_depot.models import Episode, Role, Trace
from drowsyd_depot.reviews.disputes import MAX_DISPUTE_LENGTH, open_dispute
from drowsyd_depot.reviews.verdicts import MAX_NOTE_LENGTH, REASONS, REVIEW_FIELDS, save_review
from drowsyd_depot.tables.episodes import DisputeItem, EpisodeItem
from drowsyd_depot.tables.fields import Id, Text, Version
from drowsyd_depot.tables.registry import TABLES
from drowsyd_depot.web.reviews.clip_response import build_clip_response


class TraceItem(BaseModel):
    samples: dict[str, list[float | None]] = Field(
        description="`t` has the seconds relative to the alarm. Each other key is a signal."
    )


class ReviewInput(BaseModel):
    """A field that is absent keeps its value."""

    model_config = ConfigDict(extra="forbid", strict=True)

    review_version: Version = Field(
        description="The value that you read, to detect another reviewer's change."
    )
    reason: Literal[*REASONS, ""] = Field(  # type: ignore[valid-type]
        default_factory=str, description='It determines the verdict. "" clears the verdict.'
    )
    note: Text = Field(default_factory=str, max_length=MAX_NOTE_LENGTH)
    coached: bool = Field(default_factory=bool)


class DisputeInput(BaseModel):
    model_config = ConfigDict(extra="forbid")

    text: Annotated[Text, Field(min_length=1, max_length=MAX_DISPUTE_LENGTH)]


def _find_episode(request: ApiRequest, episode_id: int) -> Episode:
    return get_object_or_404(TABLES["episodes"].select_visible(request.auth), id=episode_id)


@router.get("/episodes/{id}/trace", **describe_operation(Role.DRIVER, {200: TraceItem}))
def get_trace(request: ApiRequest, id: Id) -> TraceItem:
    """The signals around the alarm."""
    episode = _find_episode(request, id)
    trace = get_object_or_404(Trace, vehicle=episode.vehicle_id, episode=episode.uid)
    return TraceItem(samples=json.loads(trace.samples))


@router.get(
    "/episodes/{id}/clip",
    **describe_operation(Role.DRIVER, {200: None, 206: None, 416: None}, "video/mp4"),
)
def get_clip(request: ApiRequest, id: Id, codec: Literal["h264"] | None = None) -> HttpResponse:
    """The clip, as the device recorded it or converted to `codec`. Not for the role of viewer."""
    if request.auth.role == Role.VIEWER:
        raise PermissionDenied("this requires the role of reviewer")
    return build_clip_response(request, request.auth, _find_episode(request, id))


@router.patch(
    "/episodes/{id}/review", **describe_operation(Role.REVIEWER, {200: EpisodeItem, 409: Error})
)
def update_review(request: ApiRequest, id: Id, review: ReviewInput) -> BaseModel:
    """Fails with 409 if someone has changed one of the same fields since `review_version`."""
    values = review.model_dump(include=set(REVIEW_FIELDS), exclude_unset=True)
    save_review(_find_episode(request, id), request.auth.actor_name, values, review.review_version)
    return load_item(request, "episodes", id)


@router.post("/episodes/{id}/disputes", **describe_operation(Role.DRIVER, {201: DisputeItem}))
def create_dispute(request: ApiRequest, id: Id, dispute: DisputeInput) -> Status:
    """Only for the role of driver."""
    if not request.auth.driver:
        raise PermissionDenied("only a driver can dispute a verdict")
    dispute_id = open_dispute(_find_episode(request, id), request.auth.driver, dispute.text).id
    return Status(201, load_item(request, "disputes", dispute_id))
