"""One synthetic person: an animated face, and its labels in each pose."""

import math
from dataclasses import dataclass

import numpy as np

from drowsyd_export.datasets import mesh
from drowsyd_export.datasets.eye_labels import EyeState
from drowsyd_export.synthesis.drawing import compute_ramp
from drowsyd_export.synthesis.face import AnimatedFace, Appearance, Pose
from drowsyd_export.synthesis.labels import ANGLE_SCALE_DEG, OPENING_SCALE, LabelledFrames

# Each pair is a ramp: the label is 0 at the first value and 1 at the second.
_SHUT_RAMP = (0.7, 0.92)  # Lid closure. The pupil is covered from about the first value.
_YAWN_RAMP = (0.19, 0.31)  # Lip gap. Speech rarely exceeds the first value.
_HEAD_DOWN_RAMP_DEG = (22, 34)  # a look at the dashboard stays above the first
# Pitch. From above, open and shut eyes are similar, and then the brows hide them.
_VISIBILITY_RAMP_DEG = (
    -46,
    -34,
)
# One frame cannot distinguish shut eyes from eyes that are lowered until the iris is hidden.
_LOWERED_SHUT_LABEL = 0.6
# Ambiguous eyes in a photo are mostly a squint, a downward glance or a profile. They cause the
# false alarms, so they get a low label instead of being masked out of the loss.
_UNSURE_SHUT_LABEL = 0.15
# In daylight, lids warped to this fraction of the eye's width resemble real shut lids.
_MAX_SLIT_OPENING, _SLIT_SHUT_LABEL = 0.11, 0.15
# Lids that are warped to a slit then get the gaze of real lowered lids.
_GAZE_PER_CLOSURE_DEG = 36.0
_MAX_GAZE_HEAD_YAW_DEG = 35  # Beyond this, the teacher's iris landmarks are unreliable.
_MIN_GAZE_PITCH_DEG = -45.0  # the anatomical limit
# With a larger offset, the eyes are outside the encoder's full-resolution band.
_MAX_BOX_OFFSET = 0.16
_BROAD_SMILE_WIDTH = 0.65  # relative to the distance between the outer eye corners


@dataclass(frozen=True)
class Subject:
    """The openings, `mouth_width` and `gaze_deg` are measured on the photo by `mesh`."""

    index: int  # of the aligned face
    face: AnimatedFace
    eye_state: EyeState
    eye_opening: float
    mouth_opening: float
    mouth_width: float
    gaze_deg: tuple[float, float]

    def _label_eyes(self, pose: Pose, pitch: float) -> tuple[float, float, float]:
        """Return the labels `eyes_shut`, `eyes_visible` and the eye opening."""
        if self.face.are_eyes_hidden:
            return 0.0, 0.0, math.nan
        opening = self.eye_opening * (1 - pose.lid_closure)
        shut = (
            1.0 if self.eye_state == EyeState.SHUT else compute_ramp(pose.lid_closure, *_SHUT_RAMP)
        )
        visible = 1.0
        if self.eye_state == EyeState.LOWERED:
            shut = max(shut, _LOWERED_SHUT_LABEL)
        if pose.lid_closure > 0.4 and opening < _MAX_SLIT_OPENING and not self.face.is_infrared:
            shut = max(shut, _SLIT_SHUT_LABEL)
        if self.eye_state in (EyeState.UNSURE, EyeState.UNKNOWN) and shut < 1:
            shut = max(shut, _UNSURE_SHUT_LABEL) if self.eye_state == EyeState.UNSURE else math.nan
            visible = math.nan
        if pitch < _VISIBILITY_RAMP_DEG[1]:
            shut = shut if shut > _UNSURE_SHUT_LABEL else math.nan
            visible = compute_ramp(pitch, *_VISIBILITY_RAMP_DEG)
        return shut, visible, opening

    def _label_mouth(self, pose: Pose) -> tuple[float, float]:
        """Return the labels `yawning` and the mouth opening."""
        opening = self.mouth_opening + pose.jaw_opening
        # A laugh has the lip gap of a small yawn, but a wider mouth.
        yawning = compute_ramp(
            opening - 0.7 * max(self.mouth_width - _BROAD_SMILE_WIDTH, 0), *_YAWN_RAMP
        )
        if self.face.hand_at_mouth:  # the eyes and the jaw still show a yawn
            return yawning, math.nan
        return (0.0, math.nan) if self.face.is_mouth_covered else (yawning, opening)

    def _label_gaze(self, pose: Pose) -> np.ndarray:
        """Return the gaze labels. Lid closure without a squint implies a downward gaze."""
        pitch, yaw = self.gaze_deg
        if (
            self.face.appearance == Appearance.TINTED
            or abs(self.face.aligned_face.yaw) > _MAX_GAZE_HEAD_YAW_DEG
        ):
            yaw = math.nan
        pitch -= _GAZE_PER_CLOSURE_DEG * pose.lid_closure * (1 - pose.squint)
        yaw += math.degrees(self.face.iris_shift / mesh.IRIS_ORBIT_RADIUS)
        return np.array([np.maximum(pitch, _MIN_GAZE_PITCH_DEG), yaw]) / ANGLE_SCALE_DEG

    def render_frame(self, pose: Pose) -> LabelledFrames:
        image, offset, eye_positions = self.face.render_frame(pose)
        pitch, yaw = (
            self.face.aligned_face.pitch + pose.pitch,
            self.face.aligned_face.yaw + pose.yaw,
        )
        shut, visible, eye_opening = self._label_eyes(pose, pitch)
        has_gaze = not (self.face.are_eyes_hidden or shut > _LOWERED_SHUT_LABEL)
        if max(map(abs, offset[:2])) > _MAX_BOX_OFFSET:
            shut = visible = eye_opening = math.nan
        yawning, mouth_opening = self._label_mouth(pose)
        label = [
            *(1, *offset, pitch / ANGLE_SCALE_DEG, yaw / ANGLE_SCALE_DEG),
            *(shut, yawning, compute_ramp(-pitch, *_HEAD_DOWN_RAMP_DEG), visible),
            *(eye_opening * OPENING_SCALE, mouth_opening * OPENING_SCALE),
            *(self._label_gaze(pose) if has_gaze else (math.nan, math.nan)),
        ]
        return LabelledFrames(image, np.array(label, "f4"), eye_positions)
