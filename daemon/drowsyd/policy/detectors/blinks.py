"""Detects blinks as dips of the lids below their level just before."""

from drowsyd.policy.filters import SETTLE_S

# Depths are fractions of the way from the reference level to fully shut.
_EDGE_DEPTH = 0.25  # above the frame-to-frame noise of open eyes
_BLINK_DEPTH = 0.55  # a glance at the instruments lowers the lids by less
# Only a blink this deep and this brief is evidence of wakefulness. A slow one is a sign of fatigue.
_COMPLETE_DEPTH, _MAX_BRISK_S = 0.75, 0.55
_MAX_BLINK_S = 1.0  # a longer dip is a closure or a lowered gaze
# Eyes beyond either level are already shut, so a dip from there is noise. Real closures have a
# `lid_opening` under 0.25, and the narrowest open eyes an `eyes_shut` under 0.65.
_MIN_LID_OPENING, _MAX_READING = 0.25, 0.65


class BlinkDetector:
    """Uses `eyes_shut` and, if the model gives it, `lid_opening`, which follows the lids longer."""

    def __init__(self) -> None:
        self._open_reading = self._open_lid = self._open_s = 0.0
        self._dip_s = self._peak_depth = 0.0
        self.blink_s: float | None = None  # the duration of the blink that ended at this frame
        self.is_complete = False  # that blink was deep and brief, and began from settled lids

    @property
    def is_in_dip(self) -> bool:
        return self._peak_depth > 0

    def update_state(self, dt: float, eyes_shut: float | None, lid_opening: float) -> None:
        """`eyes_shut` is None while the eyes are unseen."""
        self.blink_s, self.is_complete = None, False
        if self._peak_depth:
            self._dip_s += dt
        if eyes_shut is None or self._dip_s > _MAX_BLINK_S:
            self._open_s = self._dip_s = self._peak_depth = 0.0
            return
        if self._open_s and self._open_lid > _MIN_LID_OPENING and self._open_reading < _MAX_READING:
            reading_depth = (eyes_shut - self._open_reading) / (1.001 - self._open_reading)
            lid_depth = 1 - lid_opening / self._open_lid
            if reading_depth > _EDGE_DEPTH or lid_depth > _EDGE_DEPTH:
                self._peak_depth = max(self._peak_depth, reading_depth, lid_depth)
                return
        if self._peak_depth >= _BLINK_DEPTH:
            self.blink_s = self._dip_s
            is_brisk = self._dip_s <= _MAX_BRISK_S and self._open_s >= SETTLE_S
            self.is_complete = is_brisk and self._peak_depth >= _COMPLETE_DEPTH
            self._open_s = dt
        else:
            memory_s = SETTLE_S if self._open_s > SETTLE_S else self._open_s
            weight = dt / (dt + memory_s) if memory_s else 1.0
            self._open_reading += weight * (eyes_shut - self._open_reading)
            self._open_lid += weight * (lid_opening - self._open_lid)
            self._open_s += dt
        self._dip_s = self._peak_depth = 0.0
