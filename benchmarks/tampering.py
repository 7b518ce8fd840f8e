"""How soon a photo over the lens is detected, and how often a real person is classified as one.

Usage: tampering.py PHOTOS.zip AWAKE_LABELS.csv [--model PATH] [--photos N]

Each photo is shown for three minutes, with sensor noise and road shake. Each awake clip is played
forward and backward for four, which adds no movement that the clip does not contain.
"""

import argparse
import statistics
import zipfile
from collections.abc import Iterable, Iterator
from pathlib import Path

from drowsyd.core.process import configure_libraries

configure_libraries()

# ruff: noqa: E402
import cv2
import numpy as np

from drowsyd.config.loader import load_config
from drowsyd.core.frame import Frame
from drowsyd.core.step import Inputs, Step
from drowsyd.evaluation.labels import read_labels
from drowsyd.evaluation.lead_in import loop_observations
from drowsyd.evaluation.runner import observe_clips
from drowsyd.monitor import replay_frames
from drowsyd.perception.model import load_model
from drowsyd.policy.replay import replay_signals

RATE_FPS, PHOTO_S, AWAKE_S = 10, 180, 240
FRAME_SIZE, FACE_PX = (400, 300), 180


def generate_vibrating_frames(photo: np.ndarray, rng: np.random.Generator) -> Iterator[Frame]:
    """Apply vibration of about 2% of the frame, with the motion blur of a 20 ms exposure."""
    scale = FACE_PX / len(photo)
    angular_frequencies, phases = rng.uniform(20, 60, 2), rng.uniform(0, 6, 2)
    noise_texture = rng.normal(0, 4, (2 * FRAME_SIZE[1], FRAME_SIZE[0])).astype(np.float32)
    for t in np.arange(0, PHOTO_S, 1 / RATE_FPS).tolist():
        exposures = []
        for sample_t in (t, t + 0.01, t + 0.02):
            x, y = (np.array(FRAME_SIZE) - FACE_PX) / 2 + (3, 6) * np.sin(
                angular_frequencies * sample_t + phases
            )
            matrix = np.array([[scale, 0, x], [0, scale, y]])
            exposures.append(
                cv2.warpAffine(photo, matrix, FRAME_SIZE, borderMode=cv2.BORDER_REPLICATE)
            )
        noise = noise_texture[(top := rng.integers(FRAME_SIZE[1])) : top + FRAME_SIZE[1]]
        yield Frame(t, (np.mean(exposures, 0, np.float32) + noise).clip(0, 255).astype(np.uint8))


def find_first_report(steps: Iterable[Step]) -> tuple[str, float]:
    """Return the reason or name of the first event that reports the photo, and its time."""
    for step in steps:
        for event in step.events:
            if event.name in ("driver_not_visible", "eyes_not_visible", "sleep"):
                return str(event.details.get("reason", event.name)), event.t
    return "nothing", 0


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("photos_zip", type=Path)
    parser.add_argument("labels", type=Path)
    parser.add_argument("--model")
    parser.add_argument("--photos", type=int, default=40)
    arguments = parser.parse_args()
    config, rng = load_config(None, arguments.model), np.random.default_rng(0)
    model = load_model(config)
    times: dict[str, list[float]] = {}
    with zipfile.ZipFile(arguments.photos_zip) as archive:
        names = [name for name in archive.namelist() if not name.endswith((".csv", "/"))]
        for name in rng.choice(names, arguments.photos, replace=False):
            photo = cv2.imdecode(np.frombuffer(archive.read(name), np.uint8), cv2.IMREAD_GRAYSCALE)
            reason, t = find_first_report(
                replay_frames(generate_vibrating_frames(np.asarray(photo), rng), model, config)
            )
            times[reason] = [*times.get(reason, []), t]
    for reason, reason_times in times.items():
        print(
            f"Photos that gave {reason}: {len(reason_times)}, "
            f"median {statistics.median(reason_times):.0f} s"
        )
    observed_clips, misclassified_clips = (
        observe_clips(read_labels(arguments.labels), model, config),
        [],
    )
    for observed in observed_clips:
        rows = (
            (observation, Inputs())
            for observation in loop_observations([observed.observations], AWAKE_S)
        )
        steps = replay_signals(rows, config)
        if any(step.decision.unmonitored_reason == "still_picture" for step in steps):
            misclassified_clips.append(observed.clip.path.name)
    print(
        f"Awake clips taken for a photo: {len(misclassified_clips)} of {len(observed_clips)}",
        *misclassified_clips,
    )


if __name__ == "__main__":
    main()
