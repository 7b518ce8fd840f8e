"""Small edge maps, for comparing images independently of their brightness."""

import cv2
import numpy as np

from drowsyd.perception.tracking.crop import resize_to_grey

_LOG_OFFSET = 16.0  # added before the logarithm, so that noise in dark areas gives no edges
_NOISE_SIGMA = 0.8  # in cells; smaller structures are sensor noise


def compute_edge_map(image: np.ndarray, width: int, height: int, edge_sigma: float) -> np.ndarray:
    """Return the difference of Gaussians of the log intensity, resized to `width` x `height`."""
    log_intensity = np.log(resize_to_grey(image, width, height).astype(np.float32) + _LOG_OFFSET)
    fine, coarse = (
        cv2.GaussianBlur(log_intensity, (0, 0), sigma, borderType=cv2.BORDER_REPLICATE)
        for sigma in (_NOISE_SIGMA, edge_sigma)
    )
    return fine - coarse


def compute_cosine_similarity(first: np.ndarray, second: np.ndarray) -> float:
    """Return a value from -1 to 1, or 0 if either array is all zeros."""
    return float(np.vdot(first, second) / (np.linalg.norm(first) * np.linalg.norm(second) + 1e-6))
