"""Scripted trips: sequences of observations that run through the policy."""

from dataclasses import dataclass

from drowsyd.config.loader import override_settings
from drowsyd.config.schema import Config
from drowsyd.core.box import Box
from drowsyd.core.observation import HeadPose, Observation
from drowsyd.core.step import Inputs
from drowsyd.policy.replay import replay_signals


def build_frame(shut=0.02, yawn=0.02, visible=0.98, pitch=0.0, yaw=0.0, **extra_signals):
    signals = {
        "eyes_shut": shut,
        "yawning": yawn,
        "eyes_visible": visible,
        "head_down": 0.95 if pitch < -28 else 0.02,
    }
    return signals | extra_signals, HeadPose(Box(320, 240 - 2 * pitch, 200), pitch, yaw)


AWAKE, SHUT, NO_FACE = build_frame(), build_frame(shut=0.98), ({}, None)
SUNGLASSES, DOWN = build_frame(visible=0.02), build_frame(visible=0.02, pitch=-45)
YAWN = build_frame(yawn=0.95)


def build_config(**settings):
    """Return the defaults with overrides, whose keys are written as policy__sleep_s."""
    return override_settings(Config(), {key.replace("__", "."): settings[key] for key in settings})


def at_speed(kmh):
    return lambda t: Inputs(kmh)


def moving_from(at_s):
    return lambda t: Inputs(0 if t < at_s else 50)


def with_presses(*times, kmh=None):
    return lambda t: Inputs(kmh, pressed=any(abs(t - at) < 0.01 for at in times))


@dataclass
class Trip:
    steps: list

    @property
    def events(self):
        return [event for step in self.steps for event in step.events]

    @property
    def names(self):
        return [event.name for event in self.events]

    def get_times(self, name):
        return [event.t for event in self.events if event.name == name]

    @property
    def chimes(self):
        return [(round(step.t), step.decision.chime) for step in self.steps if step.decision.chime]

    @property
    def alarm_times(self):
        return [step.t for step in self.steps if step.decision.alarm]

    @property
    def alarm_duration_s(self):
        return len(self.alarm_times) * self.steps[-1].t / len(self.steps)

    @property
    def episodes(self):
        return [event.episode for event in self.events if event.episode]

    def get_alarm_at(self, t):
        return min(self.steps, key=lambda step: abs(step.t - t)).decision.alarm


def generate_observations(*scenes, fps=30):
    """Each scene is (seconds, frame), where the frame may be a function of the time."""
    index, end = 0, 0
    for seconds, frame in scenes:
        end += seconds
        while (t := index / fps) < end - 1e-9:
            yield Observation(t, *(frame(t) if callable(frame) else frame))
            index += 1


def run_trip(*scenes, fps=30, config=None, inputs=lambda t: Inputs()):
    rows = (
        (observation, inputs(observation.t))
        for observation in generate_observations(*scenes, fps=fps)
    )
    return Trip(list(replay_signals(rows, config or Config())))


def run_after_lead_in(*scenes, inputs=None, fps=10):
    """Run `scenes` after 30 s of open eyes, by default at 90 km/h."""
    return run_trip((30, AWAKE), *scenes, fps=fps, inputs=inputs or at_speed(90))


def build_mirror_check(rest_s, **values):
    """Return the scenes of a 1 s look aside and `rest_s` of looking ahead."""
    return (1, build_frame(yaw=35, **values)), (rest_s, build_frame(**values))


def build_blinks(count, blink_s=0.2, **values):
    """Return the scenes of `count` periods of 3 s, each of which ends with a blink."""
    return [(3 - blink_s, build_frame(**values)), (blink_s, SHUT)] * count
