"""The response to a `view` request. The field names are JSON keys that the aim page reads."""

from collections.abc import Mapping

from msgspec import Struct

from drowsyd.config.schema import DriverSettings
from drowsyd.core.observation import HeadPose
from drowsyd.core.status import Status

ALARM_TEST_TIMEOUT_S = 30.0  # an alarm test ends after this time if no client stops it


class Preview(Struct, frozen=True, kw_only=True):
    """`head` is in pixels of the camera's image, which may be larger than the JPEG."""

    jpeg: str  # in base64
    width: int
    height: int
    age_s: float
    brightness: int  # of the driver's face, or of the full image if no face is detected
    glare: float  # the fraction of the same area that is saturated
    head: HeadPose | None
    signals: Mapping[str, float]


class OngoingEvent(Struct, frozen=True):
    """An event that has been raised and has not ended."""

    name: str
    details: Mapping[str, object]


class View(Struct, frozen=True, kw_only=True):
    status: Status
    run_id: str  # it changes at each start and each reload
    driver: DriverSettings  # the region and the seat of the active configuration
    finds_faces: bool  # false for a two-class model
    is_moving: bool  # the vehicle is known to move
    picture: Preview | None
    ongoing: tuple[OngoingEvent, ...]
