"""Derives the device's status from the steps, and publishes it as an immutable value."""

import math
import statistics
import time
from collections import Counter, deque
from collections.abc import Sequence
from typing import Any, NamedTuple

from msgspec.structs import replace

from drowsyd import __version__
from drowsyd.capture.live import LiveSource
from drowsyd.config.camera_url import redact_url
from drowsyd.config.schema import Config
from drowsyd.core.status import DeviceState, Latency, Status
from drowsyd.core.step import COVERAGE_CATEGORIES, Step
from drowsyd.core.timers import Cooldown
from drowsyd.core.worker import Worker
from drowsyd.outputs.sound.speaker import Speaker
from drowsyd.perception.model import Model

_PUBLISH_INTERVAL_S = 0.25  # and at once when the state changes or an event is raised
_RATE_WINDOW_S = 5.0
_BEHIND_DROP_FRACTION = 0.2  # the fraction of dropped frames above which `behind` is true


class _Timing(NamedTuple):
    decision_time: float  # on the monotonic clock
    latency_s: float
    processing_s: float
    dropped_count: int  # since the start


def _get_state(step: Step) -> DeviceState:
    if step.decision.alarm:
        return "alarm"
    if step.frame.image is None or "model" in step.inputs.faults:
        return "blind"
    return "watching" if step.decision.is_driver_visible else "no driver"


class StatusTracker:
    """Only the main loop calls `handle_step`. Any thread may read `status` and `latest_step`."""

    def __init__(self, config: Config, model: Model, source: LiveSource, camera_label: str) -> None:
        self._source, self._publish_cooldown = source, Cooldown(_PUBLISH_INTERVAL_S)
        self._timings: deque[_Timing] = deque()
        self._coverage_s = dict.fromkeys(COVERAGE_CATEGORIES, 0.0)
        self._event_counts: Counter[str] = Counter()
        self._episode_count = self.frame_count = 0
        self.latest_step: Step | None = None
        self.status = Status(
            vehicle=config.vehicle_name,
            camera=camera_label or redact_url(config.camera.source),
            speaker=config.audio.device,
            model=model.version,
            provider=model.network.provider,
            version=__version__,
            settings=config.settings_id,
            trial=config.audio.silent_trial,
        )

    def handle_step(self, step: Step, workers: Sequence[Worker], is_alarm_test: bool) -> None:
        now, source, state = time.monotonic(), self._source, _get_state(step)
        gap_s, self.latest_step = step.t - self.latest_step.t if self.latest_step else 0.0, step
        self._coverage_s[step.classify_coverage(gap_s)] += gap_s
        for event in () if is_alarm_test else step.events:
            self._event_counts[event.name] += 1
            self._episode_count = event.episode or self._episode_count
        if step.frame.image is not None:
            self.frame_count += 1
            latency_s = now - source.start_time - step.t
            self._timings.append(_Timing(now, latency_s, step.processing_s, source.dropped_count))
        if self._publish_cooldown.try_acquire(now) or step.events or state != self.status.state:
            speaker = next(worker for worker in workers if isinstance(worker, Speaker))
            self.status = replace(
                self.status,
                state=state,
                blind_reason=step.decision.unmonitored_reason,
                fatigue_level=step.decision.fatigue_level,
                faults=_collect_faults(step),
                links={
                    worker.name: worker.problem for worker in workers if not worker.is_essential
                },
                camera_notes=source.get_notes(),
                speaker=speaker.device or self.status.speaker,
                underruns=speaker.underrun_count,
                frames=self.frame_count,
                dropped=source.dropped_count,
                uptime_s=round(now - source.start_time, 1),
                speed_kmh=step.inputs.speed_kmh,
                seconds={
                    category: round(total_s, 1) for category, total_s in self._coverage_s.items()
                },
                events=dict(self._event_counts),
                episodes=self._episode_count,
                **self._compute_rates(now),
            )

    def _compute_rates(self, now: float) -> dict[str, Any]:
        timings = self._timings
        while timings and now - timings[0].decision_time > _RATE_WINDOW_S:
            timings.popleft()
        if len(timings) < 2:
            return {"rate_fps": 0.0, "latency_ms": None, "work_ms": None, "behind": False}
        latencies_ms = sorted(1000 * timing.latency_s for timing in timings)
        p99_ms = latencies_ms[math.ceil(0.99 * len(timings)) - 1]
        span_s = timings[-1].decision_time - timings[0].decision_time
        drop_count = timings[-1].dropped_count - timings[0].dropped_count
        drop_fraction = drop_count / (drop_count + len(timings))
        return {
            "rate_fps": round((len(timings) - 1) / span_s, 1),
            "latency_ms": Latency(round(statistics.median(latencies_ms), 1), round(p99_ms, 1)),
            "work_ms": round(1000 * statistics.fmean(timing.processing_s for timing in timings), 1),
            "behind": span_s > _RATE_WINDOW_S / 2 and drop_fraction > _BEHIND_DROP_FRACTION,
        }


def _collect_faults(step: Step) -> dict[str, str]:
    """Return the latest error of each failed part. A fault lasts until its `recovered` event."""
    details = (event.details for event in step.decision.ongoing.values() if event.name == "fault")
    return {**{str(item["part"]): str(item["cause"]) for item in details}, **step.inputs.faults}
