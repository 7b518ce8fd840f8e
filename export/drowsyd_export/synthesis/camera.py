"""Simulates illumination and the artefacts of a low-cost camera."""

import cv2
import numpy as np

from drowsyd_export.synthesis.drawing import Rng, generate_smooth_noise

_NOISE_TEXTURE = np.random.default_rng(0).standard_normal((512, 512), dtype=np.float32)


def sample_noise(rng: Rng, size_px: int) -> np.ndarray:
    """Return a square of unit-variance noise. Slicing a texture is faster than sampling."""
    top, left = rng.integers(0, len(_NOISE_TEXTURE) - size_px, 2)
    return _NOISE_TEXTURE[top : top + size_px, left : left + size_px]


def apply_jpeg_compression(image: np.ndarray, quality: int) -> np.ndarray:
    data = cv2.imencode(".jpg", image, (cv2.IMWRITE_JPEG_QUALITY, quality))[1]
    return np.asarray(cv2.imdecode(data, cv2.IMREAD_GRAYSCALE))


class CameraSimulator:
    """One camera under one illumination. `degradation` ranges from 0 (none) to 1."""

    def __init__(self, rng: Rng, size: int, degradation: float) -> None:
        self.rng, self.size = rng, size
        log_illumination = generate_smooth_noise(rng, int(rng.integers(2, 5)), size) * rng.uniform(
            0, 0.45 * degradation + 0.05
        )
        if rng.random() < 0.2 * degradation:  # sun through a window
            log_illumination -= np.clip(
                generate_smooth_noise(rng, 3, size) * rng.uniform(3, 15), 0, 1
            ) * rng.uniform(0.3, 1.1)
        self.illumination = np.exp(log_illumination)
        self.gamma = float(np.exp(rng.normal(0, 0.12 + 0.15 * degradation)))
        is_dim = rng.random() < 0.25 * degradation
        self.exposure_level = (
            rng.uniform(0.05, 0.2) if is_dim else rng.uniform(0.22, 0.55 + 0.12 * degradation)
        )
        if rng.random() < 0.07:  # over-exposed
            self.exposure_level, self.gamma = rng.uniform(0.65, 0.85), rng.uniform(0.45, 1)
        self.black_level = rng.uniform(-0.15, 0.25) * self.exposure_level * degradation
        self.sensor_px = (
            int(size * rng.uniform(0.38, 0.9)) if rng.random() < 0.5 * degradation else size
        )
        self.blur_sigma = rng.uniform(0.5, 1.3) if rng.random() < 0.35 * degradation else 0
        self.sharpen_amount = rng.uniform(0.3, 1.2) if rng.random() < 0.3 else 0
        self.noise_stddev = (
            rng.uniform(0, 1) ** 2 * degradation * min(0.035, 0.11 * self.exposure_level)
        )
        self.jpeg_quality = int(rng.integers(25, 90)) if rng.random() < 0.35 * degradation else 0
        self.gain = 0.0

    def capture_image(self, scene: np.ndarray) -> np.ndarray:
        """Convert the float image `scene` to a uint8 camera image."""
        rng, size = self.rng, self.size
        image = cv2.pow(np.maximum(scene * self.illumination, 1e-4), self.gamma)
        # The exposure is set on the first frame and then held.
        self.gain = self.gain or self.exposure_level / float(
            image[size // 4 : -size // 4, size // 4 : -size // 4].mean() + 1e-3
        )
        if self.blur_sigma:
            image = cv2.GaussianBlur(image, (5, 5), self.blur_sigma)
        elif self.sharpen_amount:
            image = cv2.addWeighted(
                image,
                1 + self.sharpen_amount,
                cv2.GaussianBlur(image, (5, 5), 1.2),
                -self.sharpen_amount,
                0,
            )
        if self.sensor_px != size:
            image = cv2.resize(
                image, (self.sensor_px, self.sensor_px), interpolation=cv2.INTER_AREA
            )
        noise = sample_noise(rng, self.sensor_px)
        image = cv2.addWeighted(
            image,
            255 * self.gain,
            noise,
            255 * self.noise_stddev,
            255 * self.black_level,
            dtype=cv2.CV_8U,
        )
        if self.jpeg_quality:
            image = apply_jpeg_compression(image, self.jpeg_quality)
        return cv2.resize(image, (size, size)) if self.sensor_px != size else image
