"""The eight rules of the policy (docs/events.md), over random histories.

A history is any signals, speeds, frame rate, gaps between frames and presses of the button.
"""

from dataclasses import dataclass

import pytest
from pytest import approx

from drowsyd.config.schema import Config
from drowsyd.core.observation import Observation
from drowsyd.core.step import Inputs
from drowsyd.policy.replay import replay_signals
from drowsyd.protocol.events import ALARM_TYPES, Sound
from support.random_cases import (
    builds,
    floats,
    for_random_cases,
    lists,
    one_of,
    sampled_from,
    tuples,
)
from support.scripted_trips import AWAKE, DOWN, NO_FACE, SHUT, SUNGLASSES, YAWN, Trip, build_frame

pytestmark = pytest.mark.slow(duration_s=2)
rates = sampled_from([6, 10, 15, 30])
probabilities = floats(0, 1)
faces = builds(
    build_frame, probabilities, probabilities, probabilities, floats(-50, 30), floats(-70, 70)
)
frames = one_of(sampled_from([AWAKE, SHUT, NO_FACE, SUNGLASSES, DOWN, YAWN]), faces)
unseen = sampled_from([NO_FACE, SUNGLASSES, build_frame(shut=0.99, visible=0.1)])
not_stationary = sampled_from([None, 8.6, 90])


@dataclass
class Scene:
    seconds: float
    frame: tuple
    speed_kmh: float | None = 90
    pressed: bool = False  # at its first frame
    gap_s: float = 0  # before its first frame


scenes = builds(
    Scene,
    one_of(floats(0.05, 4), sampled_from([12, 35])),
    frames,
    sampled_from([None, 0, 8.6, 90]),
    sampled_from([False, True]),
    sampled_from([0, 0, 0, 0.4, 3]),
)
histories = lists(scenes, max_size=8)


def run_scenes(history, *then, fps):
    """The whole trip, and the part of it that follows `history`, with the time that it starts."""
    rows, t, start = [], 0.0, None
    for scene_index, scene in enumerate([*history, *then]):
        start = len(rows) if scene_index == len(history) else start
        t += scene.gap_s
        for index in range(max(round(scene.seconds * fps), 1)):
            inputs = Inputs(scene.speed_kmh, scene.pressed and not index)
            rows.append((Observation(t, *scene.frame), inputs))
            t += 1 / fps
    steps = list(replay_signals(rows, Config()))
    return Trip(steps), Trip(steps[start:]), steps[start].t


@for_random_cases(histories, floats(5, 400), rates)
def test_rule_1_alarm_out_of_view_continues_while_moving_and_after_stop(history, gone_s, fps):
    sequence = Scene(1.5, SHUT), Scene(gone_s, NO_FACE), Scene(20, NO_FACE, speed_kmh=0)
    _, trip, start = run_scenes([*history, Scene(1, AWAKE)], *sequence, fps=min(fps, 10))
    assert [step.t for step in trip.steps if step.t > start + 1.01 and not step.sound] == []


@for_random_cases(histories, sampled_from([None, 0]), rates)
def test_rule_1_alarm_after_bending_is_bounded_unless_moving(history, kmh, fps):
    bending = [Scene(0.2, build_frame(pitch=pitch), kmh) for pitch in (-10, -25, -40)]
    _, trip, start = run_scenes(
        [*history, Scene(3, AWAKE)], *bending, Scene(45, NO_FACE, kmh), fps=fps
    )
    assert [t for t in trip.alarm_times if t - start > 30] == []


@for_random_cases(histories, floats(0, 0.04), floats(-50, 30), probabilities, rates)
def test_rule_2_open_eyes_end_alarm_within_a_second(history, reading, pitch, yawn, fps):
    _, trip, start = run_scenes(
        history, Scene(15, build_frame(reading, yawn, pitch=pitch)), fps=fps
    )
    assert [t for t in trip.alarm_times if t - start > 1.5] == []
    if any(step.decision.alarm for step in trip.steps[:1]):
        assert trip.get_alarm_at(start + 1) is None


@for_random_cases(histories, floats(-25, 15), lists(tuples(floats(0.1, 3), frames), max_size=5))
def test_rule_3_baselines_belong_to_one_driver(history, pitch, sequence):
    def get_alarms(history):
        newcomer = (
            Scene(5, build_frame(visible=0.02, pitch=pitch)),
            *(Scene(*scene) for scene in sequence),
        )
        _, trip, start = run_scenes(history, *newcomer, fps=10)
        return [round(t - start, 3) for t in trip.alarm_times]

    assert get_alarms([*history, Scene(3, AWAKE), Scene(40, NO_FACE)]) == get_alarms([])


@for_random_cases(histories, floats(0.96, 1), floats(0.5, 0.9), rates)
def test_rule_3_history_does_not_hide_closure(history, sure, doubtful, fps):
    history = [*history, Scene(3, AWAKE)]
    _, trip, start = run_scenes(history, Scene(2.5, build_frame(shut=sure)), fps=fps)
    assert trip.alarm_times[0] - start == approx(1, abs=0.01)
    _, trip, start = run_scenes(history, Scene(4, build_frame(shut=doubtful)), fps=fps)
    assert 0.99 < trip.alarm_times[0] - start < 3.01


@for_random_cases(
    histories,
    lists(
        tuples(floats(0.9, 1), probabilities, sampled_from([False, True])), min_size=7, max_size=7
    ),
    not_stationary,
    rates,
)
def test_rule_4_three_seconds_of_clearly_shut_eyes_alarm(history, moments, kmh, fps):
    closure = [Scene(0.5, build_frame(shut, yawn), kmh, pressed) for shut, yawn, pressed in moments]
    _, trip, start = run_scenes(history, *closure, fps=fps)
    assert trip.alarm_times[0] - start <= 3 + 1 / fps


@for_random_cases(histories, lists(tuples(floats(0.1, 5), unseen), min_size=6, max_size=6), rates)
def test_rule_5_unseen_frames_are_not_evidence(history, breaks, fps):
    history = [*history, Scene(3, AWAKE)]
    glimpses = [scene for gap in breaks for scene in (Scene(1 / 3, SHUT), Scene(*gap))]
    assert run_scenes(history, *glimpses[:2], fps=fps)[1].alarm_times == []
    assert run_scenes(history, *glimpses[:7], fps=fps)[1].alarm_times != []


@for_random_cases(histories, floats(0.6, 0.95), unseen, not_stationary, rates)
def test_rule_5_eyes_lost_during_closure_count_as_shut(history, shut_s, lost, kmh, fps):
    history = [*history, Scene(3, AWAKE)]
    _, trip, start = run_scenes(history, Scene(shut_s, SHUT, kmh), Scene(3, lost, kmh), fps=fps)
    assert trip.alarm_times[0] - start == approx(1, abs=0.01)
    assert trip.steps[-1].decision.alarm == Sound.SLEEP


@for_random_cases(histories, scenes, rates)
def test_rule_6_unknown_speed_counts_as_moving(history, last, fps):
    def get_alarms(kmh):
        same = [
            Scene(scene.seconds, scene.frame, kmh, scene.pressed, scene.gap_s)
            for scene in (*history, last)
        ]
        return [step.decision.alarm for step in run_scenes([], *same, fps=fps)[0].steps]

    assert get_alarms(None) == get_alarms(90)


@for_random_cases(histories, floats(0.1, 3.5), not_stationary, rates)
def test_rule_6_alarm_from_one_wrong_speed_ends(history, duration_s, kmh, fps):
    nap = [*history, Scene(3, AWAKE, 0), Scene(5, SHUT, 0), Scene(duration_s, SHUT, kmh)]
    assert run_scenes(nap, Scene(10, SHUT, 0), fps=fps)[1].alarm_times == []


@for_random_cases(histories, sampled_from([NO_FACE, SUNGLASSES]), not_stationary)
def test_rule_7_unmonitored_time_is_announced_once_and_recorded(history, frame, kmh):
    history = [*history, *[Scene(0.25, SHUT), Scene(44, AWAKE)] * 3]
    _, trip, _ = run_scenes(history, Scene(650, frame, kmh), fps=2)
    assert [sound for _, sound in trip.chimes if sound != Sound.DISTRACTED] == [Sound.NOTICE]
    assert {step.classify_coverage(0.5) for step in trip.steps} == {"blind"}
    assert all(step.decision.unmonitored_reason for step in trip.steps)


@for_random_cases(histories, lists(scenes, min_size=1, max_size=6), rates)
def test_rule_8_one_doze_is_one_episode(history, doze, fps):
    asleep = [SHUT, build_frame(shut=0.9, pitch=-40), NO_FACE, build_frame(shut=0.9, yawn=0.9)]
    doze = [
        Scene(min(scene.seconds, 4), asleep[index % 4], scene.speed_kmh, scene.pressed, scene.gap_s)
        for index, scene in enumerate(doze)
    ]
    full_trip, trip, _ = run_scenes([*history, Scene(4, AWAKE)], Scene(1.5, SHUT), *doze, fps=fps)
    assert set(trip.episodes) == {max(full_trip.episodes)}
    assert full_trip.episodes.count(max(full_trip.episodes)) == len(trip.episodes)


@for_random_cases(histories, scenes, rates)
def test_rule_8_audible_events_match_sounds(history, last, fps):
    audible = []
    for step in run_scenes(history, last, fps=fps)[0].steps:
        decision = step.decision
        assert [event for event in decision.audible if event in audible] == []
        audible += decision.audible
        sounding = [event for event in decision.ongoing.values() if event.name in ALARM_TYPES]
        if decision.alarm:
            assert decision.alarm == max(ALARM_TYPES[event.name] for event in sounding)
            assert [event for event in sounding if event not in audible] == []
        else:
            assert [event for event in decision.audible if event.name in ALARM_TYPES] == []


@for_random_cases(lists(tuples(floats(0.1, 0.4), floats(0.8, 3), floats(0, 0.25))), rates)
def test_blinks_never_alarm(blinks, fps):
    sequence = [
        scene
        for shut_s, open_s, reading in blinks
        for scene in (Scene(shut_s, SHUT), Scene(open_s + 0.2, build_frame(reading)))
    ]
    assert run_scenes([], Scene(1, AWAKE), *sequence, fps=fps)[0].alarm_times == []


@for_random_cases(histories, floats(0.35, 0.5), rates)
def test_rule_4_doubtful_eyes_of_still_driver_alarm_within_two_seconds(history, reading, fps):
    history = [*history, Scene(20, AWAKE)]
    _, trip, start = run_scenes(history, Scene(2.5, build_frame(shut=reading)), fps=fps)
    assert 0.99 < trip.alarm_times[0] - start < 2.01


@for_random_cases(histories, probabilities, probabilities, floats(-40, 20), rates)
def test_rule_2_repeated_mirror_checks_end_any_alarm(history, reading, visible, pitch, fps):
    ahead, aside = (build_frame(reading, visible=visible, pitch=pitch, yaw=yaw) for yaw in (0, 35))
    _, trip, start = run_scenes(history, *[Scene(5, ahead), Scene(1, aside)] * 8, fps=fps)
    assert [t for t in trip.alarm_times if t - start > 20] == []
