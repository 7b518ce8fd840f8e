"""Scripted trips: what ends an alarm, and what the baselines learn."""

import math

import pytest
from pytest import approx

from drowsyd.protocol.events import Sound
from support.scripted_trips import (
    AWAKE,
    DOWN,
    NO_FACE,
    SHUT,
    SUNGLASSES,
    at_speed,
    build_blinks,
    build_frame,
    build_mirror_check,
    run_after_lead_in,
    run_trip,
    with_presses,
)

LOW = build_frame(visible=0.02, pitch=-18)


def test_alarm_times_out_in_empty_cab():
    trip = run_trip((1.5, SHUT), (400, NO_FACE), fps=6)
    assert (trip.get_alarm_at(295), trip.get_alarm_at(305), trip.get_alarm_at(400)) == (
        Sound.UNRESPONSIVE,
        None,
        None,
    )
    assert trip.get_times("driver_not_visible") == approx([11.5])


@pytest.mark.parametrize("narrow", [0.16, 0.25])
def test_change_to_narrow_eyes_does_not_alarm(narrow):
    glasses = [(3, build_frame(shut=narrow)), (0.3, SHUT)] * 180
    assert run_trip((30, build_frame(shut=0.001)), *glasses, fps=10).names == []


def test_alarm_continues_with_hidden_eyes_and_low_head():
    trip = run_after_lead_in((2, SHUT), (100, build_frame(visible=0.1, pitch=-15)))
    assert trip.alarm_duration_s == approx(101, abs=0.3)


def test_alarm_out_of_view_continues_while_moving():
    assert run_after_lead_in((2, SHUT), (900, NO_FACE), fps=6).alarm_duration_s == approx(
        901, abs=0.5
    )


def test_one_press_pauses_alarm_and_three_end_it():
    once = run_after_lead_in((2, SHUT), (60, NO_FACE), inputs=with_presses(40, kmh=90))
    assert [once.get_alarm_at(t) for t in (40.5, 41.2, 91)] == [None, *[Sound.UNRESPONSIVE] * 2]
    assert set(once.episodes) == {1}
    thrice = run_after_lead_in((2, SHUT), (60, NO_FACE), inputs=with_presses(35, 46, 57, kmh=90))
    assert thrice.alarm_times[-1] == approx(57, abs=0.2)


@pytest.mark.parametrize(
    "before",
    [
        pytest.param([(0.2, build_frame(visible=0.02, pitch=8))], id="a first glimpse"),
        pytest.param([(60, build_frame(pitch=8)), (5, NO_FACE)], id="a quick change of driver"),
        pytest.param([(60, build_frame(pitch=8)), (25, NO_FACE)], id="a slow one"),
    ],
)
def test_resting_pose_is_relearnt_for_new_driver(before):
    assert run_trip(*before, (600, LOW), fps=10, inputs=at_speed(90)).alarm_times == []


def test_alarm_is_bounded_for_driver_who_bends_down_and_leaves():
    bending = (
        (0.2, build_frame(pitch=0)),
        (0.2, build_frame(pitch=-12)),
        (0.2, build_frame(pitch=-30)),
    )
    trip = run_trip((30, build_frame(pitch=10)), *bending, (3600, NO_FACE), (60, LOW), fps=5)
    assert 10 < trip.alarm_duration_s < 30
    assert trip.alarm_times[-1] < 60


def test_alarm_after_bending_is_unbounded_while_moving():
    scenes = (30, AWAKE), (6, DOWN), (200, NO_FACE)
    assert run_trip(*scenes, fps=5).alarm_duration_s == approx(24, abs=1)
    assert run_trip(*scenes, fps=5, inputs=at_speed(90)).alarm_duration_s == approx(204, abs=1)


@pytest.mark.parametrize("pose", [{}, {"pitch": 40}, {"yaw": 50}])
def test_pose_alone_does_not_end_alarm(pose):
    trip = run_after_lead_in((2, SHUT), (100, build_frame(visible=0.02, **pose)))
    assert trip.alarm_duration_s == approx(101, abs=0.3)


def test_turn_of_head_with_shut_eyes_does_not_excuse_lost_face():
    turning = (0.1, build_frame(shut=0.98, yaw=25)), (0.1, build_frame(shut=0.98, yaw=50))
    assert run_after_lead_in((0.6, SHUT), *turning, (5, NO_FACE)).names == ["microsleep", "sleep"]


def test_mirror_check_ends_alarm_behind_sunglasses():
    trip = run_after_lead_in((2, SHUT), (5, SUNGLASSES), *build_mirror_check(20, visible=0.02))
    assert trip.alarm_times[-1] == approx(38.5, abs=0.3)


@pytest.mark.parametrize("frequency_hz", [0.2, 0.5, 1, 2])
@pytest.mark.parametrize("values", [{"shut": 0.98}, {"shut": 0.6}, {"visible": 0.02}])
def test_rocking_does_not_end_alarm(values, frequency_hz):
    def build_rocked_frame(t):
        angle_deg = 12 * math.sin(2 * math.pi * frequency_hz * t)
        return build_frame(pitch=angle_deg, yaw=angle_deg, **values)

    trip = run_after_lead_in((2, SHUT), (60, build_rocked_frame))
    assert trip.alarm_duration_s == approx(61, abs=0.3)


def test_knocked_camera_is_relearnt_from_two_mirror_checks_or_three_presses():
    before, mirror_check = (
        (60, build_frame(visible=0.02, pitch=8)),
        build_mirror_check(4, visible=0.02, pitch=-18),
    )
    glanced = run_trip(before, (5, LOW), *mirror_check * 2, (300, LOW), fps=10)
    pressed = run_trip(before, (300, LOW), fps=10, inputs=with_presses(63, 65, 67))
    assert (glanced.alarm_times[-1], pressed.alarm_times[-1]) == approx((71.5, 67), abs=0.3)


def test_one_mirror_check_calibrates_high_camera_behind_sunglasses():
    values = {"visible": 0.02, "pitch": -32}
    trip = run_trip((5, build_frame(**values)), *build_mirror_check(600, **values), fps=10)
    assert trip.alarm_times[-1] == approx(6.5, abs=0.3)


def test_narrow_eyes_are_learnt_from_blinks_and_closure_still_alarms():
    trip = run_trip(*build_blinks(100, shut=0.5), (2, SHUT), fps=10)
    assert [t for t in trip.alarm_times if 10 < t < 300.7] == []
    assert trip.get_times("microsleep")[-1] == approx(300.8, abs=0.1)


def test_narrow_baseline_expires_for_driver_who_stops_blinking():
    trip = run_trip(*build_blinks(10, shut=0.5), (80, build_frame(shut=0.5)), fps=10)
    assert [t for t in trip.get_times("microsleep") if t > 10] == approx([89], abs=2)


def test_eyes_that_read_shut_through_mirror_checks_are_reported_unreadable():
    trip = run_trip((5, build_frame(shut=0.9)), *build_mirror_check(9, shut=0.9) * 20, fps=10)
    assert trip.alarm_times[-1] < 20
    assert "eyes_not_visible" in trip.names
    assert trip.steps[-1].decision.unmonitored_reason == "eyes_hidden"


def test_new_driver_does_not_inherit_narrow_baseline():
    trip = run_trip(
        *build_blinks(10, shut=0.5), (8, NO_FACE), (3, build_frame(shut=0.55)), inputs=at_speed(0)
    )
    assert trip.get_times("microsleep")[-1] == approx(39, abs=0.1)


def test_driver_counts_as_asleep_until_eyes_open():
    trip = run_after_lead_in((2, SHUT), (60, NO_FACE), (2, AWAKE))
    times = [step.t for step in trip.steps if step.decision.is_driver_asleep]
    assert (times[0], times[-1], len(times)) == approx((30, 92.1, 622), abs=1)
