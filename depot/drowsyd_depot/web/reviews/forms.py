from dataclasses import dataclass
from typing import Any, NamedTuple, Self
from urllib.parse import urlencode

from django import forms
from django.db.models import QuerySet
from django.http import HttpRequest

from drowsyd_depot.models import Episode
from drowsyd_depot.reviews.verdicts import MAX_NOTE_LENGTH, REASONS, REVIEW_FIELDS
from drowsyd_depot.web.forms import FilterForm


class EpisodeList(NamedTuple):
    title: str
    filters: dict[str, Any]  # they must match one of Episode's partial indexes exactly
    is_task_list: bool = False  # a review removes an episode from it, so "next" wraps around


EPISODE_LISTS = {
    "new": EpisodeList("To review", {"silent": False, "verdict": ""}, is_task_list=True),
    "coach": EpisodeList("To coach", {"verdict": "real", "coached": False}, is_task_list=True),
    "disputed": EpisodeList("Disputed", {"disputed": True}, is_task_list=True),
    "real": EpisodeList("Real", {"silent": False, "verdict": "real"}),
    "false": EpisodeList("False", {"silent": False, "verdict": "false"}),
    "all": EpisodeList("All", {"silent": False}),
}


class QueueFilterForm(FilterForm):
    show = forms.ChoiceField(choices=[(name, name) for name in EPISODE_LISTS], required=False)
    vehicle = forms.IntegerField(required=False)
    driver = forms.IntegerField(required=False)


@dataclass(frozen=True)
class EpisodeSelection:
    """The list that a reviewer is working through. Each link carries it in its query string."""

    show: str | None
    vehicle: int | None
    driver: int | None

    @classmethod
    def from_request(cls, request: HttpRequest) -> Self:
        query = QueueFilterForm.parse_query(request)
        return cls(query["show"], query["vehicle"], query["driver"])

    @property
    def episode_list(self) -> EpisodeList:
        return EPISODE_LISTS[self.show or "new"]

    @property
    def query_string(self) -> str:
        query = urlencode({name: value for name, value in vars(self).items() if value})
        return query and f"?{query}"

    def get_episodes(self) -> QuerySet[Episode]:
        """The newest is first."""
        subjects = {name: value for name in ("vehicle", "driver") if (value := getattr(self, name))}
        episodes = Episode.objects.filter(**self.episode_list.filters, **subjects)
        return episodes.order_by("-time", "-id")

    def find_next_episode(self, current: Episode) -> Episode | None:
        episodes = self.get_episodes().exclude(id=current.id)
        older = episodes.filter(time__lte=current.time).exclude(
            time=current.time, id__gt=current.id
        )
        return older.first() or (episodes.first() if self.episode_list.is_task_list else None)


class _NoteField(forms.CharField):
    def to_python(self, value: Any) -> str:
        """Browsers count a line break as one character in `maxlength`, but submit it as CRLF."""
        return (super().to_python(value) or "").replace("\r\n", "\n").replace("\0", "")


class ReviewForm(forms.Form):
    """An empty `reason` clears the verdict. An absent `reason` or `note` changes nothing."""

    reason = forms.ChoiceField(choices=[(name, name) for name in REASONS], required=False)
    note = _NoteField(max_length=MAX_NOTE_LENGTH, strip=False, required=False)
    coached = forms.BooleanField(required=False)
    version = forms.IntegerField(min_value=0, required=False)  # of the review that the user saw

    def get_review_values(self) -> dict[str, Any]:
        submitted_names = {*self.data, "coached"}  # a browser omits an unchecked checkbox
        return {name: self.cleaned_data[name] for name in REVIEW_FIELDS if name in submitted_names}
