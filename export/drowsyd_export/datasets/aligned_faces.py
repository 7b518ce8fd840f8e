"""Aligns each detected face on a common canvas, and measures it."""

import re
import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from numpy.lib.format import open_memmap
from tqdm import tqdm

from drowsyd.core.box import Box
from drowsyd.perception.tracking.crop import convert_to_grey, crop_image
from drowsyd_export.datasets import mesh
from drowsyd_export.datasets.photos import archive_photos, detect_landmarks
from drowsyd_export.files import build_if_missing, create_directory_atomically

CANVAS_PX = 216
# The same for every face.
CANVAS_FACE_BOX = Box((CANVAS_PX - 1) / 2, (CANVAS_PX - 1) / 2, 144.0)
DEPTH_MAP_SIZE = 27  # cells per side
# The field names are a stored format. `eye` and `mouth` are openings, `smile` is the mouth width,
# `shade` is the brightness under the eyes, and `relief` is the depth and outline distance maps.
_TABLE_DTYPE = np.dtype(
    [
        ("name", "U80"),
        ("set", "U8"),
        ("held_out", bool),
        ("box", "f4", 4),
        ("pitch", "f4"),
        ("yaw", "f4"),
        ("eye", "f4"),
        ("mouth", "f4"),
        ("smile", "f4"),
        ("shade", "f4"),
        ("relief", "f4", (2, DEPTH_MAP_SIZE, DEPTH_MAP_SIZE)),
        ("points", "f4", (478, 3)),
    ]
)


@dataclass(frozen=True)
class AlignedFace:
    luma: np.ndarray
    red: np.ndarray  # the colour channel that is closest to infrared
    points: np.ndarray
    depth: np.ndarray
    outline_distance: np.ndarray  # in canvas pixels
    pitch: float
    yaw: float


def is_held_out(name: str) -> bool:
    """Return true for the 10% of FairFace that is excluded from training, in any file format."""
    return name.startswith("fairface") and zlib.crc32(Path(name).stem.encode()) % 10 == 0


def parse_pointing_tilt(name: str) -> int | None:
    match = re.match(r"pointing/.*\d([+-]\d+)[+-]\d+\.\w+$", name)
    return int(match[1]) if match else None


def decode_photo(archive: zipfile.ZipFile, name: str) -> np.ndarray:
    return np.asarray(cv2.imdecode(np.frombuffer(archive.read(name), np.uint8), cv2.IMREAD_COLOR))


def _compute_depth_maps(points: np.ndarray) -> np.ndarray:
    cells = points[mesh.SKIN, :2] * (DEPTH_MAP_SIZE / CANVAS_PX) - 0.5
    axis = np.arange(DEPTH_MAP_SIZE, dtype=np.float32)
    squared_distances = (axis[None, :, None] - cells[:, 0]) ** 2 + (
        axis[:, None, None] - cells[:, 1]
    ) ** 2
    weight = 1 / (squared_distances + 1.0) ** 4
    depth = weight @ points[mesh.SKIN, 2] / weight.sum(-1)
    background_mask = np.ones((DEPTH_MAP_SIZE, DEPTH_MAP_SIZE), np.uint8)
    cv2.fillConvexPoly(background_mask, cv2.convexHull(cells.round().astype(np.int32)), (0,))
    outline_distance = cv2.distanceTransform(background_mask, cv2.DIST_L2, 3) * (
        CANVAS_PX / DEPTH_MAP_SIZE
    )
    return np.stack([depth - points[mesh.OUTER_CORNERS, 2].mean(), outline_distance])


def _measure_under_eye_brightness(luma: np.ndarray, points: np.ndarray) -> float:
    """Return the brightness under the brighter eye relative to the cheeks. It is low for
    sunglasses.
    """

    def measure_brightness(indices: list[int]) -> float:
        x, y = points[indices, :2].round().astype(int).clip(0, CANVAS_PX - 1).T
        return float(np.median(luma[y, x])) + 4  # The offset prevents division by zero.

    return max(map(measure_brightness, mesh.UNDER_EYES)) / max(map(measure_brightness, mesh.CHEEKS))


def _correct_pitch(name: str, measured_pitch: float) -> float:
    """Correct the pitch: the teacher underestimates a lowered head, and Pointing'04 overestimates
    it.
    """
    pitch = measured_pitch * 1.3 if measured_pitch < 0 else measured_pitch
    tilt = parse_pointing_tilt(name)
    return pitch if tilt is None else (pitch + 0.75 * tilt) / 2


def write_aligned_faces(photos_path: Path, landmarks_path: Path, output_directory: Path) -> None:
    """Write the directory that `AlignedFaceDataset` reads."""
    landmarks = np.load(landmarks_path)["landmarks"]
    detected_indices = np.flatnonzero(~np.isnan(landmarks[:, 0, 0]))

    pixels = open_memmap(
        output_directory / "pixels.npy",
        "w+",
        np.uint8,
        (len(detected_indices), 2, CANVAS_PX, CANVAS_PX),
    )
    table = open_memmap(
        output_directory / "table.npy", "w+", _TABLE_DTYPE, (len(detected_indices),)
    )
    with zipfile.ZipFile(photos_path) as archive:
        names = archive.namelist()
        for row, index in enumerate(tqdm(detected_indices, "align", disable=None)):
            name, points = names[index], landmarks[index]
            image, box = decode_photo(archive, name), mesh.compute_face_box(points)
            canvas = Box(box.x, box.y, box.size * CANVAS_PX / CANVAS_FACE_BOX.size, box.roll)
            pixels[row] = [
                crop_image(plane, canvas, CANVAS_PX)
                for plane in (convert_to_grey(image), image[..., 2])
            ]
            inverse = cv2.invertAffineTransform(canvas.compute_crop_matrix(CANVAS_PX))
            canvas_points = points[:, :2] @ inverse[:, :2].T + inverse[:, 2]
            points = np.column_stack(
                [canvas_points, points[:, 2] * CANVAS_FACE_BOX.size / box.size]
            ).astype("f4")
            pitch, yaw = mesh.estimate_head_pose(points)
            openings = mesh.measure_eye_openings(points)
            eye_opening = max(openings[side] for side in mesh.get_readable_sides(points))
            table[row] = (
                *(name, name.split("/")[0], is_held_out(name), (box.x, box.y, box.size, box.roll)),
                *(
                    _correct_pitch(name, pitch),
                    yaw,
                    eye_opening,
                    mesh.measure_mouth_opening(points),
                ),
                *(
                    mesh.measure_mouth_width(points),
                    _measure_under_eye_brightness(pixels[row, 0], points),
                    _compute_depth_maps(points),
                    points,
                ),
            )


def prepare_aligned_faces(
    faces_directory: Path, landmarker_path: Path, work_directory: Path
) -> None:
    """Write the files that synthesis reads from `work_directory`, unless they exist."""
    work_directory.mkdir(parents=True, exist_ok=True)
    photos_path = build_if_missing(
        work_directory / "photos.zip", lambda path: archive_photos(faces_directory, path)
    )
    landmarks_path = build_if_missing(
        work_directory / "teacher.npz",
        lambda path: detect_landmarks(landmarker_path, photos_path, path),
    )
    build_if_missing(
        work_directory / "portraits",
        lambda path: write_aligned_faces(photos_path, landmarks_path, path),
        create_directory_atomically,
    )


class AlignedFaceDataset:
    """Memory-mapped, so that worker processes share one copy."""

    def __init__(self, directory: Path) -> None:
        self.pixels = np.asarray(np.load(directory / "pixels.npy", mmap_mode="r"))
        self.table = np.asarray(np.load(directory / "table.npy", mmap_mode="r"))

    def __getitem__(self, index: int) -> AlignedFace:
        row, (luma, red) = self.table[index], self.pixels[index]
        depth, outline_distance = row["relief"]
        return AlignedFace(
            luma,
            red,
            row["points"],
            depth,
            outline_distance,
            float(row["pitch"]),
            float(row["yaw"]),
        )
