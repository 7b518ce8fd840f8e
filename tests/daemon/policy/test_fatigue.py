"""Blinks, the fatigue level and the `drowsy` warning."""

import pytest
from pytest import approx

from drowsyd.protocol.events import ALARM_TYPES
from support.scripted_trips import (
    AWAKE,
    SHUT,
    SUNGLASSES,
    YAWN,
    build_blinks,
    build_config,
    build_frame,
    run_trip,
)


def get_warnings(trip):
    return [event for event in trip.events if event.name == "drowsy"]


@pytest.mark.parametrize(
    ("scenes", "reason"),
    [
        ([(3, YAWN), (40, AWAKE)] * 3, "yawns"),
        ([(0.7, SHUT), (10, AWAKE)] * 4, "long_blinks"),
        ([(0.4, SHUT), (1.4, AWAKE)] * 30, "perclos"),
    ],
)
def test_each_sign_raises_drowsy(scenes, reason):
    trip = run_trip(*scenes, (200, AWAKE))
    assert [event.details["reason"] for event in get_warnings(trip)] == [reason]
    assert not set(trip.names) & set(ALARM_TYPES)


def test_two_class_model_raises_drowsy_at_its_threshold():
    scenes = [
        (2, ({"drowsy": 0.2}, None)),
        (7, ({"drowsy": 0.8}, None)),
        (20, ({"drowsy": 0.2}, None)),
    ]
    trip = run_trip(*scenes)
    assert (trip.names, trip.get_times("drowsy")) == (["drowsy"] * 2, approx([2, 7]))
    assert run_trip(*scenes, config=build_config(thresholds__drowsy=0.9)).names == []


def test_each_two_class_prediction_warns_within_a_second():
    drowsy, alert = ({"drowsy": 0.9}, None), ({"drowsy": 0.1}, None)
    trip = run_trip((0.3, drowsy), (0.2, alert), (1.5, drowsy), (1, alert), (7, drowsy))
    assert trip.get_times("drowsy") == approx([0, 0.9, 3, 8], abs=0.05)


@pytest.mark.parametrize("fps", [10, 30])
@pytest.mark.parametrize("open_reading", [0.003, 0.45])
@pytest.mark.parametrize("blink_s", [0.1, 0.3, 0.7])
def test_blink_duration_is_reported_once(blink_s, open_reading, fps):
    trip = run_trip(
        *build_blinks(3, blink_s, shut=open_reading), (1, build_frame(shut=open_reading)), fps=fps
    )
    durations = [step.decision.blink_s for step in trip.steps if step.decision.blink_s]
    assert durations == approx([blink_s] * 3, abs=0.01)


def test_blink_duration_covers_fall_and_rise_of_lids():
    lids = [1.0] * 30 + [0.7, 0.3, 0.05, 0.05, 0.2, 0.4, 0.55, 0.7] + [1.0] * 30
    trip = run_trip(
        *[(1 / 30, build_frame(shut=0.9 if lid < 0.1 else 0.01, lid_opening=lid)) for lid in lids]
    )
    assert [step.decision.blink_s for step in trip.steps if step.decision.blink_s] == approx(
        [8 / 30]
    )


def test_closure_is_not_reported_as_blink():
    assert not any(
        step.decision.blink_s for step in run_trip((2, AWAKE), (3, SHUT), (2, AWAKE)).steps
    )


def test_blink_duration_is_relative_to_driver():
    slow_blinks = build_blinks(100, 0.3)
    assert get_warnings(run_trip(*slow_blinks * 2, fps=10)) == []
    warning = get_warnings(run_trip(*build_blinks(100, 0.1), *slow_blinks, fps=10))[0]
    assert (warning.details["reason"], warning.details["level"]) == ("blink_duration", 1)
    assert 300 < warning.t < 400


def test_higher_level_warns_at_once_and_repeats_sooner():
    trip = run_trip(*build_blinks(100, 0.7), fps=10)
    warnings = get_warnings(trip)
    assert [event.details["level"] for event in warnings[:4]] == [1, 2, 3, 3]
    assert warnings[2].t < 40
    assert warnings[3].t - warnings[2].t == approx(40, abs=1)
    assert trip.steps[-1].decision.fatigue_level == 3


def test_level_returns_to_zero():
    assert (
        run_trip(*build_blinks(20, 0.7), (70, AWAKE), fps=10).steps[-1].decision.fatigue_level == 0
    )


def test_two_microsleeps_warn_once():
    trip = run_trip(*[(100, AWAKE), (1.5, SHUT)] * 2, (500, build_frame(yaw=0)), fps=10)
    assert [event.details["reason"] for event in get_warnings(trip)] == ["microsleeps"]


def test_time_on_task_makes_weak_sign_warn():
    def count_warnings(hours):
        return len(
            get_warnings(
                run_trip(
                    (hours * 3600, SUNGLASSES), *[(3, AWAKE), (1, SHUT)] * 7, fps=2, config=config
                )
            )
        )

    config = build_config(trend__long_blinks=8, policy__microsleep_s=2)
    assert (count_warnings(0.1), count_warnings(3)) == (0, 1)
