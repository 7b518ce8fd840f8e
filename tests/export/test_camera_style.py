import cv2
import numpy as np

from drowsyd_export.training.finetuning.camera_style import CameraStyleTransfer
from support.footage import get_awake_image

FACE = cv2.resize(cv2.cvtColor(get_awake_image(), cv2.COLOR_BGR2GRAY), (128, 128))
OTHER_FACE = np.ascontiguousarray(FACE[::-1])
STYLE_TRANSFER = CameraStyleTransfer(np.stack([FACE, FACE.T]))


def measure_sharpness(image):
    return cv2.Laplacian(image, cv2.CV_32F).std()


def test_stripes_are_transferred_without_the_sample_face():
    striped = (OTHER_FACE * np.array([1, 0.4] * 64)[:, None]).astype(np.uint8)
    styled = STYLE_TRANSFER.apply_style(FACE, striped).astype("f4")
    assert 0.3 < styled[1::2].mean() / styled[::2].mean() < 0.5
    assert np.corrcoef(styled[::2].ravel(), FACE[::2].ravel())[0, 1] > 0.95


def test_blur_is_transferred():
    assert measure_sharpness(
        STYLE_TRANSFER.apply_style(FACE, cv2.GaussianBlur(OTHER_FACE, (0, 0), 2))
    ) < 0.5 * measure_sharpness(FACE)


def test_clean_sample_leaves_the_image_almost_unchanged():
    assert np.abs(STYLE_TRANSFER.apply_style(FACE, OTHER_FACE).astype(int) - FACE).mean() < 1
