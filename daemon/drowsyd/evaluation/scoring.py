"""Matches the policy's output for one clip against the clip's labels."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from drowsyd.config.schema import Config
from drowsyd.core.observation import Observation
from drowsyd.evaluation.labels import Clip, Span
from drowsyd.policy.policy import Policy
from drowsyd.protocol.events import ALARM_TYPES, Event

LABEL_TOLERANCE_S = 0.5  # labels are taken from frames about this far apart
_YAWN_TOLERANCE_S, _AWAY_TOLERANCE_S = 1.5, 1.0
# For each kind of span that is scored: the events that detect it, and the tolerance after its end.
DETECTION_RULES: dict[str, tuple[Iterable[str], float]] = {
    "closure": (ALARM_TYPES, LABEL_TOLERANCE_S),
    "nod": (ALARM_TYPES, LABEL_TOLERANCE_S),
    "yawn": (("yawn",), _YAWN_TOLERANCE_S),
    "away": (("distracted",), _AWAY_TOLERANCE_S),
}


@dataclass(frozen=True)
class PolicyOutput:
    """`alarm_intervals` are the (start_s, end_s) during which an alarm was active."""

    events: Sequence[Event]
    alarm_intervals: Sequence[tuple[float, float]] = ()


@dataclass(frozen=True)
class ClipScore:
    delays: list[tuple[Span, float | None]]  # None where the span was missed
    false_alarm_times: list[float]  # the start time of each false episode
    false_alarm_event_count: int  # the number of false alarms, including escalations
    false_yawn_times: list[float]
    false_distraction_times: list[float]
    false_alarm_s: float
    alert_s: float  # the time outside every span, in which an alarm would be false
    alarmed_yawns: list[Span]
    long_closures: list[tuple[Span, bool]]  # with whether each escalated to `sleep`


def run_policy(observations: Iterable[Observation], config: Config) -> PolicyOutput:
    """Run a new Policy at an unknown speed. Alarms count even if audio.silent_trial is set."""
    events: list[Event] = []
    policy, intervals = Policy(config), []
    alarm_start_t, t = None, 0.0
    for observation in observations:
        decision, t = policy.step(observation), observation.t
        events += decision.events
        is_alarm = any(key in ALARM_TYPES for key in decision.ongoing)
        if is_alarm and alarm_start_t is None:
            alarm_start_t = t
        elif not is_alarm and alarm_start_t is not None:
            intervals.append((alarm_start_t, t))
            alarm_start_t = None
    return PolicyOutput(
        events, intervals if alarm_start_t is None else [*intervals, (alarm_start_t, t)]
    )


def _is_outside_spans(
    t: float, spans: Iterable[Span], end_tolerance_s: float = LABEL_TOLERANCE_S
) -> bool:
    return not any(
        span.start_s - LABEL_TOLERANCE_S <= t <= span.end_s + end_tolerance_s for span in spans
    )


def _sum_seconds_outside(start_s: float, end_s: float, spans: Iterable[Span]) -> float:
    outside_s = 0.0
    for span in sorted(spans, key=lambda span: span.start_s):
        outside_s += max(min(span.start_s - LABEL_TOLERANCE_S, end_s) - start_s, 0)
        start_s = max(start_s, span.end_s + LABEL_TOLERANCE_S)
    return outside_s + max(end_s - start_s, 0)


def find_detection_delay(
    span: Span, events: Iterable[Event], names: Iterable[str] = ()
) -> float | None:
    """Return the seconds from the start of `span` to its first event, or to one of `names`."""
    default_names, end_tolerance_s = DETECTION_RULES[span.kind]
    times = (event.t for event in events if event.name in (names or default_names))
    delays = (t - span.start_s for t in times if span.start_s <= t <= span.end_s + end_tolerance_s)
    return min(delays, default=None)


def score_clip(
    clip: Clip, output: PolicyOutput, end_s: float, sleep_s: float, start_s: float = 0.0
) -> ClipScore:
    """Score a clip whose frames are from `start_s` to `end_s`.

    A closure counts as long if it exceeds `sleep_s` by more than LABEL_TOLERANCE_S.
    """
    events, spans = output.events, clip.spans
    alarms = [event for event in events if event.name in ALARM_TYPES]
    episode_starts = sorted({event.episode: event.t for event in reversed(alarms)}.values())
    yawn_spans = [span for span in spans if span.kind in ("yawn", "drowsy", "ignore")]
    yawn_times = [event.t for event in events if event.name == "yawn"]
    distraction_times = [event.t for event in events if event.name == "distracted"]
    other_spans = [span for span in spans if span.kind != "yawn"]
    unexplained_times = [t for t in episode_starts if _is_outside_spans(t, other_spans)]
    return ClipScore(
        delays=[
            (span, find_detection_delay(span, events))
            for span in spans
            if span.kind in DETECTION_RULES
        ],
        false_alarm_times=[t for t in episode_starts if _is_outside_spans(t, spans)],
        false_alarm_event_count=sum(_is_outside_spans(event.t, spans) for event in alarms),
        false_yawn_times=[
            t for t in yawn_times if _is_outside_spans(t, yawn_spans, _YAWN_TOLERANCE_S)
        ],
        false_distraction_times=[
            t for t in distraction_times if _is_outside_spans(t, spans, _AWAY_TOLERANCE_S)
        ],
        false_alarm_s=sum(
            _sum_seconds_outside(*interval, spans) for interval in output.alarm_intervals
        ),
        alert_s=_sum_seconds_outside(start_s, end_s, spans),
        alarmed_yawns=[
            span
            for span in spans
            if span.kind == "yawn"
            and not all(_is_outside_spans(t, [span]) for t in unexplained_times)
        ],
        long_closures=[
            (span, find_detection_delay(span, events, ("sleep",)) is not None)
            for span in spans
            if span.kind == "closure" and span.end_s - span.start_s > sleep_s + LABEL_TOLERANCE_S
        ],
    )
