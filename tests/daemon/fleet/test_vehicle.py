"""Vehicle inputs and GPIO, with real gpsd, python-can's virtual bus and gpiozero's mock pins."""

import io
import itertools
import json
import operator
import runpy
import socket
import time
from contextlib import contextmanager
from functools import reduce
from pathlib import Path

import can
import gpiozero
import pytest
from gpiozero.pins.mock import MockFactory
from pytest import approx

from drowsyd.config.schema import CanSettings, Config, GpioSettings, GpsSettings, SpeedSettings
from drowsyd.outputs.gpio import GpioOutput
from drowsyd.vehicle import can_bus
from drowsyd.vehicle.can_bus import CanSpeedReader
from drowsyd.vehicle.gps import GpsdReader
from drowsyd.vehicle.motion import MotionState
from support.outputs import create_context, run_until_joined
from support.polling import wait_until
from support.scripted_trips import AWAKE, NO_FACE, SHUT, run_trip
from support.servers import find_free_port, require_program, run_server


def create_motion_state(stale_s):
    return MotionState(SpeedSettings(stale_s=stale_s))


def run_gpsfake(directory, port, knots, status="A"):
    sentences = [
        f"GPRMC,1200{second:02},{status},5130.000,N,00007.500,W,{knots},90.0,010327,,"
        for second in range(60)
    ]
    log = directory / "drive.nmea"
    log.write_text(
        "".join(
            f"${sentence}*{reduce(operator.xor, sentence.encode()):02X}\r\n"
            for sentence in sentences
        )
    )
    command = [require_program("gpsfake"), "-q", "-n", "-c", "0.1", "-P", str(port), log]
    return run_server(command, port, env={"PATH": "/usr/sbin:/usr/bin"})


def test_gpsd_speed_and_location_expire_on_disconnect_and_recover(tmp_path):
    port, motion = find_free_port(), create_motion_state(0.5)
    with run_until_joined(GpsdReader(GpsSettings("127.0.0.1", port), motion)) as gps:
        with run_gpsfake(tmp_path, port, 43.2):
            wait_until(lambda: motion.speed_kmh == approx(80, abs=0.1))
            wait_until(
                lambda: (fix := motion.fix) and (fix.latitude, fix.longitude) == (51.5, -0.125)
            )
        wait_until(lambda: gps.problem and (motion.speed_kmh, motion.fix) == (None, None))
        with run_gpsfake(tmp_path, port, 0.1):
            wait_until(lambda: motion.speed_kmh == approx(0.2, abs=0.1))


def test_receiver_without_fix_reports_no_speed(tmp_path):
    port, motion = find_free_port(), create_motion_state(30)
    with (
        run_gpsfake(tmp_path, port, 0, "V"),
        run_until_joined(GpsdReader(GpsSettings("127.0.0.1", port), motion)) as gps,
    ):
        wait_until(lambda: gps.problem == "the receiver has no fix")
    assert motion.speed_kmh is None


@contextmanager
def run_scripted_gpsd(motion):
    """Yield the reader, and a function that sends it a TPV report with a given time in seconds."""
    with (
        socket.create_server(("127.0.0.1", 0)) as server,
        run_until_joined(GpsdReader(GpsSettings(*server.getsockname()), motion)) as gps,
        server.accept()[0] as connection,
    ):

        def send_report(second, **fields):
            report = {"class": "TPV", "mode": 3, "lat": 52.0, "lon": 4.0, "speed": 0.0}
            report |= {"time": f"2027-03-01T12:00:{second:02}.000Z", **fields}
            connection.sendall(f"{json.dumps(report)}\n".encode())

        yield gps, send_report


def test_repeated_report_invalidates_speed_and_sets_problem():
    motion = create_motion_state(0.5)
    with run_scripted_gpsd(motion) as (gps, send_report):
        wait_until(lambda: send_report(0) or "repeats one report" in (gps.problem or ""))
        wait_until(lambda: send_report(0) or motion.speed_kmh is None)
        seconds = itertools.cycle(range(60))
        wait_until(
            lambda: send_report(next(seconds)) or (motion.speed_kmh, gps.problem) == (0, None)
        )


def test_moving_position_invalidates_stationary_speed_of_all_sources():
    motion = create_motion_state(30)
    motion.set_speed("can", 0)
    with run_scripted_gpsd(motion) as (gps, send_report):
        for second in range(4):
            send_report(second, lat=52 + second * 25 / 111_195)
        wait_until(lambda: "the position moves" in (gps.problem or "") and motion.speed_kmh is None)
        motion.set_speed("can", 88)
        assert motion.speed_kmh == 88


def test_position_outlier_does_not_invalidate_speed():
    motion = create_motion_state(30)
    with run_scripted_gpsd(motion) as (gps, send_report):
        for second, offset_m in enumerate((0, 1, 60, 2, 0, 70, 71, 70)):
            send_report(second, lat=(latitude := 52 + offset_m / 111_195), speed=second / 36)
            wait_until(lambda index=second: motion.speed_kmh == approx(index / 10))
            assert (motion.fix.latitude, gps.problem) == (latitude, None)


@pytest.mark.parametrize(
    "invalid_fields",
    [{"lat": [52]}, {"lon": "4"}, {"lat": 91}, {"speed": -1}, {"speed": float("nan")}, {"time": 5}],
)
def test_invalid_report_is_discarded(invalid_fields):
    motion = create_motion_state(30)
    with run_scripted_gpsd(motion) as (gps, send_report):
        send_report(0, speed=10.0)
        send_report(1, **invalid_fields)
        wait_until(lambda: "invalid report" in (gps.problem or ""))
        assert (motion.speed_kmh, motion.fix.latitude, motion.fix.longitude) == (36, 52, 4)
        send_report(2, speed=20.0)
        wait_until(lambda: (motion.speed_kmh, gps.problem) == (72, None))


@pytest.fixture
def bus(request):
    with can.Bus(request.node.name, "virtual") as peer_bus:
        yield peer_bus


ENGINE_SPEED = can.Message(arbitration_id=0x0CF00400, data=bytes(8))


def build_ccvs_message(speed, source_address=0):
    return can.Message(
        arbitration_id=0x18FEF100 | source_address, data=b"\xff" + speed + b"\xff" * 5
    )


def test_j1939_is_receive_only_and_uses_maximum_speed(bus):
    motion = create_motion_state(0.5)

    def send_until_speed(expected_kmh, *messages):
        wait_until(lambda: not any(map(bus.send, messages)) and motion.speed_kmh == expected_kmh)

    with run_until_joined(CanSpeedReader(CanSettings(bus.channel_id, "virtual"), motion)):
        send_until_speed(
            88.5, build_ccvs_message(b"\x80\x58"), build_ccvs_message(b"\0\0", source_address=0x17)
        )
        send_until_speed(
            None, build_ccvs_message(b"\xff\xff"), build_ccvs_message(b"\x00\xfe"), ENGINE_SPEED
        )
        send_until_speed(0, build_ccvs_message(b"\0\0"))
    assert bus.recv(0) is None


@pytest.mark.parametrize(("request_id", "response_id"), [(0x7DF, 0x7E8), (0x18DB33F1, 0x18DAF110)])
def test_obd2_supports_standard_and_extended_identifiers(bus, request_id, response_id):
    motion = create_motion_state(30)
    bus.send_periodic(ENGINE_SPEED, 0.05)
    with run_until_joined(
        CanSpeedReader(CanSettings(bus.channel_id, "virtual", obd2=True), motion)
    ):
        request = next(
            message
            for message in iter(lambda: bus.recv(20), None)
            if message.arbitration_id == request_id
        )
        assert request.data[:3] == b"\x02\x01\x0d"
        for data in (b"\x03\x41\x0d\x3c", b"\x03\x41\x05\x00"):  # speed, then coolant temperature
            bus.send(
                can.Message(
                    arbitration_id=response_id, is_extended_id=response_id > 0x7FF, data=data
                )
            )
        wait_until(lambda: motion.speed_kmh == 60)


def test_failed_speed_sensor_invalidates_stationary_speed(bus):
    motion = create_motion_state(30)
    with run_until_joined(CanSpeedReader(CanSettings(bus.channel_id, "virtual"), motion)) as reader:
        wait_until(lambda: bus.send(build_ccvs_message(b"\0\0")) or motion.speed_kmh == 0)
        # "Not available" is not a sensor failure.
        bus.send(build_ccvs_message(b"\xff\xff", source_address=3))
        bus.send(build_ccvs_message(b"\0\1"))
        wait_until(lambda: motion.speed_kmh == 1)
        bus.send(build_ccvs_message(b"\x00\xfe", source_address=11))
        wait_until(lambda: "address 11 reports a failed" in (reader.problem or ""))
        assert motion.speed_kmh is None


@pytest.mark.parametrize("traffic", [[], [ENGINE_SPEED, can.Message(is_error_frame=True)]])
def test_obd2_does_not_transmit_until_frames_arrive_without_errors(bus, monkeypatch, traffic):
    monkeypatch.setattr(can_bus, "_SPEED_TIMEOUT_S", 1)
    with run_until_joined(
        CanSpeedReader(CanSettings(bus.channel_id, "virtual", obd2=True), create_motion_state(3))
    ) as reader:
        wait_until(lambda: any(map(bus.send, traffic)) or reader.problem)
    assert "check the bit rate" in reader.problem
    assert bus.recv(0) is None


def test_unknown_can_interface_sets_problem():
    with run_until_joined(
        CanSpeedReader(CanSettings("can0", "nonesuch"), create_motion_state(3))
    ) as worker:
        wait_until(lambda: "nonesuch" in (worker.problem or ""))


@pytest.fixture
def get_pin(monkeypatch):
    monkeypatch.setattr(gpiozero.Device, "pin_factory", MockFactory())
    yield gpiozero.Device.pin_factory.pin
    gpiozero.Device.pin_factory.reset()


@pytest.mark.parametrize("active_high", [True, False])
def test_gpio_outputs_follow_alarm_and_deactivate_on_stop(get_pin, active_high):
    idle_step, alarm_step = (
        run_trip((2, AWAKE)).steps[-1],
        run_trip((2, SHUT), (1, NO_FACE)).steps[-1],
    )
    on, off = active_high, not active_high
    config = Config(gpio=GpioSettings(17, 22, 23, active_high=active_high))
    buzzer, shaker, light = pins = [get_pin(number) for number in (17, 22, 23)]

    def read_pins():
        return [(pin.function, pin.state) for pin in pins]

    with run_until_joined(GpioOutput(create_context(config))) as gpio_output:
        gpio_output.handle_step(idle_step)
        wait_until(lambda: read_pins() == [("output", off), ("output", off), ("output", on)])
        gpio_output.handle_step(alarm_step)
        for pin, level in ((shaker, on), (buzzer, on), (buzzer, off), (light, off), (light, on)):
            wait_until(lambda pin=pin, level=level: pin.state == level)
    assert read_pins() == [("input", off)] * 3


def test_held_button_counts_as_one_press(get_pin):
    with run_until_joined(
        GpioOutput(create_context(Config(gpio=GpioSettings(button_pin=27))))
    ) as gpio_output:
        wait_until(lambda: get_pin(27).when_changed)
        time.sleep(0.2)
        get_pin(27).drive_low()
        wait_until(gpio_output.context.button.consume_press)
        time.sleep(0.2)
        assert not gpio_output.context.button.consume_press()


def test_outputs_off_script_deactivates_pins(get_pin, monkeypatch):
    for number, level in ((17, 1), (22, 0)):
        get_pin(number).output_with_state(level)
    monkeypatch.setattr("sys.stdin", io.StringIO("17 1\n22 0\n"))
    runpy.run_path(Path(__file__).parents[3] / "packaging/outputs-off")
    assert (get_pin(17).state, get_pin(22).state) == (False, True)
