"""Corrects video with non-square pixels, such as the half-width video of vehicle recorders."""

from fractions import Fraction

import cv2
import numpy as np

# Encoders write ratios such as 640:639 to compensate for rounding the frame size. These distort
# a face by about one pixel, so they are not worth resampling.
_MIN_SCALE_FACTOR = 1.02
# The widest standard ratio is 32:11. A ratio beyond this limit is treated as invalid metadata.
_MAX_SCALE_FACTOR = 4


def resample_to_square_pixels(
    image: np.ndarray, sample_aspect_ratio: Fraction | float | None
) -> np.ndarray:
    """Stretch `image` along one axis, so that no detail is lost.

    `sample_aspect_ratio` is a pixel's width divided by its height; None or 0 means unknown.
    """
    ratio = float(sample_aspect_ratio or 1)
    if not _MIN_SCALE_FACTOR <= max(ratio, 1 / ratio) <= _MAX_SCALE_FACTOR:
        return image
    return cv2.resize(image, None, fx=max(ratio, 1), fy=max(1 / ratio, 1))
