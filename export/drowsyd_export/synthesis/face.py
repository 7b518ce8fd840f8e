"""Animates one aligned face, with random illumination and occluders.

The probabilities and ranges are deliberately wider than in real footage. They were chosen by
inspecting contact sheets.
"""

import enum
import math
from dataclasses import dataclass

import cv2
import numpy as np

from drowsyd.core.box import Box
from drowsyd.perception.tracking.crop import normalize_pixels
from drowsyd_export.datasets import mesh
from drowsyd_export.datasets.aligned_faces import (
    CANVAS_FACE_BOX,
    CANVAS_PX,
    DEPTH_MAP_SIZE,
    AlignedFace,
)
from drowsyd_export.datasets.eye_labels import EyeState
from drowsyd_export.synthesis import occluders
from drowsyd_export.synthesis.camera import CameraSimulator
from drowsyd_export.synthesis.drawing import Rng, compute_ramp, sample_image
from drowsyd_export.synthesis.eyes import EyeRenderer, sample_glint
from drowsyd_export.synthesis.mouth import MouthRenderer

CROP_PX = 128
_GRID_SIZE = 32  # Head rotation is computed on a coarse grid and interpolated.
_GRID_COORDINATES = np.dstack(
    [*np.indices((_GRID_SIZE, _GRID_SIZE))[::-1], np.ones((_GRID_SIZE, _GRID_SIZE))]
)
# Between the eyes.
_ROTATION_CENTRE = Box(
    CANVAS_FACE_BOX.x,
    CANVAS_FACE_BOX.y - mesh.EYES_ABOVE_CENTRE * CANVAS_FACE_BOX.size,
    CANVAS_FACE_BOX.size,
)
_HAND_TARGETS = (
    *(mesh.LOWER_LIP_MIDDLE, mesh.LOWER_LIP_MIDDLE, mesh.CHIN, mesh.NOSE_BRIDGE),
    *(*mesh.FACE_SIDES, *mesh.CHEEK_MIDDLES),
)


class Appearance(enum.Enum):
    CLEAN = enum.auto()  # daylight, a good camera and no occluders
    DAY = enum.auto()
    INFRARED = enum.auto()
    TINTED = enum.auto()  # infrared, through tinted lenses


@dataclass(frozen=True)
class Pose:
    """Changes relative to the photo. `box_error` is the tracker's error, as a box offset."""

    lid_closure: float = 0.0
    squint: float = 0.0
    jaw_opening: float = 0.0
    pitch: float = 0.0
    yaw: float = 0.0
    box_error: tuple[float, ...] = (0.0, 0.0, 0.0, 0.0)


@dataclass(frozen=True)
class EyeSourceImage:
    """A photo whose eyes are blended in, so that not every closure is a warp.

    Open eyes are blended in too. Otherwise the network would learn to detect the seam.
    """

    aligned_face: AlignedFace
    is_shut: bool


class AnimatedFace:
    def __init__(
        self,
        rng: Rng,
        aligned_face: AlignedFace,
        eye_state: EyeState,
        background: np.ndarray,
        eye_source: EyeSourceImage | None,
        appearance: Appearance,
        hand_at_mouth: bool = False,
    ) -> None:
        self.aligned_face, self.eye_source = aligned_face, eye_source
        self.is_infrared = is_infrared = appearance in (Appearance.INFRARED, Appearance.TINTED)
        image = normalize_pixels(aligned_face.red if is_infrared else aligned_face.luma)
        if is_infrared:  # In infrared, all skin is pale and smooth.
            image = cv2.pow(
                cv2.addWeighted(image, 0.6, cv2.blur(image, (3, 3)), 0.4, 0.01), rng.uniform(0.5, 1)
            )
        skin_level = float(image[85:140:2, 75:140:2].mean())
        self.base_image = self._replace_background(rng, image, background * skin_level, is_infrared)
        seed = int(rng.integers(2**31))
        self.eyes = [
            EyeRenderer(self.base_image, aligned_face.points, side, seed)
            for side in (0, 1)
            if eye_state != EyeState.HIDDEN
        ]
        # The far eye of a turned head is behind the nose.
        if abs(aligned_face.yaw) > 48 and self.eyes:
            del self.eyes[1 - mesh.get_near_side(aligned_face.points)]
        # Most people in photos look at the lens, so some have their irises moved.
        self.iris_shift = 0.0
        if (
            eye_state == EyeState.OPEN
            and not eye_source
            and abs(aligned_face.yaw) < 35
            and rng.random() < 0.45
        ):
            self.iris_shift = rng.uniform(-0.2, 0.2)
            for eye in self.eyes:
                eye.shift_iris(self.iris_shift)
        for eye in self.eyes if is_infrared else ():
            eye.convert_to_infrared(seed, eye_state == EyeState.OPEN)
        self.contrast_loss = rng.uniform(0, 0.7) if is_infrared or rng.random() < 0.1 else 0
        # In infrared, the line between shut lids has little contrast.
        self.shut_contrast_loss, self.was_shut = (
            rng.uniform(0, 0.65) if is_infrared else 0,
            eye_state == EyeState.SHUT,
        )
        self.shadow = rng.uniform(0.2, 0.7) if not is_infrared and rng.random() < 0.2 else 0
        has_glint = eye_state in (EyeState.OPEN, EyeState.NARROW) and rng.random() < (
            0.55 if is_infrared else 0.1
        )
        self.glint = sample_glint(rng) if has_glint else None
        # Lids with make-up or oily skin.
        self.lid_brightness = (
            rng.uniform(-0.6, 0.9) if not is_infrared and rng.random() < 0.3 else 0
        )
        self.mouth = MouthRenderer(aligned_face.points, seed)
        self.are_eyes_hidden, self.is_mouth_covered = eye_state == EyeState.HIDDEN, False
        self.hand_at_mouth = hand_at_mouth
        self.covered_sides: list[int] = []
        self.appearance, self.overlays, degradation = appearance, [], 0.1
        if appearance != Appearance.CLEAN:
            self.overlays = self._draw_overlays(
                rng, skin_level, appearance == Appearance.TINTED, hand_at_mouth
            )
            degradation = rng.choice([0.15, 0.5, 1.0], p=[0.5, 0.33, 0.17])
        self.camera = CameraSimulator(rng, CROP_PX, degradation)
        self.aspect_ratio = math.exp(rng.normal(0, 0.07))
        # The edge of the image may cut off one side of the face.
        self.sampling_bounds = np.array(
            [(-CANVAS_PX, -CANVAS_PX), (2 * CANVAS_PX, 2 * CANVAS_PX)], "f4"
        )
        if rng.random() < 0.1 and abs(aligned_face.yaw) < 30 and not self.overlays:
            side = int(rng.integers(2))
            self.sampling_bounds[side, 0] = aligned_face.points[mesh.NOSE_BRIDGE, 0] + (
                2 * side - 1
            ) * rng.uniform(-4, 45)

    def _replace_background(
        self, rng: Rng, image: np.ndarray, background: np.ndarray, is_infrared: bool
    ) -> np.ndarray:
        if not is_infrared and rng.random() < 0.35:
            return image
        outline_distance = cv2.resize(self.aligned_face.outline_distance, (CANVAS_PX, CANVAS_PX))
        background_mask = np.clip(
            (outline_distance - rng.uniform(0, 16)) / rng.uniform(3, 20), 0, 1
        )
        # An infrared lamp lights the face and little behind it.
        background = cv2.resize(background, (CANVAS_PX, CANVAS_PX)) * rng.uniform(
            0, 0.6 if is_infrared else 3.5
        )
        return image + (background - image) * background_mask

    def _draw_overlays(
        self, rng: Rng, skin_level: float, is_tinted: bool, hand_at_mouth: bool
    ) -> list[occluders.Overlay]:
        overlays, points = [], self.aligned_face.points
        if rng.random() < 0.2:
            overlays.append(occluders.draw_fringe(rng, self.aligned_face, skin_level))
        if (
            not self.are_eyes_hidden
            and abs(self.aligned_face.yaw) < 60
            and (is_tinted or rng.random() < 0.34)
        ):
            probabilities = [0, 1, 0] if is_tinted else [0.5, 0.33, 0.17]
            transmittance = rng.choice(
                [rng.uniform(0.8, 1), rng.uniform(0.3, 0.75), 0], p=probabilities
            )
            overlays.append(
                occluders.draw_glasses(rng, self.aligned_face, float(transmittance), skin_level)
            )
            self.are_eyes_hidden = transmittance == 0
        if hand_at_mouth:
            overlays.append(
                occluders.draw_covering_hand(rng, points[mesh.LOWER_LIP_MIDDLE, :2], skin_level)
            )
            self.is_mouth_covered = True
        elif rng.random() < 0.05:
            overlays.append(occluders.draw_face_mask(rng, self.aligned_face, skin_level))
            self.is_mouth_covered = True
        elif rng.random() < 0.1:
            target = points[rng.choice(_HAND_TARGETS), :2] + rng.normal(0, 12, 2)
            overlays.append(occluders.draw_hand_or_object(rng, target, skin_level))
            x, y = (
                points[[*mesh.IRISES, mesh.LOWER_LIP_MIDDLE], :2]
                .astype(int)
                .clip(0, CANVAS_PX - 1)
                .T
            )
            left, right, mouth = overlays[-1].gain[y, x] < 0.5
            is_turned = abs(self.aligned_face.yaw) > 30  # then the other eye is hard to see too
            self.are_eyes_hidden |= bool(left or right if is_turned else left and right)
            self.is_mouth_covered = bool(mouth)
            self.covered_sides = [side for side in (0, 1) if (left, right)[side]]
        return overlays

    def _render_canvas(self, pose: Pose) -> np.ndarray:
        image, lid_contact = self.base_image.copy(), compute_ramp(pose.lid_closure, 0.8, 0.95)
        for eye in self.eyes:
            eye.render_lids(image, pose.lid_closure, pose.squint, self.glint)
            if self.eye_source and (opacity := lid_contact if self.eye_source.is_shut else 1):
                eye.blend_source_eye(
                    image,
                    self.eye_source.aligned_face.red,
                    self.eye_source.aligned_face.points,
                    opacity,
                )
            if self.lid_brightness:
                eye.scale_lid_brightness(image, pose.lid_closure, self.lid_brightness)
            shut_contrast_loss = self.shut_contrast_loss * (1 if self.was_shut else lid_contact)
            if contrast_loss := max(
                self.contrast_loss, shut_contrast_loss + self.contrast_loss / 3
            ):
                eye.reduce_contrast(image, contrast_loss)
            if self.shadow:
                eye.add_socket_shadow(image, self.shadow)
        if pose.jaw_opening > 0.01:
            self.mouth.render_opening(image, pose.jaw_opening)
        for overlay in self.overlays:
            image = overlay.apply_to(image)
        return image

    def _compute_sampling_map(self, view: Box, pose: Pose) -> np.ndarray:
        """Return the canvas position of each crop pixel, inverting the head rotation."""
        centre = np.array([_ROTATION_CENTRE.x, _ROTATION_CENTRE.y], "f4")
        projected = (_GRID_COORDINATES @ view.compute_crop_matrix(_GRID_SIZE).T).astype(
            "f4"
        ) - centre
        projected[..., 0] *= self.aspect_ratio
        yaw, pitch = math.radians(pose.yaw), math.radians(pose.pitch)
        parallax = np.array([-math.sin(yaw), math.sin(pitch)], "f4")
        foreshortening = np.array([math.cos(yaw), math.cos(pitch)], "f4")
        source = projected / foreshortening + centre
        for _ in range(3):
            cells = source * (DEPTH_MAP_SIZE / CANVAS_PX) - 0.5
            depth = sample_image(self.aligned_face.depth, cells)
            source += 0.7 * (
                (projected - depth[..., None] * parallax) / foreshortening + centre - source
            )
        return cv2.resize(source.clip(*self.sampling_bounds), (self.camera.size,) * 2)

    def _locate_eyes(self, sampling_map: np.ndarray) -> np.ndarray:
        """Return each eye's position in the crop, to about 2 px, or NaN if it is not visible."""
        positions, coarse = np.full((2, 2), np.nan, "f4"), sampling_map[1::3, 1::3]
        for eye in () if self.are_eyes_hidden else self.eyes:
            x, y = eye.centre
            distance = np.abs(coarse[..., 0] - x) + np.abs(coarse[..., 1] - y)
            row, column = divmod(int(distance.argmin()), len(distance))
            if distance[row, column] < 6 and eye.side not in self.covered_sides:
                positions[eye.side] = 3 * column + 1, 3 * row + 1
        return positions

    def render_frame(self, pose: Pose) -> tuple[np.ndarray, tuple[float, ...], np.ndarray]:
        """Return the crop, the offset from its box to the true box, and the eye positions."""
        view = CANVAS_FACE_BOX.apply_offset(pose.box_error)
        sampling_map = self._compute_sampling_map(view, pose)
        image = self.camera.capture_image(sample_image(self._render_canvas(pose), sampling_map))
        return image, view.compute_offset_to(CANVAS_FACE_BOX), self._locate_eyes(sampling_map)
