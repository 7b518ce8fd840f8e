"""Faults, visibility notices, photos over the lens, and the tick."""

import pytest
from pytest import approx

from drowsyd.core.step import Inputs
from drowsyd.protocol.events import Sound
from support.scripted_trips import (
    AWAKE,
    NO_FACE,
    SHUT,
    SUNGLASSES,
    build_config,
    build_frame,
    run_trip,
)


def test_tick_sounds_only_in_normal_state():
    trip = run_trip((3, AWAKE), (3, NO_FACE), config=build_config(audio__tick=True))
    assert trip.chimes == [(0, Sound.TICK), (1, Sound.TICK), (2, Sound.TICK)]


def test_intermittent_failure_is_one_fault_and_one_recovery():
    def inputs(t):
        return Inputs(faults={"camera": "gone"} if t in (0.5, 1.5, 2) else {})

    trip = run_trip((4, AWAKE), fps=2, inputs=inputs)
    assert [(event.t, event.name, event.details) for event in trip.events] == [
        (0.5, "fault", {"part": "camera", "cause": "gone"}),
        (3, "recovered", {"part": "camera"}),
    ]
    assert trip.chimes == [(0, Sound.FAULT), (3, Sound.READY)]


def test_sunglasses_notice_sounds_once_per_trip():
    trip = run_trip(*[(590, SUNGLASSES), (2, AWAKE), (8, NO_FACE)] * 48, fps=2)
    assert trip.chimes == [(10, Sound.NOTICE)]
    assert sum(step.decision.are_eyes_visible for step in trip.steps) == 48 * 2 * 2


def test_motionless_face_is_unmonitored_after_two_minutes():
    trip = run_trip((200, AWAKE), (0.2, SHUT), (5, AWAKE), fps=10)
    (notice,) = trip.events
    assert (notice.t, notice.details["reason"]) == (approx(120, abs=0.5), "still_picture")
    unmonitored = [step.t for step in trip.steps if not step.decision.are_eyes_visible]
    assert (unmonitored[0], unmonitored[-1]) == approx((110, 200), abs=0.5)


@pytest.mark.parametrize(
    "sign", [build_frame(shut=0.6), build_frame(yaw=15), build_frame(yawn=0.55)]
)
def test_one_small_movement_a_minute_is_not_a_photo(sign):
    assert run_trip(*[(60, AWAKE), (0.6, sign)] * 6, fps=10).names == []


def test_isolated_noise_does_not_hide_a_photo():
    assert run_trip(*[(30, AWAKE), (0.1, build_frame(shut=0.6))] * 5, fps=10).names == [
        "driver_not_visible"
    ]
