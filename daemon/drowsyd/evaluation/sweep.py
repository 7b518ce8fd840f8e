"""Scores the same signals under several values of one key."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import tomli

from drowsyd.config.loader import get_setting, override_settings
from drowsyd.config.schema import Config
from drowsyd.evaluation import charts
from drowsyd.evaluation.lead_in import ObservedClip
from drowsyd.evaluation.runner import score_clips
from drowsyd.evaluation.summary import compute_totals
from drowsyd.protocol.errors import ConfigError, DrowsydError

_SECTIONS = ("thresholds", "policy", "trend", "distraction")
_TRACKER_KEY = "thresholds.face"  # changing it would require running the network again
_MAX_VALUE_COUNT = 100
_PROBABILITIES = (0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)
_MULTIPLES = (0.5, 0.75, 1, 1.25, 1.5, 2)  # of the configured value, for all other numbers


@dataclass(frozen=True)
class Sweep:
    key: str
    configs: Sequence[Config]


def _get_default_values(key: str, current_value: object) -> Sequence[object]:
    if isinstance(current_value, bool):
        return [False, True]
    assert isinstance(current_value, int | float)
    if key.startswith("thresholds.") and key != "thresholds.hysteresis":
        return sorted({*_PROBABILITIES, current_value})
    digits = None if isinstance(current_value, int) else 3
    return sorted({round(current_value * multiple, digits) for multiple in _MULTIPLES})


def build_sweep(key: str, values: Sequence[object], config: Config) -> Sweep:
    """Values that are out of range, or out of order with another key, are skipped."""
    configs = []
    for value in values:
        with suppress(ConfigError):
            configs.append(override_settings(config, {key: value}))
    return Sweep(key, configs)


def plan_sweep(request: str, config: Config) -> Sweep:
    """`request` is KEY or KEY=A,B,... It is validated here, before the slow inference."""
    key, _, values_text = (part.strip() for part in request.lower().partition("="))
    try:
        current_value = get_setting(config, key)
        if key.partition(".")[0] not in _SECTIONS or key == _TRACKER_KEY:
            tables = ", ".join(f"[{section}]" for section in _SECTIONS)
            raise ConfigError(f"the policy does not read {key}; choose a key of {tables}")
        if not values_text:
            return build_sweep(key, _get_default_values(key, current_value), config)
        values = tomli.loads(f"values = [{values_text}]")["values"]
        if not 0 < len(values) <= _MAX_VALUE_COUNT:
            raise ConfigError(f"give from 1 to {_MAX_VALUE_COUNT} values")
        return Sweep(key, [override_settings(config, {key: value}) for value in values])
    except tomli.TOMLDecodeError as error:
        raise DrowsydError(f"--sweep: write the values as {key}=0.4,0.5,0.6") from error
    except ConfigError as error:
        raise DrowsydError(f"--sweep: {error}") from error


def run_sweep(sweep: Sweep, observed_clips: Sequence[ObservedClip]) -> dict:
    points = [
        {
            "value": get_setting(config, sweep.key),
            **compute_totals(score_clips(observed_clips, config), config.thresholds.drowsy),
        }
        for config in sweep.configs
    ]
    return {"key": sweep.key, "points": points}


def plot_sweep(result: dict, model_version: str) -> str:
    """Plot closures caught against false alarms per hour. Each point shows its value."""

    def get_coordinates(point: dict, closures: dict) -> tuple[float, float]:
        per_hour = point["false_alarms_per_hour"]
        return per_hour["rate"] if per_hour else 0, 100 * closures["caught"] / closures["total"]

    points = result["points"]
    cold_start_points = [point for point in points if point["closures"]["total"]]
    after_awake_points = [point for point in points if point["after_awake"]["closures"]["total"]]
    series = {
        "from a cold start": [
            get_coordinates(point, point["closures"]) for point in cold_start_points
        ],
        "after awake footage": [
            get_coordinates(point, point["after_awake"]["closures"]) for point in after_awake_points
        ],
    }
    marks: dict[tuple[float, float], list[str]] = {}
    for point in cold_start_points:
        marks.setdefault(get_coordinates(point, point["closures"]), []).append(
            str(point["value"]).lower()
        )
    title = f"Closures caught, percent, by {result['key']}: model {model_version}"
    labels = {coordinates: ", ".join(values) for coordinates, values in marks.items()}
    return charts.render_svg(
        [charts.render_line_chart(title, "false alarms an hour", series, labels)]
    )
