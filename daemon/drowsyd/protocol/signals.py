"""The tables of signals: the outputs of a model, and the measurements of the whole image."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class SignalType:
    """The range of a signal, and whether every face model must output it."""

    min_value: float = 0.0
    max_value: float = 1.0
    required: bool = False


SIGNAL_TYPES = {
    "eyes_shut": SignalType(required=True),
    "yawning": SignalType(required=True),
    "head_down": SignalType(required=True),
    "eyes_visible": SignalType(required=True),
    # The distance between the eyelids: 0 is shut, and 1 is a typical open eye.
    "lid_opening": SignalType(0.0, 2.0),
    # The gaze direction relative to the head, with the sign convention of `HeadPose`.
    "gaze_pitch_deg": SignalType(-90.0, 90.0),
    "gaze_yaw_deg": SignalType(-90.0, 90.0),
    # The only signal of a two-class model.
    "drowsy": SignalType(),
}
# Measurements of the whole image, which identify the reason why no driver is detected.
SCENE_SIGNAL_TYPES = {
    "detail": SignalType(0.0, 10.0),  # edge contrast; near 0 if the lens is covered
    "scene_change": SignalType(0.0, 2.0),  # 0 if the background is unchanged
    "body_change": SignalType(0.0, 2.0),  # 0 if the region of the driver's shoulders is unchanged
    "seat_offset": SignalType(0.0, 1000.0),  # distance from the commissioned seat, in face sizes
}
FACE_SIGNALS = tuple(name for name, signal_type in SIGNAL_TYPES.items() if signal_type.required)
