"""Builds the health messages, and decides when one is due."""

import math
import time

import msgspec

from drowsyd.core.step import Step
from drowsyd.outputs.base import OutputContext
from drowsyd.protocol.delivery import Checkpoint
from drowsyd.protocol.messages import format_timestamp
from drowsyd.store.clock import Clock

# The driver is reported as unmonitored after this much time without visible eyes, which is longer
# than any mirror check. Visible eyes reduce that time at the faster rate, so that a few isolated
# frames do not end the state.
_UNMONITORED_THRESHOLD_S, _RECOVERY_RATE = 10.0, 4.0
# A new checkpoint is reported this soon after the last message, so the depot finds a lost alarm.
_CHECKPOINT_INTERVAL_S = 5.0


def _summarize_checkpoint(checkpoint: Checkpoint | None) -> object:
    """The periods advance every minute, so their progress waits for the next regular message."""
    return checkpoint and (
        checkpoint.attempt,
        {stream: stream.startswith("periods") or sent for stream, sent in checkpoint.sent.items()},
    )


class HealthReporter:
    """The main loop calls `handle_step`. The publisher's thread calls the other methods."""

    def __init__(self, context: OutputContext) -> None:
        self._context, self._clock = context, Clock()
        self._last_t: float | None = None
        self._unmonitored_s, self._is_stationary = 0.0, False
        self._unmonitored_since_t: float | None = None
        self._connect_uptime_s, self._last_report_time = 0.0, -math.inf
        self._last_summary: object = None
        self._last_checkpoint_summary: object = None

    def handle_step(self, step: Step) -> None:
        gap_s, self._last_t = 0 if self._last_t is None else step.t - self._last_t, step.t
        self._is_stationary = step.decision.is_stationary
        delta_s = gap_s if step.classify_coverage(gap_s) == "blind" else -_RECOVERY_RATE * gap_s
        self._unmonitored_s = min(max(self._unmonitored_s + delta_s, 0), _UNMONITORED_THRESHOLD_S)
        if not self._unmonitored_s:
            self._unmonitored_since_t = None
        elif self._unmonitored_s == _UNMONITORED_THRESHOLD_S and self._unmonitored_since_t is None:
            self._unmonitored_since_t = step.t - _UNMONITORED_THRESHOLD_S

    def _build_common_fields(self, online: bool) -> dict:
        """`boot` and the two uptimes order the messages, independently of the wall clock."""
        return {
            "vehicle": self._context.config.vehicle_name,
            "online": online,
            "time": format_timestamp(time.time()),
            "clock_set": self._clock.is_set(self._context.motion.fix),
            "boot": self._clock.boot_id,
            "boot_uptime_s": round(time.monotonic(), 3),
            "connected_s": self._connect_uptime_s,
        }

    def begin_connection(self) -> dict:
        """Return the last will, which the broker publishes if the new connection is lost."""
        self._connect_uptime_s, self._last_summary = round(time.monotonic(), 3), None
        return self._build_common_fields(online=False) | {"clean": False}

    def build_offline_message(self) -> dict:
        return self._build_common_fields(online=False) | {"clean": True}

    def poll_message(self, trip_id: str, checkpoint: Checkpoint | None = None) -> dict | None:
        """Return a message if mqtt.health_every_s has passed or the summary has changed."""
        status, since_t = self._context.get_status(), self._unmonitored_since_t
        interval_s = self._context.config.mqtt.health_every_s
        is_brief_absence = status.state == "no driver" and since_t is None
        summary = (
            "watching" if is_brief_absence else status.state,
            set(status.faults),
            status.fatigue_level,
            since_t is None,
            self._is_stationary,
            status.speed_kmh is None,
        )
        checkpoint_summary, delay_s = _summarize_checkpoint(checkpoint), interval_s
        if checkpoint_summary != self._last_checkpoint_summary:
            delay_s = min(interval_s, _CHECKPOINT_INTERVAL_S)
        if summary == self._last_summary and time.monotonic() - self._last_report_time < delay_s:
            return None
        self._last_checkpoint_summary = checkpoint_summary
        self._last_summary, self._last_report_time = summary, time.monotonic()
        trip_fields = {
            "trip": trip_id,
            "standing": self._is_stationary,
            "blind_s": 0 if since_t is None else round((self._last_t or 0) - since_t, 1),
            "every_s": interval_s,
            "checkpoint": msgspec.to_builtins(checkpoint),
        }
        return msgspec.to_builtins(status) | self._build_common_fields(online=True) | trip_fields
