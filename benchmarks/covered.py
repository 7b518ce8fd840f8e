"""Writes labelled clips again with part of the face hidden, for `drowsyd eval` or `motion.py`.

Usage: covered.py LABELS.csv OUT [--model PATH]

OUT gets a directory with a labels.csv for each of `plain`, `patch`, `cut`, `mask` and `small`. Only
clips with a closure are written. The model only locates the face in the original frames.
"""

import drowsyd_export  # noqa: F401  (configures numpy and OpenCV, so it is imported first)

# isort: split
import argparse
import csv
from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np

from drowsyd.config.loader import load_config
from drowsyd.core.box import Box
from drowsyd.core.observation import HeadPose
from drowsyd.evaluation.labels import read_labels
from drowsyd.media.video import VideoFile
from drowsyd.perception.model import SignalExtractor, load_model
from drowsyd.protocol.labels import LABEL_COLUMNS

RATE_FPS, MAX_SIDE_PX, SMALL_FACE_PX = 15, 640, 40
EYE_X_OFFSET, EYE_Y_OFFSET = 0.2, -0.19  # from the face box's centre, in box sizes


def _fill_polygon(
    image: np.ndarray, box: Box, corners: list[tuple[float, float]], grey_level: int
) -> np.ndarray:
    vertices = [box.apply_offset((x_offset, y_offset, 0, 0)) for x_offset, y_offset in corners]
    return cv2.fillPoly(
        image.copy(),
        [np.array([(vertex.x, vertex.y) for vertex in vertices], np.int32)],
        (grey_level,),
    )


def _get_far_side(first_head: HeadPose) -> int:
    """Return the side of the eye that is turned away from the camera: 1 is the image's right."""
    return 1 if first_head.yaw_deg > 0 else -1


def cover_eye(image: np.ndarray, head: HeadPose, first_head: HeadPose) -> np.ndarray:
    """Draw a dark patch over the far eye."""
    inner, outer = (
        _get_far_side(first_head) * (EYE_X_OFFSET + half_width) for half_width in (-0.17, 0.17)
    )
    top, bottom = EYE_Y_OFFSET - 0.13, EYE_Y_OFFSET + 0.13
    return _fill_polygon(
        image, head.box, [(inner, top), (outer, top), (outer, bottom), (inner, bottom)], 20
    )


def crop_through_eye(image: np.ndarray, _: HeadPose, first_head: HeadPose) -> np.ndarray:
    """Crop `image` at the position that the far eye has in the first frame."""
    x = round(
        first_head.box.apply_offset(
            (_get_far_side(first_head) * EYE_X_OFFSET, EYE_Y_OFFSET, 0, 0)
        ).x
    )
    return image[:, :x] if _get_far_side(first_head) > 0 else image[:, max(x, 0) :]


def draw_mask(image: np.ndarray, head: HeadPose, _: HeadPose) -> np.ndarray:
    corners = [(-0.42, 0.02), (0, -0.06), (0.42, 0.02), (0.33, 0.4), (0, 0.58), (-0.33, 0.4)]
    return _fill_polygon(image, head.box, corners, 200)


def downscale_face(image: np.ndarray, _: HeadPose, first_head: HeadPose) -> np.ndarray:
    scale = SMALL_FACE_PX / first_head.box.size
    return cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)


OCCLUSIONS: dict[str, Callable[[np.ndarray, HeadPose, HeadPose], np.ndarray]] = {
    "plain": lambda image, *_: image,
    "patch": cover_eye,
    "cut": crop_through_eye,
    "mask": draw_mask,
    "small": downscale_face,
}


def _read_tracked_frames(
    path: Path, extractor: SignalExtractor
) -> list[tuple[np.ndarray, HeadPose]]:
    """Return grey frames at RATE_FPS, each with the latest head pose, or else the first."""
    images: list[np.ndarray] = []
    for frame in VideoFile(path, colour=True):
        assert frame.image is not None
        scale = min(MAX_SIDE_PX / max(frame.image.shape), 1)
        while len(images) / RATE_FPS <= frame.t + 1e-3:
            grey = cv2.cvtColor(frame.image, cv2.COLOR_BGR2GRAY)
            images.append(cv2.resize(grey, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA))
    heads = [
        extractor.extract_signals(index / RATE_FPS, image).head
        for index, image in enumerate(images)
    ]
    last_head = next(filter(None, heads))
    return [
        (image, last_head := head or last_head) for image, head in zip(images, heads, strict=True)
    ]


def _write_video(path: Path, images: list[np.ndarray]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    height, width = (side // 2 * 2 for side in images[0].shape)
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"MJPG"), RATE_FPS, (width, height))
    for image in images:
        writer.write(cv2.cvtColor(image[:height, :width], cv2.COLOR_GRAY2BGR))
    writer.release()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("labels", type=Path)
    parser.add_argument("output_directory", type=Path)
    parser.add_argument("--model")
    arguments = parser.parse_args()
    config, rows = load_config(None, arguments.model), []
    model = load_model(config)
    for clip in read_labels(arguments.labels):
        if not any(span.kind == "closure" for span in clip.spans):
            continue
        frames, name = (
            _read_tracked_frames(clip.path, SignalExtractor(model, config)),
            f"{clip.path.stem}.avi",
        )
        for set_name, occlude in OCCLUSIONS.items():
            images = [occlude(image, head, frames[0][1]) for image, head in frames]
            _write_video(arguments.output_directory / set_name / name, images)
        clip_fields = name, clip.person, clip.light, clip.eyewear
        rows += [(*clip_fields, span.kind, span.start_s, span.end_s) for span in clip.spans]
    for set_name in OCCLUSIONS:
        with (arguments.output_directory / set_name / "labels.csv").open("w", newline="") as file:
            csv.writer(file).writerows([LABEL_COLUMNS, *rows])


if __name__ == "__main__":
    main()
