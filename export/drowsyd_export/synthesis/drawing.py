"""Small drawing helpers on grey float images."""

import cv2
import numpy as np

Rng = np.random.Generator
Area = tuple[slice, slice]


def select_region(
    image: np.ndarray, centre: np.ndarray, half_width: float, above: float, below: float
) -> tuple[Area, np.ndarray, np.ndarray]:
    """Return the slices of `image` around `centre`, a row of their x and a column of their y
    values.
    """
    height, width = image.shape
    left = min(max(int(centre[0] - half_width), 0), width - 4)
    top = min(max(int(centre[1] - above), 0), height - 4)
    right = min(max(int(centre[0] + half_width) + 1, left + 4), width)
    bottom = min(max(int(centre[1] + below) + 1, top + 4), height)
    x, y = np.arange(left, right, dtype="f4"), np.arange(top, bottom, dtype="f4")
    return (slice(top, bottom), slice(left, right)), x[None], y[:, None]


def compute_gaussian(x: np.ndarray, y: np.ndarray, centre: np.ndarray, radius: float) -> np.ndarray:
    return np.exp(-(((x - float(centre[0])) / radius) ** 2)) * np.exp(
        -(((y - float(centre[1])) / radius) ** 2)
    )


def generate_smooth_noise(
    rng: Rng, column_count: int, size: int, row_count: int | None = None
) -> np.ndarray:
    """Return low-frequency noise with a standard deviation of about 1."""
    coarse = rng.standard_normal((row_count or column_count, column_count), dtype=np.float32)
    return cv2.resize(coarse, (size, size), interpolation=cv2.INTER_CUBIC)


def draw_polyline(mask: np.ndarray, points: np.ndarray, width: int, closed: bool = False) -> None:
    """Draw a smooth line on a byte mask; a `width` of 0 fills the outline."""
    fixed_point_vertices = [(np.asarray(points) * 8).astype(np.int32)]
    if width:
        cv2.polylines(mask, fixed_point_vertices, closed, (255,), width, cv2.LINE_AA, 3)
    else:
        cv2.fillPoly(mask, fixed_point_vertices, (255,), cv2.LINE_AA, 3)


def blur_mask(mask: np.ndarray, size: int = 3) -> np.ndarray:
    return cv2.blur(np.multiply(mask, 1 / 255, dtype="f4"), (size, size))


def sample_uniform_or_zero(rng: Rng, probability: float, low: float, high: float) -> float:
    """Return a uniform sample from `low` to `high` with `probability`, and otherwise 0."""
    return rng.uniform(low, high) if rng.random() < probability else 0.0


def compute_ramp(value: float, low: float, high: float) -> float:
    """Map `low` to 0 and `high` to 1 linearly, and clip the result to 0..1."""
    return min(max((value - low) / (high - low), 0.0), 1.0)


def sample_image(image: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """Interpolate `image` at an array of (x, y) `positions`."""
    return cv2.remap(image, positions, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
