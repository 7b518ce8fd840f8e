"""Augments a face crop with road conditions: vibration, moving light, glare, darkness and
occlusion.

The augmentation is independent of the driver's state. It is much cheaper than rendering a face, so
training uses each rendered frame several times, with a different augmentation each time.
"""

import math
from collections.abc import Callable

import cv2
import numpy as np

from drowsyd.perception.tracking.crop import normalize_pixels
from drowsyd_export.synthesis.camera import apply_jpeg_compression, sample_noise
from drowsyd_export.synthesis.drawing import Rng, compute_ramp, generate_smooth_noise
from drowsyd_export.synthesis.face import CROP_PX

Effect = Callable[[np.ndarray, float], np.ndarray]  # (float image, time in seconds) to image
_X, _Y = np.meshgrid(*[np.linspace(-0.5, 0.5, CROP_PX, dtype="f4")] * 2)
_EYE_HALF_SIZE_PX = (11, 6)


def _sample_log_uniform(rng: Rng, low: float, high: float) -> float:
    return math.exp(rng.uniform(math.log(low), math.log(high)))


def _project_pixels(angle: float) -> np.ndarray:
    """Return each pixel's signed distance from the centre along `angle`, in crop sizes."""
    return _X * math.cos(angle) + _Y * math.sin(angle)


def _create_bands(rng: Rng) -> Effect:
    """Simulate moving shadows of trees or railings, or a pulsed lamp's rolling-shutter bands."""
    is_lamp = rng.random() < 0.4
    distance = _project_pixels(
        rng.normal(math.pi / 2, 0.08) if is_lamp else rng.uniform(0, math.pi)
    )
    phase = distance * (math.tau / _sample_log_uniform(rng, 0.3, 2.5)) + rng.uniform(0, math.tau)
    speed, bias = rng.normal(0, 35), rng.uniform(-0.6, 0.6)
    sharpness = _sample_log_uniform(rng, 8, 80) if is_lamp else _sample_log_uniform(rng, 1, 12)
    min_gain, max_gain = rng.uniform(0.3, 0.85), rng.uniform(1, 1.6)

    def apply_effect(image: np.ndarray, t: float) -> np.ndarray:
        illumination = np.tanh((np.sin(phase + speed * t) + bias) * sharpness)
        return image * ((max_gain + min_gain) / 2 + illumination * ((max_gain - min_gain) / 2))

    return apply_effect


def _create_light_patches(rng: Rng) -> Effect:
    """Simulate patches of sunlight through leaves, which change between frames."""
    cells, sharpness = int(rng.integers(3, 9)), _sample_log_uniform(rng, 0.7, 6)
    first, second = (
        generate_smooth_noise(rng, cells, CROP_PX),
        generate_smooth_noise(rng, cells, CROP_PX),
    )
    speed, depth = rng.normal(0, 30), rng.uniform(0.2, 0.65)

    def apply_effect(image: np.ndarray, t: float) -> np.ndarray:
        pattern = first * math.cos(speed * t) + second * math.sin(speed * t)
        return image * (1 + depth * np.tanh(pattern * sharpness))

    return apply_effect


def _create_flicker(rng: Rng) -> Effect:
    """Simulate street lamps or an oscillating auto-exposure."""
    depth, speed, phase = rng.uniform(0.1, 0.7), rng.uniform(5, 90), rng.uniform(0, math.tau)
    return lambda image, t: image * math.exp(depth * math.sin(speed * t + phase))


def _create_glare(rng: Rng) -> Effect:
    """Simulate overexposure with lens flare. The skin may saturate."""
    level = rng.uniform(0.55, 1.15)
    flare = rng.uniform(0, 0.5) * (
        1 + _project_pixels(rng.uniform(0, math.tau)) * rng.uniform(0, 1.2)
    )
    return lambda image, _: (image * ((1 - flare) / _measure_centre_level(image)) + flare) * level


def _create_underexposure(rng: Rng) -> Effect:
    level = _sample_log_uniform(rng, 0.035, 0.16)
    return lambda image, _: image * (level / _measure_centre_level(image))


def _measure_centre_level(image: np.ndarray) -> float:
    return cv2.mean(image[CROP_PX // 4 : -CROP_PX // 4, CROP_PX // 4 : -CROP_PX // 4])[0] + 0.01


def _create_motion_blur(rng: Rng) -> Effect:
    """Simulate mostly vertical vibration blur. A pulsed lamp produces separate copies."""
    angle = rng.normal(math.pi / 2, 0.4) if rng.random() < 0.7 else rng.uniform(0, math.pi)
    max_length_px, copy_count = rng.uniform(3, 12), int(rng.choice([3, 5, 12, 12]))
    speed, phase = rng.uniform(20, 90), rng.uniform(0, math.tau)
    steps = np.linspace(-0.5, 0.5, copy_count)[:, None] * (math.cos(angle), math.sin(angle))

    def apply_effect(image: np.ndarray, t: float) -> np.ndarray:
        kernel = np.zeros((11, 11), "f4")  # OpenCV is much slower with a larger kernel.
        x, y = np.rint(5 + steps * max_length_px * math.cos(speed * t + phase)).clip(0, 10).T
        np.add.at(kernel, (y.astype(int), x.astype(int)), 1 / copy_count)
        return cv2.filter2D(image, -1, kernel, borderType=cv2.BORDER_REPLICATE)

    return apply_effect


def _create_defocus(rng: Rng) -> Effect:
    sigma = rng.uniform(0.8, 2.1)
    return lambda image, _: cv2.GaussianBlur(image, (9, 9), sigma)


def _create_moving_occluder(rng: Rng) -> Callable[[float], np.ndarray]:
    """Return a function from time to the mask of a moving spoke, arm or wiper."""
    distance = _project_pixels(
        rng.normal(0, 0.5) if rng.random() < 0.6 else rng.uniform(0, math.pi)
    )
    half_width, edge = _sample_log_uniform(rng, 0.05, 0.45), _sample_log_uniform(rng, 0.008, 0.08)
    speed = rng.choice([-1, 1]).item() * rng.uniform(1.5, 9)
    centre = rng.uniform(-1, 1) * (0.35 + half_width)
    return lambda t: np.clip(
        (half_width - np.abs(distance - centre - speed * t)) / edge + 0.5, 0, 1
    )


def _create_eye_occluder(rng: Rng, eye: np.ndarray) -> Callable[[float], np.ndarray]:
    """Return a function from time to the static mask of a patch, hair or glare over `eye`."""
    mask = np.zeros((CROP_PX, CROP_PX), "f4")
    centre, size = (eye + rng.normal(0, 3, 2)).tolist(), rng.uniform((32, 22), (56, 64)).tolist()
    if rng.random() < 0.5:
        cv2.ellipse(mask, (centre, size, rng.normal(0, 20)), (1,), -1)
    else:
        corners = cv2.boxPoints((centre, size, rng.normal(0, 10)))
        cv2.fillConvexPoly(mask, corners.astype(np.int32), (1,))
    blurred_mask = cv2.blur(mask, (int(rng.choice([1, 3, 7])),) * 2)
    return lambda _: blurred_mask


def _extract_eye_patch(image: np.ndarray, eye: np.ndarray) -> np.ndarray:
    width, height = _EYE_HALF_SIZE_PX
    return cv2.getRectSubPix(image, (2 * width, 2 * height), eye.tolist())


def _correlate_patches(before: np.ndarray, after: np.ndarray) -> float:
    """Return the correlation of two patches, blurred to remove noise that a network can average."""
    a, b = (cv2.blur(patch, (3, 3)).ravel() for patch in (before, after))
    a, b = a - a.mean(), b - b.mean()
    return float(a @ b / math.sqrt((a @ a) * (b @ b) + 1e-12))


class RoadAugmentation:
    """One random combination of effects. `eye_positions` is in crop pixels, or NaN for a hidden
    eye.
    """

    def __init__(self, rng: Rng, eye_positions: np.ndarray) -> None:
        def sample_effect(*choices: tuple[Callable[[Rng], Effect], float]) -> list[Effect]:
            """Return a list of at most one effect, chosen from (factory, probability) pairs."""
            random_value = rng.random()
            for create_effect, probability in choices:
                if (random_value := random_value - probability) < 0:
                    return [create_effect(rng)]
            return []

        self._rng = rng
        self._lighting_effects = sample_effect(
            (_create_bands, 0.27), (_create_light_patches, 0.08), (_create_flicker, 0.07)
        )
        exposure = sample_effect((_create_glare, 0.14), (_create_underexposure, 0.16))
        self._exposure_effects, self._blur_effects = (
            exposure,
            sample_effect((_create_motion_blur, 0.3), (_create_defocus, 0.07)),
        )
        self._get_mask: Callable[[float], np.ndarray] | None = None
        if (random_value := rng.random()) < 0.14:
            self._get_mask = _create_moving_occluder(rng)
        elif random_value < 0.24 and not np.isnan(eye_positions).any():
            self._get_mask = _create_eye_occluder(rng, eye_positions[rng.integers(2)])
        self._occluder_level = (
            rng.uniform(0, 0.35) if rng.random() < 0.65 else rng.uniform(0.35, 1.8)
        )
        # A face of 36 px is about the smallest that the tracker follows.
        self._sensor_px = int(_sample_log_uniform(rng, 36, 110)) if rng.random() < 0.2 else CROP_PX
        self._noise_stddev = (
            _sample_log_uniform(rng, 0.003, 0.017) if exposure or rng.random() < 0.3 else 0
        )
        self._jpeg_quality = int(rng.integers(30, 95)) if rng.random() < 0.3 else 0

    def augment_crop(
        self, crop: np.ndarray, eye_positions: np.ndarray, t: float = 0.0
    ) -> tuple[np.ndarray, float]:
        """Return the augmented crop at time `t`, and the readability of its better eye (0 to 1)."""
        image = normalize_pixels(crop)
        visible_eyes = [eye for eye in eye_positions if not math.isnan(eye[0])]
        if self._get_mask:
            mask = self._get_mask(t)
            image += (self._occluder_level * _measure_centre_level(image) - image) * mask
            visible_eyes = [
                eye for eye in visible_eyes if _extract_eye_patch(mask, eye).mean() < 0.55
            ]
        for effect in self._exposure_effects + self._lighting_effects:
            image = effect(image, t)
        sharp = image
        for effect in self._blur_effects:
            image = effect(image, t)
        recorded = self._simulate_sensor(image)
        captured = normalize_pixels(recorded)
        correlations = [
            _correlate_patches(_extract_eye_patch(sharp, eye), _extract_eye_patch(captured, eye))
            for eye in visible_eyes
        ]
        # An eye with a correlation below 0.5 is unreadable.
        return recorded, compute_ramp(max(correlations, default=0), 0.5, 0.8)

    def _simulate_sensor(self, image: np.ndarray) -> np.ndarray:
        sensor_px = self._sensor_px
        if sensor_px != CROP_PX:
            image = cv2.resize(cv2.blur(image, (3, 3)), (sensor_px, sensor_px))
        noise = sample_noise(self._rng, sensor_px)
        image = cv2.addWeighted(image, 255, noise, 255 * self._noise_stddev, 0, dtype=cv2.CV_8U)
        if self._jpeg_quality:
            image = apply_jpeg_compression(image, self._jpeg_quality)
        return image if sensor_px == CROP_PX else cv2.resize(image, (CROP_PX, CROP_PX))
