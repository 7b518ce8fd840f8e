"""The sliding window that the 3D network reads. Its slots are SLOT_S apart."""

from collections import deque

import numpy as np

SLOT_COUNT = 10
SLOT_S = 1 / 30
# Timestamps have jitter, so a frame that is late by up to this much still fills its slot.
SLOT_TOLERANCE_S = SLOT_S / 4


class FrameWindow:
    """Each slot holds the newest item at its time: items repeat below 30 fps and skip above."""

    def __init__(self, slot_count: int = SLOT_COUNT) -> None:
        self._slot_count = slot_count
        self._items: deque[tuple[float, np.ndarray]] = deque()

    def clear(self) -> None:
        self._items.clear()

    def add_item(self, t: float, item: np.ndarray) -> None:
        self._items.append((t, item))

    def push_item(self, t: float, item: np.ndarray) -> np.ndarray:
        """Add `item` of shape [1, ...]. Return the slots, oldest first, as [1, slot_count, ...]."""
        self.add_item(t, item)
        items = self._items
        slots, index = [], len(items) - 1
        for age in range(self._slot_count):
            max_t = t - age * SLOT_S + SLOT_TOLERANCE_S
            while index and items[index][0] > max_t:
                index -= 1
            slots.append(items[index][1])
        for _ in range(index):
            items.popleft()
        return np.concatenate(slots[::-1])[None]
