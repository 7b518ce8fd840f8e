"""The keys of the `[camera]` table."""

from dataclasses import dataclass
from pathlib import Path

from drowsyd.config import keys
from drowsyd.config.camera_url import find_url_error, is_url

NAMED_SOURCES = ("auto", "picamera", "jetson-csi")


def _parse_source(text: str, directory: Path) -> str:
    if text.lower() in NAMED_SOURCES:
        return text.lower()
    return text.strip() if is_url(text) else keys.resolve_path(text, directory)


@dataclass(frozen=True)
class CameraSettings(keys.Section):
    # A URL may contain a password, so display this only through camera_url.redact_url.
    source: str = keys.define_text("auto", secret=True, from_file=_parse_source)
    ca_file: str = keys.define_path()
    verify_certificate: bool = keys.define_flag(True)
    width_px: int = keys.define_integer(640, 160, 4096)
    height_px: int = keys.define_integer(480, 120, 4096)
    rate_fps: int = keys.define_integer(30, 6, 120)
    rotation_deg: int = keys.define_choice(0, 90, 180, 270)
    tuning_file: str = keys.define_text()
    # Within the mounting distance of 50 to 90 cm. It applies only to a motorized lens.
    focus_cm: float = keys.define_number(65.0, 10, 500, "a distance in centimetres")
    expose_for_face: bool = keys.define_flag(True)

    def find_validation_error(self) -> str | None:
        error_message = find_url_error(self.source)
        return error_message and f"camera.source is invalid: {error_message}"
