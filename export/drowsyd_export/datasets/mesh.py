"""Measurements on the teacher's 478 landmarks (x right, y down, z away from the camera)."""

import math

import numpy as np

from drowsyd.core.box import Box

# Each outline runs from the left of the image to the right.
UPPER_LIDS = (
    [33, 246, 161, 160, 159, 158, 157, 173, 133],
    [362, 398, 384, 385, 386, 387, 388, 466, 263],
)
LOWER_LIDS = (
    [33, 7, 163, 144, 145, 153, 154, 155, 133],
    [362, 382, 381, 380, 374, 373, 390, 249, 263],
)
IRISES = (468, 473)
UPPER_LIP = [78, 191, 80, 81, 82, 13, 312, 311, 310, 415, 308]
LOWER_LIP = [78, 95, 88, 178, 87, 14, 317, 402, 318, 324, 308]
# Each pair is the left one in the image, then the right one.
OUTER_CORNERS, INNER_CORNERS, LID_TOPS = [33, 263], [133, 362], [159, 386]
MOUTH_CORNERS, NOSTRILS, CHEEK_MIDDLES = [61, 291], [98, 327], [205, 425]
FACE_SIDES, TEMPLES = [234, 454], [127, 356]
UNDER_EYES = ([110, 24, 23, 229, 230, 228], [339, 254, 253, 449, 450, 448])
CHEEKS = ([205, 206, 203, 207, 4], [425, 426, 423, 427, 4])
FOREHEAD = [10, 151]
NOSE_BRIDGE, NOSE_TIP, UPPER_LIP_MIDDLE, LOWER_LIP_MIDDLE, CHIN = 168, 1, 13, 14, 152
SKIN = slice(468)  # all but the irises
JAW = [234, 93, 132, 58, 172, 150, 176, 152, 400, 379, 397, 288, 361, 323, 454]
IRIS_ORBIT_RADIUS = 0.38  # rotation radius of the iris, in eye widths
# The teacher underestimates vertical gaze. With this radius, eyes that are lowered until the iris
# is hidden measure about 30 degrees.
_VERTICAL_IRIS_ORBIT_RADIUS = 0.2
EYES_ABOVE_CENTRE = 0.19  # in sides of the face box
BOX_TO_EYE_SPAN_RATIO = 1.78  # the side of the face box, in distances between the outer eye corners


def _measure_distance(points: np.ndarray, first_index: int, second_index: int) -> float:
    return float(np.linalg.norm(points[first_index] - points[second_index]))


def _compute_head_axes(points: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    """Return the head's right axis, down axis and scale, from landmarks independent of the jaw."""
    pairs = points[[OUTER_CORNERS, INNER_CORNERS, FACE_SIDES], :]
    right = (pairs[:, 1] - pairs[:, 0]).sum(0)
    right /= np.linalg.norm(right)
    down = points[NOSTRILS].mean(0) - points[FOREHEAD].mean(0)
    down -= right * (down @ right)
    length = float(np.linalg.norm(down))
    return right, down / length, (_measure_distance(points, *OUTER_CORNERS) + length) / 2


def estimate_head_pose(points: np.ndarray) -> tuple[float, float]:
    """Return pitch (positive upward) and yaw in degrees. The pitch is independent of the yaw."""
    right, down, _ = _compute_head_axes(points)
    horizontal_axis = np.array([down[1], -down[0], 0]) / math.hypot(down[0], down[1])
    yaw = math.atan2(right @ np.cross(horizontal_axis, down), right @ horizontal_axis)
    return -math.degrees(math.asin(down[2])), math.degrees(yaw)


def compute_face_box(points: np.ndarray) -> Box:
    """Return the tracker's target box: from brows to chin, with the eyes a third from the top."""
    _, down, span = _compute_head_axes(points)
    x, y = points[OUTER_CORNERS + INNER_CORNERS, :2].mean(0)
    between_eyes = Box(
        float(x), float(y), BOX_TO_EYE_SPAN_RATIO * span, math.atan2(-down[0], down[1])
    )
    return between_eyes.apply_offset((0, EYES_ABOVE_CENTRE, 0, 0))


def measure_eye_openings(points: np.ndarray) -> list[float]:
    """Return each eye's ratio of height to width, which is about 0.3 for an open eye."""
    return [
        float(np.linalg.norm(points[upper[3:6], :2] - points[lower[3:6], :2], axis=1).mean())
        / _measure_distance(points, upper[0], upper[-1])
        for upper, lower in zip(UPPER_LIDS, LOWER_LIDS, strict=True)
    ]


def estimate_gaze(points: np.ndarray) -> tuple[float, float]:
    """Return gaze pitch and yaw relative to the head, in degrees, signed like the head pose."""
    head_pitch, head_yaw = estimate_head_pose(points)
    offsets = []
    for side in get_readable_sides(points):
        left, right = points[UPPER_LIDS[side]][[0, -1]]
        horizontal_axis = (right - left)[:2] / np.linalg.norm((right - left)[:2])
        axes = np.array(
            [horizontal_axis, (-horizontal_axis[1], horizontal_axis[0])]
        ) / np.linalg.norm(right - left)
        landmark_offsets = points[[IRISES[side], LOWER_LIDS[side][4]], :2] - (left + right)[:2] / 2
        offsets.append(landmark_offsets @ axes.T)
    # These are in eye widths, from the middle of the line between the corners of the eye.
    (iris_right, iris_down), (_, lower_lid_down) = np.mean(offsets, axis=0).tolist()
    # The iris is in front of the eye corners, so head yaw shifts it by parallax. The slope was
    # fitted on Pointing'04, where the gaze follows the head.
    horizontal_offset = iris_right - 0.0024 * head_yaw
    # FairFace's median iris offset is -0.057, and its median lower lid offset is 0.105. The teacher
    # places the iris lower in a smile; the lower lid term cancels that, because a smile raises it.
    vertical_offset = iris_down + 0.057 + 0.5 * (lower_lid_down - 0.105) + 0.0008 * head_pitch
    return -_convert_sine_to_degrees(
        vertical_offset / _VERTICAL_IRIS_ORBIT_RADIUS
    ), _convert_sine_to_degrees(horizontal_offset / IRIS_ORBIT_RADIUS)


def _convert_sine_to_degrees(sine: float) -> float:
    return math.degrees(math.asin(min(max(sine, -0.8), 0.8)))


def get_readable_sides(points: np.ndarray) -> list[int]:
    """Return both eye indices, or only the near one if a turned head occludes the far eye."""
    return [0, 1] if abs(estimate_head_pose(points)[1]) < 25 else [get_near_side(points)]


def get_near_side(points: np.ndarray) -> int:
    return int(points[OUTER_CORNERS, 2].argmin())


def measure_mouth_opening(points: np.ndarray) -> float:
    """Return the gap between the lips, relative to the distance between the outer eye corners."""
    return (
        _measure_distance(points, UPPER_LIP_MIDDLE, LOWER_LIP_MIDDLE)
        / _compute_head_axes(points)[2]
    )


def measure_mouth_width(points: np.ndarray) -> float:
    return _measure_distance(points, *MOUTH_CORNERS) / _compute_head_axes(points)[2]
