"""Distinguishes the driver from the passengers by position and size."""

import math

from drowsyd.core.box import Box
from drowsyd.perception.tracking.face_detector import Bounds, get_full_view

PASSENGER_TIMEOUT_S = 60.0  # a passenger may face the side window, undetected, for this long
_PASSENGER_RANGE = 1.5  # in face sizes: how far a belted passenger can lean
_REACQUISITION_TIMEOUT_S = 2.0  # after a track loss, a distant face is rejected for this long
_VACANCY_TIMEOUT_S = 30.0  # a much smaller or less central face is rejected for this long
# The rear seat is about twice as far from the camera, so its faces are about half the size.
_REAR_SEAT_SIZE_RATIO = 0.58
_MIN_RANK_RATIO = 1.15  # the ranks of two faces in the front seats differ by less than this
# Rate limit of the driver's reference size. A crop that drifts off the face can double in 1 s,
# and the real face would then be classified as a rear passenger.
_MAX_SIZE_CHANGE_PER_S = 0.06


def compute_distance(first: Box, second: Box) -> float:
    return math.hypot(first.x - second.x, first.y - second.y)


class DriverSelector:
    """The camera is aimed at the driver, so a large face near the centre ranks highest."""

    def __init__(self, bounds: Bounds) -> None:
        self.bounds, self._view = bounds, get_full_view(bounds)
        self.driver: Box | None = None  # the driver's last position, with the reference size
        self._driver_t = -math.inf
        self._passengers: dict[Box, float] = {}  # the last box and time of each passenger

    def is_in_region(self, face: Box) -> bool:
        left, top, right, bottom = self.bounds
        return left <= face.x <= right and top <= face.y <= bottom

    def _compute_centre_offset(self, face: Box) -> float:
        return compute_distance(face, self._view) / self._view.size

    def rank_face(self, face: Box) -> float:
        return face.size * (1 - self._compute_centre_offset(face))

    def may_be_on_back_seat(self, face: Box) -> bool:
        """Seen from the mirror, a driver's face spans at least 1/6 of the image width."""
        return face.size < self._view.size / 7

    def outranks_driver(self, face: Box) -> bool:
        """A passenger who leans toward the lens is larger, but not also more central."""
        driver = self.driver
        if driver is None:
            return True
        if self.may_be_on_back_seat(driver) and driver.size < _REAR_SEAT_SIZE_RATIO * face.size:
            return True
        is_more_central = self._compute_centre_offset(face) < self._compute_centre_offset(driver)
        return is_more_central and self.rank_face(face) > _MIN_RANK_RATIO * self.rank_face(driver)

    def is_seat_vacant(self, t: float) -> bool:
        return t - self._driver_t > _VACANCY_TIMEOUT_S

    def record_driver(self, t: float, face: Box) -> None:
        if self.driver and not self.is_seat_vacant(t):
            max_ratio = 1 + _MAX_SIZE_CHANGE_PER_S * min(t - self._driver_t, 1.0)
            size = min(max(face.size, self.driver.size / max_ratio), self.driver.size * max_ratio)
            face = Box(face.x, face.y, size, face.roll)
        self.driver, self._driver_t = face, t

    def change_driver(self, t: float, face: Box) -> None:
        """Select `face` as the driver, and reclassify the previous driver as a passenger."""
        if self.driver:
            self.record_passenger(t, self.driver)
        self.driver, self._driver_t = face, t

    def record_passenger(self, t: float, face: Box) -> None:
        self._passengers = {
            box: self._passengers[box] for box in self._get_passengers(t) if not box.is_near(face)
        } | {face: t}

    def _get_passengers(self, t: float) -> list[Box]:
        return [box for box, last_t in self._passengers.items() if t - last_t < PASSENGER_TIMEOUT_S]

    def _is_at_driver_position(self, face: Box) -> bool:
        """The size is checked too: a slumped driver may uncover a rear passenger just there."""
        driver = self.driver
        return driver is None or (
            face.is_near(driver) and face.size > _REAR_SEAT_SIZE_RATIO * driver.size
        )

    def is_passenger(self, t: float, face: Box) -> bool:
        """Whether `face` is in range of a known passenger, and closer to them than the driver."""
        if self.driver is None or self._is_at_driver_position(face):
            return False
        driver_distance = compute_distance(face, self.driver)
        return any(
            face.is_near(box)
            or compute_distance(face, box) < min(_PASSENGER_RANGE * box.size, driver_distance)
            for box in self._get_passengers(t)
        )

    def may_be_driver(self, t: float, face: Box) -> bool:
        """Whether `face` may be tracked after a track loss. A known passenger is rejected."""
        if self.driver is None or self._is_at_driver_position(face):
            return True
        if self.is_passenger(t, face):
            return False
        if self.rank_face(face) < _REAR_SEAT_SIZE_RATIO * self.rank_face(self.driver):
            return self.is_seat_vacant(t)
        has_timed_out = t - self._driver_t > _REACQUISITION_TIMEOUT_S
        return has_timed_out or compute_distance(face, self.driver) < self.driver.size
