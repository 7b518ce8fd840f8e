"""Scripted trips: when an alarm starts and escalates."""

import math

import pytest
from pytest import approx

from drowsyd.config.schema import Config
from drowsyd.core.observation import Observation
from drowsyd.policy.policy import Policy
from drowsyd.protocol.events import Sound
from support.scripted_trips import (
    AWAKE,
    DOWN,
    NO_FACE,
    SHUT,
    SUNGLASSES,
    YAWN,
    at_speed,
    build_config,
    build_frame,
    run_after_lead_in,
    run_trip,
)


def test_ordinary_driving_raises_no_event():
    stretch = [
        (3.5, AWAKE),
        (0.25, SHUT),
        (4, AWAKE),
        (0.3, SHUT),
        (1, build_frame(yaw=60)),
        (1, NO_FACE),
        (3, AWAKE),
    ]
    glance = [(1.5, build_frame(pitch=-30)), (3, AWAKE), (0.3, YAWN), (1, AWAKE)]
    assert run_trip(*(stretch + glance) * 6).names == []


@pytest.mark.parametrize("fps", [6, 10, 29.97, 60])
def test_alarm_escalates_until_eyes_open(fps):
    trip = run_trip((5, AWAKE), (7, SHUT), (3, AWAKE), fps=fps)
    assert trip.names == ["microsleep", "sleep", "unresponsive"]
    assert [event.t for event in trip.events] == approx([6, 8, 11], abs=2 / fps)
    heard = [trip.get_alarm_at(t) for t in (5.5, 7, 9, 11.7, 12.6)]
    assert heard == [None, Sound.ALARM, Sound.SLEEP, Sound.UNRESPONSIVE, None]


def test_closure_or_nod_from_first_frame_alarms():
    assert run_trip((2, SHUT)).get_times("microsleep") == approx([1])
    assert run_trip((2, DOWN)).get_times("nod") == approx([1])


def test_each_closure_raises_its_own_event():
    assert run_trip((1.5, SHUT), (1, AWAKE), (1.5, SHUT)).get_times("microsleep") == approx(
        [1, 3.5]
    )


def test_misread_frame_neither_restarts_timer_nor_ends_alarm():
    trip = run_trip((0.7, SHUT), (0.1, AWAKE), (0.8, SHUT), (0.1, AWAKE), (0.5, SHUT), fps=10)
    assert trip.get_times("microsleep") == approx([1.3])
    assert trip.get_alarm_at(1.6) == Sound.ALARM


def test_alarm_escalates_after_face_is_lost():
    trip = run_trip((2, AWAKE), (1.5, SHUT), (60, NO_FACE), (1, AWAKE))
    assert trip.names == ["microsleep", "sleep", "unresponsive", "driver_not_visible"]
    assert (trip.get_alarm_at(63), trip.get_alarm_at(64)) == (Sound.UNRESPONSIVE, None)


def test_lens_covered_during_blink_gives_notice_only():
    trip = run_trip((2, AWAKE), (0.3, SHUT), (30, NO_FACE))
    assert trip.names == ["driver_not_visible"]
    assert trip.events[0].t == approx(12.3, abs=0.1)
    assert trip.chimes == [(12, Sound.NOTICE)]


def test_unseen_eyes_do_not_count_as_shut():
    trip = run_trip((320, build_frame(shut=0.99, visible=0.05)), fps=6)
    assert [(event.t, event.name) for event in trip.events] == [(10, "eyes_not_visible")]


def test_nod_behind_sunglasses_alarms_until_head_is_raised():
    trip = run_trip((4, SUNGLASSES), (2, DOWN), (2, SUNGLASSES))
    assert trip.names == ["nod"]
    assert (trip.get_alarm_at(5.5), trip.get_alarm_at(6.5)) == (Sound.ALARM, None)


def test_head_that_falls_out_of_view_is_a_nod():
    trip = run_trip(
        (4, AWAKE), (0.1, build_frame(pitch=-8)), (0.1, build_frame(pitch=-17)), (7, NO_FACE)
    )
    assert trip.names == ["nod", "unresponsive"]


@pytest.mark.parametrize(
    "scenes",
    [
        pytest.param([(0.4, DOWN), (3, AWAKE)], id="a bump"),
        pytest.param([(3, build_frame(pitch=-35)), (1, AWAKE)], id="the dashboard, eyes open"),
        pytest.param(
            [(0.3, build_frame(pitch=-30, yaw=65, visible=0.1)), (3, NO_FACE)], id="a mirror check"
        ),
    ],
)
def test_brief_or_awake_head_drop_is_not_a_nod(scenes):
    assert run_trip((5, AWAKE), *scenes).names == []


def test_nod_is_relative_to_rest_under_high_camera():
    resting, shaded = build_frame(pitch=-32), build_frame(pitch=-32, visible=0.1)
    assert run_trip((20, resting), (5, shaded)).names == []
    assert run_trip((20, resting), (3, build_frame(pitch=-60, visible=0.1))).names == ["nod"]


def test_nod_is_relative_to_rest_over_low_camera():
    assert run_trip(
        (20, build_frame(pitch=15)), (3, build_frame(pitch=-15, visible=0.1))
    ).names == ["nod"]


def test_resting_pose_does_not_follow_sleeper():
    assert run_trip((5, SUNGLASSES), (200, DOWN), fps=6).get_alarm_at(204) == Sound.UNRESPONSIVE


def test_lowered_head_with_open_eyes_does_not_alarm():
    assert run_trip((30, AWAKE), (8, build_frame(pitch=-35)), (1, AWAKE)).alarm_times == []


def test_yawn_delays_alarm_until_sleep_s():
    both = build_frame(shut=0.98, yawn=0.95)
    trip = run_trip((1, YAWN), (2.2, both), (0.2, SHUT), (2, AWAKE))
    assert trip.names == ["yawn"]
    assert {step.sound for step in trip.steps} == {None}
    assert run_trip((1, AWAKE), (4, both)).get_times("microsleep") == approx([4], abs=0.05)


def test_open_mouth_from_first_frame_does_not_delay_alarm():
    assert run_trip((2, build_frame(shut=0.98, yawn=0.95))).get_times("microsleep") == approx([1])


def test_threshold_and_hysteresis_set_the_doubtful_range():
    def alarms_at(shut, **settings):
        return run_trip((5, build_frame(shut=shut)), config=build_config(**settings)).get_times(
            "microsleep"
        )

    assert alarms_at(0.7, thresholds__eyes_shut=0.7) == approx([1], abs=0.04)
    assert 1.1 < alarms_at(0.55, thresholds__eyes_shut=0.7)[0] <= 2
    assert alarms_at(0.45, thresholds__eyes_shut=0.7) == []
    assert alarms_at(0.55, thresholds__eyes_shut=0.7, thresholds__hysteresis=0) == []


def test_alarm_ends_under_low_threshold():
    trip = run_trip((1.5, SHUT), (1, AWAKE), config=build_config(thresholds__eyes_shut=0.1))
    assert trip.get_alarm_at(1.4) == Sound.ALARM
    assert trip.get_alarm_at(2.4) is None


def test_alarm_times_are_configurable():
    config = build_config(policy__microsleep_s=2, policy__sleep_s=2.5, policy__unresponsive_s=4)
    assert [event.t for event in run_trip((5, SHUT), config=config).events] == approx([2, 2.5, 4])


def test_gap_between_frames_is_not_evidence():
    policy = Policy(Config())
    assert [policy.step(Observation(t, *SHUT)).events for t in (0, 20)] == [(), ()]


@pytest.mark.parametrize("rest", [0.001, 0.02, 0.1, 0.25])
@pytest.mark.parametrize(("shut", "max_delay_s"), [(0.98, 1), (0.57, 1), (0.42, 1.4), (0.35, 2)])
def test_awake_history_does_not_delay_alarm(rest, shut, max_delay_s):
    trip = run_trip((60, build_frame(shut=rest)), (3, build_frame(shut=shut)), fps=10)
    assert trip.get_times("microsleep") == approx(
        [60 + (1 + max_delay_s) / 2], abs=max_delay_s / 2 - 0.49
    )


def test_fading_closure_alarms_with_lid_baseline():
    fading = (0.7, SHUT), (2, build_frame(shut=0.22))
    assert run_trip((5, build_frame(shut=0.001)), *fading).names == ["microsleep"]
    without = build_config(policy__lid_baseline=False)
    assert run_trip((5, build_frame(shut=0.001)), *fading, config=without).names == []


def test_slack_jaw_is_not_a_yawn():
    def slack(low, high):
        return lambda t: build_frame(
            shut=low + (high - low) * abs(math.sin(3 * t)), yawn=0.55 + 0.25 * math.sin(2 * t)
        )

    trip = run_after_lead_in((4, slack(0, 0.12)), (8, slack(0.5, 0.9)), (3, AWAKE))
    assert "yawn" not in trip.names
    assert trip.get_times("microsleep") == approx([35], abs=0.05)


def test_small_yawn_is_raised_when_it_ends():
    assert run_after_lead_in((2, build_frame(yawn=0.7)), (3, AWAKE)).get_times("yawn") == approx(
        [32.4]
    )


def test_mouth_that_stays_wide_does_not_delay_alarm():
    trip = run_after_lead_in((20, YAWN), (2, build_frame(shut=0.98, yawn=0.95)))
    assert (trip.get_times("yawn"), trip.get_times("microsleep")) == (approx([31]), approx([51]))


@pytest.mark.parametrize("lost", [NO_FACE, SUNGLASSES])
def test_eyes_lost_during_closure_count_as_shut(lost):
    assert run_after_lead_in((0.9, SHUT), (5, lost)).get_times("microsleep") == approx([31])


@pytest.mark.parametrize("unseen", [NO_FACE, SUNGLASSES])
def test_closure_with_alternate_frames_unseen_alarms(unseen):
    trip = run_after_lead_in((120, lambda t: unseen if round(10 * t) % 2 else SHUT))
    assert (trip.alarm_times[0], trip.alarm_duration_s) == approx((31.4, 118.6), abs=0.15)
    assert set(trip.episodes) == {1}


def test_closure_and_nod_share_an_episode():
    doze = (1.5, SHUT), (2, build_frame(shut=0.9, pitch=-40)), (0.4, AWAKE), (1.5, SHUT)
    trip = run_after_lead_in(*doze, (5, AWAKE), (1.5, SHUT))
    assert [(event.name, event.episode) for event in trip.events if event.episode] == [
        ("microsleep", 1),
        ("nod", 1),
        ("sleep", 1),
        ("microsleep", 1),
        ("microsleep", 2),
    ]


@pytest.mark.parametrize(("speed_kmh", "delay_s"), [(90, 2), (None, 2), (12, 3)])
def test_nod_is_delayed_if_head_went_down_with_open_eyes(speed_kmh, delay_s):
    trip = run_after_lead_in((4, DOWN), inputs=at_speed(speed_kmh))
    assert trip.get_times("nod") == approx([30 + delay_s], abs=0.15)


def test_repeated_short_closures_raise_one_continuous_alarm():
    trip = run_after_lead_in(*[(0.8, SHUT), (0.3, AWAKE)] * 30)
    assert trip.alarm_times[0] <= 36
    assert trip.alarm_duration_s == approx(63 - trip.alarm_times[0], abs=0.3)


def test_eyes_that_stay_narrow_after_yawn_do_not_alarm():
    yawn = (3, build_frame(shut=0.6, yawn=0.95)), (2, build_frame(shut=0.6)), (2, AWAKE)
    assert run_after_lead_in(*yawn).names == ["yawn"]


def test_chewing_is_not_a_yawn():
    assert (
        run_after_lead_in((20, lambda t: build_frame(yawn=0.45 + 0.2 * math.sin(9.5 * t)))).names
        == []
    )


def test_drinking_with_lowered_lids_does_not_alarm():
    raising = (
        (0.1, build_frame(pitch=10)),
        (0.1, build_frame(pitch=20)),
        (0.1, build_frame(pitch=30)),
    )
    assert (
        run_after_lead_in(*raising, (2.3, build_frame(shut=0.45, pitch=30)), (2, AWAKE)).names == []
    )


@pytest.mark.parametrize(
    "build_doubtful_frame",
    [
        pytest.param(lambda t: build_frame(shut=0.6, yaw=9 * math.sin(4 * t)), id="head"),
        pytest.param(
            lambda t: build_frame(shut=0.6, yawn=0.2 + 0.2 * math.sin(12 * t)), id="speech"
        ),
    ],
)
def test_movement_delays_doubtful_closure_but_does_not_hide_it(build_doubtful_frame):
    (still_t,) = run_after_lead_in((2, build_frame(shut=0.6))).get_times("microsleep")
    (moving_t,) = run_after_lead_in((5, build_doubtful_frame)).get_times("microsleep")
    assert still_t + 0.3 < moving_t < 34


@pytest.mark.parametrize("duration_s", [20, 120, 600])
def test_slowly_sinking_lids_alarm(duration_s):
    trip = run_after_lead_in((duration_s, lambda t: build_frame(shut=(t - 30) / duration_s)), fps=6)
    assert trip.alarm_times[0] < 30 + 0.5 * duration_s + 2
    assert trip.steps[-1].decision.alarm


def test_rocking_does_not_hide_weak_closure_indefinitely():
    trip = run_after_lead_in((10, lambda t: build_frame(shut=0.37, yaw=9 * math.sin(4 * t))))
    assert trip.get_times("microsleep")[0] < 38
