"""Training images for the face detector, each in clean colour and in degraded grey."""

import math
from dataclasses import replace

import cv2
import numpy as np

from drowsyd.core.box import Box
from drowsyd.perception.tracking.crop import convert_to_grey, crop_image, normalize_pixels
from drowsyd_export.datasets.aligned_faces import (
    CANVAS_FACE_BOX,
    CANVAS_PX,
    AlignedFace,
    decode_photo,
)
from drowsyd_export.synthesis import occluders
from drowsyd_export.synthesis.backgrounds import add_faceless_head
from drowsyd_export.synthesis.camera import CameraSimulator
from drowsyd_export.synthesis.drawing import Rng, compute_gaussian
from drowsyd_export.synthesis.synthesizer import Synthesizer

_SCENE_PX = 128
_AXIS = np.arange(_SCENE_PX, dtype="f4")
_OCCLUSION_PROBABILITY = (
    0.35  # Only the degraded image is occluded, so the teacher sees the full face.
)


def _sample_occluders(
    rng: Rng, aligned_face: AlignedFace, skin_level: float
) -> list[occluders.Overlay]:
    """Sample glasses and a mask. Both are frequent, because BlazeFace misses their combination."""
    overlays = []
    if abs(aligned_face.yaw) < 60 and rng.random() < 0.6:
        overlays.append(
            occluders.draw_glasses(rng, aligned_face, max(rng.uniform(-0.3, 0.8), 0), skin_level)
        )
    if rng.random() < 0.7:
        overlays.append(occluders.draw_face_mask(rng, aligned_face, skin_level))
    return overlays


def _occlude_face(rng: Rng, image: np.ndarray, aligned_face: AlignedFace, face: Box) -> np.ndarray:
    """Return `image` with occluders on `face`. They are drawn on the aligned canvas and warped."""
    canvas = replace(face, size=face.size * CANVAS_PX / CANVAS_FACE_BOX.size)
    side = round(canvas.size)
    skin_level = float(crop_image(image, face, 16)[6:12, 4:12].mean())

    def warp_layer(layer: np.ndarray, border_value: float) -> np.ndarray:
        small = cv2.resize(layer, (side, side), interpolation=cv2.INTER_AREA)
        return cv2.warpAffine(
            small, canvas.compute_crop_matrix(side), image.shape, borderValue=(border_value,)
        )

    for overlay in _sample_occluders(rng, aligned_face, skin_level):
        image = occluders.Overlay(
            warp_layer(overlay.gain, 1), warp_layer(overlay.bias, 0)
        ).apply_to(image)
    return image


def _degrade_scene(
    rng: Rng, scene: np.ndarray, face: Box | None, aligned_face: AlignedFace
) -> np.ndarray:
    """Return `scene` in grey, sometimes with an infrared lamp that illuminates mainly the face."""
    is_infrared = rng.random() < 0.4
    image = (
        scene[..., 2] ** rng.uniform(0.5, 1) if is_infrared else convert_to_grey(scene)
    ).astype("f4")
    if face and rng.random() < _OCCLUSION_PROBABILITY:
        image = _occlude_face(rng, image, aligned_face, face)
    if face and is_infrared:
        centre = np.array([face.x, face.y + face.size / 3])
        image *= (
            compute_gaussian(_AXIS[None], _AXIS[:, None], centre, rng.uniform(0.7, 2) * face.size)
            + 0.03
        )
    return CameraSimulator(rng, _SCENE_PX, 0.8).capture_image(image)


def _generate_scene(
    synthesizer: Synthesizer, rng: Rng
) -> tuple[np.ndarray, tuple[float, float, float]]:
    scene = np.repeat(
        synthesizer.backgrounds.generate_background(rng, _SCENE_PX)[..., None], 3, axis=2
    )
    index = synthesizer.sample_index(rng, rng.choice(["any", "posed", "bowed"]))
    face, location = None, (0.0, 0.0, 0.0)
    if rng.random() < 0.72:
        row = synthesizer.aligned_faces.table[index]
        photo, box = (
            decode_photo(synthesizer.backgrounds.archive, row["name"]),
            Box(*map(float, row["box"])),
        )
        size = math.exp(rng.uniform(math.log(0.16), math.log(0.7)))
        x, y = rng.uniform(0.4 * size, 1 - 0.4 * size, 2).tolist()
        view = Box(box.x, box.y, box.size / size, rng.normal(0, 0.2)).apply_offset(
            (0.5 - x, 0.5 - y, 0, 0)
        )
        photo = cv2.blur(photo, (max(round(view.size / _SCENE_PX), 1),) * 2)
        layer = np.dstack([photo, np.full_like(photo[..., 0], 255)])
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        layer = normalize_pixels(
            cv2.warpAffine(
                layer, view.compute_crop_matrix(_SCENE_PX), (_SCENE_PX, _SCENE_PX), flags=flags
            )
        )
        scene = scene * (1 - layer[..., 3:]) + layer[..., :3]
        face = Box(x * _SCENE_PX - 0.5, y * _SCENE_PX - 0.5, size * _SCENE_PX, box.roll - view.roll)
        location = (x, y, size)
    # Without these negatives, occluded faces would teach it to detect the top of a head.
    elif rng.random() < 0.6:
        head = add_faceless_head(rng, scene[..., 0], rng.uniform(0.3, 0.8)).clip(0, 1)
        scene = np.repeat(head[..., None], 3, axis=2)
    degraded = _degrade_scene(rng, scene, face, synthesizer.aligned_faces[index])
    return np.dstack([(scene[..., ::-1].clip(0, 1) * 255).astype(np.uint8), degraded]), location


def generate_scenes(
    synthesizer: Synthesizer, rng: Rng, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return images with channels R, G, B and degraded grey, and each face's x, y, size (or 0)."""
    images, faces = zip(*(_generate_scene(synthesizer, rng) for _ in range(count)), strict=True)
    return np.stack(images), np.array(faces, "f4")
