"""Measures the full frame, so that the policy can determine why no driver is detected."""

import math
from collections.abc import Mapping

import numpy as np

from drowsyd.core.box import Box
from drowsyd.core.frame import Frame
from drowsyd.core.observation import Observation
from drowsyd.core.timers import Cooldown
from drowsyd.perception.edges import compute_cosine_similarity, compute_edge_map

_INTERVAL_S = 1.0
_GRID_WIDTH, _GRID_HEIGHT = 40, 30  # coarse, so that noise and vibration have little effect
_SAMPLES_PER_CELL = 8  # along each axis; more samples do not change the result
_EDGE_SIGMA = 2.0  # in cells; larger structures are illumination gradients, not edges
_LEARNING_RATE = 0.05  # averages the background over about 20 s, which blurs the window views
_BODY_EXTENT = 0.9  # in face sizes: the driver occludes this far to each side and above
_MIN_AREA_FRACTION = 0.1  # a change is not reported for a mask that covers less of the frame


def _compute_scene_edges(image: np.ndarray) -> np.ndarray:
    cell_px = min(image.shape[1] // _GRID_WIDTH, image.shape[0] // _GRID_HEIGHT)
    stride = max(cell_px // _SAMPLES_PER_CELL, 1)
    samples = np.ascontiguousarray(image[::stride, ::stride])
    return compute_edge_map(samples, _GRID_WIDTH, _GRID_HEIGHT, _EDGE_SIGMA)


class SceneAnalyzer:
    """Keeps edge maps of the cab and of the driver's body in memory. It never outputs them."""

    def __init__(self, seat_fraction: tuple[float, ...]) -> None:
        self._seat_fraction, self._cooldown = seat_fraction, Cooldown(_INTERVAL_S)
        # For each change signal: the reference edge map, and the mask of the cells to compare.
        self._references: dict[str, tuple[np.ndarray, np.ndarray]] = {}
        self._scene: Mapping[str, float] = {}
        self._had_face = False

    def analyze_frame(self, frame: Frame, observation: Observation) -> Mapping[str, float]:
        """Return the available scene signals. They are recomputed every _INTERVAL_S."""
        head = observation.head
        is_two_class = observation.signals and not head
        if frame.image is None or is_two_class:
            return {}
        if self._cooldown.try_acquire(frame.t) or bool(head) != self._had_face:
            self._had_face = bool(head)
            if head:
                self._update_references(frame.image, head.box)
                scene = self._measure_seat_offset(frame.image, head.box)
            else:
                scene = self._measure_changes(frame.image)
            self._scene = {name: round(value, 4) for name, value in scene.items()}
        return self._scene

    def _update_references(self, image: np.ndarray, face: Box) -> None:
        edges, (height, width) = _compute_scene_edges(image), image.shape[:2]
        background = self._references["scene_change"][0] if self._references else edges
        extent_px = _BODY_EXTENT * face.size
        x = (np.arange(_GRID_WIDTH) + 0.5) * width / _GRID_WIDTH
        y = (np.arange(_GRID_HEIGHT)[:, None] + 0.5) * height / _GRID_HEIGHT
        is_below_chin = y > face.y + face.size / 2
        half_width_px = np.where(is_below_chin, 2, 1) * extent_px  # shoulders are twice as wide
        is_driver = (np.abs(x - face.x) < half_width_px) & (y > face.y - extent_px)
        self._references = {
            "scene_change": (background + _LEARNING_RATE * (edges - background), ~is_driver),
            "body_change": (edges, is_driver & is_below_chin),
        }

    def _measure_seat_offset(self, image: np.ndarray, face: Box) -> dict[str, float]:
        seat_x, seat_y, seat_size = self._seat_fraction
        if not seat_size:
            return {}
        height, width = image.shape[:2]
        distance_px = math.hypot(face.x - seat_x * width, face.y - seat_y * height)
        return {"seat_offset": min(distance_px / (seat_size * width), 1000.0)}

    def _measure_changes(self, image: np.ndarray) -> dict[str, float]:
        edges = _compute_scene_edges(image)
        scene = {"detail": float(np.abs(edges).mean())}
        for name, (reference_edges, mask) in self._references.items():
            if mask.mean() >= _MIN_AREA_FRACTION:
                similarity = compute_cosine_similarity(edges[mask], reference_edges[mask])
                scene[name] = min(max(1 - similarity, 0.0), 2.0)
        return scene
