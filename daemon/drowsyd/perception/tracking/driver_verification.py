"""Verifies that a face is the driver's when it appears after the driver was lost.

Position and size are not enough in two situations. A driver who slumps or ducks may uncover a
passenger in the same place. And any other face, even one on a screen, would end a sleeper's alarm.
"""

import math
from dataclasses import dataclass, field

import numpy as np

from drowsyd.core.box import Box
from drowsyd.perception.tracking.appearance import FaceGallery, compute_face_descriptor
from drowsyd.perception.tracking.driver_selection import (
    PASSENGER_TIMEOUT_S,
    DriverSelector,
    compute_distance,
)

# In the development footage, 95% of a person's frames have a similarity above 0.59 to their own
# gallery. Other people's frames exceed 0.53 in 5% of cases, 0.64 in 1%, and 0.73 in 0.1%.
_LIKELY_SIMILARITY, _STRONG_SIMILARITY, _CERTAIN_SIMILARITY = 0.5, 0.65, 0.75
_MIN_SIZE_RATIO = 0.7  # a driver who leans back stays above this fraction of the usual size
_SAME_SIZE_RATIO = 0.85  # the box of one face varies by less than this within seconds
_MAX_STEP = 0.3  # in face sizes; a crop that moves further in one frame may have changed faces
_SEAT_TIME_CONSTANT_S = 10.0  # longer than a duck, shorter than a change of posture
# Nobody gets into the seat this soon after the driver was lost, so the face was uncovered. The
# limit is higher for a sleeper, who cannot leave the seat unseen.
_UNCOVER_WINDOW_S, _ASLEEP_UNCOVER_WINDOW_S = 2.0, 5.0
_MAX_GAP_S = 2.0  # a face that is undetected for longer is no longer continuously present
# An unrecognized face in the seat replaces a sleeper after this long, so that a change of driver,
# or a failure to recognize the driver, cannot cause an endless alarm.
_NEW_DRIVER_DELAY_S = 15.0


def _compute_size_ratio(first: Box, second: Box) -> float:
    """Return the smaller size divided by the larger one."""
    return min(first.size, second.size) / max(first.size, second.size)


def has_box_jumped(previous_box: Box, box: Box) -> bool:
    return (
        _compute_size_ratio(previous_box, box) < _SAME_SIZE_RATIO
        or compute_distance(previous_box, box) > _MAX_STEP * previous_box.size
    )


@dataclass
class _UncoveredFace:
    box: Box
    last_t: float
    gallery: FaceGallery = field(default_factory=lambda: FaceGallery(16, 0.5))

    def matches_face(self, t: float, face: Box, descriptor: np.ndarray) -> bool:
        if not face.is_near(self.box):
            return False
        size_ratio = _compute_size_ratio(face, self.box)
        if t - self.last_t < _MAX_GAP_S and size_ratio > _SAME_SIZE_RATIO:
            return True
        similarity = self.gallery.compute_similarity(descriptor)
        return size_ratio > _MIN_SIZE_RATIO and similarity > _LIKELY_SIMILARITY


class DriverVerifier:
    """Adds appearance and timing to the geometric rules of `selector`."""

    def __init__(self, selector: DriverSelector) -> None:
        self._selector = selector
        self.is_driver_asleep = False  # from the policy's previous decision
        self.reset_state()

    def reset_state(self) -> None:
        self._seat: Box | None = None  # the moving average of the awake driver's box
        # The first gallery has the poses to which a sleeper returns, the second the latest pose.
        self._awake_gallery, self._recent_gallery = FaceGallery(30, 2.0), FaceGallery(4, 0.25)
        self._uncovered_faces: list[_UncoveredFace] = []
        self._driver_t = self._stranger_start_t = self._stranger_last_t = -math.inf

    @property
    def is_switch_blocked(self) -> bool:
        """A face that was never seen awake may be a sleeping passenger's, so it can be replaced."""
        return self.is_driver_asleep and len(self._awake_gallery) > 1

    @property
    def _is_active(self) -> bool:
        """Whether the driver was last seen asleep, or moving out of the usual position."""
        last_box, seat = self._selector.driver, self._seat
        return bool(last_box and seat and (self.is_driver_asleep or not last_box.is_near(seat)))

    def record_driver(self, t: float, image: np.ndarray, face: Box) -> None:
        """Call this for each tracked frame, after DriverSelector.record_driver."""
        box, seat = self._selector.driver or face, self._seat
        self._recent_gallery.sample_face(t, image, face)
        if seat is None:
            self._seat = box
        elif not self.is_driver_asleep:
            self._awake_gallery.sample_face(t, image, face)
            weight = min(t - self._driver_t, 1.0) / _SEAT_TIME_CONSTANT_S
            self._seat = Box(
                seat.x + weight * (box.x - seat.x),
                seat.y + weight * (box.y - seat.y),
                seat.size + weight * (box.size - seat.size),
            )
        self._driver_t, self._stranger_last_t = t, -math.inf
        self._uncovered_faces.clear()

    def is_candidate(self, t: float, face: Box) -> bool:
        """Whether `face`, a box from the detector, is worth the cost of `verify_face`."""
        if self._is_active:
            return self._is_in_seat(face) or not self._selector.is_passenger(t, face)
        return self._selector.may_be_driver(t, face)

    def verify_face(self, t: float, image: np.ndarray, face: Box) -> bool:
        """Return whether `face` may be tracked as the driver. Remember it if it was uncovered."""
        if not self._is_active:
            return self._selector.may_be_driver(t, face)
        if not self.is_candidate(t, face):
            return False
        descriptor = compute_face_descriptor(image, face)
        self._uncovered_faces = [
            other for other in self._uncovered_faces if t - other.last_t < PASSENGER_TIMEOUT_S
        ]
        uncovered_face = next(
            (other for other in self._uncovered_faces if other.matches_face(t, face, descriptor)),
            None,
        )
        if uncovered_face is None and self._continues_track(t, face):
            return True
        if self._is_recognized(t, face, descriptor, uncovered_face):
            return True
        if uncovered_face is None and self._is_newly_uncovered(t, face):
            uncovered_face = _UncoveredFace(face, t)
            self._uncovered_faces.append(uncovered_face)
        if uncovered_face:
            uncovered_face.box, uncovered_face.last_t = face, t
            uncovered_face.gallery.sample_face(t, image, face)
            return False
        if self.is_driver_asleep:
            return self._update_stranger_timer(t, face) >= _NEW_DRIVER_DELAY_S
        return self._selector.may_be_driver(t, face)

    def _get_driver_boxes(self) -> list[Box]:
        return [box for box in (self._seat, self._selector.driver) if box]

    def _is_in_seat(self, face: Box) -> bool:
        return any(compute_distance(face, box) < box.size for box in self._get_driver_boxes())

    def _is_large_enough(self, face: Box) -> bool:
        return any(face.size > _MIN_SIZE_RATIO * box.size for box in self._get_driver_boxes())

    def _is_at_last_position(self, face: Box) -> bool:
        last_box = self._selector.driver
        return last_box is not None and face.is_near(last_box) and self._is_large_enough(face)

    def _continues_track(self, t: float, face: Box) -> bool:
        """A hand or a shadow changes the appearance, but leaves the position and the size."""
        last_box, is_recent = self._selector.driver, t - self._driver_t < _MAX_GAP_S
        return last_box is not None and is_recent and not has_box_jumped(last_box, face)

    def _is_newly_uncovered(self, t: float, face: Box) -> bool:
        if self.is_driver_asleep:
            return t - self._driver_t < _ASLEEP_UNCOVER_WINDOW_S
        return t - self._driver_t < _UNCOVER_WINDOW_S and not self._is_at_last_position(face)

    def _is_recognized(
        self, t: float, face: Box, descriptor: np.ndarray, uncovered_face: _UncoveredFace | None
    ) -> bool:
        """The more the circumstances suggest another person, the more similarity is required."""
        if not self._is_large_enough(face):
            return False
        if uncovered_face:
            other_similarity = uncovered_face.gallery.compute_similarity(descriptor)
            min_similarity = min(max(other_similarity, _STRONG_SIMILARITY), _CERTAIN_SIMILARITY)
        elif self._is_at_last_position(face) or (
            self._is_in_seat(face)
            and not self._is_newly_uncovered(t, face)
            and not self._selector.is_passenger(t, face)
        ):
            min_similarity = _LIKELY_SIMILARITY
        else:
            min_similarity = _STRONG_SIMILARITY
        galleries = (self._recent_gallery, self._awake_gallery)
        return any(gallery.compute_similarity(descriptor) > min_similarity for gallery in galleries)

    def _update_stranger_timer(self, t: float, face: Box) -> float:
        """Return for how many seconds an unrecognized face has continuously occupied the seat."""
        is_in_seat = self._is_in_seat(face) and self._is_large_enough(face)
        if not is_in_seat or self._selector.is_passenger(t, face):
            return 0.0
        if t - self._stranger_last_t > _MAX_GAP_S:
            self._stranger_start_t = t
        self._stranger_last_t = t
        return t - self._stranger_start_t
