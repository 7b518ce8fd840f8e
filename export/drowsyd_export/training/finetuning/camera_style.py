"""Transfers the style of the fleet's camera to a synthetic face.

A fleet labels a few closures of a few people, which is too little data to learn shut eyes on an
unfamiliar camera. With style transfer, each replayed face is also an example of that camera.
"""

import cv2
import numpy as np

# In grey levels. It keeps the logarithm from amplifying the noise in dark pixels.
_LOG_OFFSET = 8.0
_BAND_SIZE = (9, 9)  # the power is averaged over these neighbouring frequencies
_FACE_POWER_RATIO = 4.0  # typical ratio of band power between two faces


def _compute_spectrum(image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the DCT of log(`image`) and its band power. Most camera effects are multiplicative."""
    spectrum = cv2.dct(cv2.log(image.astype("f4") + _LOG_OFFSET))
    power = spectrum * spectrum
    power[0, 0] = 0  # The DC term is the exposure, not a pattern.
    return spectrum, cv2.blur(power, _BAND_SIZE) + 1e-8


class CameraStyleTransfer:
    def __init__(self, reference_crops: np.ndarray) -> None:
        """`reference_crops` are face crops from many different cameras."""
        self._reference_power = np.mean(
            [_compute_spectrum(image)[1] for image in reference_crops], axis=0
        )

    def apply_style(self, image: np.ndarray, sample: np.ndarray) -> np.ndarray:
        """Return `image` with the stripes, noise or blur of `sample`, but without its face.

        A frequency that is far stronger in `sample` than in the reference crops is a camera
        artefact, and is copied. A frequency that is far weaker in `sample` than in `image` is
        attenuated.
        """
        (image_spectrum, image_power), (sample_spectrum, sample_power) = (
            _compute_spectrum(image),
            _compute_spectrum(sample),
        )
        image_gain = np.sqrt(np.minimum(_FACE_POWER_RATIO * sample_power / image_power, 1))
        sample_gain = np.maximum(1 - _FACE_POWER_RATIO * self._reference_power / sample_power, 0)
        # The lowest frequencies hold the face's shape and illumination.
        (
            image_gain[: _BAND_SIZE[0], : _BAND_SIZE[1]],
            sample_gain[: _BAND_SIZE[0], : _BAND_SIZE[1]],
        ) = 1, 0
        mixed = (
            cv2.exp(cv2.idct(image_spectrum * image_gain + sample_spectrum * sample_gain))
            - _LOG_OFFSET
        )
        return mixed.clip(0, 255).round().astype(np.uint8)
