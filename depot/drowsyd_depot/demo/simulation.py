"""Generates the records and messages that real devices would send."""

import json
import math
import random
import time
from collections.abc import Iterator
from dataclasses import dataclass
from urllib.parse import quote

from msgspec.structs import replace

from drowsyd.protocol.messages import encode_message, format_timestamp, to_json
from drowsyd.protocol.records import (
    RECORD_TYPES,
    CoverageRecord,
    EventRecord,
    Record,
    TraceRecord,
    compute_settings_id,
)

MODEL = "simulated"
_SETTINGS_BY_ID = {
    compute_settings_id(values): values for values in ({}, {"thresholds.eyes_shut": 0.6})
}
OLD_SETTINGS_ID, NEW_SETTINGS_ID = _SETTINGS_BY_ID
_START_UPTIME_S = 40.0
_TOPIC_SUFFIXES = {record_type: suffix for suffix, record_type in RECORD_TYPES.items()}
# Each other event type, with its rate relative to that of alarms, and its details.
_OTHER_EVENTS: tuple[tuple[str, float, dict[str, object]], ...] = (
    ("yawn", 2, {}),
    ("drowsy", 1, {"reason": "perclos", "level": 1}),
    ("distracted", 1, {"direction": "down"}),
)

type Message = Record | tuple[str, dict]  # a record, or a topic suffix and the JSON content


def serialize_message(message: Message) -> tuple[str, bytes]:
    """Return the MQTT topic and payload."""
    suffix, content = (
        message
        if isinstance(message, tuple)
        else (_TOPIC_SUFFIXES[type(message)], to_json(message))
    )
    topic = f"drowsyd/{quote(content['vehicle'], safe='')}/{suffix}"
    return topic, encode_message(content).encode()


@dataclass
class SimulatedTrip:
    vehicle: str
    start_time: float
    rng: random.Random
    settings_id: str = NEW_SETTINGS_ID
    trial: bool = False

    def __post_init__(self) -> None:
        self.id = self._generate_id()[:16]

    def _generate_id(self) -> str:
        return f"{self.rng.getrandbits(128):032x}"

    def _get_uptime_s(self, timestamp: float) -> float:
        return round(_START_UPTIME_S + timestamp - self.start_time, 3)

    def build_event(
        self, timestamp: float, name: str, duration_s: float | None, **details: object
    ) -> EventRecord:
        offset_deg = (timestamp - self.start_time) / 40_000
        return EventRecord(
            id=self._generate_id(),
            vehicle=self.vehicle,
            trip=self.id,
            boot=self.id,
            uptime_s=self._get_uptime_s(timestamp),
            time=timestamp,
            clock_set=True,
            event=name,
            ended=True,
            silent=False,
            duration_s=duration_s,
            peak_probability=None,
            model=MODEL,
            speed_kmh=round(self.rng.uniform(70, 92), 1),
            latitude=round(50 + offset_deg % 4, 5),
            longitude=round(8 + 2 * offset_deg % 4, 5),
            details=json.dumps(details),
            heard_time=timestamp,
            settings=self.settings_id,
            trial=self.trial,
        )

    def build_episode(self, timestamp: float, duration_s: float) -> list[EventRecord]:
        events = [self.build_event(timestamp, "microsleep", duration_s)]
        events += [
            self.build_event(timestamp + min_duration_s - 1, name, duration_s)
            for name, min_duration_s in (("sleep", 3), ("unresponsive", 6))
            if duration_s > min_duration_s
        ]
        return [replace(event, episode=events[0].id) for event in events]

    def build_trace(self, alarm: EventRecord) -> TraceRecord:
        times = [index / 10 for index in range(-60, 41)]
        end_s = (alarm.duration_s or 1) - 1

        def generate_signal(awake_level: float, asleep_level: float) -> list[float]:
            levels = (asleep_level if -1 <= t < end_s else awake_level for t in times)
            return [round(level + self.rng.uniform(-0.02, 0.02), 2) for level in levels]

        samples = {
            "t": times,
            "eyes_shut": generate_signal(0.04, 0.93),
            "eyes_visible": generate_signal(0.96, 0.96),
            "head_down": generate_signal(0.03, 0.2),
            "pitch_deg": generate_signal(-3, -12),
        }
        return TraceRecord(alarm.id, self.vehicle, alarm.time, True, json.dumps(samples))

    def build_period(
        self, timestamp: float, duration_s: float = 60, category: str = "monitored"
    ) -> CoverageRecord:
        values = _SETTINGS_BY_ID.get(self.settings_id) if timestamp == self.start_time else None
        return CoverageRecord(
            vehicle=self.vehicle,
            trip=self.id,
            uptime_s=self._get_uptime_s(timestamp),
            time=timestamp,
            clock_set=True,
            monitored_s=duration_s if category == "monitored" else 0,
            blind_s=duration_s if category == "blind" else 0,
            standing_s=duration_s if category == "standing" else 0,
            settings=self.settings_id,
            trial=self.trial,
            model=MODEL,
            settings_values=json.dumps(values) if values is not None else None,
        )

    def build_health(self, **overrides: object) -> Message:
        now = time.time()
        return "health", {
            "vehicle": self.vehicle,
            "online": True,
            "state": "watching",
            "speed_kmh": round(self.rng.uniform(70, 92), 1),
            "standing": False,
            "trial": self.trial,
            "trip": self.id,
            "time": format_timestamp(now),
            "clock_set": True,
            "boot": self.id,
            "boot_uptime_s": self._get_uptime_s(now),
            "connected_s": _START_UPTIME_S,
        } | overrides

    def generate_records(
        self, hours: float, alarm_rate: float, unmonitored_fraction: float, period_s: float
    ) -> Iterator[Record]:
        """The alarm rate rises at night and with driving time. A 45-minute break starts midway."""
        rng = self.rng
        for index in range(round(hours * 3600 / period_s)):
            timestamp, elapsed_hours = self.start_time + index * period_s, index * period_s / 3600
            if 0 <= elapsed_hours - hours / 2 < 0.75:
                yield self.build_period(timestamp, period_s, "standing")
                continue
            if elapsed_hours > hours * (1 - unmonitored_fraction):
                yield self.build_period(timestamp, period_s, "blind")
                continue
            yield self.build_period(timestamp, period_s)
            hour = time.localtime(timestamp).tm_hour
            circadian_factor = 1 + 0.8 * math.cos((hour - 4) * math.pi / 12)
            hourly_rate = alarm_rate * circadian_factor * (0.5 + elapsed_hours / hours)
            probability = hourly_rate * period_s / 3600
            if rng.random() < probability:
                duration_s = round(1.1 + rng.expovariate(2.5), 2)
                alarms = self.build_episode(timestamp + rng.uniform(0, period_s - 9), duration_s)
                yield from alarms
                yield self.build_trace(alarms[0])
            for name, relative_rate, details in _OTHER_EVENTS:
                if rng.random() < relative_rate * probability:
                    yield self.build_event(
                        timestamp + rng.uniform(0, period_s), name, 3.0, **details
                    )
