"""Single frames for training the encoder."""

import math
from dataclasses import replace

import numpy as np

from drowsyd_export.synthesis.backgrounds import add_faceless_head
from drowsyd_export.synthesis.camera import CameraSimulator
from drowsyd_export.synthesis.drawing import Rng, sample_uniform_or_zero
from drowsyd_export.synthesis.face import CROP_PX, Appearance, Pose
from drowsyd_export.synthesis.labels import LABEL_NAMES, LabelledFrames
from drowsyd_export.synthesis.synthesizer import Synthesizer

_SHUT, _HALF, _GLANCE = (0.93, 1.05), (0.6, 0.9), (0.3, 0.7)
_OPEN, _SLIT, _UNCHANGED = (-0.1, 0.6), (0.55, 0.73), (0, 0)
# (pool, eye source pool, appearance, lid closure range of each of two frames, weight). Open eyes
# are warped too; otherwise the network would learn to detect the warp. A pair that differs only in
# the lids helps the network to localize them.
_CATEGORIES = (
    # Gaze is learned mostly from these, because the iris has little contrast in degraded frames.
    ("frontal", None, Appearance.CLEAN, (_UNCHANGED, _OPEN), 0.2),
    ("frontal", "lowered donor", Appearance.CLEAN, (_SHUT, _UNCHANGED), 0.04),
    ("frontal", None, Appearance.CLEAN, (_SHUT, _SLIT), 0.03),
    ("glancing down", None, Appearance.CLEAN, (_UNCHANGED, _UNCHANGED), 0.03),
    ("shut", None, Appearance.CLEAN, (_UNCHANGED, _UNCHANGED), 0.02),
    ("unsure", None, Appearance.CLEAN, (_UNCHANGED, _UNCHANGED), 0.04),
    ("open", "shut donor", Appearance.CLEAN, (_SHUT, _UNCHANGED), 0.05),
    ("lowered lids", None, Appearance.CLEAN, (_UNCHANGED, _UNCHANGED), 0.02),
    ("unsure", None, Appearance.DAY, (_UNCHANGED, _UNCHANGED), 0.05),
    ("looking aside", None, None, (_UNCHANGED, _UNCHANGED), 0.04),
    ("open", None, None, (_SHUT, _OPEN), 0.09),
    ("turned", None, None, (_SHUT, _OPEN), 0.05),
    ("profile", None, Appearance.DAY, (_SHUT, _OPEN), 0.04),
    ("raised", None, None, (_SHUT, _OPEN), 0.03),
    ("raised", None, None, (_SHUT, _SLIT), 0.03),
    ("open", None, Appearance.DAY, (_SHUT, _SLIT), 0.02),
    ("raised narrow", None, None, (_UNCHANGED, _UNCHANGED), 0.02),
    ("open", "shut donor", None, (_SHUT, _UNCHANGED), 0.11),
    ("raised", "shut donor", Appearance.DAY, (_SHUT, _UNCHANGED), 0.02),
    ("profile", "shut donor", Appearance.DAY, (_SHUT, _UNCHANGED), 0.03),
    ("dipped", "lowered donor", Appearance.DAY, (_SHUT, _UNCHANGED), 0.03),
    ("dipped", None, None, (_SHUT, _OPEN), 0.02),
    ("heavy lids", None, Appearance.DAY, (_SHUT, _SHUT), 0.02),
    ("open", None, None, (_SHUT, _HALF), 0.02),
    ("shut", None, None, (_UNCHANGED, _UNCHANGED), 0.04),
    ("lowered lids", None, Appearance.DAY, (_SHUT, _UNCHANGED), 0.03),
    ("turned", None, Appearance.TINTED, (_SHUT, _GLANCE), 0.06),
    ("turned", None, Appearance.TINTED, (_SHUT, _OPEN), 0.02),
    ("turned", None, Appearance.INFRARED, (_SHUT, _SLIT), 0.04),
    ("turned", None, Appearance.TINTED, (_SHUT, _SLIT), 0.04),
    ("narrow", None, Appearance.INFRARED, (_UNCHANGED, _UNCHANGED), 0.03),
    ("narrow", None, Appearance.TINTED, (_UNCHANGED, _UNCHANGED), 0.04),
    ("open", "open donor", None, (_UNCHANGED, _UNCHANGED), 0.05),
    ("profile", "open donor", None, (_UNCHANGED, _UNCHANGED), 0.01),
    ("any", None, None, (_UNCHANGED, _UNCHANGED), 0.04),
    ("narrow", None, None, (_UNCHANGED, _UNCHANGED), 0.09),
    ("glancing down", None, None, (_UNCHANGED, _UNCHANGED), 0.03),
    ("glancing down", None, Appearance.DAY, (_SHUT, _UNCHANGED), 0.03),
    ("hidden", None, None, (_UNCHANGED, _UNCHANGED), 0.02),
    ("posed", None, None, (_UNCHANGED, _UNCHANGED), 0.04),
    ("bowed", None, None, (_UNCHANGED, _UNCHANGED), 0.04),
    ("open mouth", None, None, (_UNCHANGED, _UNCHANGED), 0.02),
    (None, None, None, (_UNCHANGED, _UNCHANGED), 0.13),
)
_NO_FACE_LABEL = np.array([0] + [math.nan] * (len(LABEL_NAMES) - 1), "f4")
_NO_EYE_POSITIONS = np.full((2, 2), np.nan, "f4")
_HAND_AT_MOUTH_PROBABILITY = 0.07


def sample_tracker_error(rng: Rng, error_scale: float) -> tuple[float, ...]:
    """Sample a box offset. `error_scale` is 1 in steady tracking, and 4 after a detection or a
    jolt.
    """
    return tuple(rng.normal(0, error_scale * np.array([0.025, 0.025, 0.04, 0.05])).tolist())


def _render_negative(synthesizer: Synthesizer, rng: Rng) -> np.ndarray:
    random_value = rng.random()
    if random_value < 0.6:
        scene = synthesizer.backgrounds.generate_background(rng, CROP_PX)
        return CameraSimulator(rng, CROP_PX, 0.7).capture_image(
            add_faceless_head(rng, scene) if random_value < 0.3 else scene
        )
    angle, distance = rng.uniform(0, 2 * math.pi), rng.uniform(0.5, 0.75)
    off_centre_error = (
        distance * math.cos(angle),
        distance * math.sin(angle),
        rng.uniform(-0.9, -0.1),
        rng.normal(0, 0.5),
    )
    rotated_error = (
        *rng.normal(0, 0.12, 2).tolist(),
        rng.uniform(-0.9, 0.3),
        rng.uniform(1.2, 5.1),
    )
    return synthesizer.create_subject(rng, "any").render_frame(
        Pose(box_error=off_centre_error if random_value < 0.76 else rotated_error)
    )[0]


def _sample_pose(rng: Rng, closure_range: tuple[float, float], pool: str) -> Pose:
    is_yawning = rng.random() < 0.17
    jaw = rng.uniform(0.22, 0.62) if is_yawning else sample_uniform_or_zero(rng, 0.13, 0, 0.22)
    right, down, zoom, roll = sample_tracker_error(rng, 1.1 if rng.random() < 0.75 else 4.2)
    # The crop is too tight, so a yawn extends beyond it.
    if rng.random() < (0.4 if is_yawning else 0.08):
        down, zoom = down - rng.uniform(0, 0.08), zoom - rng.uniform(0.05, 0.25)
    pitch = yaw = 0.0
    if rng.random() < 0.6:
        pitch, yaw = np.clip(rng.normal((3, 0), (14, 11)), (-32, -25), (30, 25)).tolist()
    if pool == "bowed":
        pitch = rng.uniform(-32, 10)
    # Seen from below, shut lids meet higher up, as in a squint.
    squint = rng.random() ** (0.8 if pool.startswith("raised") else 3)
    return Pose(rng.uniform(*closure_range), squint, jaw, pitch, yaw, (right, down, zoom, roll))


def _render_hand_at_mouth_pair(synthesizer: Synthesizer, rng: Rng) -> list[LabelledFrames]:
    """Render a hand in front of a yawn and of a closed mouth. Only the eyes and the jaw differ."""
    subject = synthesizer.create_subject(rng, "open", hand_at_mouth=True)
    yawn = replace(
        _sample_pose(rng, (0.45, 1.05), "open"),
        jaw_opening=rng.uniform(0.3, 0.6),
        squint=rng.random(),
    )
    rest = replace(_sample_pose(rng, (-0.1, 0.3), "open"), jaw_opening=0)
    return [subject.render_frame(yawn), subject.render_frame(rest)]


def generate_stills(synthesizer: Synthesizer, rng: Rng, count: int) -> LabelledFrames:
    """Return `count` frames, in pairs of the same person."""
    frames = []
    weights = np.array(
        [row[-1] if row[0] is None or len(synthesizer.pools[row[0]]) else 0 for row in _CATEGORIES]
    )
    for category_index in rng.choice(len(_CATEGORIES), count // 2, p=weights / weights.sum()):
        pool, eye_source_pool, appearance, closure_ranges, _ = _CATEGORIES[category_index]
        if pool is None:
            frames += [
                LabelledFrames(
                    _render_negative(synthesizer, rng), _NO_FACE_LABEL, _NO_EYE_POSITIONS
                )
                for _ in closure_ranges
            ]
        elif rng.random() < _HAND_AT_MOUTH_PROBABILITY:
            frames += _render_hand_at_mouth_pair(synthesizer, rng)
        else:
            subject = synthesizer.create_subject(rng, pool, eye_source_pool, appearance)
            frames += [
                subject.render_frame(_sample_pose(rng, closure_range, pool))
                for closure_range in closure_ranges
            ]
    return LabelledFrames.stack(frames)
