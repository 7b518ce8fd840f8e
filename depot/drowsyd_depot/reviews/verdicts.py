"""Saves the verdict, note and coaching flag of an episode, with their history."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from django.db import transaction
from django.dispatch import Signal

from drowsyd.protocol.errors import DrowsydError
from drowsyd_depot.database.locks import lock_vehicles
from drowsyd_depot.models import Episode, ReviewChange
from drowsyd_depot.reviews.disputes import resolve_disputes
from drowsyd_depot.statistics.segments import recompute_trips

MAX_NOTE_LENGTH = 4000
EMPTY_REVIEW = {"reason": "", "note": "", "coached": False}
REVIEW_FIELDS = tuple(EMPTY_REVIEW)

# Sent inside the transaction, with the arguments `episode` and `changed_fields` (a set of names).
review_saved = Signal()


@dataclass(frozen=True)
class VerdictReason:
    shortcut_key: str
    verdict: str
    title: str
    label: str | None  # the `kind` in labels.csv; None excludes the clip from the export


REASONS = {
    "eyes_shut": VerdictReason("1", "real", "Eyes shut", "closure"),
    "head_dropped": VerdictReason("2", "real", "Head dropped", "nod"),
    "eyes_open": VerdictReason("3", "false", "Eyes were open", "alert"),
    "looking_down": VerdictReason("4", "false", "Looking down", "alert"),
    "yawning": VerdictReason("5", "false", "Yawning", "yawn"),
    "poor_view": VerdictReason("6", "false", "Glasses, glare or dark", "alert"),
    "not_the_driver": VerdictReason("7", "false", "Not the driver", None),
    "not_driving": VerdictReason("8", "false", "Not driving", None),
}


class ReviewConflictError(DrowsydError):
    """Another save has changed `fields`. `episode` has the current values."""

    def __init__(self, episode: Episode, fields: Sequence[str]) -> None:
        super().__init__(
            f"another reviewer has changed {' and '.join(fields)}; "
            f"the review is now at version {episode.review_version}"
        )
        self.episode, self.fields = episode, fields


def _merge_changes(
    episode: Episode, values: Mapping[str, Any], base_version: int | None
) -> dict[str, Any]:
    """Return the items of `values` to write, by a three-way merge with `base_version`."""
    changes = {name: value for name, value in values.items() if value != getattr(episode, name)}
    if base_version in (None, episode.review_version):
        return changes
    base_rows = episode.review_changes.filter(version=base_version).values()
    base: Mapping[str, Any] = base_rows.first() or EMPTY_REVIEW
    changes = {name: value for name, value in changes.items() if value != base[name]}
    if conflicting_fields := [name for name in changes if getattr(episode, name) != base[name]]:
        raise ReviewConflictError(episode, conflicting_fields)
    return changes


@transaction.atomic
def save_review(
    episode: Episode, username: str, values: Mapping[str, Any], base_version: int | None = None
) -> Episode:
    """Save `values`, which has any of REVIEW_FIELDS, and return the updated episode.

    `reason` is a key of REASONS, or "" to clear the verdict. `base_version` is the `review_version`
    that the user saw, or None to overwrite unconditionally. If another save has changed one of the
    same fields since that version, nothing is saved and ReviewConflictError is raised.
    """
    lock_vehicles(id=episode.vehicle_id)
    episode, now = Episode.objects.get(id=episode.id), time.time()
    if not (changes := _merge_changes(episode, values, base_version)):
        return episode
    changed_fields = set(changes)
    if "reason" in changes:
        reason = changes["reason"]
        changes["verdict"] = reason and REASONS[reason].verdict
        changes["reviewer"], changes["review_time"] = (username, now) if reason else ("", None)
        resolve_disputes(episode, username)
    changes["review_version"] = episode.review_version + 1
    Episode.objects.filter(id=episode.id).update(**changes)
    episode.refresh_from_db()
    ReviewChange.objects.create(
        episode=episode,
        version=episode.review_version,
        time=now,
        user=username,
        **{name: getattr(episode, name) for name in ("verdict", *REVIEW_FIELDS)},
    )
    review_saved.send(Episode, episode=episode, changed_fields=changed_fields)
    if changed_fields != {"note"}:
        recompute_trips([episode.trip_id])
    return episode
