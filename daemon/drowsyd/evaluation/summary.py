"""Aggregates the scores of many clips."""

import statistics
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from drowsyd.evaluation.labels import Clip, Span
from drowsyd.evaluation.scoring import DETECTION_RULES, ClipScore
from drowsyd.evaluation.windows import WindowPrediction, compute_window_curve, compute_window_rates
from drowsyd.report.intervals import compute_poisson_interval

Delays = Sequence[tuple[Span, float | None]]


@dataclass(frozen=True)
class ClipResult:
    clip: Clip
    duration_s: float
    cold_start_score: ClipScore  # with the clip as a separate trip
    after_awake_delays: Delays  # empty if the clip has no lead-in
    predictions: Sequence[WindowPrediction]


def _count_detections(delays: Iterable[Delays]) -> dict:
    delays_by_kind: dict[str, list[float | None]] = {kind: [] for kind in DETECTION_RULES}
    for clip_delays in delays:
        for span, delay in clip_delays:
            delays_by_kind[span.kind].append(delay)
    closure_delays = [delay for delay in delays_by_kind["closure"] if delay is not None]
    return {
        f"{kind}s": {
            "caught": len(kind_delays) - kind_delays.count(None),
            "total": len(kind_delays),
        }
        for kind, kind_delays in delays_by_kind.items()
    } | {"median_delay_s": round(statistics.median(closure_delays), 2) if closure_delays else None}


def _compute_hourly_rate(count: int, duration_s: float) -> dict | None:
    if not duration_s:
        return None
    fields = zip(("rate", "low", "high"), (count, *compute_poisson_interval(count)), strict=True)
    return {name: round(3600 * value / duration_s, 1) for name, value in fields}


def _collect_predictions(results: Sequence[ClipResult]) -> list[WindowPrediction]:
    return [prediction for result in results for prediction in result.predictions]


def compute_totals(results: Sequence[ClipResult], threshold: float) -> dict:
    """`threshold` is the probability above which a window is classified as drowsy."""
    scores = [result.cold_start_score for result in results]
    false_alarm_count = sum(len(score.false_alarm_times) for score in scores)
    alert_s = sum(score.alert_s for score in scores)
    escalations = [has_escalated for score in scores for _, has_escalated in score.long_closures]
    return {
        "clips": len(results),
        "seconds": round(sum(result.duration_s for result in results), 1),
        **_count_detections(score.delays for score in scores),
        "after_awake": _count_detections(result.after_awake_delays for result in results),
        "long_closures": {"went_on_to_sleep": sum(escalations), "total": len(escalations)},
        "alert_seconds": round(alert_s, 1),
        "false_alarms": false_alarm_count,
        "false_alarm_events": sum(score.false_alarm_event_count for score in scores),
        "false_alarms_per_hour": _compute_hourly_rate(false_alarm_count, alert_s),
        "false_siren_s": round(sum(score.false_alarm_s for score in scores), 1),
        "alarms_during_yawns": sum(len(score.alarmed_yawns) for score in scores),
        "false_yawns": sum(len(score.false_yawn_times) for score in scores),
        "false_distractions": sum(len(score.false_distraction_times) for score in scores),
        "windows": compute_window_rates(_collect_predictions(results), threshold),
    }


def _list_mistakes(result: ClipResult) -> Iterator[tuple[str, float]]:
    clip_score = result.cold_start_score
    for delays, suffix in (
        (clip_score.delays, ""),
        (result.after_awake_delays, " after awake footage"),
    ):
        for span, delay in delays:
            # `distracted` needs a calibrated gaze direction, so a cold-start miss is expected.
            if delay is None and (suffix or span.kind != "away" or not result.after_awake_delays):
                yield f"missed {span.kind}{suffix}", span.start_s
    yield from (("false alarm", t) for t in clip_score.false_alarm_times)
    yield from (("false yawn", t) for t in clip_score.false_yawn_times)
    yield from (("false distraction", t) for t in clip_score.false_distraction_times)
    yield from (("alarm during a yawn", span.start_s) for span in clip_score.alarmed_yawns)
    for span, has_escalated in clip_score.long_closures:
        if not has_escalated:
            yield "long closure without sleep", span.start_s


def summarize_results(results: Sequence[ClipResult], threshold: float) -> dict:
    summary: dict = {
        "all": compute_totals(results, threshold),
        "curve": compute_window_curve(_collect_predictions(results)),
    }
    for condition in ("light", "eyewear", "condition"):
        groups: dict[str, list[ClipResult]] = {}
        for result in results:
            groups.setdefault(getattr(result.clip, condition), []).append(result)
        summary[condition] = {
            name: compute_totals(groups[name], threshold) for name in sorted(groups)
        }
    summary["mistakes"] = [
        {"clip": result.clip.path.name, "t": round(t, 2), "mistake": description}
        for result in results
        for description, t in _list_mistakes(result)
    ]
    return summary
