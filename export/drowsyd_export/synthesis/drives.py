"""Renders full camera frames of one synthetic driver from a motion script."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np

from drowsyd_export.synthesis.camera import CameraSimulator
from drowsyd_export.synthesis.drawing import Rng
from drowsyd_export.synthesis.face import Pose
from drowsyd_export.synthesis.subject import Subject

_TRACK_NAMES = ("shut", "squint", "jaw", "pitch", "yaw")
_LIGHTING_INTERVAL_S = 45.0


@dataclass
class MotionScript:
    """Motion tracks, each a sum of pulses. `spans` are the rows of a labels.csv."""

    times: np.ndarray
    spans: list[tuple[str, float, float]] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.tracks = {track_name: np.zeros(len(self.times)) for track_name in _TRACK_NAMES}
        self.duration_s = float(self.times[-1])

    def add_pulse(
        self, start_s: float, phases_s: tuple[float, float, float], **peaks: float
    ) -> float:
        """Add a trapezoid whose rise, hold and fall take `phases_s`. Return its end time."""
        knots = start_s + np.cumsum([0, *phases_s])
        frame_range = slice(*np.searchsorted(self.times, knots[[0, -1]]))
        for track_name, peak in peaks.items():
            self.tracks[track_name][frame_range] += np.interp(
                self.times[frame_range], knots, [0, peak, peak, 0]
            )
        return float(knots[-1])


def add_blinks(
    script: MotionScript, rng: Rng, get_shut_duration_s: Callable[[float], float]
) -> None:
    """Add about 17 blinks per minute. `get_shut_duration_s` maps a time to the median hold time."""
    t = rng.uniform(0, 3)
    while t < script.duration_s:
        hold_s = get_shut_duration_s(t) * math.exp(rng.normal(0, 0.25))
        if hold_s >= 1:
            script.spans.append(("closure", t + 0.08, t + 0.08 + hold_s))
        t = script.add_pulse(t, (0.08, hold_s, 0.15), shut=1) + 0.5 + rng.exponential(2.7)


def add_alert_behavior(script: MotionScript, rng: Rng) -> None:
    """Add glances at the mirrors and the dashboard, speech, and squinting."""
    t = rng.uniform(0, 2)
    while t < script.duration_s:
        random_value, hold_s = rng.random(), rng.uniform(0.4, 1.6)
        if random_value < 0.4:
            t = script.add_pulse(
                t, (0.3, hold_s, 0.3), yaw=rng.choice([-1, 1]) * rng.uniform(12, 28)
            )
        elif random_value < 0.7:
            lids, pitch = rng.uniform(0.25, 0.55), rng.uniform(-14, -3)
            t = script.add_pulse(t, (0.2, hold_s, 0.2), shut=lids, pitch=pitch)
        elif random_value < 0.9:
            for _ in range(rng.integers(5, 40)):
                t = script.add_pulse(t, (0.1, 0.04, 0.1), jaw=rng.uniform(0.03, 0.2))
        else:
            t = script.add_pulse(t, (0.3, 3 * hold_s, 0.3), shut=rng.uniform(0.2, 0.45), squint=1)
        t += rng.exponential(5)


def add_drowsy_event(script: MotionScript, rng: Rng, start_s: float, duration_s: float) -> None:
    kind = str(rng.choice(["closure", "yawn", "nod"], p=[0.5, 0.3, 0.2]))
    peaks = {
        "closure": {"shut": 1.0},
        "yawn": {"jaw": rng.uniform(0.3, 0.6), "shut": rng.uniform(0, 1)},
        "nod": {"shut": 1.0, "pitch": rng.uniform(-32, -22)},
    }
    script.add_pulse(start_s - 0.15, (0.2, duration_s - 0.1, 0.2), **peaks[kind])
    script.spans.append((kind, start_s, start_s + duration_s))


def render_script(
    subject: Subject, script: MotionScript, rng: Rng, size_px: int
) -> Iterator[np.ndarray]:
    """Yield square frames, about two faces wide, with cab vibration and changing illumination."""
    base_offset = np.array([*rng.normal(0, 0.08, 2), rng.uniform(0.35, 0.7), rng.normal(0, 0.05)])
    phases, face, lighting_time_s = rng.uniform(0, math.tau, 6), subject.face, -math.inf
    for index, t in enumerate(script.times.tolist()):
        if t - lighting_time_s >= _LIGHTING_INTERVAL_S:
            face.camera, lighting_time_s = (
                CameraSimulator(rng, size_px, rng.choice([0.15, 0.5, 1.0])),
                t,
            )
        shut, squint, jaw, pitch, yaw = (
            float(script.tracks[track_name][index]) for track_name in _TRACK_NAMES
        )
        oscillation = np.sin(t * np.array([0.5, 0.8, 0.3, 0.6, 0.4, 0.7]) + phases)
        box_error = (
            base_offset + 0.03 * oscillation[:4] + rng.normal(0, 0.004, 4) + (0, pitch / 150, 0, 0)
        )
        head_angles = pitch + 3 * float(oscillation[4]), yaw + 4 * float(oscillation[5])
        yield face.render_frame(
            Pose(min(shut, 1), squint, jaw, *head_angles, tuple(box_error.tolist()))
        )[0]
