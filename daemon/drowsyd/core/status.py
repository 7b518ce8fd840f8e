"""The status of a running device. It is immutable, so any thread may read it."""

from collections.abc import Mapping
from typing import Literal

from msgspec import Struct

DeviceState = Literal["starting", "watching", "no driver", "alarm", "blind"]


class Latency(Struct, frozen=True):
    """Milliseconds from capture to decision."""

    median: float
    p99: float


class Status(Struct, frozen=True, kw_only=True):
    """The field names are the JSON keys of `drowsyd status --json` and the health message."""

    state: DeviceState = "starting"
    blind_reason: str | None = None  # why the driver's eyes are not monitored
    fatigue_level: int = 0  # from 0 to 3
    faults: Mapping[str, str] = {}
    links: Mapping[str, str | None] = {}  # the problem of each external connection, or None
    camera_notes: Mapping[str, str] = {}  # the device, its mode, and any low-rate warning
    frames: int = 0
    dropped: int = 0
    rate_fps: float = 0.0
    latency_ms: Latency | None = None
    work_ms: float | None = None
    behind: bool = False  # processing is slower than the camera
    uptime_s: float = 0.0
    speed_kmh: float | None = None
    seconds: Mapping[str, float] = {}  # the time in each coverage category since the start
    events: Mapping[str, int] = {}  # the count of each type since the start
    episodes: int = 0
    vehicle: str
    camera: str
    speaker: str
    underruns: int = 0  # audio buffer underruns since the start
    model: str
    provider: str
    version: str
    settings: str  # a short id of the active settings
    trial: bool = False  # audio.silent_trial is on
