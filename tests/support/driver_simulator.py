"""Simulates a driver's signals, with known labels of when they sleep.

A trip alternates random awake behaviour with dozes. The behaviour then passes through a sensor:
narrow eyes, sunglasses, noise, shake, dropouts and the frame rate. The levels and the noise are
those of the default model on the development footage (10th to 90th percentile over clips).
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from drowsyd.core.box import Box
from drowsyd.core.observation import HeadPose, Observation

# Log odds of eyes_shut.
OPEN_SCORES = {"clear": (-6.1, -4.3), "narrow": (-1.7, 0.0), "sunglasses": (-1.7, 0.0)}
SHUT_SCORES = (0.0, 3.0)
MIN_CONTRAST = 2.0  # between one driver's open and shut scores; below it nothing could tell them
BLINK_SCORE = 3.5
SCORE_NOISE = (0.3, 0.9)
LID_NOISE = (0.02, 0.07)
NOISE_TIME_CONSTANT_S = 0.15
POSE_NOISE_DEG = {False: (0.5, 1.1), True: (1.5, 4.0)}  # by whether the cab shakes
FRAME_RATES = (6, 6, 8, 10, 10, 15, 30)
CHANNELS = ("closure", "blink", "pitch", "yaw", "mouth", "hidden", "lost")
_NO_BOX = Box(0, 0, 0)


@dataclass(frozen=True)
class Doze:
    onset_s: float  # the lids begin to fall
    start_s: float  # they are shut, or behind sunglasses the head is down
    end_s: float
    posture: str


class SimulatedTrip:
    def __init__(self, seed: int, duration_s: float) -> None:
        self._rng = rng = np.random.default_rng(seed)
        self.fps = int(rng.choice(FRAME_RATES))
        self.eyes = str(rng.choice(list(OPEN_SCORES), p=(0.6, 0.25, 0.15)))
        self.is_shaking, self.has_dropouts = rng.random() < 0.3, rng.random() < 0.3
        self.speed_kmh = None if rng.random() < 0.3 else float(rng.uniform(30, 110))
        self.times = np.arange(round(duration_s * self.fps)) / self.fps
        self._channels = {name: np.zeros(len(self.times)) for name in CHANNELS}
        self.dozes: list[Doze] = []
        t = 0.0
        while (end_s := t + rng.uniform(40, 240)) < duration_s - 100:
            self._add_awake_span(t, end_s)
            t = self._add_doze(end_s)
        self._add_awake_span(t, duration_s)

    def _add_pulse(self, name, start_s, duration_s, value, rise_s=0.0, fall_s=None):
        """Add a trapezoid to a channel. `duration_s` includes its rise and its fall."""
        fall_s = rise_s if fall_s is None else fall_s
        span = slice(*np.searchsorted(self.times, (start_s, start_s + duration_s)))
        elapsed_s = self.times[span] - start_s
        ramps = np.minimum(elapsed_s / (rise_s + 1e-9), (duration_s - elapsed_s) / (fall_s + 1e-9))
        self._channels[name][span] += value * np.minimum(ramps, 1)

    def _add_awake_span(self, start_s, end_s):
        rng, t = self._rng, start_s
        while (t := t + 0.8 + rng.lognormal(0.7, 0.6)) < end_s - 1:
            self._add_pulse("blink", t, rng.uniform(0.12, 0.3), 1, 0.03, 0.06)
        t = start_s + rng.uniform(1, 4)
        while t < end_s - 6:  # at least every other action is a mirror check
            t += self._add_mirror_check(t) + rng.uniform(2, 6)
            if t < end_s - 6:
                t += self._add_action(t) + rng.uniform(1, 3)

    def _add_mirror_check(self, t):
        duration_s = self._rng.uniform(0.9, 2)
        yaw_deg = self._rng.choice((-1, 1)) * self._rng.uniform(28, 55)
        self._add_pulse("yaw", t, duration_s, yaw_deg, 0.3)
        return duration_s

    def _add_action(self, t):
        rng = self._rng
        action = rng.choice(
            ("none", "look_down", "talk", "yawn", "drink"), p=(0.5, 0.25, 0.22, 0.01, 0.02)
        )
        duration_s = rng.uniform(1, 2.5)
        if action == "look_down":
            self._add_pulse("pitch", t, duration_s, -rng.uniform(3, 15), 0.3)
            self._add_pulse("closure", t, duration_s, rng.uniform(0.2, 0.6), 0.2)
        elif action == "talk":
            for syllable_s in np.arange(0, duration_s, 0.4):
                self._add_pulse("mouth", t + syllable_s, 0.3, rng.uniform(0.05, 0.5), 0.1)
        elif action == "yawn":
            duration_s = rng.uniform(3, 4.5)
            self._add_pulse("mouth", t, duration_s, 0.97, 0.4)
            self._add_pulse("closure", t + 0.5, duration_s + 0.5, rng.uniform(0.5, 0.8), 0.5, 1)
        elif action == "drink":
            self._add_pulse("pitch", t, duration_s + 0.8, rng.uniform(20, 32), 0.4)
            self._add_pulse("closure", t + 0.4, duration_s, rng.uniform(0.4, 0.7), 0.2)
        return duration_s + 1

    def _add_doze(self, onset_s):
        """Add a doze, and return the time at which the driver is awake again."""
        rng = self._rng
        postures = ["drop", "out_of_view"]
        if self.eyes != "sunglasses":
            postures += ["upright", "upright", "upright", "back", "aside"]
        posture = str(rng.choice(postures))
        sink_s = rng.uniform(5, 30) if rng.random() < 0.25 else 0.2  # lids can sink slowly
        move_s = rng.uniform(0.5, 1.5)
        shut_s = onset_s + sink_s
        # The head goes once the eyes have been shut for a moment.
        moved_s = shut_s + rng.uniform(0.6, 2) + move_s
        start_s = moved_s if self.eyes == "sunglasses" else shut_s
        end_s = start_s + (3 if rng.random() < 0.3 else rng.uniform(3, 40))
        self._add_pulse("closure", onset_s, end_s + 0.15 - onset_s, 1, sink_s, 0.15)
        if posture != "upright" and end_s > moved_s:
            channel = "yaw" if posture == "aside" else "pitch"
            angle_deg = rng.uniform(35, 50) * (1 if posture in ("back", "aside") else -1)
            move_start_s = moved_s - move_s
            self._add_pulse(
                channel, move_start_s, end_s + 0.5 - move_start_s, angle_deg, move_s, 0.5
            )
            self._add_pulse(
                "lost" if posture == "out_of_view" else "hidden", moved_s, end_s - moved_s, 1
            )
        if rng.random() < 0.4:  # the road rocks the sleeper
            span = slice(*np.searchsorted(self.times, (shut_s, end_s)))
            for channel in ("yaw", "pitch"):
                phase = 2 * np.pi * rng.uniform(0.3, 2) * (self.times[span] - shut_s)
                self._channels[channel][span] += rng.uniform(2, 9) * np.sin(phase)
        self.dozes.append(Doze(onset_s, start_s, end_s, posture))
        return end_s + 0.5

    def _generate_noise(self, amplitude_range):
        """Return noise with the model's correlation in time."""
        kernel = np.exp(-np.arange(self.fps) / self.fps / NOISE_TIME_CONSTANT_S)
        noise = np.convolve(self._rng.standard_normal(len(self.times)), kernel)[: len(self.times)]
        return noise * self._rng.uniform(*amplitude_range) / np.linalg.norm(kernel)

    def generate_observations(self) -> Iterator[Observation]:
        rng, channels, count = self._rng, self._channels, len(self.times)
        open_score = rng.uniform(*OPEN_SCORES[self.eyes])
        shut_score = max(rng.uniform(*SHUT_SCORES), open_score + MIN_CONTRAST)
        closure, blink = np.minimum(channels["closure"], 1), np.minimum(channels["blink"], 1)
        score = open_score + closure * (shut_score - open_score)
        # The signals of narrow eyes vary less than those of wide open ones.
        noise_range = SCORE_NOISE if self.eyes == "clear" else (0.2, 0.45)
        score += blink * (BLINK_SCORE - score) + self._generate_noise(noise_range)
        open_lid = rng.uniform(0.65, 1.1) if self.eyes == "clear" else rng.uniform(0.35, 0.6)
        lid = open_lid + np.maximum(closure, blink) * (rng.uniform(0.02, 0.2) - open_lid)
        lid = np.maximum(lid + self._generate_noise(LID_NOISE), 0)
        pose_noise_deg = rng.uniform(*POSE_NOISE_DEG[self.is_shaking])
        pitch = channels["pitch"] + rng.uniform(-15, 10) + rng.normal(0, pose_noise_deg, count)
        yaw = channels["yaw"] + rng.uniform(-30, 30) + rng.normal(0, pose_noise_deg, count)
        is_hidden = (channels["hidden"] > 0.5) | (self.eyes == "sunglasses")
        is_lost = channels["lost"] > 0.5
        if self.has_dropouts:  # a spoke or a hand, for 0.2 s about every 3 s
            starts = rng.random(count) < 0.3 / self.fps
            is_lost |= np.convolve(starts, np.ones(round(0.2 * self.fps)))[:count] > 0
        columns = (
            self.times,
            1 / (1 + np.exp(-score)),
            lid,
            np.where(is_hidden, 0.05, 0.99),
            np.minimum(channels["mouth"] + np.abs(rng.normal(0, 0.01, count)), 1),
            1 / (1 + np.exp((pitch + 33) / 3)),
            pitch,
            yaw,
            is_lost,
        )
        for row in zip(*(column.tolist() for column in columns), strict=True):
            t, eyes_shut, lid_opening, eyes_visible, yawning, head_down, *pose, is_face_lost = row
            signals = {
                "eyes_shut": eyes_shut,
                "lid_opening": lid_opening,
                "eyes_visible": eyes_visible,
                "yawning": yawning,
                "head_down": head_down,
            }
            yield (
                Observation(t)
                if is_face_lost
                else Observation(t, signals, HeadPose(_NO_BOX, *pose))
            )
