"""A device's configuration, and the difference between two configurations."""

import itertools
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from drowsyd_depot.models import SettingsSnapshot, TripSegment, Vehicle

_TRIAL_KEY = "audio.silent_trial"


class DeviceConfiguration(NamedTuple):
    settings: str  # the settings id; empty for release 0.3.0
    model: str
    trial: bool

    @classmethod
    def from_row(cls, row: Mapping[str, Any]) -> Self:
        """Ignore the model for release 0.3.0, which reports it only on trips with an event."""
        return cls(row["settings"], row["model"] if row["settings"] else "", row["trial"])


@dataclass(frozen=True)
class ConfigurationStep:
    """The values are the settings that differ from their defaults, or None if not reported."""

    old: DeviceConfiguration
    new: DeviceConfiguration
    old_values: dict[str, Any] | None
    new_values: dict[str, Any] | None

    @property
    def is_upgrade(self) -> bool:
        """Whether the release changed in a way that changes the id of the same settings.

        Release 0.3.0 has no id. Releases up to 0.4.1 use another hash, and report no values.
        """
        return (self.old_values is None, not self.old.settings) != (
            self.new_values is None,
            not self.new.settings,
        )

    @property
    def has_new_model(self) -> bool:
        return bool(self.old.model and self.new.model and self.old.model != self.new.model)

    @property
    def has_unknown_settings(self) -> bool:
        return self.old.settings != self.new.settings and None in (self.old_values, self.new_values)

    @property
    def changed_settings(self) -> list[tuple[str, Any, Any]]:
        """Return (key, old value, new value) for each known change. None means the default."""
        old_values, new_values = self.old_values, self.new_values
        if old_values is None or new_values is None:
            old_values, new_values = {_TRIAL_KEY: self.old.trial}, {_TRIAL_KEY: self.new.trial}
        return [
            (key, old_values.get(key), new_values.get(key))
            for key in sorted(old_values | new_values)
            if old_values.get(key) != new_values.get(key)
        ]


def load_steps(
    pairs: Iterable[tuple[DeviceConfiguration, DeviceConfiguration]],
) -> list[ConfigurationStep]:
    pairs = list(pairs)
    ids = {configuration.settings for pair in pairs for configuration in pair}
    snapshots = SettingsSnapshot.objects.filter(settings_id__in=ids)
    values = dict(snapshots.values_list("settings_id", "values"))
    return [
        ConfigurationStep(old, new, values.get(old.settings), values.get(new.settings))
        for old, new in pairs
    ]


def get_configuration_history(
    vehicle: Vehicle,
) -> list[tuple[float, DeviceConfiguration, ConfigurationStep | None]]:
    """Return each configuration with its start time and the step to it, the newest first."""
    segments = TripSegment.objects.filter(vehicle=vehicle).order_by("start")
    rows = segments.values("start", *DeviceConfiguration._fields)
    groups = itertools.groupby(rows, DeviceConfiguration.from_row)
    starts = [(next(group)["start"], configuration) for configuration, group in groups]
    steps = load_steps(itertools.pairwise(configuration for _, configuration in starts))
    return [(*start, step) for start, step in zip(starts, [None, *steps], strict=False)][::-1]
