"""The inputs and the decision of the policy, and the step that carries both to the outputs.

They are created for every frame, so they are msgspec structs, which cost a tenth of a dataclass.
"""

from collections.abc import Mapping
from typing import Literal

from msgspec import Struct

from drowsyd.core.frame import Frame
from drowsyd.core.observation import Observation
from drowsyd.protocol.events import EVENT_TYPES, STATIONARY, Event, Sound

UnmonitoredReason = Literal[
    "eyes_hidden",
    "lens_covered",
    "seat_empty",
    "camera_moved",
    "still_picture",
    "no_picture",
    "model_fault",
    "no_face",  # from a signals file without the scene columns, which identify the reason
]
COVERAGE_CATEGORIES = ("monitored", "blind", "standing")  # every second of a trip is in one
SPEAKER_FAULT = "speaker_fault"  # the silent reason of an event that the speaker failed to play
_MAX_MONITORED_GAP_S = 1.0  # a longer interval between frames counts as unmonitored


class Inputs(Struct, frozen=True):
    """The inputs of the policy other than the observation."""

    speed_kmh: float | None = None  # None if unknown
    pressed: bool = False  # the button was pressed since the previous step
    faults: Mapping[str, str] = {}  # the error message of each failed part


class Decision(Struct, frozen=True):
    events: tuple[Event, ...]  # raised at this step
    ongoing: Mapping[str, Event]  # raised and not yet ended, by `Event.key`
    ended: tuple[Event, ...]  # ended at this step
    audible: tuple[Event, ...]  # audible from this step on, disregarding a silent trial
    alarm: Sound | None  # repeats until a decision changes it
    chime: Sound | None  # plays once
    is_stationary: bool  # the vehicle is known to be stationary, so new events are silent
    unmonitored_reason: UnmonitoredReason | None  # why the driver's eyes are not monitored
    evidence: float  # of an eye closure, as a fraction of the amount that raises `microsleep`
    threshold: float  # the value of `eyes_shut` above which this frame adds to `evidence`
    fatigue_level: int = 0  # from 0 to 3
    is_driver_asleep: bool = False  # an alarm is active, or the eyes were shut when last visible
    blink_s: float | None = None  # the duration of the blink that ended at this step
    silent_reasons: Mapping[str, str] = {}  # why a new or ongoing event is silent, by `Event.key`

    @property
    def are_eyes_visible(self) -> bool:
        return self.unmonitored_reason is None

    @property
    def is_driver_visible(self) -> bool:
        return self.unmonitored_reason in (None, "eyes_hidden")


class Step(Struct, frozen=True):
    """The result of one iteration of the main loop."""

    frame: Frame
    observation: Observation
    inputs: Inputs
    decision: Decision
    processing_s: float = 0.0  # the time spent in perception and the policy

    @property
    def t(self) -> float:
        return self.frame.t

    @property
    def events(self) -> tuple[Event, ...]:
        """The events raised at this step."""
        return self.decision.events

    @property
    def signals(self) -> Mapping[str, float]:
        """The outputs of the model. Empty if no driver is detected."""
        return self.observation.signals

    @property
    def sound(self) -> Sound | None:
        """The active alarm, or else the chime that starts at this step."""
        return self.decision.alarm or self.decision.chime

    @property
    def has_speaker_fault(self) -> bool:
        return "speaker" in self.inputs.faults

    def get_silent_reason(self, event: Event) -> str | None:
        """Return why the driver cannot hear `event`, which was raised or became audible now.

        Return None if it is audible, or would be without a silent trial.
        """
        if event not in self.decision.audible:
            return self.decision.silent_reasons.get(event.key, STATIONARY)
        is_played = self.sound and EVENT_TYPES[event.name].sound
        return SPEAKER_FAULT if is_played and self.has_speaker_fault else None

    def classify_coverage(self, gap_s: float) -> str:
        """Return the member of COVERAGE_CATEGORIES for the `gap_s` since the previous step."""
        if self.decision.is_stationary:
            return "standing"
        is_monitored = self.decision.are_eyes_visible and gap_s <= _MAX_MONITORED_GAP_S
        return "monitored" if is_monitored else "blind"
