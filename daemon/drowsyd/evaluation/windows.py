"""The paper's measure: the fraction of ten-frame windows that are classified correctly."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from drowsyd.core.observation import Observation
from drowsyd.evaluation import charts
from drowsyd.evaluation.labels import Clip
from drowsyd.perception.window import SLOT_COUNT, SLOT_S, SLOT_TOLERANCE_S

_THRESHOLDS = [percent / 100 for percent in range(5, 100, 5)]
_RATE_TITLES = {"accuracy": "right", "caught": "drowsy caught", "false": "alert called drowsy"}


@dataclass(frozen=True, slots=True)
class WindowPrediction:
    probability: float
    is_drowsy: bool


def get_drowsy_probability(probabilities: Mapping[str, float]) -> float:
    """For a face model, return the highest probability of shut eyes, a yawn or a lowered head."""
    get = probabilities.get
    eyes_shut = min(get("eyes_shut", 0), get("eyes_visible", 0))
    return max(eyes_shut, *(get(name, 0.0) for name in ("drowsy", "yawning", "head_down")))


def predict_windows(clip: Clip, observations: Iterable[Observation]) -> list[WindowPrediction]:
    """Return one prediction at the end of each window. The windows do not overlap."""
    predictions, window_count = [], 0
    for observation in observations:
        # A frame fills its own slot, and may be early by SLOT_TOLERANCE_S.
        completed_count = int((observation.t + SLOT_S + SLOT_TOLERANCE_S) / SLOT_S // SLOT_COUNT)
        if completed_count > window_count:
            window_count = completed_count
            label = clip.is_drowsy(observation.t - (SLOT_COUNT // 2 - 1) * SLOT_S)
            if label is not None:
                predictions.append(
                    WindowPrediction(get_drowsy_probability(observation.signals), label)
                )
    return predictions


def compute_window_rates(predictions: Sequence[WindowPrediction], threshold: float) -> dict:
    """A rate is None if it has no windows."""
    predicted = np.array([prediction.probability > threshold for prediction in predictions], bool)
    labels = np.array([prediction.is_drowsy for prediction in predictions], bool)
    outcomes = zip(
        _RATE_TITLES, (predicted == labels, predicted[labels], predicted[~labels]), strict=True
    )
    return {"total": len(labels), "drowsy": int(labels.sum())} | {
        name: round(float(values.mean()), 4) if len(values) else None for name, values in outcomes
    }


def compute_window_curve(predictions: Sequence[WindowPrediction]) -> list[dict]:
    return [
        {"threshold": threshold, **compute_window_rates(predictions, threshold)}
        for threshold in _THRESHOLDS
    ]


def plot_window_curve(points: Sequence[dict], model: str) -> str:
    series = {
        title: [(row["threshold"], 100 * row[name]) for row in points if row[name] is not None]
        for name, title in _RATE_TITLES.items()
    }
    return charts.render_svg(
        [charts.render_line_chart(f"Windows, percent: model {model}", "threshold", series)]
    )
