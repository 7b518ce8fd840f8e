"""Occluders of the face: glasses, hair, masks, hands and held objects."""

from dataclasses import dataclass

import cv2
import numpy as np

from drowsyd_export.datasets import mesh
from drowsyd_export.datasets.aligned_faces import CANVAS_PX, AlignedFace
from drowsyd_export.synthesis.drawing import (
    Rng,
    blur_mask,
    compute_gaussian,
    draw_polyline,
    generate_smooth_noise,
    select_region,
)


@dataclass(frozen=True)
class Overlay:
    """Transforms an image to `image * gain + bias`."""

    gain: np.ndarray
    bias: np.ndarray

    def apply_to(self, image: np.ndarray) -> np.ndarray:
        return cv2.add(cv2.multiply(image, self.gain), self.bias)


def _create_mask() -> np.ndarray:
    return np.zeros((CANVAS_PX, CANVAS_PX), np.uint8)


def _create_opaque_overlay(mask: np.ndarray, brightness: np.ndarray | float) -> Overlay:
    return Overlay(1 - mask, mask * brightness)


def draw_glasses(
    rng: Rng, aligned_face: AlignedFace, transmittance: float, skin_level: float
) -> Overlay:
    """Draw lenses with the given `transmittance`, and their frames, reflections and glints."""
    points = aligned_face.points
    eyes = (points[mesh.OUTER_CORNERS, :2] + points[mesh.INNER_CORNERS, :2]) / 2
    eye_distance = max(float(np.linalg.norm(eyes[1] - eyes[0])), 16.0)
    half_size = np.array(
        [eye_distance * rng.uniform(0.37, 0.46), rng.uniform(10, 22 if transmittance > 0.1 else 26)]
    )
    half_size[1] += 4 if transmittance < 0.1 else 0  # sunglasses are larger
    # Lenses are in front of the eyes, so parallax shifts them in the direction of the nose.
    shift = (points[mesh.NOSE_BRIDGE, :2] - eyes.mean(0)) * (rng.uniform(0.3, 1.1), 0) + (
        0,
        rng.normal(2, 2.5) if rng.random() < 0.8 else rng.normal(4, 6),
    )
    angle = np.linspace(0, 2 * np.pi, 24, endpoint=False)
    circle = np.column_stack([np.cos(angle), np.sin(angle)])
    outline = np.sign(circle) * np.abs(circle) ** rng.uniform(0.4, 1) * half_size
    lens, frame = _create_mask(), _create_mask()
    width, style = int(rng.choice([1, 1, 2, 2, 3, 4])), rng.random()
    for eye, outward, ear in zip(eyes + shift, (-1, 1), mesh.TEMPLES, strict=True):
        draw_polyline(lens, eye + outline, 0)
        if style < 0.9:
            draw_polyline(frame, (eye + outline)[0 if style < 0.65 else 12 :], width, style < 0.65)
        hinge = eye + half_size * (outward, -0.4)
        if (points[ear, 0] - hinge[0]) * outward > 0:
            draw_polyline(frame, np.array([hinge, points[ear, :2] - (0, 4)]), width + 1)
    draw_polyline(frame, eyes + shift + half_size * [(0.95, -0.35), (-0.95, -0.35)], width)
    glass, rim = blur_mask(lens), blur_mask(frame, 1)
    slope = np.linspace(-1, 1, CANVAS_PX, dtype="f4")[:, None] * rng.uniform(0, 1.5)
    lens_gain = np.clip(transmittance * (1.2 * rng.uniform(0, 0.3) + 1 + slope), 0, 1)
    haze = np.maximum(
        generate_smooth_noise(rng, int(rng.integers(6, 22)), CANVAS_PX) * rng.uniform(0, 0.7) + 0.6,
        0,
    )
    reflection = (
        rng.uniform(0, 0.3) * transmittance
        if transmittance > 0.1
        else rng.uniform(0.02, 0.6) * rng.random()
    )
    brightness = skin_level * (
        rng.uniform(0.02, 0.4) if rng.random() < 0.75 else rng.uniform(0.7, 1.8)
    )
    bias = glass * haze * float(reflection * skin_level) * (1 - rim) + rim * float(brightness)
    # Some glints cover the eye, whether it is open or shut.
    for _ in range(rng.choice([0, 1, 2, 3, 4, 6, 9])):
        edge = outline[rng.integers(len(outline))] * (1 if rng.random() < 0.3 else rng.random())
        centre, radius = eyes[rng.integers(2)] + shift + edge, 0.9 + rng.exponential(1.1)
        area, x, y = select_region(bias, centre, 3 * radius, 3 * radius, 3 * radius)
        bias[area] += compute_gaussian(x, y, centre, radius) * rng.uniform(0.3, 1.6)
    return Overlay(((1 - glass * (1 - lens_gain)) * (1 - rim)).astype("f4"), bias.astype("f4"))


def draw_fringe(rng: Rng, aligned_face: AlignedFace, skin_level: float) -> Overlay:
    """Draw hair or the peak of a cap, down to about the brows."""
    strands = generate_smooth_noise(rng, int(rng.integers(6, 60)), CANVAS_PX, row_count=3)
    edge = (
        aligned_face.points[mesh.LID_TOPS, 1].min()
        - rng.uniform(8, 30)
        + strands * rng.uniform(0, 6)
    )
    rows = np.arange(CANVAS_PX, dtype="f4")[:, None]
    mask = np.clip((edge - rows) / rng.uniform(2, 10), 0, 1).astype("f4")
    return _create_opaque_overlay(
        mask, np.maximum(1 + 0.25 * strands, 0) * float(skin_level * rng.uniform(0.03, 0.55))
    )


def draw_face_mask(rng: Rng, aligned_face: AlignedFace, skin_level: float) -> Overlay:
    """Draw a medical mask or a scarf, from the nose down."""
    points, mask = aligned_face.points[:, :2], _create_mask()
    top = points[mesh.NOSE_BRIDGE] + (0, rng.uniform(12, 30))
    outline = np.vstack([points[mesh.JAW] + rng.normal(0, 2, 2) + (0, 5), top])
    if rng.random() < 0.3:  # a scarf hangs straight down
        outline = np.array(
            [(0, top[1]), (CANVAS_PX, top[1]), (CANVAS_PX, CANVAS_PX), (0, CANVAS_PX)]
        )
        outline += [(rng.uniform(0, 45), 6), (-rng.uniform(0, 45), 6), (0, 0), (0, 0)]
    draw_polyline(mask, outline, 0)
    folds = 1 + generate_smooth_noise(
        rng, 3, CANVAS_PX, row_count=int(rng.integers(4, 40))
    ) * rng.uniform(0, 0.15)
    return _create_opaque_overlay(
        blur_mask(mask), folds * float(skin_level * rng.choice([0.1, 0.6, 1.3, 1.8]))
    )


def draw_covering_hand(rng: Rng, mouth: np.ndarray, skin_level: float) -> Overlay:
    """Draw a flat hand or a fist in front of the mouth, with shadows between the fingers."""
    angle = np.pi / 2 + rng.choice([-1, 1]) * rng.uniform(0.1, 1.5)
    arm_axis, finger_axis = (
        np.array([np.cos(angle), np.sin(angle)]),
        np.array([-np.sin(angle), np.cos(angle)]),
    )
    width, length = rng.uniform(13, 25), rng.uniform(15, 75)
    knuckles = mouth + rng.normal((0, 7), 6) + arm_axis * rng.uniform(0.2, 0.6) * length
    mask, shading = _create_mask(), _create_mask()
    parts = [(knuckles + arm_axis * 30, knuckles + arm_axis * 200, 3.7 * width)]
    for finger in (-1.5, 1.5, -0.5, 0.5):
        root = knuckles + finger_axis * finger * width
        finger_length = length * rng.uniform(0.85, 1.1) * (1.15 - 0.2 * abs(finger))
        parts.append(
            (
                root + arm_axis * 12,
                root - arm_axis * finger_length + finger_axis * finger * 2,
                width,
            )
        )
    for start, end, thickness in parts:
        draw_polyline(mask, np.array([start, end]), int(thickness) + 3)
        draw_polyline(shading, np.array([start, end]), int(thickness * 0.8))
    depth = rng.uniform(0.05, 0.75)
    illumination = (
        1
        - depth
        + depth * blur_mask(shading, 5)
        + generate_smooth_noise(rng, 9, CANVAS_PX) * rng.uniform(0.03, 0.14)
    )
    return _create_opaque_overlay(
        blur_mask(mask), illumination * float(skin_level * rng.uniform(0.75, 1.6))
    )


def draw_hand_or_object(rng: Rng, target: np.ndarray, skin_level: float) -> Overlay:
    """Draw a hand, a phone or a cup that extends from the edge of the canvas to `target`."""
    angle = rng.normal(np.pi / 2, 0.9)
    arm_axis, finger_axis = (
        np.array([np.cos(angle), np.sin(angle)]),
        np.array([-np.sin(angle), np.cos(angle)]),
    )
    mask = _create_mask()
    if rng.random() < 0.65:
        for finger in np.arange(4) - 1.5:
            tip = (
                target + finger_axis * finger * rng.uniform(13, 18) - arm_axis * rng.uniform(0, 22)
            )
            draw_polyline(
                mask,
                np.array([tip, target + finger_axis * finger * 11 + arm_axis * 55]),
                int(rng.integers(11, 15)),
            )
        draw_polyline(mask, np.array([target + arm_axis * 65, target + arm_axis * 200]), 56)
        brightness = skin_level * rng.uniform(0.7, 1.5)
    else:
        corners = np.array([(-1, -0.4), (1, -0.4), (1, 5), (-1, 5)]) * rng.uniform(12, 32)
        draw_polyline(mask, target + corners @ np.array([finger_axis, arm_axis]), 0)
        brightness = rng.uniform(0.02, 0.9)
    shading = 0.45 + 0.55 * blur_mask(mask, 9) + 0.08 * generate_smooth_noise(rng, 14, CANVAS_PX)
    return _create_opaque_overlay(blur_mask(mask), shading * float(brightness))
