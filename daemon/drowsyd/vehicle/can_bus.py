"""Reads the vehicle speed from the CAN bus: J1939 broadcasts and OBD-II responses."""

import math
import time
from typing import TYPE_CHECKING, NamedTuple

from drowsyd.config.schema import CanSettings
from drowsyd.core.worker import Worker
from drowsyd.vehicle.motion import MotionState

if TYPE_CHECKING:
    import can


class _Obd2Ids(NamedTuple):
    request_id: int
    response_id: int
    response_mask: int


_CCVS_PGN, _PGN_MASK = 0xFEF1 << 8, 0x3FFFF << 8  # J1939 Cruise Control/Vehicle Speed
# Raw J1939 values from _J1939_ERROR up are not speeds. A controller without a speed sensor sends
# _J1939_NOT_AVAILABLE or more, which is normal. A value between the two means a failed sensor.
_J1939_ERROR, _J1939_NOT_AVAILABLE = 0xFB00, 0xFF00
_SPEED_REQUEST = bytes([2, 0x01, 0x0D, 0, 0, 0, 0, 0])
_SPEED_RESPONSE_PREFIX = bytes([3, 0x41, 0x0D])
# Keyed by is_extended_id: 29-bit identifiers if true, otherwise 11-bit.
_OBD2_IDS = {
    False: _Obd2Ids(0x7DF, 0x7E8, 0x7F8),
    True: _Obd2Ids(0x18DB33F1, 0x18DAF100, 0x1FFFFF00),
}
_J1939_FILTERS: "can.typechecking.CanFilters" = [
    {"can_id": _CCVS_PGN, "can_mask": _PGN_MASK, "extended": True},
]
_REQUEST_INTERVAL_S, _SPEED_TIMEOUT_S = 0.5, 5.0
# At a wrong bit rate every frame fails its CRC, so this many consecutive valid frames confirm it.
_MIN_VALID_FRAME_COUNT = 3


class CanSpeedReader(Worker):
    """Transmits only if `settings.obd2` is true and _MIN_VALID_FRAME_COUNT frames have arrived."""

    name = "can"
    expected_errors = (Exception,)  # python-can's backends have no common type for adapter errors

    def __init__(self, settings: CanSettings, motion: MotionState) -> None:
        super().__init__()
        self._settings, self._motion = settings, motion
        self._valid_frame_count, self._is_extended_id, self._has_response = 0, True, False
        self._last_speed_time = self._last_request_time = self._sensor_failure_time = -math.inf

    def run_loop(self) -> None:
        import can

        settings = self._settings
        self._valid_frame_count, self._last_speed_time = 0, time.monotonic()
        # OBD-II needs all traffic, including error frames, to verify the bit rate.
        filters = None if settings.obd2 else _J1939_FILTERS
        with can.Bus(
            settings.channel, settings.interface, ignore_config=True, can_filters=filters
        ) as bus:
            while not self.stop_event.is_set():
                may_transmit = settings.obd2 and self._valid_frame_count >= _MIN_VALID_FRAME_COUNT
                is_request_due = time.monotonic() - self._last_request_time >= _REQUEST_INTERVAL_S
                if may_transmit and is_request_due:
                    self._send_speed_request(bus)
                if message := bus.recv(_REQUEST_INTERVAL_S / 2):
                    self._handle_message(message)
                if time.monotonic() - self._last_speed_time > _SPEED_TIMEOUT_S:
                    self.problem = f"{settings.channel}: " + (
                        "no error-free frames received, so no request is sent; check the bit rate"
                        if settings.obd2 and not may_transmit
                        else "no speed on the bus"
                    )

    def _send_speed_request(self, bus: "can.BusABC") -> None:
        """Alternate between 11-bit and 29-bit identifiers until one gets a response."""
        import can

        if not self._has_response:
            self._is_extended_id = not self._is_extended_id
        self._last_request_time, self._has_response = time.monotonic(), False
        request = can.Message(
            arbitration_id=_OBD2_IDS[self._is_extended_id].request_id,
            is_extended_id=self._is_extended_id,
            data=_SPEED_REQUEST,
        )
        bus.send(request, _REQUEST_INTERVAL_S)

    def _handle_message(self, message: "can.Message") -> None:
        if message.is_error_frame:
            self._valid_frame_count = 0
            return
        self._valid_frame_count += 1
        can_id, data = message.arbitration_id, message.data
        obd2_ids = _OBD2_IDS[message.is_extended_id]
        is_obd2_response = can_id & obd2_ids.response_mask == obd2_ids.response_id
        if message.is_extended_id and can_id & _PGN_MASK == _CCVS_PGN and len(data) >= 3:
            raw_speed = int.from_bytes(data[1:3], "little")
            if raw_speed < _J1939_NOT_AVAILABLE:
                self._report_speed(can_id, raw_speed / 256 if raw_speed < _J1939_ERROR else None)
        elif is_obd2_response and data[:3] == _SPEED_RESPONSE_PREFIX and data[3:]:
            self._has_response = True
            self._report_speed(can_id, float(data[3]))

    def _report_speed(self, can_id: int, speed_kmh: float | None) -> None:
        self._motion.set_speed(f"{self.name} {can_id}", speed_kmh)
        self._last_speed_time = time.monotonic()
        if speed_kmh is None:
            self._sensor_failure_time = self._last_speed_time
            self.problem = (
                f"{self._settings.channel}: address {can_id & 0xFF} reports a failed speed sensor, "
                "so a low speed is not trusted"
            )
        elif not self._motion.is_fresh(self._sensor_failure_time):
            self.problem = None
