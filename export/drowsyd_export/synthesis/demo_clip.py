"""Animates NASA's public-domain portrait of Eileen Collins into the clip of `drowsyd demo`."""

import tempfile
import zipfile
from pathlib import Path

import cv2
import numpy as np
from skimage import data

from drowsyd.core.box import Box
from drowsyd.perception.tracking.crop import normalize_pixels
from drowsyd.protocol.errors import DrowsydError
from drowsyd_export.datasets import mesh, photos
from drowsyd_export.synthesis.eyes import EyeRenderer
from drowsyd_export.synthesis.mouth import MouthRenderer

_RATE_FPS, _DURATION_S, _SIZE = 30, 12.0, (320, 240)
_ZOOM, _EYE_SEED, _MOUTH_SEED = 1.5, 3, 4  # They select the rendering style.
# Key frames as (seconds, value): two blinks, a yawn, a blink, then two seconds asleep.
_LID_KEYFRAMES = (
    *((0.9, 0), (1.0, 1), (1.07, 1), (1.2, 0), (2.2, 0), (2.3, 1), (2.4, 1), (2.55, 0)),
    *((3.3, 0), (4.0, 0.45), (5.2, 0.45), (5.8, 0), (6.5, 0), (6.6, 1), (6.7, 1), (6.85, 0)),
    *((7.5, 0), (8.1, 1), (10.3, 1), (10.5, 0)),
)
_JAW_KEYFRAMES = ((3.2, 0), (3.8, 0.4), (5.3, 0.42), (5.9, 0))


def _detect_landmarks(landmarker_path: Path, photo: np.ndarray) -> np.ndarray:
    with tempfile.TemporaryDirectory() as temp_directory:
        archive, landmarks_path = (
            Path(temp_directory, "photos.zip"),
            Path(temp_directory, "teacher.npz"),
        )
        with zipfile.ZipFile(archive, "w") as file:
            file.writestr("portrait.png", cv2.imencode(".png", photo)[1].tobytes())
        photos.detect_landmarks(landmarker_path, archive, landmarks_path)
        return np.load(landmarks_path)["landmarks"][0]


def _interpolate_keyframes(t: float, keyframes: tuple[tuple[float, float], ...]) -> float:
    times, values = np.array(keyframes).T
    return float(np.interp(t, times, values))


def _render_channel(channel: np.ndarray, points: np.ndarray, t: float) -> np.ndarray:
    image = normalize_pixels(channel)
    for eye in [EyeRenderer(image, points, side, _EYE_SEED) for side in (0, 1)]:
        eye.render_lids(image, _interpolate_keyframes(t, _LID_KEYFRAMES), 0, None)
    if gap := _interpolate_keyframes(t, _JAW_KEYFRAMES):
        MouthRenderer(points, _MOUTH_SEED).render_opening(image, gap)
    return image


def write_demo_clip(landmarker_path: Path, output_path: Path) -> None:
    photo = cv2.resize(
        data.astronaut()[:300, 40:420, ::-1],
        None,
        fx=_ZOOM,
        fy=_ZOOM,
        interpolation=cv2.INTER_CUBIC,
    )
    points = _detect_landmarks(landmarker_path, photo)
    writer = cv2.VideoWriter(str(output_path), cv2.VideoWriter.fourcc(*"mp4v"), _RATE_FPS, _SIZE)
    if not writer.isOpened():
        raise DrowsydError(
            f"{output_path}: cannot be written; specify an .mp4 file in a writable directory"
        )
    x, y = points[mesh.NOSE_TIP, :2].tolist()
    for t in np.arange(0, _DURATION_S, 1 / _RATE_FPS):
        image = np.dstack([_render_channel(channel, points, t) for channel in cv2.split(photo)])
        view = Box(x + 3 * np.sin(1.1 * t), y + 2 * np.sin(2.3 * t), 380, 0.01 * np.sin(0.7 * t))
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        square = cv2.warpAffine(
            image, view.compute_crop_matrix(_SIZE[0]), _SIZE[:1] * 2, flags=flags
        )
        top = (_SIZE[0] - _SIZE[1]) // 2
        writer.write((square[top : top + _SIZE[1]].clip(0, 1) * 255).astype(np.uint8))
    writer.release()
