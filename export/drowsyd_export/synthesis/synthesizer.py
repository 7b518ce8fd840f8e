"""Samples aligned faces from named pools, and creates synthetic subjects from them."""

import math
from pathlib import Path

import numpy as np

from drowsyd_export.datasets import mesh
from drowsyd_export.datasets.aligned_faces import AlignedFaceDataset
from drowsyd_export.datasets.eye_labels import (
    MIN_LAUGH_WIDTH,
    MIN_UNCOVERED_BRIGHTNESS,
    EyeState,
    label_eyes,
)
from drowsyd_export.synthesis.backgrounds import BackgroundGenerator
from drowsyd_export.synthesis.drawing import Rng
from drowsyd_export.synthesis.face import CROP_PX, AnimatedFace, Appearance, EyeSourceImage
from drowsyd_export.synthesis.subject import Subject

_INFRARED_PROBABILITY = 0.38  # roughly the fraction of a shift that is driven at night
_MAX_YAW_DEG = 58  # Beyond this, the lid landmarks are too inaccurate to animate.


def _build_pool_masks(table: np.ndarray, eye_states: np.ndarray) -> dict[str, np.ndarray]:
    """Return a row mask per pool. Rare types of face have pools so that they are oversampled."""
    yaw, pitch, eye_opening, mouth_width = (
        np.abs(table["yaw"]),
        table["pitch"],
        table["eye"],
        table["smile"],
    )
    is_open, is_narrow, is_shut = (
        eye_states == state for state in (EyeState.OPEN, EyeState.NARROW, EyeState.SHUT)
    )
    is_clear = (eye_states != EyeState.HIDDEN) & (table["shade"] > MIN_UNCOVERED_BRIGHTNESS)
    return {
        "any": np.ones(len(table), bool),
        "open": is_open & (yaw < _MAX_YAW_DEG),
        "frontal": is_open & (yaw < 30),
        "turned": is_open & (yaw > 22) & (yaw < _MAX_YAW_DEG),
        "profile": is_open & (yaw > 44),
        "raised": is_open & (pitch > 16) & (yaw < 50),
        "dipped": is_open & (pitch < -12) & (yaw < 50),
        "raised narrow": (is_open | is_narrow) & (pitch > 10) & (eye_opening < 0.24),
        "narrow": is_narrow,
        "glancing down": is_narrow & (mouth_width < 0.62),
        "heavy lids": (eye_opening < 0.19)
        & is_clear
        & (mouth_width < MIN_LAUGH_WIDTH)
        & ~is_shut
        & (yaw < 55),
        "unsure": eye_states == EyeState.UNSURE,
        "looking aside": (yaw > 50) & (is_open | is_narrow | (eye_states == EyeState.UNSURE)),
        "shut": is_shut,
        "lowered lids": eye_states == EyeState.LOWERED,
        "hidden": eye_states == EyeState.HIDDEN,
        "posed": (table["set"] != "fairface") | (yaw > 45),
        "bowed": pitch < -24,
        "open mouth": table["mouth"] > 0.22,
        "open donor": is_open | is_narrow,
        "shut donor": is_shut,
        "lowered donor": is_shut | (eye_states == EyeState.LOWERED),
    }


class Synthesizer:
    def __init__(self, work_directory: Path, held_out: bool = False) -> None:
        self.aligned_faces = AlignedFaceDataset(work_directory / "portraits")
        self.backgrounds = BackgroundGenerator(self.aligned_faces, work_directory / "photos.zip")
        table = self.aligned_faces.table
        self.eye_states = label_eyes(table)
        self._head_angles = np.column_stack([table["yaw"], table["pitch"]])
        pools, in_split = _build_pool_masks(table, self.eye_states), table["held_out"] == held_out
        self.pools = {name: np.flatnonzero(pool & in_split) for name, pool in pools.items()}
        if held_out:  # Held-out faces have no shut-eye labels, so training faces are the sources.
            self.pools |= {name: np.flatnonzero(pools[name]) for name in pools if "donor" in name}

    def sample_index(self, rng: Rng, pool: str) -> int:
        return int(self.pools[pool][rng.integers(len(self.pools[pool]))])

    def create_subject(
        self,
        rng: Rng,
        pool: str,
        eye_source_pool: str | None = None,
        appearance: Appearance | None = None,
        hand_at_mouth: bool = False,
    ) -> Subject:
        appearance = appearance or (
            Appearance.INFRARED if rng.random() < _INFRARED_PROBABILITY else Appearance.DAY
        )
        # Lashes are faint in infrared, so lowered lids are a valid source only in daylight.
        if appearance == Appearance.DAY and eye_source_pool == "shut donor":
            eye_source_pool = "lowered donor"
        index = self.sample_index(rng, pool)
        row, eye_state, eye_source = (
            self.aligned_faces.table[index],
            EyeState(self.eye_states[index]),
            None,
        )
        if eye_source_pool:
            # Choose the candidate with the most similar head pose.
            candidates = rng.choice(
                self.pools[eye_source_pool], 4 + int(np.abs(self._head_angles[index]).sum())
            )
            angle_distances = np.abs(self._head_angles[candidates] - self._head_angles[index]) @ (
                1,
                0.7,
            )
            source_face = self.aligned_faces[candidates[angle_distances.argmin()]]
            eye_source = EyeSourceImage(source_face, eye_source_pool != "open donor")
        face = AnimatedFace(
            rng,
            self.aligned_faces[index],
            eye_state,
            self.backgrounds.generate_background(rng, CROP_PX // 2),
            eye_source,
            appearance,
            hand_at_mouth,
        )
        eye_opening, gaze = float(row["eye"]), mesh.estimate_gaze(row["points"])
        if eye_source and not eye_source.is_shut:
            eye_opening, gaze = math.nan, (math.nan, math.nan)
        # The teacher never measures an opening of 0.
        elif eye_state in (
            EyeState.SHUT,
            EyeState.LOWERED,
        ):
            eye_opening = 0.0 if eye_state == EyeState.SHUT else eye_opening / 2
        return Subject(
            index, face, eye_state, eye_opening, float(row["mouth"]), float(row["smile"]), gaze
        )

    def create_driver(self, rng: Rng) -> Subject:
        """Return a subject who faces the road, with visible eyes and mouth."""
        while True:
            subject = self.create_subject(rng, "open")
            face, aligned_face = subject.face, subject.face.aligned_face
            is_neutral = (
                abs(aligned_face.yaw) < 40
                and abs(aligned_face.pitch) < 20
                and subject.mouth_opening < 0.1
            )
            if is_neutral and not (face.are_eyes_hidden or face.is_mouth_covered):
                return subject
