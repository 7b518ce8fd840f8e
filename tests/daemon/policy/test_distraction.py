"""Scripted trips: eyes off the road."""

import random

import pytest
from pytest import approx

from drowsyd.core.step import Inputs
from drowsyd.protocol.events import Sound
from support.scripted_trips import NO_FACE, SHUT, at_speed, build_config, build_frame, run_trip


def build_gaze_frame(pitch=0.0, yaw=0.0, gaze_pitch=0.0, gaze_yaw=0.0, **more):
    return build_frame(
        pitch=pitch, yaw=yaw, gaze_pitch_deg=gaze_pitch, gaze_yaw_deg=gaze_yaw, **more
    )


ROAD, WINDOW, PHONE = (
    build_gaze_frame(),
    build_gaze_frame(yaw=45),
    build_gaze_frame(pitch=-12, gaze_pitch=-15),
)


def run_at_speed(*scenes, kmh=90, **options):
    return run_trip(*scenes, fps=10, **{"inputs": at_speed(kmh), **options})


def get_warnings(trip):
    return [
        (approx(event.t, abs=0.15), event.details["direction"])
        for event in trip.events
        if event.name == "distracted"
    ]


def generate_ordinary_driving(rng, seconds):
    """Mirror checks, the instruments, blinks, and a junction every few minutes, all with noise."""
    scenes, slow, t = [], [], 0.0
    pitch, yaw = rng.uniform(-20, 15), rng.uniform(-35, 35)

    def add_look(duration_s, down=0.0, aside=0.0, shut=0.02):
        def build_noisy_frame(_):
            head, eyes = (pitch - down / 3, yaw + 0.7 * aside), (-2 * down / 3, 0.3 * aside)
            return build_gaze_frame(
                *(angle + rng.gauss(0, 3) for angle in (*head, *eyes)), shut=shut
            )

        scenes.append((duration_s, build_noisy_frame))
        return duration_s

    while t < seconds:
        t += add_look(0.5 + rng.expovariate(1 / 4), rng.gauss(0, 3), rng.gauss(0, 6))
        kind, glance_s = rng.random(), min(rng.lognormvariate(-0.2, 0.4), 2.5)
        if kind < 0.3:
            t += add_look(glance_s, aside=rng.choice([45, -55, -30]))
        elif kind < 0.5:
            t += add_look(glance_s, down=rng.uniform(15, 25))
        elif kind < 0.97:
            t += add_look(0.2, shut=0.9)
        else:
            start_t = t
            for side in (60, -60, 60):
                t += add_look(rng.uniform(1, 5), aside=side) + add_look(0.4)
            slow.append((start_t, t))
    return scenes, slow


@pytest.mark.parametrize(
    ("scenes", "direction"),
    [
        pytest.param([(5, WINDOW)], "left", id="a turned head"),
        pytest.param([(5, build_gaze_frame(gaze_yaw=-32))], "right", id="the eyes alone"),
        pytest.param([(5, PHONE)], "down", id="a phone"),
        pytest.param(
            [(5, build_gaze_frame(yaw=-40, gaze_yaw=40, visible=0.1))], "right", id="sunglasses"
        ),
        pytest.param([(5, build_frame(yaw=40))], "left", id="a model without gaze"),
        pytest.param(
            [(0.1, build_gaze_frame(yaw=22)), (5, NO_FACE)], "left", id="a face lost by turning"
        ),
        pytest.param([(1.4, WINDOW), (0.2, SHUT), (3, WINDOW)], "left", id="a blink in the middle"),
    ],
)
def test_three_seconds_off_road_warn(scenes, direction):
    trip = run_at_speed((25, ROAD), *scenes, (5, ROAD))
    assert get_warnings(trip) == [(28, direction)]
    assert trip.chimes == [(28, Sound.DISTRACTED)]
    assert "distracted" not in trip.steps[-1].decision.ongoing


def test_ducking_out_of_view_is_recorded_under_alarm():
    trip = run_at_speed(
        (25, ROAD),
        (0.2, build_gaze_frame(pitch=-10)),
        (0.2, build_gaze_frame(pitch=-30)),
        (5, NO_FACE),
    )
    assert (trip.names, trip.chimes) == (["nod", "distracted"], [])


def test_turned_head_with_eyes_on_road_and_covered_lens_do_not_warn():
    assert (
        run_at_speed(
            (25, ROAD), (20, build_gaze_frame(yaw=30, gaze_yaw=-25)), (5, ROAD), (8, NO_FACE)
        ).names
        == []
    )


def test_glances_accumulate_until_clear_s_on_road():
    texting = run_at_speed((25, ROAD), *[(2, PHONE), (1, ROAD)] * 6)
    assert get_warnings(texting) == [(40.5, "down")]
    assert texting.events[0].details["reason"] == "many_glances"
    assert run_at_speed((25, ROAD), *[(2, PHONE), (2.2, ROAD)] * 20).names == []


def test_away_time_is_configurable():
    config = build_config(distraction__away_s=1.5)
    assert get_warnings(run_at_speed((25, ROAD), (2, WINDOW), config=config)) == [(26.5, "left")]


@pytest.mark.parametrize(("pitch", "yaw"), [(0, 40), (15, -40), (-22, 30)])
def test_road_is_learnt_within_twenty_seconds(pitch, yaw):
    road, mirror = build_gaze_frame(pitch, yaw), build_gaze_frame(pitch, yaw - 40)
    trip = run_at_speed(*[(4, road), (1, mirror)] * 4, (4, mirror), (100, road))
    assert get_warnings(trip) == [(22, "right")]


def test_road_is_not_learnt_while_stationary():
    def inputs(t):
        return Inputs(0 if t < 300 else 60)

    assert get_warnings(run_at_speed((300, WINDOW), (25, ROAD), (4, WINDOW), inputs=inputs)) == [
        (328, "left")
    ]


def test_higher_direction_replaces_phone_as_road():
    trip = run_at_speed((60, PHONE), (10, ROAD), (4, PHONE), (30, ROAD))
    assert get_warnings(trip) == [(73, "down")]


def test_road_is_relearnt_when_neglected_or_for_new_driver():
    relearnt = run_at_speed((25, ROAD), (200, WINDOW))
    assert max(step.t for step in relearnt.steps if "distracted" in step.decision.ongoing) < 150
    assert get_warnings(run_at_speed((25, ROAD), (40, NO_FACE), (60, WINDOW))) == []


def test_warning_does_not_mask_alarm():
    trip = run_at_speed((25, ROAD), (4, PHONE), (20, build_gaze_frame(pitch=-20, shut=0.98)))
    assert trip.get_times("microsleep") == approx([30])
    assert [t for t, sound in trip.chimes if sound == Sound.DISTRACTED] == [28]
    assert (
        "distracted" not in run_at_speed((25, ROAD), (20, build_frame(shut=0.98, pitch=-40))).names
    )


@pytest.mark.slow(duration_s=1)
@pytest.mark.parametrize("seed", range(10))
def test_ordinary_hour_gives_at_most_one_audible_warning(seed):
    scenes, junctions = generate_ordinary_driving(random.Random(seed), 3600)
    slow = {second for start, end in junctions for second in range(int(start) - 2, int(end) + 2)}

    def inputs(t):  # half of the vehicles have no source of speed
        return Inputs(None if seed % 2 else 12 if int(t) in slow else 70)

    trip = run_trip(*scenes, fps=5, inputs=inputs)
    audible_names = [event.name for step in trip.steps for event in step.decision.audible]
    assert audible_names.count("distracted") <= 1
    assert "distracted" in trip.names, "the junctions are recorded"


def test_noisy_gaze_has_less_weight_than_head():
    wandering = [(0.5, build_gaze_frame(gaze_yaw=yaw)) for yaw in (-10, 0, 10, -8, 8)] * 10
    assert run_at_speed(*wandering, (5, build_gaze_frame(gaze_yaw=-32))).names == []
    assert run_at_speed(*wandering, (5, WINDOW)).names == ["distracted"]


def get_chime_times(trip):
    return [step.t for step in trip.steps if step.decision.chime == Sound.DISTRACTED]


@pytest.mark.parametrize("road_s", [0.2, 1])
def test_warning_continues_and_escalates_while_driver_uses_phone(road_s):
    times = get_chime_times(
        run_at_speed((25, ROAD), *[(19 * road_s, PHONE), (road_s, ROAD)] * round(45 / road_s))
    )
    assert times[:2] == approx([28, 33], abs=0.3)
    assert sum(t > 865 for t in times) >= 18


def test_lower_direction_becomes_road_after_three_mirror_checks():
    mirror_check = (1, build_gaze_frame(pitch=-25, yaw=40)), (9, build_gaze_frame(pitch=-25))
    trip = run_at_speed((25, ROAD), (5, build_gaze_frame(pitch=-25)), *mirror_check * 12)
    assert 45 < get_chime_times(trip)[-1] < 60


def test_look_aside_at_roundabout_speed_sounds_only_if_it_continues():
    assert get_chime_times(run_at_speed((25, ROAD), (25, WINDOW), kmh=30))[0] == approx(45, abs=0.2)


@pytest.mark.parametrize(
    ("kmh", "frame", "is_enabled", "silent_reason"),
    [
        (40, WINDOW, True, None),
        (39, WINDOW, True, "low_speed"),
        (20, PHONE, True, None),
        (19, PHONE, True, "low_speed"),
        (None, WINDOW, True, "unknown_speed"),
        (None, PHONE, True, None),
        (90, PHONE, False, "sound_disabled"),
    ],
)
def test_warning_is_recorded_with_reason_for_silence(kmh, frame, is_enabled, silent_reason):
    trip = run_at_speed(
        (25, ROAD), (4, frame), kmh=kmh, config=build_config(distraction__sound=is_enabled)
    )
    assert trip.names == ["distracted"]
    assert trip.chimes == ([] if silent_reason else [(28, Sound.DISTRACTED)])
    assert trip.steps[-1].decision.silent_reasons.get("distracted") == silent_reason
    assert sum(len(step.decision.audible) for step in trip.steps) == (not silent_reason)
