"""A rotated square region of an image."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, slots=True)
class Box:
    """Centre and side in pixels. `roll` is in radians, clockwise on the screen."""

    x: float
    y: float
    size: float
    roll: float = 0.0

    def apply_offset(self, offset: Sequence[float]) -> "Box":
        """Apply (right, down, log scale, roll), relative to this box's axes and size."""
        right, down, log_scale, roll_delta = offset
        cos, sin = self.size * math.cos(self.roll), self.size * math.sin(self.roll)
        return Box(
            self.x + right * cos - down * sin,
            self.y + right * sin + down * cos,
            self.size * math.exp(log_scale),
            self.roll + roll_delta,
        )

    def compute_offset_to(self, other: "Box") -> tuple[float, float, float, float]:
        """Return the offset for which `apply_offset` returns `other`."""
        cos, sin = math.cos(self.roll) / self.size, math.sin(self.roll) / self.size
        dx, dy = other.x - self.x, other.y - self.y
        log_scale = math.log(other.size / self.size)
        return dx * cos + dy * sin, dy * cos - dx * sin, log_scale, other.roll - self.roll

    def is_near(self, other: "Box") -> bool:
        """Return whether the centres are close enough for both boxes to contain one face."""
        return math.hypot(self.x - other.x, self.y - other.y) < 0.5 * max(self.size, other.size)

    def compute_crop_matrix(self, crop_size_px: int) -> np.ndarray:
        """Return the affine transform from a square crop of `crop_size_px` to the image."""
        cos, sin = (
            self.size / crop_size_px * function(self.roll) for function in (math.cos, math.sin)
        )
        centre = (crop_size_px - 1) / 2
        return np.array(
            [[cos, -sin, self.x - centre * (cos - sin)], [sin, cos, self.y - centre * (sin + cos)]]
        )
