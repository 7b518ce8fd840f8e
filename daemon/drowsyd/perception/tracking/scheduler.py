"""Decides when the face detector runs, and on which views."""

import math

from drowsyd.core.box import Box
from drowsyd.perception.tracking.driver_selection import DriverSelector
from drowsyd.perception.tracking.face_detector import ORIENTATIONS, get_full_view, get_tile_views

# One detector run costs as much as several tracked frames. At these intervals, a driver is
# acquired well within the 1 s alarm delay, and an empty cab costs no more than an occupied one.
_SEARCH_INTERVAL_S = 0.2
_CHECK_INTERVAL_S, _STABLE_CHECK_INTERVAL_S = 1.0, 2.0  # stable: the last check left nothing open
_MIN_FRAMES_BETWEEN_CHECKS = 6  # keeps a slow board from spending most of its time on checks


class DetectionScheduler:
    """A search acquires a driver who is not tracked. A check verifies the tracked driver."""

    def __init__(self, selector: DriverSelector) -> None:
        self._selector = selector
        self._due_t = -math.inf
        self._search_count = 0
        self._frames_since_check = _MIN_FRAMES_BETWEEN_CHECKS

    def is_search_due(self, t: float) -> bool:
        return t >= self._due_t

    def is_check_due(self, t: float) -> bool:
        """Call this exactly once for each frame in which the driver is tracked."""
        self._frames_since_check += 1
        return t >= self._due_t and self._frames_since_check >= _MIN_FRAMES_BETWEEN_CHECKS

    def record_acquisition(self, t: float) -> None:
        self._due_t = t + _SEARCH_INTERVAL_S

    def record_check(self, t: float, is_stable: bool) -> None:
        self._due_t = t + (_STABLE_CHECK_INTERVAL_S if is_stable else _CHECK_INTERVAL_S)
        self._frames_since_check = 0

    def get_next_tile(self, orientation: float) -> Box:
        """Return the tiles in round-robin order."""
        self._search_count += 1
        tiles = get_tile_views(self._selector.bounds, orientation)
        return tiles[self._search_count % len(tiles)]

    def get_search_views(self, t: float, orientation: float, was_tracking: bool) -> list[Box]:
        """Return the views to search now: at most two, to bound the latency of the frame."""
        selector, last_box, index = self._selector, self._selector.driver, self._search_count
        self._search_count += 1
        full_view = get_full_view(selector.bounds, orientation)
        other_views = get_tile_views(selector.bounds, orientation)
        if selector.is_seat_vacant(t):  # The camera may be rotated.
            other_views += [full_view.apply_offset((0, 0, 0, roll)) for roll in ORIENTATIONS[1:]]
        initial_views = [full_view, *other_views][2 * index : 2 * index + 2]
        if last_box is None and initial_views:
            self._due_t = t
            return initial_views
        self._due_t = t + _SEARCH_INTERVAL_S
        if last_box and (was_tracking or index % 2):  # A driver usually reappears near last_box.
            return [full_view, Box(last_box.x, last_box.y, 3 * last_box.size, orientation)]
        return [full_view, other_views[index // (2 if last_box else 1) % len(other_views)]]
