"""Exports the reviewed clips as data for `drowsyd eval` and `drowsyd-export finetune`."""

import csv
import io
import zipfile
from typing import IO

from django.db.models import Exists, OuterRef

from drowsyd.protocol.labels import LABEL_COLUMNS
from drowsyd_depot.models import ClipPart, Episode
from drowsyd_depot.reviews.clips import load_clip
from drowsyd_depot.reviews.verdicts import REASONS


def _build_label_row(episode: Episode, part: ClipPart) -> dict[str, object]:
    """`person` is an id and not a name. It is stable, so that `finetune` can hold a person out."""
    person = f"driver-{episode.driver_id}" if episode.driver_id else f"vehicle-{episode.vehicle_id}"
    kind = REASONS[episode.reason].label
    row: dict[str, object] = {"clip": f"alarm-{episode.id}.mp4", "person": person, "kind": kind}
    if kind != "alert":
        end_s = part.onset_s + (episode.duration_s or 0) if episode.ended else part.length_s
        row["start_s"] = round(max(part.onset_s, 0), 2)
        row["end_s"] = round(max(min(end_s, part.length_s), part.alarm_s + 0.1), 2)
    return row


def export_labels(file: IO[bytes]) -> int:
    """Write a zip of the reviewed clips and their labels.csv to `file`. Return the clip count."""
    episodes = Episode.objects.filter(
        Exists(ClipPart.objects.filter(vehicle=OuterRef("vehicle"), episode=OuterRef("uid"))),
        verdict__in=("real", "false"),
        silent=False,
        reason__in=[name for name, reason in REASONS.items() if reason.label],
    )
    writer, clip_count = csv.DictWriter(csv_buffer := io.StringIO(), LABEL_COLUMNS, restval=""), 0
    writer.writeheader()
    with zipfile.ZipFile(file, "w") as archive:
        for episode in episodes.order_by("id"):
            if clip := load_clip(episode):
                writer.writerow(row := _build_label_row(episode, clip.first_part))
                archive.writestr(str(row["clip"]), clip.video)
                clip_count += 1
        archive.writestr("labels.csv", csv_buffer.getvalue())
    return clip_count
