"""Runs the face detector on square views of an image."""

import itertools
import math
from collections.abc import Iterable
from dataclasses import replace

import cv2
import numpy as np

from drowsyd.core.box import Box
from drowsyd.perception.onnx_session import OnnxSession
from drowsyd.perception.tracking.crop import crop_image, normalize_pixels

_MIN_SCORE = 0.4  # low, because the tracker verifies each candidate before it tracks it
_MAX_FACE_COUNT = 4  # a driver and three passengers
# Another orientation must reach this score, and exceed the current orientation's by this margin.
_MIN_ROTATED_SCORE, _MIN_ROTATED_MARGIN = 0.75, 0.08
_UPRIGHT_SCORE = 0.82  # a face that is rotated by 90 or 180 degrees rarely exceeds this score
ORIENTATIONS = (0.0, math.pi / 2, -math.pi / 2, math.pi)
Bounds = tuple[float, float, float, float]  # left, top, right and bottom, in pixels


def get_full_view(bounds: Bounds, roll: float = 0.0) -> Box:
    left, top, right, bottom = bounds
    return Box((left + right) / 2, (top + bottom) / 2, max(right - left, bottom - top), roll)


def get_tile_views(bounds: Bounds, roll: float) -> list[Box]:
    """Return overlapping tiles, for detecting faces that are smaller than 1/6 of `bounds`."""
    left, top, right, bottom = bounds
    tile_size = get_full_view(bounds).size * 0.45

    def compute_centres(start: float, end: float) -> Iterable[float]:
        tile_count = math.ceil((end - start - tile_size) / (0.65 * tile_size)) + 1
        if tile_count <= 1:
            return [(start + end) / 2]
        return np.linspace(start + tile_size / 2, end - tile_size / 2, tile_count).tolist()

    centres = itertools.product(compute_centres(left, right), compute_centres(top, bottom))
    return [Box(x, y, tile_size, roll) for x, y in centres]


def _run_detector(detector: OnnxSession, image: np.ndarray, view: Box) -> np.ndarray:
    """Return one row for each anchor: score, x, y, size (as fractions of `view`) and roll."""
    crop = crop_image(image, view, detector.input_shape[1] or 0, cv2.BORDER_CONSTANT)
    return detector.run(normalize_pixels(crop)[None, ..., None], ["faces"])[0][0]


def score_face_crop(detector: OnnxSession, image: np.ndarray, face: Box) -> float:
    """Return the detector's score for `face`, cropped at the scale where it is most accurate."""
    rows = _run_detector(detector, image, replace(face, size=2.5 * face.size))
    return float(rows[np.hypot(rows[:, 1] - 0.5, rows[:, 2] - 0.5) < 0.15, 0].max(initial=0))


def estimate_orientation(
    detector: OnnxSession, image: np.ndarray, face: Box, current_orientation: float
) -> float:
    """Return the element of ORIENTATIONS at which `face` is upright, with hysteresis."""

    def score_orientation(orientation: float) -> float:
        return score_face_crop(detector, image, replace(face, roll=orientation))

    if (current_score := score_orientation(current_orientation)) > _UPRIGHT_SCORE:
        return current_orientation
    best_score, best_orientation = max(
        (score_orientation(orientation), orientation)
        for orientation in ORIENTATIONS
        if orientation != current_orientation
    )
    min_score = max(_MIN_ROTATED_SCORE, current_score + _MIN_ROTATED_MARGIN)
    return best_orientation if best_score > min_score else current_orientation


def detect_faces(detector: OnnxSession, image: np.ndarray, view: Box) -> dict[Box, float]:
    """Return the faces in `view` with their scores, in descending order of score."""
    rows = _run_detector(detector, image, view)
    rows = rows[(rows[:, 0] > _MIN_SCORE) & (rows[:, 3] > 0)]
    faces: dict[Box, float] = {}
    for score, x, y, size, roll in sorted(rows.tolist(), reverse=True):
        face = view.apply_offset((x - 0.5, y - 0.5, math.log(size), roll))
        if len(faces) < _MAX_FACE_COUNT and not any(face.is_near(other) for other in faces):
            faces[face] = score
    return faces
