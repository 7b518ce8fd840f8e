"""Scores the fatigue level against ratings on the Karolinska Sleepiness Scale (KSS)."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from drowsyd.evaluation.labels import Clip, SleepinessRating
from drowsyd.protocol.errors import DrowsydError
from drowsyd.report.intervals import compute_wilson_interval

MIN_KSS_VALUES = (7, 8)  # "sleepy" and "sleepy, with some effort to stay awake"
MIN_LEVELS = (1, 2, 3)


@dataclass(frozen=True)
class RatedLevel:
    """The highest fatigue level during one rating."""

    clip: Clip
    rating: SleepinessRating
    level: int


def match_ratings(
    clip: Clip, ratings: Sequence[SleepinessRating], samples: Iterable[tuple[float, int]]
) -> list[RatedLevel]:
    """`samples` are the time and `Decision.fatigue_level` of each frame, in order of time."""
    times, levels = np.fromiter(samples, (float, 2)).T
    results = []
    for rating in ratings:
        start_index, end_index = np.searchsorted(times, (rating.start_s, rating.end_s))
        if start_index == end_index:
            raise DrowsydError(
                f"{clip.path}: the kss rating that starts at {rating.start_s:g} s covers no frame; "
                f"the frames are from {times[0]:.1f} to {times[-1]:.1f} s"
            )
        results.append(RatedLevel(clip, rating, int(levels[start_index:end_index].max())))
    return results


def _compute_ranks(values: np.ndarray) -> np.ndarray:
    """Tied values share the mean of their ranks."""
    _, indices, counts = np.unique(values, return_inverse=True, return_counts=True)
    return (np.cumsum(counts) - (counts - 1) / 2)[indices]


def compute_rank_correlation(first: np.ndarray, second: np.ndarray) -> float | None:
    """Return Spearman's coefficient, or None if either array is constant."""
    if len(np.unique(first)) < 2 or len(np.unique(second)) < 2:
        return None
    return round(float(np.corrcoef(_compute_ranks(first), _compute_ranks(second))[0, 1]), 3)


def _compute_proportion(outcomes: np.ndarray) -> dict | None:
    count, total_count = int(outcomes.sum()), len(outcomes)
    if not total_count:
        return None
    low, high = compute_wilson_interval(count, total_count)
    fractions = {"rate": count / total_count, "low": low, "high": high}
    rounded = {name: round(fraction, 3) for name, fraction in fractions.items()}
    return {"correct": count, "total": total_count, **rounded}


def _score_levels(results: Sequence[RatedLevel]) -> dict:
    kss = np.array([result.rating.kss for result in results])
    levels = np.array([result.level for result in results])
    return {
        "ratings": len(results),
        "rank_correlation": compute_rank_correlation(kss, levels),
        "cutoffs": [
            {
                "min_kss": min_kss,
                "min_level": min_level,
                "sensitivity": _compute_proportion(levels[kss >= min_kss] >= min_level),
                "specificity": _compute_proportion(levels[kss < min_kss] < min_level),
            }
            for min_kss in MIN_KSS_VALUES
            for min_level in MIN_LEVELS
        ],
    }


def summarize_fatigue(results: Sequence[RatedLevel]) -> dict:
    results_by_person = defaultdict(list)
    for result in results:
        results_by_person[result.clip.person].append(result)
    return {
        "all": _score_levels(results),
        "person": {
            person: _score_levels(results_by_person[person]) for person in sorted(results_by_person)
        },
        "ratings": [
            {
                "clip": result.clip.path.name,
                "person": result.clip.person,
                "t": result.rating.start_s,
                "kss": result.rating.kss,
                "level": result.level,
            }
            for result in results
        ],
    }
