"""Composites a clip of face crops into full camera frames."""

import math

import cv2
import numpy as np

from drowsyd_export.synthesis.backgrounds import BackgroundGenerator
from drowsyd_export.synthesis.camera import sample_noise
from drowsyd_export.synthesis.drawing import Rng

# Face height as a fraction of the frame height. Below the minimum, an eye is 1 or 2 px high.
_MIN_FACE_HEIGHT, _MAX_FACE_HEIGHT = 0.2, 0.6
_ASPECT_RATIO_RANGE = (0.55, 1.35)  # from resizing 16:9 and 3:4 images to a square
_BACKGROUND_COUNT = 1500
_MASK_SIZE = 32  # cells per side
_X, _Y = np.meshgrid(*[np.linspace(-1, 1, _MASK_SIZE, dtype="f4")] * 2)
_FACE_MASK = np.clip((1 - (np.abs(_X) ** 3 + np.abs(_Y) ** 3) ** (1 / 3)) / 0.2, 0, 1)
_ELLIPSE_MASK = np.clip((1 - np.hypot(_X, _Y)) / 0.1, 0, 1)


class FrameCompositor:
    def __init__(self, backgrounds: BackgroundGenerator, size: int, seed: int) -> None:
        rng, self._size = np.random.default_rng(seed), size
        self._backgrounds = [
            backgrounds.generate_background(rng, size) for _ in range(_BACKGROUND_COUNT)
        ]

    def _warp_to_frame(
        self, square: np.ndarray, centre: np.ndarray, sizes: np.ndarray, roll: float
    ) -> np.ndarray:
        """Return a black frame with `square` warped onto the given box."""
        rotation = np.array([[math.cos(roll), -math.sin(roll)], [math.sin(roll), math.cos(roll)]])
        linear = sizes[:, None] / len(square) * rotation
        matrix = np.column_stack([linear, centre - linear.sum(axis=1) * (len(square) - 1) / 2])
        return cv2.warpAffine(square, matrix, (self._size,) * 2)

    def compose_frames(self, crops: np.ndarray, rng: Rng, zoom_range: float = 1.0) -> np.ndarray:
        """Return floats [frames, side, side]. If `zoom_range` is 0, the face size is maximal."""
        size = self._size
        height = (
            size
            * _MAX_FACE_HEIGHT
            * (_MIN_FACE_HEIGHT / _MAX_FACE_HEIGHT) ** (zoom_range * rng.random())
        )
        sizes, roll = height * np.array([rng.uniform(*_ASPECT_RATIO_RANGE), 1]), rng.normal(0, 0.12)
        centre = rng.uniform((size / 4, height / 2), (3 * size / 4, size - height / 2))
        scene = self._backgrounds[rng.integers(_BACKGROUND_COUNT)] * math.exp(
            rng.uniform(-1.8, 0.7)
        )
        # Add shoulders and hair, so that the network cannot locate the face by the crop's edge.
        for down, scale in ((1.3, (2.4, 1.9)), (-0.15, (1.25, 1.35))):
            if rng.random() < 0.6:
                mask = self._warp_to_frame(
                    _ELLIPSE_MASK, centre + sizes * (0, down), sizes * scale, roll
                )
                scene = scene + (rng.random() ** 2 * crops[0].mean() * 1.5 - scene) * mask
        drift, noise = rng.normal(0, 0.003 * height, 2), rng.uniform(0, 0.01)
        side, frames = min(round(height), crops.shape[1]), []
        for index, crop in enumerate(crops):
            box = centre + drift * index, sizes, roll
            face = cv2.resize(crop, (side, side), interpolation=cv2.INTER_AREA)
            layer = self._warp_to_frame(face, *box) - scene
            frame = scene + layer * self._warp_to_frame(_FACE_MASK, *box)
            frames.append(frame + noise * sample_noise(rng, size))
        return np.clip(frames, 0, 1).astype("f4")
