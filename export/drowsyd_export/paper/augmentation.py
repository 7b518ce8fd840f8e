"""The paper's augmentation. All frames of a window share the random parameters."""

from pathlib import Path

import cv2
import numpy as np
import tensorflow as tf

from drowsyd.perception.tracking.crop import normalize_pixels, resize_to_grey
from drowsyd_export.networks.blocks import Tensor

_MAX_BRIGHTNESS_SHIFT = 48 / 255
_MAX_CROP_MARGIN = 0.15  # Fraction that is cropped from each edge. The paper's value is unknown.
_THUMBNAIL_PX = 112


def augment_clip(clip: Tensor, size: int, seed: Tensor) -> Tensor:
    """Augment uint8 [frames, height, width, 1], and return floats with a side of `size`."""
    flip, brightness, top, left, bottom, right = tf.unstack(tf.random.stateless_uniform([6], seed))
    left, right = _MAX_CROP_MARGIN * left, 1 - _MAX_CROP_MARGIN * right
    left, right = tf.unstack(tf.where(flip < 0.5, [right, left], [left, right]))
    box = [_MAX_CROP_MARGIN * top, left, 1 - _MAX_CROP_MARGIN * bottom, right]
    stacked = tf.transpose(clip, (3, 1, 2, 0))  # Frames become channels, so one crop serves all.
    cropped = tf.transpose(
        tf.image.crop_and_resize(stacked, [box], [0], (size, size)), (3, 1, 2, 0)
    )
    return tf.clip_by_value(cropped / 255 + (2 * brightness - 1) * _MAX_BRIGHTNESS_SHIFT, 0, 1)


def resize_clip(clip: Tensor, size: int) -> Tensor:
    """Resize `clip` without augmentation, with the daemon's preprocessing."""

    def resize_frames(frames: np.ndarray) -> np.ndarray:
        return normalize_pixels(
            np.stack([resize_to_grey(frame[..., 0], size, size) for frame in frames])
        )

    return tf.numpy_function(resize_frames, [clip], tf.float32, stateful=False)[..., None]


def write_contact_sheet(clips: np.ndarray, titles: list[str], output_path: Path) -> None:
    """Write a PNG with one row per window."""
    rows = []
    for clip, title in zip((clips[..., 0] * 255).astype(np.uint8), titles, strict=True):
        row = np.hstack([resize_to_grey(frame, _THUMBNAIL_PX, _THUMBNAIL_PX) for frame in clip])
        row = cv2.copyMakeBorder(row, 18, 0, 0, 0, cv2.BORDER_CONSTANT)
        rows.append(cv2.putText(row, title, (2, 13), cv2.FONT_HERSHEY_SIMPLEX, 0.45, (255,)))
    output_path.write_bytes(cv2.imencode(".png", np.vstack(rows))[1].tobytes())
