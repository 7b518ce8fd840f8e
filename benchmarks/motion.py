"""The model card's table of video: each set's scores, their ranges, and what the 3D part adds.

Usage: motion.py LABELS.csv... [--model PATH] [--work build/model]

Each row is named after the directory of its labels. The ranges are over `thresholds.eyes_shut` from
0.4 to 0.6. For the last column, the 3D network is fed the newest frame ten times. With `--work`, a
second table gives the errors of the lid and gaze outputs on faces that training never saw.
"""

import drowsyd_export  # noqa: F401  (configures numpy and OpenCV, so it is imported first)

# isort: split
import argparse
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from measurement import print_heading, print_row

from drowsyd.config.loader import load_config, override_settings
from drowsyd.config.schema import Config
from drowsyd.core.observation import Observation
from drowsyd.evaluation.labels import read_labels
from drowsyd.evaluation.lead_in import ObservedClip
from drowsyd.evaluation.runner import observe_clips, score_clips
from drowsyd.evaluation.summary import compute_totals
from drowsyd.perception.model import Model, load_model
from drowsyd.perception.tracking.crop import normalize_pixels
from drowsyd_export.synthesis.face import Appearance, Pose
from drowsyd_export.synthesis.labels import ANGLE_SCALE_DEG, LABEL_NAMES, MEDIAN_EYE_OPENING
from drowsyd_export.synthesis.synthesizer import Synthesizer

NEARBY_THRESHOLDS = (0.4, 0.45, 0.5, 0.55, 0.6)
SINGLE_FRAME_PREFIX = "single_frame_"
FACE_COUNT = 1000
# Each output, the name of its label, and the factor that converts the label to the output's unit.
MEASURES = (
    ("lid_opening", "eye", 1 / MEDIAN_EYE_OPENING),
    ("gaze_pitch_deg", "gaze_pitch", ANGLE_SCALE_DEG),
    ("gaze_yaw_deg", "gaze_yaw", ANGLE_SCALE_DEG),
)


@dataclass(frozen=True)
class DualInferenceModel(Model):
    """Also infers each signal from the newest frame alone, so that one pass gives both scores."""

    def infer_signals(self, slots: np.ndarray) -> dict[str, float]:
        single_frame = super().infer_signals(slots[:, -1:].repeat(self.slot_count, 1))
        return super().infer_signals(slots) | {
            SINGLE_FRAME_PREFIX + name: value for name, value in single_frame.items()
        }


def _select_single_frame_signals(observation: Observation) -> Observation:
    names = [name for name in observation.signals if not name.startswith(SINGLE_FRAME_PREFIX)]
    return replace(
        observation,
        signals={name: observation.signals[SINGLE_FRAME_PREFIX + name] for name in names},
    )


def _compute_scores(observed_clips: Sequence[ObservedClip], config: Config) -> dict:
    return compute_totals(score_clips(observed_clips, config), config.thresholds.drowsy)


def _format_count(scores: dict, kind: str) -> str:
    return "{caught} of {total}".format(**scores[kind]) if scores[kind]["total"] else ""


def _format_range(counts: list[int]) -> str:
    return f"({min(counts)}–{max(counts)})"  # noqa: RUF001


def _print_video_row(labels_path: Path, model: Model, config: Config) -> None:
    observed_clips = observe_clips(
        read_labels(labels_path), DualInferenceModel(**vars(model)), config
    )
    scores = _compute_scores(observed_clips, config)
    nearby_scores = [
        _compute_scores(
            observed_clips, override_settings(config, {"thresholds.eyes_shut": threshold})
        )
        for threshold in NEARBY_THRESHOLDS
    ]
    single_frame_clips = [
        ObservedClip(item.clip, list(map(_select_single_frame_signals, item.observations)))
        for item in observed_clips
    ]
    single_frame, closures = (
        _compute_scores(single_frame_clips, config),
        _format_count(scores, "closures"),
    )
    false_alarm_counts = [item["false_alarm_events"] for item in nearby_scores]
    print_row(
        labels_path.resolve().parent.name,
        closures
        and f"{closures} {_format_range([item['closures']['caught'] for item in nearby_scores])}",
        f"{scores['false_alarm_events']} {_format_range(false_alarm_counts)}",
        _format_count(scores, "nods"),
        _format_count(scores, "yawns"),
        scores["false_yawns"],
        f"{scores['median_delay_s']:.2f} s" if scores["median_delay_s"] else "",
        f"{single_frame['closures']['caught']}; {single_frame['false_alarm_events']}",
    )


def _print_measures_table(model: Model, work_directory: Path) -> None:
    synthesizer, rng = Synthesizer(work_directory, held_out=True), np.random.default_rng(0)
    pairs = []
    for _ in range(FACE_COUNT):
        frame = synthesizer.create_subject(
            rng, "frontal", appearance=Appearance.CLEAN
        ).render_frame(Pose(lid_closure=rng.uniform(0, 0.6) if rng.random() < 0.5 else 0))
        features = model.sessions[1].run(
            normalize_pixels(frame.images)[None, ..., None], ["features"]
        )[0]
        predicted = model.infer_signals(features[:, None].repeat(model.slot_count, 1))
        pairs.append(
            [
                (predicted[name], frame.labels[LABEL_NAMES.index(label)] * scale)
                for name, label, scale in MEASURES
            ]
        )
    print_heading("Output", "Mean error", "That of a constant", "Correlation", "Gain")
    for (name, *_), (predicted, label) in zip(
        MEASURES, np.transpose(pairs, (1, 2, 0)), strict=True
    ):
        errors = np.abs(predicted - label).mean(), np.abs(np.median(label) - label).mean()
        fit = np.corrcoef(predicted, label)[0, 1], np.polyfit(label, predicted, 1)[0]
        print_row(name, *(f"{value:.2f}" for value in (*errors, *fit)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("labels", type=Path, nargs="+")
    parser.add_argument("--work", type=Path)
    parser.add_argument("--model")
    arguments = parser.parse_args()
    config = load_config(None, arguments.model)
    model = load_model(config)
    print_heading(
        *("Set", "Closures", "False alarms", "Nods", "Yawns", "False yawns", "Median delay"),
        "One frame: closures; false alarms",
    )
    for labels_path in arguments.labels:
        _print_video_row(labels_path, model, config)
    if arguments.work:
        print()
        _print_measures_table(model, arguments.work)


if __name__ == "__main__":
    main()
