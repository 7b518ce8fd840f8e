"""Converts the steps of the main loop into records. It does no file or network I/O."""

import json
import time
import uuid
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass

from msgspec.structs import replace

from drowsyd.config.schema import Config
from drowsyd.core.audibility import AudibilityTracker
from drowsyd.core.observation import Observation
from drowsyd.core.step import COVERAGE_CATEGORIES, Step
from drowsyd.protocol.episodes import build_episode_id
from drowsyd.protocol.events import EVENT_TYPES, Event
from drowsyd.protocol.records import CoverageRecord, EventRecord, Record
from drowsyd.store.clock import Clock
from drowsyd.store.trace_buffer import TraceBuffer
from drowsyd.vehicle.motion import MotionState

_PERIOD_S = 60.0
_TRIP_IDLE_TIMEOUT_S = 30 * 60.0  # this long without monitored driving ends a trip
_HISTORY_FRAME_COUNT = 600  # covers the time from the onset of any event until it is raised


@dataclass
class _OpenEvent:
    """An event whose record may still change."""

    event: Event
    record: EventRecord
    peak: float | None = None

    def update_peak(self, signals: Mapping[str, float]) -> None:
        value = signals.get(EVENT_TYPES[self.event.name].peak_signal or "")
        if value is not None:
            self.peak = max(round(value, 3), self.peak or 0)


def _create_trip_id() -> str:
    return uuid.uuid4().hex[:16]


def _read_clocks(offset_s: float = 0) -> tuple[float, float]:
    """Return the uptime and the wall-clock time, both shifted by `offset_s`."""
    return round(time.monotonic() + offset_s, 3), round(time.time() + offset_s, 3)


def _encode_details(event: Event, silent_reason: str | None) -> str:
    details = {key: value for key, value in event.details.items() if key != "duration_s"}
    return json.dumps(details | {"silent_reason": silent_reason} if silent_reason else details)


class RecordBuilder:
    def __init__(self, config: Config, model: str, motion: MotionState, run_id: uuid.UUID) -> None:
        self._vehicle, self._model, self._motion = config.vehicle_name, model, motion
        self._settings_id, self._is_trial = config.settings_id, config.audio.silent_trial
        self._settings_values = json.dumps(config.settings_values)
        self._last_period_trip_id: str | None = None
        self._run_id, self._clock, self._trip_id = run_id, Clock(), _create_trip_id()
        self._trace_buffer, self._audibility = TraceBuffer(), AudibilityTracker()
        self._last_t: float | None = None
        self._coverage_s = dict.fromkeys(COVERAGE_CATEGORIES, 0.0)  # of the current period
        self._idle_s = 0.0
        self._last_episode_number: int | None = None
        self._history: deque[Observation] = deque(maxlen=_HISTORY_FRAME_COUNT)
        # Both are indexed by `Event.key`. A silent event can become audible after it has ended.
        self._ongoing: dict[str, _OpenEvent] = {}
        self._silent: dict[str, _OpenEvent] = {}

    @property
    def trip_id(self) -> str:
        return self._trip_id

    def is_clock_set(self) -> bool:
        return self._clock.is_set(self._motion.fix)

    def handle_step(self, step: Step) -> list[Record]:
        """Return the records that are new or have changed at `step`."""
        self._history.append(step.observation)
        periods = self._update_coverage(step)
        for open_event in self._ongoing.values():
            open_event.update_peak(step.signals)
        events = self._update_audibility(step)
        events += [self._end_event(event.key, step.t) for event in step.decision.ended]
        events += [self._begin_event(event, step) for event in step.events]
        for record in events:
            self._trace_buffer.handle_event(record, step.t)
        return [*periods, *events, *self._trace_buffer.handle_step(step)]

    def close(self) -> list[Record]:
        """End the ongoing events, the current period and the pending traces, and return them."""
        events = [self._end_event(key, self._last_t or 0) for key in list(self._ongoing)]
        return [*events, *self._end_period(), *self._trace_buffer.close()]

    def _begin_event(self, event: Event, step: Step) -> EventRecord:
        is_ongoing = step.decision.ongoing.get(event.key) is event
        has_duration = is_ongoing or "duration_s" in event.details
        silent_reason = step.get_silent_reason(event)
        fix, (uptime_s, now) = self._motion.fix, _read_clocks()
        episode_id = build_episode_id(self._run_id, event.episode) if event.episode else None
        starts_episode = event.episode != self._last_episode_number
        self._last_episode_number = event.episode or self._last_episode_number
        record = EventRecord(
            id=episode_id if episode_id and starts_episode else uuid.uuid4().hex,
            vehicle=self._vehicle,
            trip=self._trip_id,
            boot=self._clock.boot_id,
            uptime_s=uptime_s,
            time=now,
            clock_set=self.is_clock_set(),
            event=event.name,
            ended=not is_ongoing,
            silent=bool(silent_reason),
            duration_s=event.initial_duration_s if has_duration else None,
            peak_probability=None,
            model=self._model,
            speed_kmh=step.inputs.speed_kmh,
            latitude=fix.latitude if fix else None,
            longitude=fix.longitude if fix else None,
            details=_encode_details(event, silent_reason),
            episode=episode_id,
            heard_time=None if silent_reason else now,
            settings=self._settings_id,
            trial=self._is_trial,
        )
        open_event = _OpenEvent(event, record)
        for observation in self._history:
            if event.t - observation.t <= max(event.initial_duration_s, 1):
                open_event.update_peak(observation.signals)
        open_event.record = replace(record, peak_probability=open_event.peak)
        if is_ongoing:
            self._ongoing[event.key] = open_event
        if silent_reason:
            self._silent[event.key] = open_event
        return open_event.record

    def _update_audibility(self, step: Step) -> list[EventRecord]:
        records = []
        for event, silent_reason in self._audibility.handle_step(step):
            open_event = self._silent.get(event.key)
            if open_event and open_event.event is event:
                open_event.record = replace(
                    open_event.record,
                    silent=bool(silent_reason),
                    heard_time=None if silent_reason else round(time.time(), 3),
                    details=_encode_details(event, silent_reason),
                )
                records.append(open_event.record)
                if not silent_reason:
                    del self._silent[event.key]
        return records

    def _end_event(self, key: str, t: float) -> EventRecord:
        open_event = self._ongoing.pop(key)
        onset_t = open_event.event.t - open_event.event.initial_duration_s
        open_event.record = replace(
            open_event.record,
            ended=True,
            duration_s=round(max(t - onset_t, 0), 2),
            peak_probability=open_event.peak,
        )
        return open_event.record

    def _update_coverage(self, step: Step) -> list[CoverageRecord]:
        """Count the time since the previous step, and return the periods that this completes."""
        gap_s, self._last_t = 0 if self._last_t is None else step.t - self._last_t, step.t
        category, periods = step.classify_coverage(gap_s), []
        if category == "monitored" and self._idle_s > _TRIP_IDLE_TIMEOUT_S:
            periods, self._trip_id = self._end_period(), _create_trip_id()
        self._idle_s = 0 if category == "monitored" else self._idle_s + gap_s
        self._coverage_s[category] += gap_s
        return periods + (self._end_period() if sum(self._coverage_s.values()) >= _PERIOD_S else [])

    def _end_period(self) -> list[CoverageRecord]:
        coverage_s = {category: round(value, 2) for category, value in self._coverage_s.items()}
        self._coverage_s = dict.fromkeys(COVERAGE_CATEGORIES, 0.0)
        if not (duration_s := sum(coverage_s.values())):
            return []
        uptime_s, start_time = _read_clocks(-duration_s)
        is_first = self._last_period_trip_id != self._trip_id
        self._last_period_trip_id = self._trip_id
        record = CoverageRecord(
            vehicle=self._vehicle,
            trip=self._trip_id,
            uptime_s=uptime_s,
            time=start_time,
            clock_set=self.is_clock_set(),
            monitored_s=coverage_s["monitored"],
            blind_s=coverage_s["blind"],
            standing_s=coverage_s["standing"],
            settings=self._settings_id,
            trial=self._is_trial,
            model=self._model,
            settings_values=self._settings_values if is_first else None,
        )
        return [record]
