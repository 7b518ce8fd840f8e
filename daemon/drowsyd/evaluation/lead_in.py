"""Builds a lead-in of the same person's awake footage, because a real trip starts awake."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from drowsyd.core.observation import Observation
from drowsyd.evaluation.labels import UNKNOWN, Clip

_LEAD_IN_S = 25.0  # long enough for the policy to learn the driver's baselines
_SPAN_MARGIN_S = 0.4  # the lids may already be falling this long before a labelled span
_MIN_PREFIX_S = 0.3  # a shorter awake prefix of a clip is too short to loop
_DEFAULT_INTERVAL_S = 1 / 30


@dataclass(frozen=True)
class ObservedClip:
    """A labelled clip, and the model's output for each of its frames."""

    clip: Clip
    observations: Sequence[Observation]

    @property
    def start_s(self) -> float:
        """A video starts at 0, but a signals file can start at any time."""
        return self.observations[0].t

    @property
    def end_s(self) -> float:
        return self.observations[-1].t


def loop_observations(
    segments: Sequence[Sequence[Observation]], duration_s: float = _LEAD_IN_S
) -> list[Observation]:
    """Play `segments` forward and backward for `duration_s`, ending just before t = 0."""
    intervals = [
        (observation, observation.t - segment[index - 1].t if index else _DEFAULT_INTERVAL_S)
        for segment in segments
        for index, observation in enumerate(segment)
    ]
    lead_in, t = [], 0.0
    for observation, interval_s in itertools.cycle([*intervals, *reversed(intervals)]):
        t += interval_s
        lead_in.append((t, observation))
        if t >= duration_s:
            break
    return [
        replace(observation, t=offset_s - t - _DEFAULT_INTERVAL_S)
        for offset_s, observation in lead_in
    ]


def build_lead_ins(observed_clips: Sequence[ObservedClip]) -> Iterator[list[Observation]]:
    """Yield the lead-in of each clip. It is empty if the clip has no span or no awake footage.

    It loops the person's `alert` clips of the same light and eyewear, or else the clip's prefix.
    """
    alert_clips: dict[tuple[str, str], list[Sequence[Observation]]] = defaultdict(list)
    for observed in observed_clips:
        if not observed.clip.spans and observed.clip.person != UNKNOWN:
            alert_clips[observed.clip.person, observed.clip.condition].append(observed.observations)
    cached_lead_ins: dict[tuple[str, str], list[Observation]] = {}
    for observed in observed_clips:
        key = observed.clip.person, observed.clip.condition
        span_starts = (span.start_s for span in observed.clip.spans)
        prefix_end_s = min(span_starts, default=-math.inf) - _SPAN_MARGIN_S
        lead_in = []
        if observed.clip.spans and key in alert_clips:
            if key not in cached_lead_ins:
                cached_lead_ins[key] = loop_observations(alert_clips[key])
            lead_in = cached_lead_ins[key]
        elif prefix_end_s - observed.start_s >= _MIN_PREFIX_S:
            prefix = [item for item in observed.observations if item.t <= prefix_end_s]
            lead_in = loop_observations([prefix])
        if observed.start_s:
            lead_in = [replace(item, t=item.t + observed.start_s) for item in lead_in]
        yield lead_in
