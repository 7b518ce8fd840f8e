"""The result of perception for one frame."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from drowsyd.core.box import Box
from drowsyd.protocol.signals import FACE_SIGNALS as FACE_SIGNALS
from drowsyd.protocol.signals import SIGNAL_TYPES as SIGNAL_TYPES


@dataclass(frozen=True, slots=True)
class HeadPose:
    box: Box
    pitch_deg: float  # up is positive
    yaw_deg: float  # positive toward the right of the image, which is the driver's left


@dataclass(frozen=True, slots=True)
class Observation:
    """A face model sets `head` and at least FACE_SIGNALS; a two-class model sets only "drowsy".

    If neither is set, no driver was detected.
    """

    t: float
    signals: Mapping[str, float] = field(default_factory=dict)
    head: HeadPose | None = None
    scene: Mapping[str, float] = field(default_factory=dict)  # the known SCENE_SIGNAL_TYPES

    def round_values(self, scene: Mapping[str, float]) -> "Observation":
        """Return a copy with `scene`, at the precision of a signals file, so replay is exact."""
        signals = {name: round(value, 4) for name, value in self.signals.items()}
        if head := self.head:
            box = head.box
            box = Box(round(box.x, 1), round(box.y, 1), round(box.size, 1), round(box.roll, 3))
            head = HeadPose(box, round(head.pitch_deg, 2), round(head.yaw_deg, 2))
        return Observation(round(self.t, 6), signals, head, scene)
