"""Shows each photo to the daemon as two seconds of static video, and counts the alarms.

Usage: stills.py DATA [--model PATH]

DATA contains eye-photos.zip and faces/fairface*.zip, each with a labels.csv. Only the tenth of
FairFace that training leaves out is used.
"""

import drowsyd_export  # noqa: F401  (configures numpy and OpenCV, so it is imported first)

# isort: split
import argparse
import csv
import io
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
from measurement import print_heading, print_row

from drowsyd.config.loader import load_config
from drowsyd.core.frame import Frame
from drowsyd.monitor import replay_frames
from drowsyd.perception.model import load_model
from drowsyd.report.intervals import compute_wilson_interval
from drowsyd_export.datasets.aligned_faces import decode_photo, is_held_out

RATE_FPS, DURATION_S = 10, 2


def _read_photos(data_directory: Path) -> Iterator[tuple[str, np.ndarray]]:
    for path in [
        data_directory / "eye-photos.zip",
        *sorted(data_directory.glob("faces/fairface*.zip")),
    ]:
        with zipfile.ZipFile(path) as archive:
            for photo in csv.DictReader(io.TextIOWrapper(archive.open("labels.csv"), "utf-8-sig")):
                if "eyes" in photo:
                    yield f"Eye photos, {photo['eyes']}", decode_photo(archive, photo["file"])
                elif is_held_out(f"fairface/{photo['file']}"):
                    yield f"FairFace, {photo['race']}", decode_photo(archive, photo["file"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model")
    arguments = parser.parse_args()
    config = load_config(None, arguments.model)
    model, groups = load_model(config), defaultdict(list)
    for group, photo in _read_photos(arguments.data):
        padding_px = max(photo.shape) // 4
        image = cv2.copyMakeBorder(
            photo, padding_px, padding_px, padding_px, padding_px, cv2.BORDER_REPLICATE
        )
        frames = (Frame(index / RATE_FPS, image) for index in range(RATE_FPS * DURATION_S + 1))
        steps = list(replay_frames(frames, model, config))
        groups[group].append(
            (steps[-1].observation.head is not None, any(step.decision.alarm for step in steps))
        )
    print_heading(
        "Photos", "Count", "Face found", "Alarmed", "Of all", "Of those found", "95% interval"
    )
    for group, outcomes in sorted(groups.items()):
        detected_count, alarm_count = (
            sum(is_detected for is_detected, _ in outcomes),
            sum(is_detected and has_alarmed for is_detected, has_alarmed in outcomes),
        )
        print_row(
            group,
            len(outcomes),
            detected_count,
            alarm_count,
            f"{alarm_count / len(outcomes):.1%}",
            f"{alarm_count / detected_count:.1%}",
            "{:.1%} to {:.1%}".format(*compute_wilson_interval(alarm_count, detected_count)),
        )


if __name__ == "__main__":
    main()
