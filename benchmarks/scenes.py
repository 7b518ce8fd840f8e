"""Uncompressed 640x480 video at 30 fps, made from a clip, for the benchmarks to play."""

import itertools
from collections.abc import Iterable
from pathlib import Path

import cv2
import numpy as np

from drowsyd.media.video import VideoFile


def read_images(clip: Path) -> list[np.ndarray]:
    """Return the first 300 frames of `clip`, letterboxed."""
    images = []
    for frame in itertools.islice(VideoFile(clip, colour=True), 300):
        assert frame.image is not None
        height, width = frame.image.shape[:2]
        scale = min(640 / width, 480 / height)
        matrix = np.array(
            [[scale, 0, 320 - width * scale / 2], [0, scale, 240 - height * scale / 2]]
        )
        images.append(cv2.warpAffine(frame.image, matrix, (640, 480)))
    return images


def remove_people(images: list[np.ndarray]) -> list[np.ndarray]:
    """Return an enlarged corner of each image."""
    return [cv2.resize(image[360:, :160], (640, 480)) for image in images]


def add_second_person(images: list[np.ndarray]) -> list[np.ndarray]:
    """Return the centre of each image beside a mirrored image from another time."""
    pairs = zip(images, images[::-1], strict=True)
    return [np.hstack([left[:, 140:500], cv2.flip(right[:, 180:460], 1)]) for left, right in pairs]


def write_looped_video(images: list[np.ndarray], frame_count: int, output_path: Path) -> Path:
    """Write `images` forward and backward until there are `frame_count` frames."""
    looped_images: Iterable[np.ndarray] = itertools.cycle(images + images[::-1])
    writer = cv2.VideoWriter(str(output_path), cv2.VideoWriter.fourcc(*"I420"), 30, (640, 480))
    for image in itertools.islice(looped_images, frame_count):
        writer.write(image)
    writer.release()
    return output_path
