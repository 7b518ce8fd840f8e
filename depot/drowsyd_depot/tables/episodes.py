"""Episodes, and the history of their reviews."""

from typing import ClassVar, Literal

from django.db.models import Count, Exists, F, OuterRef, Q
from pydantic import BaseModel, Field

from drowsyd_depot.models import Account, ClipPart, Dispute, Episode, ReviewChange, Role, Trace
from drowsyd_depot.tables.base import DRIVER_COLUMNS, VEHICLE_COLUMNS, DriverReference, Row, Table
from drowsyd_depot.tables.fields import Id, PeriodFilters, Time, build_condition
from drowsyd_depot.tables.trips import IS_DATED_DESCRIPTION, build_is_dated

_OF_EPISODE = Q(vehicle=OuterRef("vehicle"), episode=OuterRef("uid"))
_COMPLETE_CLIP = (
    ClipPart.objects.filter(_OF_EPISODE)
    .values("parts")
    .annotate(part_count=Count("id"))
    .filter(part_count=F("parts"))
)


class EpisodeItem(DriverReference):
    id: int
    uid: str = Field(description="The device's id for the episode, as in MQTT and webhooks.")
    time: Time
    is_dated: bool = Field(description=IS_DATED_DESCRIPTION)
    vehicle_id: int
    vehicle_name: str
    trip_id: int
    first_event: str
    worst_event: str
    ended: bool
    duration_s: float | None
    silent: bool = Field(description="If true, the episode does not count in statistics.")
    silent_reason: str | None
    trial: bool
    speed_kmh: float | None
    latitude: float | None
    longitude: float | None
    settings: str
    model: str
    verdict: Literal["real", "false", ""]
    reason: str
    note: str | None
    coached: bool
    disputed: bool
    reviewer: str
    review_time: Time | None
    review_version: int
    has_trace: bool
    has_clip: bool


class EpisodeFilters(PeriodFilters):
    vehicle_id: Id | None = None
    driver_id: Id | None = None
    trip_id: Id | None = None
    verdict: Literal["real", "false", "none"] | None = Field(
        None, description="This filter also excludes silent episodes."
    )
    disputed: bool | None = None

    def to_condition(self) -> Q:
        condition = super().to_condition() & build_condition(
            vehicle=self.vehicle_id,
            driver=self.driver_id,
            trip=self.trip_id,
            disputed=self.disputed,
        )
        if self.verdict:  # the index on `verdict` has only episodes with silent=False
            condition &= Q(verdict="" if self.verdict == "none" else self.verdict, silent=False)
        return condition


class EpisodeTable(Table):
    name = "episodes"
    description = "Alarms with their verdicts, the newest first"
    model, item_class, filters_class = Episode, EpisodeItem, EpisodeFilters
    driver_column = "driver"
    ordering = ("-time", "-id")
    annotations: ClassVar = {
        **DRIVER_COLUMNS,
        **VEHICLE_COLUMNS,
        "first_event": F("name"),
        "is_dated": build_is_dated("trip__dating_source"),
        "has_trace": Exists(Trace.objects.filter(_OF_EPISODE)),
        "has_clip": Exists(_COMPLETE_CLIP),
    }

    def restrict_row(self, row: Row, account: Account) -> None:
        super().restrict_row(row, account)
        if account.role == Role.DRIVER:
            row["note"] = None  # a reviewer's note can name other drivers


class HistoryFilters(PeriodFilters):
    episode_id: Id | None = None

    def to_condition(self) -> Q:
        return super().to_condition() & build_condition(episode=self.episode_id)


class ReviewItem(BaseModel):
    id: int
    episode_id: int
    version: int
    time: Time | None
    user: str
    verdict: str
    reason: str
    note: str | None
    coached: bool


class ReviewTable(Table):
    name = "reviews"
    description = "The review of an alarm after each change, the newest first"
    model, item_class, filters_class = ReviewChange, ReviewItem, HistoryFilters
    ordering = ("-id", "-id")


class DisputeItem(BaseModel):
    id: int
    episode_id: int
    driver_id: int
    time: Time
    reason: str = Field(description="The reason of the verdict that the driver disputed.")
    text: str | None
    resolved_time: Time | None
    resolved_by: str


class DisputeTable(Table):
    name = "disputes"
    description = "Drivers' disputes of verdicts, the newest first"
    model, item_class, filters_class = Dispute, DisputeItem, HistoryFilters
    driver_column = "driver"
    ordering = ("-id", "-id")
