"""Images without a face: backgrounds, empty seats and covered lenses."""

import zipfile
from pathlib import Path

import cv2
import numpy as np
from skimage import data

from drowsyd.core.box import Box
from drowsyd.perception.tracking.crop import convert_to_grey, crop_image, normalize_pixels
from drowsyd_export.datasets.aligned_faces import AlignedFaceDataset, decode_photo
from drowsyd_export.synthesis.drawing import Rng, draw_polyline, generate_smooth_noise

# Public-domain and CC0 photos in scikit-image. The astronaut is excluded: the demo clip uses it.
_TEXTURES = ("brick", "clock", "coffee", "grass", "gravel", "rocket", "text")


class BackgroundGenerator:
    def __init__(self, aligned_faces: AlignedFaceDataset, photos_path: Path) -> None:
        self.textures = [convert_to_grey(getattr(data, name)()) for name in _TEXTURES]
        room_rows = aligned_faces.table[["name", "box"]][aligned_faces.table["set"] != "fairface"]
        self.archive = zipfile.ZipFile(photos_path)
        self.room_photos = [
            (convert_to_grey(decode_photo(self.archive, name)), Box(*map(float, box)))
            for name, box in room_rows
        ]

    def _crop_random_photo(self, rng: Rng, size: int) -> np.ndarray:
        """Return a crop of a random photo that excludes its face, such as a cab or a shirt."""
        while True:
            if rng.random() < 0.75:
                image, face = self.room_photos[int(len(self.room_photos) * rng.random() ** 0.5)]
            else:
                image, face = self.textures[rng.integers(len(self.textures))], Box(-999, -999, 1)
            y, x = rng.uniform(0.15, 0.85, 2) * image.shape
            box = Box(x, y, rng.uniform(0.15, 0.6) * min(image.shape), rng.normal(0, 0.4))
            if max(abs(x - face.x), abs(y - face.y)) > 0.5 * box.size + 0.2 * face.size:
                return normalize_pixels(crop_image(image, box, size, cv2.BORDER_REFLECT))

    def generate_background(self, rng: Rng, size: int) -> np.ndarray:
        random_value = rng.random()
        if random_value < 0.7:
            return self._crop_random_photo(rng, size)
        image = 0.4 + generate_smooth_noise(rng, int(rng.integers(2, 24)), size) * rng.uniform(
            0, 0.2
        )
        for _ in range(rng.integers(2, 9) if random_value < 0.9 else 0):
            mask = np.zeros((size, size), np.uint8)
            draw_polyline(
                mask, rng.uniform(-0.1, 1.1, (rng.integers(2, 6), 2)) * size, int(rng.integers(8))
            )
            image += (rng.random() - image) * normalize_pixels(mask)
        return np.clip(image, 0, 1)


def add_faceless_head(rng: Rng, scene: np.ndarray, scale: float = 1.0) -> np.ndarray:
    """Add the top or back of a head, or a headrest, as a hard negative for face detection.

    At a `scale` of 1, it fills a face crop.
    """
    size = len(scene)
    if rng.random() < 0.5:  # a plain wall
        scene = rng.uniform(0.05, 0.9) + 0.03 * generate_smooth_noise(rng, 4, size)
    x, y = (np.arange(size, dtype="f4") / size - rng.normal(0.5, 0.2, (2, 1))) / rng.uniform(
        0.3, 0.75, (2, 1)
    )
    x, y = x / scale, y / scale
    edge_noise = generate_smooth_noise(rng, int(rng.integers(5, 40)), size) * rng.uniform(0, 0.06)
    mask = np.clip((1 - np.hypot(x[None], y[:, None]) + edge_noise) * rng.uniform(8, 50), 0, 1)
    strands = generate_smooth_noise(
        rng, int(rng.integers(8, 70)), size, row_count=int(rng.integers(4, 30))
    )
    strands = crop_image(strands, Box(size / 2, size / 2, size * 0.8, rng.normal(0, 0.7)), size)
    shading = np.exp(
        generate_smooth_noise(rng, 4, size) * rng.uniform(0, 0.5) + strands * rng.uniform(0.02, 0.4)
    )
    return (scene + (shading * (0.03 + 0.6 * rng.random() ** 3) - scene) * mask).astype("f4")
