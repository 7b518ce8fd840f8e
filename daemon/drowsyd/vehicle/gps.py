"""Reads speed and location from gpsd, through its JSON protocol."""

import itertools
import math
import socket
import time
from collections import deque
from contextlib import suppress
from datetime import datetime
from typing import Annotated

import msgspec
from msgspec import Meta

from drowsyd.config.schema import GpsSettings
from drowsyd.core.worker import Worker
from drowsyd.vehicle.motion import GpsFix, MotionState

_SOCKET_TIMEOUT_S = 10.0
_MAX_LINE_BYTES = 2**16
_MODE_2D = 2  # below this mode, a receiver has no fix but still reports, often with a speed of 0
# The reported speed is rejected if the position moves faster than twice that speed plus this
# margin, over three fixes about 1 s apart. A stationary receiver drifts at walking speed, and a
# single outlier affects only two of the three pairs of fixes.
_TRACK_INTERVAL_S, _TRACK_FIX_COUNT, _SPEED_MARGIN_KMH = 0.9, 3, 15.0


class _GpsdReport(msgspec.Struct):
    """The fields of a gpsd time-position-velocity (TPV) report that drowsyd uses."""

    report_class: str = msgspec.field(name="class")
    mode: int = 0
    time: datetime | None = None
    lat: Annotated[float, Meta(ge=-90, le=90)] | None = None
    lon: Annotated[float, Meta(ge=-180, le=180)] | None = None
    speed: Annotated[float, Meta(ge=0, le=200)] | None = None  # in m/s


class GpsdReader(Worker):
    name = "gps"

    def __init__(self, settings: GpsSettings, motion: MotionState) -> None:
        super().__init__()
        self._address, self._motion = (settings.host, settings.port), motion
        self._connection: socket.socket | None = None
        self._last_gps_time: float | None = None
        self._last_advance_time = -math.inf  # the monotonic time when _last_gps_time changed
        self._track: deque[tuple[float, GpsFix]] = deque(maxlen=_TRACK_FIX_COUNT)

    def stop(self) -> None:
        super().stop()
        if self._connection:
            with suppress(OSError):  # unblocks readline()
                self._connection.shutdown(socket.SHUT_RDWR)

    def run_loop(self) -> None:
        try:
            self._connection = socket.create_connection(self._address, _SOCKET_TIMEOUT_S)
            with self._connection as connection, connection.makefile("rb") as stream:
                connection.sendall(b'?WATCH={"enable":true,"json":true};\n')
                while not self.stop_event.is_set():
                    if not (line := stream.readline(_MAX_LINE_BYTES)):
                        raise ConnectionError("connection closed by the server")
                    self._handle_line(line)
        except (OSError, UnicodeError) as error:  # an invalid host name raises UnicodeError
            self.problem = "gpsd at {}:{}: {}".format(*self._address, error)

    def _handle_line(self, line: bytes) -> None:
        try:
            report = msgspec.json.decode(line, type=_GpsdReport)
        except (ValueError, msgspec.DecodeError, RecursionError) as error:
            if b'"TPV"' in line or not line.startswith(b"{"):
                self.problem = f"gpsd sent an invalid report ({error})"
            return
        if report.report_class != "TPV":
            return
        if report.mode < _MODE_2D or report.lat is None or report.lon is None:
            self.problem = "the receiver has no fix"
            return
        fix = GpsFix(report.lat, report.lon, report.time.timestamp() if report.time else None)
        if fix.time is None or fix.time != self._last_gps_time:
            self._last_gps_time, self._last_advance_time = fix.time, time.monotonic()
        # gpsd sends several reports with the same time, so only a prolonged repeat is an error.
        if not self._motion.is_fresh(self._last_advance_time):
            self._motion.remove_source(self.name)
            self.problem = "the receiver repeats one report, so its speed is not used"
            return
        self._motion.set_fix(fix)
        speed_kmh, track_speed_kmh = 3.6 * (report.speed or 0), self._estimate_track_speed_kmh(fix)
        if report.speed is not None and track_speed_kmh > 2 * speed_kmh + _SPEED_MARGIN_KMH:
            self.problem = (
                "the position moves much faster than the receiver's speed, so the speed is unknown"
            )
            self._motion.set_speed(self.name, None)
            return
        self.problem = None
        if report.speed is not None:
            self._motion.set_speed(self.name, speed_kmh)

    def _estimate_track_speed_kmh(self, fix: GpsFix) -> float:
        """Add `fix` to the track, and return the minimum speed over all pairs of its fixes.

        The result is 0 until the track has _TRACK_FIX_COUNT fixes.
        """
        fix_time = time.monotonic() if fix.time is None else fix.time
        if not self._track or abs(fix_time - self._track[-1][0]) >= _TRACK_INTERVAL_S:
            self._track.append((fix_time, fix))
        if len(self._track) < _TRACK_FIX_COUNT:
            return 0.0
        return min(
            3.6 * start.compute_distance_m(end) / max(abs(end_time - start_time), _TRACK_INTERVAL_S)
            for (start_time, start), (end_time, end) in itertools.combinations(self._track, 2)
        )
