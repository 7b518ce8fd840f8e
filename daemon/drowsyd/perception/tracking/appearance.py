"""Compares the appearance of faces within one trip. The descriptors exist only in memory.

This is not face recognition. It is reliable only with the same camera and similar light.
"""

from collections import deque

import numpy as np

from drowsyd.core.box import Box
from drowsyd.core.timers import Cooldown
from drowsyd.perception.edges import compute_cosine_similarity, compute_edge_map
from drowsyd.perception.tracking.crop import crop_image

_DESCRIPTOR_SIDE = 32  # coarse, so that the state of the eyes and the mouth has little effect
_EDGE_SIGMA = 4.0  # in cells; removes illumination gradients and keeps the hair and the jaw
_COMPARISON_INTERVAL_S = 0.25  # well below the 1 s in which a false face would raise an alarm
_MIN_UNCHANGED_SIMILARITY = 0.4  # consecutive views of one face are below this in 1% of cases


def compute_face_descriptor(image: np.ndarray, face: Box) -> np.ndarray:
    crop = crop_image(image, face, 2 * _DESCRIPTOR_SIDE)
    return compute_edge_map(crop, _DESCRIPTOR_SIDE, _DESCRIPTOR_SIDE, _EDGE_SIGMA)


class AppearanceChangeDetector:
    """Detects that the tracked crop no longer resembles the last confirmed face."""

    def __init__(self) -> None:
        self._reference: np.ndarray | None = None
        self._cooldown = Cooldown(_COMPARISON_INTERVAL_S)

    def set_reference(self, image: np.ndarray, face: Box) -> None:
        self._reference = compute_face_descriptor(image, face)

    def detect_change(self, t: float, image: np.ndarray, face: Box) -> bool:
        """Return False without comparing if the last comparison is too recent."""
        if self._reference is None or not self._cooldown.try_acquire(t):
            return False
        descriptor = compute_face_descriptor(image, face)
        return compute_cosine_similarity(descriptor, self._reference) < _MIN_UNCHANGED_SIMILARITY


class FaceGallery:
    """The latest `max_count` descriptors of one person, at least `interval_s` apart."""

    def __init__(self, max_count: int, interval_s: float) -> None:
        self._descriptors: deque[np.ndarray] = deque(maxlen=max_count)
        self._cooldown = Cooldown(interval_s)

    def __len__(self) -> int:
        return len(self._descriptors)

    def sample_face(self, t: float, image: np.ndarray, face: Box) -> None:
        if self._cooldown.try_acquire(t):
            self._descriptors.append(compute_face_descriptor(image, face))

    def compute_similarity(self, descriptor: np.ndarray) -> float:
        """Return the highest cosine similarity to `descriptor`, or 0 if the gallery is empty."""
        similarities = (compute_cosine_similarity(descriptor, item) for item in self._descriptors)
        return max(similarities, default=0.0)
