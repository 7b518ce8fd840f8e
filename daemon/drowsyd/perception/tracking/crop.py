"""Extracts the grey crops that the networks read. Training uses the same code."""

import math

import cv2
import numpy as np

from drowsyd.core.box import Box


def convert_to_grey(image: np.ndarray) -> np.ndarray:
    return image if image.ndim == 2 else cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)


def crop_image(
    image: np.ndarray, box: Box, side_px: int, border: int = cv2.BORDER_REPLICATE
) -> np.ndarray:
    """Return `box` of a grey or BGR `image` as a grey square. Only nearby pixels are read."""
    radius = box.size * (abs(math.cos(box.roll)) + abs(math.sin(box.roll))) / 2 + 2
    height, width = image.shape[:2]
    left, right = (min(max(int(box.x + offset), 0), width) for offset in (-radius, radius + 1))
    top, bottom = (min(max(int(box.y + offset), 0), height) for offset in (-radius, radius + 1))
    if min(right - left, bottom - top) < 2:
        return np.zeros((side_px, side_px), np.uint8)
    region = convert_to_grey(image[top:bottom, left:right])
    box = Box(box.x - left, box.y - top, box.size, box.roll)
    # Halve a large face first. Direct sampling would alias the eyelashes and keep all the noise.
    while box.size >= 1.75 * side_px and min(region.shape) >= 4:
        row_count, column_count = region.shape[0] // 2, region.shape[1] // 2
        region = cv2.resize(
            region[: 2 * row_count, : 2 * column_count],
            (column_count, row_count),
            interpolation=cv2.INTER_AREA,
        )
        box = Box((box.x - 0.5) / 2, (box.y - 0.5) / 2, box.size / 2, box.roll)
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(
        region, box.compute_crop_matrix(side_px), (side_px, side_px), flags=flags, borderMode=border
    )


def resize_to_grey(image: np.ndarray, width: int, height: int) -> np.ndarray:
    """Convert `image` to grey and resize it, without preserving its aspect ratio."""
    return cv2.resize(convert_to_grey(image), (width, height), interpolation=cv2.INTER_AREA)


def normalize_pixels(image: np.ndarray) -> np.ndarray:
    """Convert uint8 to float32 from 0 to 1, the input range of every network."""
    normalized = image.astype(np.float32)
    normalized *= 1 / 255
    return normalized
