"""Scripted trips with a speed and a button: which events are audible."""

import random

import pytest
from pytest import approx

from drowsyd.core.step import Inputs
from drowsyd.protocol.events import Sound
from support.scripted_trips import (
    AWAKE,
    NO_FACE,
    SHUT,
    build_frame,
    moving_from,
    run_trip,
    with_presses,
)


def test_stationary_nap_is_recorded_and_silent():
    trip = run_trip((2, AWAKE), (60, SHUT), (15, NO_FACE), inputs=lambda t: Inputs(2))
    assert {"microsleep", "sleep", "unresponsive", "driver_not_visible"} == set(trip.names)
    assert {step.sound for step in trip.steps} == {None}


@pytest.mark.parametrize("speed", [None, 8, 90])
def test_unknown_speed_counts_as_moving(speed):
    assert run_trip((2, SHUT), inputs=lambda t: Inputs(speed)).get_alarm_at(1.5) == Sound.ALARM


def test_alarm_continues_after_stop_and_next_alarm_is_silent():
    trip = run_trip((8, SHUT), (2, AWAKE), (3, SHUT), inputs=lambda t: Inputs(80 * (t < 1.5)))
    assert [trip.get_alarm_at(t) for t in (2, 7, 9, 12)] == [
        Sound.ALARM,
        Sound.UNRESPONSIVE,
        None,
        None,
    ]


def test_alarm_sounds_when_vehicle_starts_moving():
    trip = run_trip((12, SHUT), inputs=moving_from(10))
    assert (trip.get_alarm_at(9.9), trip.get_alarm_at(10)) == (None, Sound.UNRESPONSIVE)


def test_ongoing_notice_sounds_when_vehicle_starts_moving():
    assert run_trip((30, NO_FACE), inputs=moving_from(20)).chimes == [(20, Sound.NOTICE)]
    assert run_trip((15, NO_FACE), (15, AWAKE), inputs=moving_from(20)).chimes == []
    for repair_t, chimes in ((5, []), (99, [(20, Sound.FAULT)])):

        def inputs(t, until=repair_t):
            return Inputs(0 if t < 20 else 50, faults={"disk": "full"} if t < until else {})

        assert run_trip((30, AWAKE), inputs=inputs).chimes == chimes


def test_recent_warning_sounds_when_vehicle_starts_moving():
    yawns = [(2, build_frame(yawn=0.9)), (3, AWAKE)] * 3
    assert run_trip(*yawns, (20, AWAKE), inputs=moving_from(30)).chimes == [(30, Sound.DROWSY)]


def test_press_pauses_alarm():
    trip = run_trip((6, SHUT), inputs=with_presses(2))
    assert (trip.get_times("acknowledged"), trip.get_alarm_at(2.5)) == ([2], None)
    assert trip.get_times("microsleep") == approx([1, 3], abs=0.05)


def test_press_before_alarm_is_ignored():
    trip = run_trip((2, AWAKE), (2, SHUT), inputs=with_presses(1, 2.9))
    assert (trip.names, trip.get_times("microsleep")) == (["microsleep"], approx([3], abs=0.05))


def test_chattering_button_does_not_silence_alarm():
    trip = run_trip((60, SHUT), inputs=lambda t: Inputs(pressed=True))
    assert trip.alarm_duration_s > 51


@pytest.mark.parametrize("wrong_speed", [None, 8.6, 90])
def test_nap_is_silent_again_after_lost_fix_or_wrong_speed(wrong_speed):
    trip = run_trip(
        (5, AWAKE), (120, SHUT), inputs=lambda t: Inputs(wrong_speed if 30 <= t < 33.5 else 0)
    )
    assert (trip.alarm_times[0], trip.alarm_times[-1]) == approx((30, 33.5), abs=0.05)


def test_alarm_from_unknown_speed_continues_after_stop():
    def inputs(t):
        return Inputs(0 if t < 5 or t > 64 else None)

    assert run_trip((60, AWAKE), (20, SHUT), inputs=inputs).get_alarm_at(79) == Sound.UNRESPONSIVE


def test_press_after_crash_does_not_end_alarm():
    def inputs(t):
        return Inputs(80 if t < 12 else 0, pressed=t == 14)

    trip = run_trip((10, AWAKE), (2, SHUT), (20, NO_FACE), inputs=inputs)
    assert (trip.get_alarm_at(14.5), trip.get_alarm_at(30)) == (None, Sound.UNRESPONSIVE)


def test_sustained_walking_pace_sounds_from_sleep_until_vehicle_stops():
    trip = run_trip((10, AWAKE), (30, SHUT), inputs=lambda t: Inputs(5 if t < 30 else 0))
    assert (trip.alarm_times[0], trip.alarm_times[-1]) == approx((13, 32), abs=0.1)


def test_gps_noise_does_not_wake_parked_driver():
    rng = random.Random(0)
    speeds = [abs(rng.gauss(0, 1.5)) for _ in range(1800)]
    assert run_trip((1800, SHUT), fps=2, inputs=lambda t: Inputs(speeds[int(t)])).alarm_times == []


def test_silent_alarm_has_reason_until_it_is_audible():
    trip = run_trip((2.5, SHUT), inputs=moving_from(2))
    reasons = [step.decision.silent_reasons for step in trip.steps if step.t > 1.1]
    assert (reasons[0], reasons[-1]) == ({"microsleep": "stationary"}, {})
