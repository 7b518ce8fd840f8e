"""Buffers recent signals, and builds a trace around the first counted alarm of each episode."""

import json
import math
import time
from collections import deque
from typing import NamedTuple

from drowsyd.core.observation import Observation
from drowsyd.core.step import Step
from drowsyd.protocol.records import EventRecord, PartialTraceRecord, TraceRecord

# Long enough to show the eyes before the closure and whether the driver woke; about 4 kB.
_BEFORE_S, _AFTER_S, _SAMPLE_RATE_HZ = 6.0, 4.0, 10
_SAVE_INTERVAL_S = 0.8  # a power cut loses at most this much of a pending trace


class _PendingTrace(NamedTuple):
    alarm_t: float  # trip time
    alarm_time: float  # wall-clock time
    record: EventRecord


def _build_sample(observation: Observation) -> dict[str, float]:
    sample = {name: round(float(value), 2) for name, value in observation.signals.items()}
    if head := observation.head:
        sample |= {"pitch_deg": round(head.pitch_deg), "yaw_deg": round(head.yaw_deg)}
    return sample


class TraceBuffer:
    def __init__(self) -> None:
        sample_count = round((_BEFORE_S + _AFTER_S) * _SAMPLE_RATE_HZ) + 2
        self._observations: deque[Observation] = deque(maxlen=sample_count)
        self._pending: deque[_PendingTrace] = deque()
        self._last_episode_id: str | None = None
        self._last_sample_index, self._last_save_t = -1, -math.inf

    def handle_event(self, record: EventRecord, t: float) -> None:
        """Start a trace if `record` is the first counted, ongoing alarm of its episode."""
        is_new_episode = record.episode and record.episode != self._last_episode_id
        if is_new_episode and record.is_counted and not record.ended:
            self._last_episode_id = record.episode
            alarm_time = record.heard_time or round(time.time(), 3)
            self._pending.append(_PendingTrace(t, alarm_time, record))

    def handle_step(self, step: Step) -> list[TraceRecord]:
        """Return the traces that are complete at `step`, or the partial ones that are due."""
        if (sample_index := int(step.t * _SAMPLE_RATE_HZ + 0.01)) != self._last_sample_index:
            self._last_sample_index = sample_index
            self._observations.append(step.observation)
        if self._pending and step.t >= self._pending[0].alarm_t + _AFTER_S:
            return [self._build_trace(self._pending.popleft())]
        if self._pending and step.t - self._last_save_t >= _SAVE_INTERVAL_S:
            self._last_save_t = step.t
            return [self._build_trace(pending, PartialTraceRecord) for pending in self._pending]
        return []

    def close(self) -> list[TraceRecord]:
        """Return the incomplete traces."""
        pending, self._pending = self._pending, deque()
        return list(map(self._build_trace, pending))

    def _build_trace(
        self, pending: _PendingTrace, record_type: type[TraceRecord] = TraceRecord
    ) -> TraceRecord:
        alarm_t, alarm_time, record = pending
        observations = [item for item in self._observations if item.t >= alarm_t - _BEFORE_S]
        samples = list(map(_build_sample, observations))
        times = {"t": [round(observation.t - alarm_t, 2) for observation in observations]}
        names = dict.fromkeys(name for sample in samples for name in sample)
        signals = {name: [sample.get(name) for sample in samples] for name in names}
        return record_type(
            episode=record.episode or "",
            vehicle=record.vehicle,
            time=alarm_time,
            clock_set=record.clock_set,
            samples=json.dumps(times | signals, separators=(",", ":")),
        )
