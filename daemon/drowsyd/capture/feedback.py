"""State that the main loop and the capture thread share, in addition to the frames."""

from dataclasses import dataclass, field

from drowsyd.core.box import Box


@dataclass
class CameraFeedback:
    """Each field has a single writer that replaces its value atomically, so no lock is needed."""

    face: Box | None = None  # the driver's face; written by the main loop
    notes: dict[str, str] = field(default_factory=dict)  # written by the capture thread
