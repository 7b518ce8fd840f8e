"""Missed closures against false alarms over all thresholds, for comparing policies or models."""

from collections.abc import Iterator, Sequence

import numpy as np

from drowsyd.config.schema import Config
from drowsyd.evaluation.lead_in import ObservedClip
from drowsyd.evaluation.scoring import LABEL_TOLERANCE_S
from drowsyd.evaluation.sweep import build_sweep, run_sweep
from drowsyd.policy.policy import Policy

_SENSITIVITY_KEY = "thresholds.eyes_shut"
_THRESHOLDS = [tenths / 10 for tenths in range(1, 10)]
_WINDOW_S = 5.0
_MIN_WINDOW_S = 1.0  # a shorter remainder cannot accumulate the evidence of a closure
# The headline count disregards the two weakest closures, since one wrong label would decide it.
_REFERENCE_MISS_COUNT = 2


def _compute_evidence(observed: ObservedClip, config: Config) -> tuple[np.ndarray, np.ndarray]:
    """Return the time and `Decision.evidence` of each frame, from a cold start."""
    policy = Policy(config)
    rows = [(item.t, policy.step(item).evidence) for item in observed.observations]
    times, evidence = np.array(rows).T
    return times, evidence


def _get_awake_windows(observed: ObservedClip) -> Iterator[tuple[float, float]]:
    """Split the time outside all spans into consecutive (start_s, end_s) of up to _WINDOW_S."""
    exclusions = sorted(
        (span.start_s - LABEL_TOLERANCE_S, span.end_s + LABEL_TOLERANCE_S)
        for span in observed.clip.spans
    )
    start_s = observed.start_s
    for exclusion_start_s, exclusion_end_s in [*exclusions, (observed.end_s, observed.end_s)]:
        end_s = min(exclusion_start_s, observed.end_s)
        while end_s - start_s >= _MIN_WINDOW_S:
            yield start_s, min(start_s + _WINDOW_S, end_s)
            start_s = min(start_s + _WINDOW_S, end_s)
        start_s = max(start_s, exclusion_end_s)


def _get_peak(times: np.ndarray, evidence: np.ndarray, start_s: float, end_s: float) -> float:
    start_index, end_index = np.searchsorted(times, (start_s, end_s))
    return float(evidence[start_index:end_index].max(initial=0))


def rank_closures(observed_clips: Sequence[ObservedClip], config: Config) -> dict:
    """For each closure, weakest first, count the awake windows whose evidence peaks as high.

    A tie counts, because no threshold separates that window from the closure.
    """
    closures, window_peaks = [], []
    for observed in observed_clips:
        times, evidence = _compute_evidence(observed, config)
        window_peaks += [
            _get_peak(times, evidence, *window) for window in _get_awake_windows(observed)
        ]
        for span in observed.clip.spans:
            if span.kind == "closure":
                peak = _get_peak(times, evidence, span.start_s, span.end_s + LABEL_TOLERANCE_S)
                closures.append((peak, observed.clip.path.name, span.start_s))
    peaks = np.array(window_peaks)
    points = [
        {
            "missed_closures": index,
            "evidence": round(peak, 3),
            "awake_windows": int((peaks >= peak).sum()),
            "clip": clip_name,
            "t": start_s,
        }
        for index, (peak, clip_name, start_s) in enumerate(sorted(closures))
    ]
    has_reference = len(points) > _REFERENCE_MISS_COUNT
    return {
        "closures": len(closures),
        "awake_windows": len(window_peaks),
        "above_third_weakest": (
            points[_REFERENCE_MISS_COUNT]["awake_windows"] if has_reference else None
        ),
        "points": points,
    }


def sweep_sensitivity(observed_clips: Sequence[ObservedClip], config: Config) -> list[dict]:
    """Run the entire policy at each of _THRESHOLDS, and at the configured threshold."""
    thresholds = sorted({*_THRESHOLDS, config.thresholds.eyes_shut})
    sweep = build_sweep(_SENSITIVITY_KEY, thresholds, config)

    def count_misses(totals: dict) -> int:
        return totals["closures"]["total"] - totals["closures"]["caught"]

    return [
        {
            "threshold": point["value"],
            "missed_closures": count_misses(point),
            "missed_closures_after_awake": count_misses(point["after_awake"]),
            "false_alarms": point["false_alarms"],
            "false_alarms_per_hour": point["false_alarms_per_hour"],
            "median_delay_s": point["median_delay_s"],
        }
        for point in run_sweep(sweep, observed_clips)["points"]
    ]


def compute_tradeoff(observed_clips: Sequence[ObservedClip], config: Config) -> dict:
    return {
        "thresholds": sweep_sensitivity(observed_clips, config),
        "evidence": rank_closures(observed_clips, config),
    }
