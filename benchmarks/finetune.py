"""Adds a camera defect to real clips, fine-tunes on half of the people, and scores the rest.

Usage: finetune.py LABELS.csv OUT [--work build/model]

The defect is an interlaced camera whose two fields differ in gain, so that every other row is dark.
Each half is held out once. The tuned models are not meant for release.
"""

import drowsyd_export  # noqa: F401  (configures numpy and OpenCV, so it is imported first)

# isort: split
import argparse
import csv
from pathlib import Path

import cv2
import numpy as np

from drowsyd.evaluation.labels import Clip, read_labels
from drowsyd.media.video import VideoFile
from drowsyd.media.writer import VideoWriter
from drowsyd.protocol.labels import LABEL_COLUMNS
from drowsyd_export.cli import main as export

MAX_SIDE_PX, DARK_FIELD_GAIN = 480, 0.3


def darken_alternate_rows(image: np.ndarray) -> np.ndarray:
    scale = min(MAX_SIDE_PX / max(image.shape), 1)
    image = cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    image[::2] = image[::2] * DARK_FIELD_GAIN
    return image


def _write_distorted_clips(clips: list[Clip], labels_path: Path) -> None:
    labels_path.parent.mkdir(parents=True)
    rows: list[tuple] = [LABEL_COLUMNS]
    for clip in clips:
        video, name = VideoFile(clip.path, colour=True), f"{clip.path.stem}.mp4"
        with VideoWriter(labels_path.with_name(name), video.rate_fps) as writer:
            for frame in video:
                assert frame.image is not None
                writer.write(frame.t, darken_alternate_rows(frame.image))
        spans: list[tuple] = [(span.kind, span.start_s, span.end_s) for span in clip.spans]
        clip_fields = name, clip.person, clip.light, clip.eyewear
        rows += [(*clip_fields, *span) for span in spans or [("alert", "", "")]]
    with labels_path.open("w", newline="") as file:
        csv.writer(file).writerows(rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("labels", type=Path)
    parser.add_argument("output_directory", type=Path)
    parser.add_argument("--work")
    arguments = parser.parse_args()
    clips, labels_path = (
        read_labels(arguments.labels),
        arguments.output_directory / "clips" / "labels.csv",
    )
    if not labels_path.exists():
        _write_distorted_clips(clips, labels_path)
    # Assign people alternately, in descending order of span count, so that both folds have spans.
    people = sorted({clip.person for clip in clips})
    people.sort(key=lambda person: -sum(len(clip.spans) for clip in clips if clip.person == person))
    work_options = ["--work", arguments.work] if arguments.work else []
    for fold in (0, 1):
        model, held_out_people = arguments.output_directory / f"model-{fold}", people[fold::2]
        export(
            [
                "finetune",
                str(labels_path),
                str(model),
                "--force",
                *work_options,
                "--hold-out",
                *held_out_people,
            ]
        )


if __name__ == "__main__":
    main()
