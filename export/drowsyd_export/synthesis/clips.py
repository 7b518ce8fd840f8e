"""Short clips for training the 3D network: blinks, closures, speech, singing, yawns and nods.

Behaviours are correlated as in real footage. A sleeping person rarely talks or looks around, so
motion can resolve eyes that are ambiguous in a single frame.
"""

import enum
from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np

from drowsyd_export.synthesis.drawing import Rng, compute_ramp, sample_uniform_or_zero
from drowsyd_export.synthesis.face import CROP_PX, Appearance, Pose
from drowsyd_export.synthesis.labels import LABEL_NAMES, LabelledFrames
from drowsyd_export.synthesis.road import RoadAugmentation
from drowsyd_export.synthesis.stills import sample_tracker_error
from drowsyd_export.synthesis.subject import Subject
from drowsyd_export.synthesis.synthesizer import Synthesizer

CLIP_FRAME_COUNT = 14  # at 30 fps: one window, and four more frames to shift it
_FRAME_TIMES_S = np.arange(CLIP_FRAME_COUNT) / 30
_ZEROS = np.zeros(CLIP_FRAME_COUNT)
_EYES_SHUT_COLUMN, _YAWNING_COLUMN = LABEL_NAMES.index("eyes_shut"), LABEL_NAMES.index("yawning")


class ClipCategory(NamedTuple):
    weight: float
    pool: str
    eye_source_pool: str | None = None
    appearance: Appearance | None = None
    animates_lids: bool = True  # false if the photo's real eye state is the label


_CATEGORIES = (
    ClipCategory(0.13, "open"),
    ClipCategory(0.06, "frontal", appearance=Appearance.CLEAN),
    ClipCategory(0.06, "turned"),
    ClipCategory(0.12, "turned", appearance=Appearance.TINTED),
    ClipCategory(0.04, "profile", appearance=Appearance.DAY),
    ClipCategory(0.05, "raised"),
    ClipCategory(0.14, "open", "shut donor"),
    ClipCategory(0.02, "profile", "shut donor", Appearance.DAY),
    ClipCategory(0.06, "shut", animates_lids=False),
    ClipCategory(0.1, "lowered lids", appearance=Appearance.DAY, animates_lids=False),
    ClipCategory(0.06, "narrow", animates_lids=False),
    ClipCategory(0.05, "glancing down", animates_lids=False),
    ClipCategory(0.06, "unsure", appearance=Appearance.DAY, animates_lids=False),
    ClipCategory(0.03, "looking aside", animates_lids=False),
    ClipCategory(0.03, "narrow", appearance=Appearance.TINTED, animates_lids=False),
    ClipCategory(0.02, "any", animates_lids=False),
    ClipCategory(0.03, "hidden", animates_lids=False),
    ClipCategory(0.02, "posed", animates_lids=False),
    ClipCategory(0.03, "bowed", animates_lids=False),
    ClipCategory(0.02, "open mouth", animates_lids=False),
)
_HAND_AT_MOUTH_PROBABILITY = 0.09
_MAX_SHAKE_PX = 8  # The tracker crops again if the offset is larger than about this.


class _Action(enum.Enum):
    SLEEPING = enum.auto()
    YAWNING = enum.auto()
    TALKING = enum.auto()
    SINGING = enum.auto()
    WATCHING = enum.auto()


def _sample_action(rng: Rng, subject: Subject, category: ClipCategory) -> _Action:
    probabilities: tuple[float, ...]  # in the order of `_Action`
    if subject.face.hand_at_mouth:
        probabilities = (0.05, 0.5, 0, 0, 0.45)
    elif category.pool == "shut":
        probabilities = (0.68, 0.1, 0.22, 0, 0)
    elif category.pool == "lowered lids":
        probabilities = (0.42, 0.04, 0.42, 0, 0.12)
    elif category.animates_lids:
        probabilities = (0.38, 0.12, 0.24, 0.04, 0.22)
    else:
        probabilities = (0, 0.12, 0.35, 0.06, 0.47)
    action = list(_Action)[rng.choice(len(probabilities), p=probabilities)]
    if subject.face.is_mouth_covered and action in (_Action.TALKING, _Action.SINGING):
        # Speech would be invisible.
        return _Action.SLEEPING if category.pool == "shut" else _Action.WATCHING
    return action


def _sample_pulse(rng: Rng, baseline: float, peak: float, *phases_s: float) -> np.ndarray:
    """Return a random section of a trapezoid whose rise, hold and fall take `phases_s`."""
    knots = np.cumsum([0, *phases_s])
    return np.interp(
        _FRAME_TIMES_S + rng.uniform(-0.35, knots[-1] - 0.2),
        knots,
        [baseline, peak, peak, baseline],
    )


def _sample_sine_wave(rng: Rng, low_hz: float, high_hz: float) -> np.ndarray:
    """Return a sine wave between 0 and 1, with a random frequency and phase."""
    return (
        1 + np.sin(2 * np.pi * (_FRAME_TIMES_S * rng.uniform(low_hz, high_hz) + rng.random()))
    ) / 2


def _sample_lid_motion(rng: Rng, action: _Action) -> tuple[np.ndarray, np.ndarray | None]:
    """Return the lid closure per frame, and `eyes_shut` labels if only motion determines them."""
    random_value, baseline = rng.random(), rng.uniform(-0.05, 0.4)
    if action == _Action.SLEEPING and random_value < 0.8:
        return _ZEROS + rng.uniform(0.93, 1.05), None
    if action == _Action.SLEEPING:
        return _sample_pulse(rng, baseline, 1, *rng.uniform((0.1, 0.3, 0.1), (0.5, 0.9, 0.3))), None
    if action == _Action.YAWNING:  # most people narrow or shut their eyes to yawn
        return _ZEROS + min(rng.uniform(0.2, 1.4), 1), None
    if action in (_Action.TALKING, _Action.SINGING) and random_value < 0.4:
        # People fully lower their lids while they read aloud, laugh or think.
        lowered = min(rng.uniform(0.7, 1.15), 1.02) + rng.uniform(-0.08, 0) * _sample_sine_wave(
            rng, 0.5, 3
        )
        return lowered, _ZEROS
    if action == _Action.WATCHING and random_value < 0.25:
        # The lids keep moving while a person reads far below. They are static during sleep.
        return rng.uniform(0.75, 0.92) - rng.uniform(0.15, 0.35) * _sample_sine_wave(
            rng, 1.5, 4
        ), _ZEROS
    if random_value > 0.72:  # A blink is labelled shut while the lids cover the pupil.
        phases_s = rng.uniform((0.05, 0.02, 0.1), (0.1, 0.12, 0.22))
        lids = _sample_pulse(rng, baseline, min(rng.uniform(0.82, 1.3), 1), *phases_s)
        return lids, np.interp(lids, (0.55, 0.75), (0, 1))
    return _sample_pulse(rng, baseline, rng.uniform(0.2, 0.7), 0.1, rng.uniform(0.3, 1), 0.1), None


def _sample_jaw_motion(rng: Rng, action: _Action) -> np.ndarray:
    if action == _Action.YAWNING:
        phases_s = rng.uniform((0.4, 1.5, 0.3), (0.9, 2.5, 0.6))
        return _sample_pulse(rng, 0, 0.17 + 0.43 * rng.random() ** 1.5, *phases_s)
    if action == _Action.SINGING:
        return rng.uniform(0, 0.12) + rng.uniform(0.12, 0.3) * _sample_sine_wave(rng, 1.5, 4)
    if action == _Action.TALKING:
        return rng.uniform(0.05, 0.2) * _sample_sine_wave(rng, 1.8, 5.5)
    # A slack jaw hangs open, and may sink or rise slowly.
    return (
        (rng.uniform(0, 0.12) + _FRAME_TIMES_S * rng.normal(0, 0.04)).clip(0)
        if rng.random() < 0.25
        else _ZEROS
    )


def _sample_angle_drift(rng: Rng, stddev_deg: float, speed_deg_s: float) -> np.ndarray:
    angles = rng.normal(0, stddev_deg) + (_FRAME_TIMES_S - 0.2) * rng.normal(0, speed_deg_s)
    return np.clip(angles, -30, 28)  # the limits of the depth-map warp


def _sample_head_motion(rng: Rng, action: _Action, pool: str) -> tuple[np.ndarray, np.ndarray]:
    """Return pitch and yaw. A sleeping person's head sways, but never turns quickly."""
    motion_scale = rng.exponential(1) if rng.random() < 0.8 else 0
    turn_deg_s = 0 if action == _Action.SLEEPING else sample_uniform_or_zero(rng, 0.3, 30, 80)
    pitch = _sample_angle_drift(rng, 10, 10 * motion_scale) + motion_scale * rng.uniform(
        0, 2
    ) * _sample_sine_wave(rng, 2, 9)
    if rng.random() < (0.6 if pool == "bowed" else 0.15 if action == _Action.SLEEPING else 0):
        pitch = _sample_pulse(rng, 0, rng.uniform(-32, -18), rng.uniform(0.2, 0.8), 1, 0.25)
    return pitch, _sample_angle_drift(rng, 8, 6 * motion_scale + turn_deg_s)


def render_clip(
    rng: Rng, subject: Subject, category: ClipCategory, step: int = 1, zoom: float = 0.0
) -> LabelledFrames:
    """Render every `step`th frame of a clip. `zoom` is the logarithm of the crop's enlargement."""
    action = _sample_action(rng, subject, category)
    lids, shut_labels = (
        _sample_lid_motion(rng, action) if category.animates_lids else (_ZEROS, None)
    )
    if category.pool in ("shut", "lowered lids"):
        shut_labels = np.full(
            CLIP_FRAME_COUNT, float(action in (_Action.SLEEPING, _Action.YAWNING))
        )
    jaw, (pitch, yaw) = (
        _sample_jaw_motion(rng, action),
        _sample_head_motion(rng, action, category.pool),
    )
    squint, bias, jitter = (
        rng.random() ** 3,
        sample_tracker_error(rng, 0.6),
        sample_uniform_or_zero(rng, 0.8, 0, 0.4),
    )
    frames, offset = [], np.add(bias, (0, 0, zoom, 0))
    for closure, gap, pitch_deg, yaw_deg in np.column_stack([lids, jaw, pitch, yaw])[
        ::step
    ].tolist():
        box_error = tuple((offset + sample_tracker_error(rng, jitter)).tolist())
        frames.append(
            subject.render_frame(Pose(closure, squint, gap, pitch_deg, yaw_deg, box_error))
        )
    clip = LabelledFrames.stack(frames)
    if shut_labels is not None and not subject.face.are_eyes_hidden:
        clip.labels[:, _EYES_SHUT_COLUMN] = shut_labels[::step]
    # Motion distinguishes a small, slow yawn from loud speech or singing.
    if action in (_Action.TALKING, _Action.SINGING):
        clip.labels[:, _YAWNING_COLUMN] = 0
    elif action == _Action.YAWNING and (
        subject.face.hand_at_mouth or not subject.face.is_mouth_covered
    ):
        yawn_labels = [compute_ramp(gap, 0.11, 0.18) for gap in jaw[::step]]
        clip.labels[:, _YAWNING_COLUMN] = np.maximum(clip.labels[:, _YAWNING_COLUMN], yawn_labels)
    return clip


def sample_subjects(
    synthesizer: Synthesizer, rng: Rng, count: int
) -> Iterator[tuple[Subject, ClipCategory]]:
    """Yield `count` subjects, each with its clip category."""
    weights = np.array(
        [
            category.weight if len(synthesizer.pools[category.pool]) else 0
            for category in _CATEGORIES
        ]
    )
    for category in (
        _CATEGORIES[i] for i in rng.choice(len(_CATEGORIES), count, p=weights / weights.sum())
    ):
        hand_at_mouth = (
            category.animates_lids
            and category.appearance != Appearance.CLEAN
            and rng.random() < _HAND_AT_MOUTH_PROBABILITY
        )
        yield (
            synthesizer.create_subject(
                rng, category.pool, category.eye_source_pool, category.appearance, hand_at_mouth
            ),
            category,
        )


def generate_clips(synthesizer: Synthesizer, rng: Rng, count: int) -> LabelledFrames:
    """Return `count` clips of `CLIP_FRAME_COUNT` frames."""
    return LabelledFrames.stack(
        render_clip(rng, *sample) for sample in sample_subjects(synthesizer, rng, count)
    )


def augment_clip_with_road(
    clip: LabelledFrames, rng: Rng, step: int = 1
) -> tuple[np.ndarray, np.ndarray]:
    """Return the crops under one `RoadAugmentation`, and the readability of the eyes in each."""
    times = _FRAME_TIMES_S[::step]
    road = RoadAugmentation(rng, clip.eye_positions[len(times) // 2])
    shake_px = sample_uniform_or_zero(rng, 0.5, 0, _MAX_SHAKE_PX) * rng.uniform(
        (0, 0.5), 1
    )  # mostly up and down
    shifts = shake_px * np.sin(times[:, None] * rng.uniform(15, 90, 2) + rng.uniform(0, 7, 2))
    images, readability = [], []
    for image, eye_positions, t, shift in zip(
        clip.images, clip.eye_positions, times, shifts, strict=True
    ):
        shifted = cv2.getRectSubPix(image, (CROP_PX, CROP_PX), ((CROP_PX - 1) / 2 - shift).tolist())
        augmented, frame_readability = road.augment_crop(
            shifted, eye_positions + shift, float(t - _FRAME_TIMES_S[-4])
        )
        images.append(augmented)
        readability.append(1 if np.isnan(eye_positions).all() else frame_readability)
    return np.stack(images), np.array(readability)
