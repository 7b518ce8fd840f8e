"""Converts a trace to the series that the episode page draws."""

import itertools
from dataclasses import dataclass

# For each signal that is drawn: its title, and the values at the bottom and top of its axis.
_SIGNAL_AXES = {
    "eyes_shut": ("Eyes shut", 0, 1),
    "eyes_visible": ("Eyes visible", 0, 1),
    "head_down": ("Head down", 0, 1),
    "yawning": ("Yawning", 0, 1),
    "pitch_deg": ("Head pitch, 45° down to 45° up", -45, 45),
    "drowsy": ("Drowsy", 0, 1),
}


@dataclass(frozen=True)
class ChartSeries:
    title: str
    # Points are (seconds, height from 0 to 1). Missing samples separate the polylines.
    polylines: list[list[tuple[float, float]]]


def build_chart_series(samples: dict[str, list]) -> list[ChartSeries]:
    series = []
    for name, (title, min_value, max_value) in _SIGNAL_AXES.items():
        points = zip(samples["t"], samples.get(name, []), strict=False)
        polylines = [
            [
                (t, min(max((value - min_value) / (max_value - min_value), 0), 1))
                for t, value in group
            ]
            for has_value, group in itertools.groupby(points, lambda point: point[1] is not None)
            if has_value
        ]
        if polylines:
            series.append(ChartSeries(title, polylines))
    return series
