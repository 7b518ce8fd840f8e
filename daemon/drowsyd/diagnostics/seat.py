"""Computes the driver's region from the face that the installer taps, and checks the result."""

import math
from collections.abc import Sequence

from drowsyd.config.schema import DriverSettings
from drowsyd.core.box import Box
from drowsyd.diagnostics.check_result import CheckResult
from drowsyd.protocol.errors import DrowsydError
from drowsyd.service.view import Preview, View

# These distances are in units of the driver's face width. The front seats are about 4 apart, so
# the region ends halfway to the other seat, even if that seat is empty.
_REGION_HALF_WIDTH = 2.0
_MIN_EDGE_MARGIN = 0.5  # with a smaller margin, a driver who leans leaves the region
_MAX_SEAT_OFFSET = 0.75  # from the saved position; slightly stricter than the policy's limit
_MIN_FRONT_SEAT_SIZE = 0.6  # a smaller face is on the back seat, and is never the driver
_TAP_TOLERANCE = 0.75  # accepts a tap slightly outside the face's box

_TAP_FIX = "tap the driver's face in the picture"
# The tracker ignores a face that is much smaller than the driver's usual size, until it reloads.
RESTART_TRACKING_FIX = "if the camera or the seat has moved, choose the seat again"


def count_quarter_turns(face: Box) -> int:
    """Return the number of 90° clockwise rotations that make `face` upright."""
    return round(-face.roll / (math.pi / 2)) % 4


def exclude_driver(view: View, faces: Sequence[Box]) -> list[Box]:
    """Remove the driver from `faces`, which come from a different frame than `view`."""
    head = view.picture and view.picture.head
    return [face for face in faces if not (head and face.is_near(head.box))]


def _list_all_faces(preview: Preview, other_faces: Sequence[Box]) -> Sequence[Box]:
    return [preview.head.box, *other_faces] if preview.head else other_faces


def find_tapped_face(preview: Preview, other_faces: Sequence[Box], x: float, y: float) -> Box:
    """Return the face at (`x`, `y`), which are fractions of the image's width and height."""

    def compute_distance(face: Box) -> float:
        dx, dy = face.x - x * preview.width, face.y - y * preview.height
        return max(abs(dx), abs(dy)) / face.size

    face = min(_list_all_faces(preview, other_faces), key=compute_distance, default=None)
    if face is None or compute_distance(face) > _TAP_TOLERANCE:
        raise DrowsydError("there is no face there; tap inside the box on the driver's face")
    if count_quarter_turns(face):
        raise DrowsydError("the picture is not upright; set camera.rotation_deg first")
    return face


def _find_front_passengers(driver: Box, faces: Sequence[Box]) -> list[Box]:
    """Return the other `faces` that are large enough to be mistaken for `driver`."""
    min_size = _MIN_FRONT_SEAT_SIZE * driver.size
    return [face for face in faces if face != driver and face.size > min_size]


def compute_seat_settings(
    preview: Preview, other_faces: Sequence[Box], driver: Box
) -> DriverSettings:
    """The region spans the full image height, so that a slumping driver stays inside it."""
    half_width_px, margin_px = _REGION_HALF_WIDTH * driver.size, _MIN_EDGE_MARGIN * driver.size
    left, right = driver.x - half_width_px, driver.x + half_width_px
    for face in _find_front_passengers(driver, _list_all_faces(preview, other_faces)):
        midpoint_x = (face.x + driver.x) / 2
        if midpoint_x < driver.x - margin_px:
            left = max(left, midpoint_x)
        elif midpoint_x > driver.x + margin_px:
            right = min(right, midpoint_x)

    def to_fraction(value_px: float, extent_px: int = preview.width) -> float:
        return round(min(max(value_px / extent_px, 0.0), 1.0), 3)

    return DriverSettings(
        region_fraction=(to_fraction(left), 0.0, to_fraction(right), 1.0),
        seat_fraction=(
            to_fraction(driver.x),
            to_fraction(driver.y, preview.height),
            to_fraction(driver.size),
        ),
    )


def is_in_region(face: Box, preview: Preview, settings: DriverSettings) -> bool:
    left, top, right, bottom = settings.region_fraction
    return left <= face.x / preview.width <= right and top <= face.y / preview.height <= bottom


def _is_near_region_edge(face: Box, preview: Preview, settings: DriverSettings) -> bool:
    """Edges that coincide with the image border are left to the aim check."""
    left, _, right, _ = settings.region_fraction
    edges_px = [edge * preview.width for edge in (left, right) if 0 < edge < 1]
    return any(abs(face.x - edge_px) < _MIN_EDGE_MARGIN * face.size for edge_px in edges_px)


def _is_away_from_seat(face: Box, preview: Preview, settings: DriverSettings) -> bool:
    """Unlike the policy's camera_moved, which waits 30 s, this applies immediately."""
    x, y, size = settings.seat_fraction
    offset_px = math.hypot(face.x - x * preview.width, face.y - y * preview.height)
    return offset_px > _MAX_SEAT_OFFSET * size * preview.width


def is_seat_selected(settings: DriverSettings) -> bool:
    return any(settings.seat_fraction)


def check_seat(view: View, preview: Preview, other_faces: Sequence[Box]) -> CheckResult:
    if not view.finds_faces:
        return CheckResult("seat", "skip", "this model reads whole frames, so it needs no seat")
    faces_in_region = [face for face in other_faces if is_in_region(face, preview, view.driver)]
    if not preview.head and other_faces and not faces_in_region:
        detail = "a face is in view, but outside the driver's region"
        return CheckResult("seat", "warn", detail, f"if that is the driver, {_TAP_FIX}")
    if not is_seat_selected(view.driver):
        face_count = len(_list_all_faces(preview, other_faces))
        suffix = f", and {face_count} faces are in view" if face_count > 1 else ""
        return CheckResult("seat", "todo", f"no seat has been chosen{suffix}", _TAP_FIX)
    if view.status.blind_reason == "camera_moved":
        detail = "the camera has moved since the seat was chosen"
        return CheckResult("seat", "fail", detail, f"aim it and tighten its mount, then {_TAP_FIX}")
    if not preview.head and faces_in_region:
        detail = "a face is inside the driver's region, but it is not watched"
        return CheckResult("seat", "warn", detail, f"{RESTART_TRACKING_FIX}: {_TAP_FIX}")
    if not preview.head:
        fix = "sit in the driver's seat, and look at the road"
        return CheckResult("seat", "warn", "the seat is saved, but nobody is seen in it", fix)
    if _is_away_from_seat(preview.head.box, preview, view.driver):
        detail = "the watched face is not where the seat was saved"
        return CheckResult("seat", "warn", detail, f"sit as for driving, then {_TAP_FIX}")
    if _is_near_region_edge(preview.head.box, preview, view.driver):
        detail = "the driver is at the side of the region, and would be lost by leaning"
        return CheckResult("seat", "warn", detail, f"sit as for driving, then {_TAP_FIX}")
    if _find_front_passengers(preview.head.box, faces_in_region):
        detail = "a second face is inside the driver's region"
        fix = f"with both people seated, {_TAP_FIX}; if that does not help, move the camera"
        return CheckResult("seat", "warn", detail, fix)
    suffix = {0: "", 1: "; the other face is ignored"}.get(
        len(other_faces), "; the other faces are ignored"
    )
    return CheckResult("seat", "ok", f"the seat is saved, and the driver is watched in it{suffix}")
