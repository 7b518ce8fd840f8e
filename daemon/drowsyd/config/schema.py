"""Every configuration key, with its default and its range."""

import os
import socket
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Annotated, Any

from msgspec import Meta

from drowsyd.config import keys
from drowsyd.config.camera import CameraSettings
from drowsyd.protocol import broker
from drowsyd.protocol.records import compute_settings_id

BUILT_IN_MODELS = ("paper",)  # names that model.path accepts instead of a path
_MAX_NAME_LENGTH = 200  # short enough for an MQTT topic or a metrics label
_DETECTION_SECTIONS = ("thresholds", "policy", "trend", "distraction", "speed")
_Fraction = Annotated[float, Meta(ge=0, le=1)]


def _validate_region(region: tuple[float, ...]) -> tuple[float, ...]:
    left, top, right, bottom = region
    if left >= right or top >= bottom:
        raise ValueError("the region is empty")
    return region


_REGION_RULE = keys.KeyRule(
    tuple[_Fraction, _Fraction, _Fraction, _Fraction],
    "[left, top, right, bottom], each a fraction of the image from 0 to 1",
    convert=_validate_region,
)
_SEAT_RULE = keys.KeyRule(
    tuple[_Fraction, _Fraction, Annotated[float, Meta(ge=0, le=2)]],
    "[x, y, size] of the driver's face, each a fraction of the image",
)


def _define_pin() -> Any:
    return keys.define_integer(0, 0, 27, "a BCM pin number, or 0 for none,")


@dataclass(frozen=True)
class DriverSettings(keys.Section):
    region_fraction: tuple[float, ...] = keys.define_key((0.0, 0.0, 1.0, 1.0), _REGION_RULE)
    seat_fraction: tuple[float, ...] = keys.define_key((0.0, 0.0, 0.0), _SEAT_RULE)


def _parse_model_path(name: str, directory: Path) -> str:
    """Join as strings, because Path would normalize "./paper" to the built-in name "paper"."""
    if name.lower() in BUILT_IN_MODELS:
        return name.lower()
    return name and os.path.join(directory, name)  # noqa: PTH118


@dataclass(frozen=True)
class ModelSettings(keys.Section):
    path: str = keys.define_text(from_file=_parse_model_path)
    threads: int = keys.define_integer(1, 1, 64)
    provider: str = keys.define_choice("cpu", "cuda", "tensorrt")


@dataclass(frozen=True)
class ThresholdSettings(keys.Section):
    eyes_shut: float = keys.define_probability(0.5)
    yawning: float = keys.define_probability(0.5)
    head_down: float = keys.define_probability(0.5)
    eyes_visible: float = keys.define_probability(0.5)
    face: float = keys.define_probability(0.5)
    drowsy: float = keys.define_probability(0.5)
    hysteresis: float = keys.define_number(0.15, 0, 0.5, "a probability")


@dataclass(frozen=True)
class PolicySettings(keys.Section):
    microsleep_s: float = keys.define_duration(1.0, maximum=60)
    sleep_s: float = keys.define_duration(3.0, maximum=120)
    unresponsive_s: float = keys.define_duration(6.0, maximum=300)
    nod_s: float = keys.define_duration(1.0, maximum=60)
    nod_drop_deg: float = keys.define_number(25.0, 10, 90, "an angle in degrees")
    lid_baseline: bool = keys.define_flag(True)
    awake_s: float = keys.define_duration(0.15, 0, 5)
    unseen_alarm_s: float = keys.define_duration(300.0, 10, 86400)
    yawn_s: float = keys.define_duration(1.0, maximum=10)
    driver_not_visible_s: float = keys.define_duration(10.0)
    eyes_not_visible_s: float = keys.define_duration(10.0)
    notice_repeat_s: float = keys.define_duration(300.0, 1, 86400)

    def find_validation_error(self) -> str | None:
        if self.microsleep_s <= self.sleep_s <= self.unresponsive_s:
            return None
        return (
            f"policy.microsleep_s ({self.microsleep_s:g}), sleep_s ({self.sleep_s:g}) and "
            f"unresponsive_s ({self.unresponsive_s:g}) must be in rising order"
        )


@dataclass(frozen=True)
class TrendSettings(keys.Section):
    window_s: float = keys.define_duration(60.0, 10)
    perclos_percent: float = keys.define_number(15.0, 1, 100, "a percentage")
    long_blink_s: float = keys.define_duration(0.5, maximum=10)
    long_blinks: int = keys.define_integer(4, 1, 1000)
    yawn_window_s: float = keys.define_duration(300.0, 10)
    yawns: int = keys.define_integer(3, 1, 1000)
    repeat_s: float = keys.define_duration(120.0, 1)
    two_class_repeat_s: float = keys.define_duration(5.0, 1)


@dataclass(frozen=True)
class DistractionSettings(keys.Section):
    away_s: float = keys.define_duration(3.0, 0.5, 60)
    total_s: float = keys.define_duration(10.0, 1, 600)
    window_s: float = keys.define_duration(30.0, 1, 600)
    clear_s: float = keys.define_duration(2.0, maximum=60)
    sound: bool = keys.define_flag(True)
    sound_from_kmh: float = keys.define_number(20.0, 0, 150, "a speed in km/h")
    aside_from_kmh: float = keys.define_number(40.0, 0, 150, "a speed in km/h")

    def find_validation_error(self) -> str | None:
        if self.total_s <= self.window_s:
            return None
        return f"distraction.total_s ({self.total_s:g}) exceeds window_s ({self.window_s:g})"


@dataclass(frozen=True)
class AudioSettings(keys.Section):
    device: str = keys.define_text("default")
    volume_percent: float = keys.define_number(100.0, 2, 100, "a percentage")
    tick: bool = keys.define_flag(False)
    language: str = keys.define_text(max_length=40, from_file=lambda text, _: text.strip().lower())
    silent_trial: bool = keys.define_flag(False)


@dataclass(frozen=True)
class SoundSettings(keys.Section):
    """WAV files that replace the built-in sounds, in order of increasing priority."""

    tick: str = keys.define_path()
    ready: str = keys.define_path()
    notice: str = keys.define_path()
    fault: str = keys.define_path()
    drowsy: str = keys.define_path()
    distracted: str = keys.define_path()
    alarm: str = keys.define_path()
    sleep: str = keys.define_path()
    unresponsive: str = keys.define_path()


def _parse_phrase(text: str, directory: Path) -> str:
    return keys.resolve_path(text, directory) if text.lower().endswith(".wav") else text


def _define_phrase() -> Any:
    return keys.define_text(max_length=1000, from_file=_parse_phrase)


@dataclass(frozen=True)
class PhraseSettings(keys.Section):
    """Custom text or WAV files that replace the built-in phrases."""

    distracted: str = _define_phrase()
    drowsy: str = _define_phrase()
    driver_not_visible: str = _define_phrase()
    lens_covered: str = _define_phrase()
    camera_moved: str = _define_phrase()
    eyes_not_visible: str = _define_phrase()
    fault: str = _define_phrase()


@dataclass(frozen=True)
class StorageSettings(keys.Section):
    dir: str = keys.define_path("/var/lib/drowsyd")
    run_dir: str = keys.define_path("/run/drowsyd")
    max_mb: float = keys.define_number(512.0, 1, 100_000, "a size in megabytes")
    keep_days: float = keys.define_number(90.0, 0, 36_500, "a number of days")
    keep_legacy: bool = keys.define_flag(True)  # `load_config` clears it if keep_days is set


@dataclass(frozen=True)
class ClipSettings(keys.Section):
    enabled: bool = keys.define_flag(False)
    before_s: float = keys.define_duration(5.0, 0, 30)
    after_s: float = keys.define_duration(3.0, 0, 30)
    max_mb: float = keys.define_number(200.0, 1, 100_000, "a size in megabytes")
    keep_days: float = keys.define_number(7.0, 0.01, 3650, "a number of days")


@dataclass(frozen=True)
class SignalLogSettings(keys.Section):
    enabled: bool = keys.define_flag(False)
    max_mb: float = keys.define_number(200.0, 1, 100_000, "a size in megabytes")


@dataclass(frozen=True)
class VehicleSettings(keys.Section):
    id: str = keys.define_text(max_length=_MAX_NAME_LENGTH)


@dataclass(frozen=True)
class SpeedSettings(keys.Section):
    quiet_below_kmh: float = keys.define_number(8.0, 0, 80, "a speed in km/h")
    stale_s: float = keys.define_duration(3.0, 0.5, 30)

    def is_moving(self, speed_kmh: float | None) -> bool:
        """Return whether `speed_kmh` is known, above 0, and at least quiet_below_kmh."""
        return speed_kmh is not None and speed_kmh > 0 and speed_kmh >= self.quiet_below_kmh

    def is_stationary(self, speed_kmh: float | None) -> bool:
        """Return whether `speed_kmh` is known and below quiet_below_kmh."""
        return speed_kmh is not None and speed_kmh < self.quiet_below_kmh


@dataclass(frozen=True)
class GpsSettings(keys.Section):
    host: str = keys.define_text()
    port: int = keys.define_integer(2947, 1, 65535)


@dataclass(frozen=True)
class CanSettings(keys.Section):
    channel: str = keys.define_text()
    interface: str = keys.define_text("socketcan")
    obd2: bool = keys.define_flag(False)


@dataclass(frozen=True)
class GpioSettings(keys.Section):
    buzzer_pin: int = _define_pin()
    shaker_pin: int = _define_pin()
    light_pin: int = _define_pin()
    button_pin: int = _define_pin()
    active_high: bool = keys.define_flag(True)

    @property
    def output_pins(self) -> dict[str, int]:
        """The BCM pin number of each configured output, by output name."""
        pins = {"buzzer": self.buzzer_pin, "shaker": self.shaker_pin, "light": self.light_pin}
        return {name: pin for name, pin in pins.items() if pin}

    def find_validation_error(self) -> str | None:
        pins = [*self.output_pins.values(), self.button_pin]
        duplicate_pins = [pin for pin in pins if pins.count(pin) > 1]
        return f"gpio uses pin {duplicate_pins[0]} twice" if duplicate_pins else None


@dataclass(frozen=True)
class MqttSettings(keys.Section):
    url: str = keys.define_text(secret=True)  # a user may include a password by mistake
    username: str = keys.define_text()
    password: str = keys.define_text(secret=True)
    ca_file: str = keys.define_path()
    certificate_file: str = keys.define_path()
    key_file: str = keys.define_path()
    client_id: str = keys.define_text()
    protocol: str = keys.define_choice("5", "3.1.1")
    topic_prefix: str = keys.define_text("drowsyd", max_length=_MAX_NAME_LENGTH)
    health_every_s: float = keys.define_duration(60.0, 1)
    retain_health: bool = keys.define_flag(True)
    send_clips: bool = keys.define_flag(False)

    def find_validation_error(self) -> str | None:
        prefix = self.topic_prefix
        if set(prefix) & set("+#") or prefix[0] == "$" or not prefix.isprintable():
            return "mqtt.topic_prefix must not contain +, # or control characters, or start with $"
        if not self.url:
            return None
        try:
            address = broker.parse_address(self.url)
        except ValueError as error:
            return str(error)
        if (self.ca_file or self.certificate_file or self.key_file) and not address.is_tls:
            return "mqtt has certificate files, so its url must start with mqtts://"
        if self.key_file and not self.certificate_file:
            return "mqtt.key_file needs mqtt.certificate_file"
        return "mqtt.password needs mqtt.username" if self.password and not self.username else None


@dataclass(frozen=True)
class MetricsSettings(keys.Section):
    dir: str = keys.define_path()
    every_s: float = keys.define_duration(15.0, 1)


@dataclass(frozen=True)
class Config:
    camera: CameraSettings = field(default_factory=CameraSettings)
    driver: DriverSettings = DriverSettings()
    model: ModelSettings = ModelSettings()
    thresholds: ThresholdSettings = ThresholdSettings()
    policy: PolicySettings = PolicySettings()
    trend: TrendSettings = TrendSettings()
    distraction: DistractionSettings = DistractionSettings()
    audio: AudioSettings = AudioSettings()
    sounds: SoundSettings = SoundSettings()
    phrases: PhraseSettings = PhraseSettings()
    storage: StorageSettings = StorageSettings()
    clips: ClipSettings = ClipSettings()
    signal_log: SignalLogSettings = SignalLogSettings()
    vehicle: VehicleSettings = VehicleSettings()
    speed: SpeedSettings = SpeedSettings()
    gps: GpsSettings = GpsSettings()
    can: CanSettings = CanSettings()
    gpio: GpioSettings = GpioSettings()
    mqtt: MqttSettings = MqttSettings()
    metrics: MetricsSettings = MetricsSettings()

    @property
    def settings_id(self) -> str:
        return compute_settings_id(self.settings_values)

    @property
    def settings_values(self) -> dict[str, object]:
        """The settings that affect detection. Device names and wiring are excluded.

        Keys at their default are omitted, so a release that adds a key keeps every id.
        """
        overrides = {
            f"{section_name}.{key.name}": value
            for section_name in _DETECTION_SECTIONS
            for key in fields(getattr(self, section_name))
            if (value := getattr(getattr(self, section_name), key.name)) != key.default
        }
        if self.audio.silent_trial:
            overrides["audio.silent_trial"] = True
        return overrides

    @property
    def vehicle_name(self) -> str:
        return self.vehicle.id or socket.gethostname()
