"""Small SVG charts. The daemon does not depend on a plotting library."""

import math
from collections.abc import Iterable, Mapping, Sequence
from html import escape

Points = Sequence[tuple[float, float]]
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")  # colour-blind safe
_WIDTH, _HEIGHT = 720, 260
_LEFT, _RIGHT, _TOP, _BOTTOM = 56, 550, 34, 218


def _compute_ticks(max_value: float) -> list[float]:
    """Return round numbers from 0 to at least `max_value`."""
    max_value = max_value if max_value > 0 else 1
    power = 10 ** math.floor(math.log10(max_value / 5))
    step = next(power * factor for factor in (1, 2, 5, 10) if 5 * power * factor >= max_value)
    return [step * index for index in range(math.ceil(max_value / step - 1e-9) + 1)]


def _render_text(x: float, y: float, text: str, anchor: str = "middle", style: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}" {style}>{escape(text)}</text>'


def _scale_y(value: float, ticks: list[float]) -> float:
    return _BOTTOM - value / ticks[-1] * (_BOTTOM - _TOP)


def _render_axes(title: str, x_title: str, ticks: list[float]) -> list[str]:
    elements = [
        _render_text(_LEFT, 18, title, "start", 'font-weight="bold"'),
        _render_text((_LEFT + _RIGHT) / 2, _HEIGHT - 8, x_title),
    ]
    for tick in ticks:
        y = _scale_y(tick, ticks)
        elements += [
            f'<path d="M{_LEFT} {y:.1f}H{_RIGHT}" stroke="#ddd"/>',
            _render_text(_LEFT - 6, y + 4, f"{tick:g}", "end"),
        ]
    return elements


def render_line_chart(
    title: str,
    x_title: str,
    series: Mapping[str, Points],
    marks: Mapping[tuple[float, float], str] | None = None,
) -> str:
    """Both axes start at 0. Each of `marks` is a dot with a label."""
    points = [point for line in series.values() for point in line]
    x_ticks, y_ticks = (
        _compute_ticks(max((point[axis] for point in points), default=0)) for axis in (0, 1)
    )

    def scale_x(value: float) -> float:
        return _LEFT + value / x_ticks[-1] * (_RIGHT - _LEFT)

    elements = _render_axes(title, x_title, y_ticks)
    elements += [_render_text(scale_x(tick), _BOTTOM + 16, f"{tick:g}") for tick in x_ticks]
    for index, (name, line) in enumerate(series.items()):
        colour = _COLOURS[index % len(_COLOURS)]
        points_text = " ".join(
            f"{scale_x(x_value):.1f},{_scale_y(y_value, y_ticks):.1f}"
            for x_value, y_value in (*line[:1], *line)
        )
        elements += [
            f'<polyline points="{points_text}" fill="none" stroke="{colour}" stroke-width="2" '
            'stroke-linecap="round"/>',
            _render_text(_RIGHT + 12, _TOP + 8 + 18 * index, name, "start", f'fill="{colour}"'),
        ]
    for (x_value, y_value), label in (marks or {}).items():
        x, y = scale_x(x_value), _scale_y(y_value, y_ticks)
        elements += [
            f'<circle cx="{x:.1f}" cy="{y:.1f}" r="3" fill="{_COLOURS[0]}"/>',
            _render_text(x + 5, y + 14, label, "start"),
        ]
    return "".join(elements)


def render_bar_chart(title: str, x_title: str, values: Mapping[str, float | None]) -> str:
    """A value of None is unknown, and is drawn differently from 0."""
    y_ticks = _compute_ticks(max((value or 0 for value in values.values()), default=0))
    elements, width = _render_axes(title, x_title, y_ticks), (_RIGHT - _LEFT) / max(len(values), 1)
    for index, (name, value) in enumerate(values.items()):
        left, top = _LEFT + index * width, _scale_y(value or 0, y_ticks)
        elements.append(_render_text(left + width / 2, _BOTTOM + 16, name))
        elements.append(
            _render_text(
                left + width / 2, _BOTTOM - 4, "\N{MULTIPLICATION SIGN}", style='fill="#888"'
            )
            if value is None
            else f'<rect x="{left + 2:.1f}" y="{top:.1f}" width="{width - 4:.1f}" '
            f'height="{_BOTTOM - top:.1f}" fill="{_COLOURS[0]}"><title>{value:.2f}</title></rect>'
        )
    return "".join(elements)


def render_svg(charts: Iterable[str]) -> str:
    """Return one SVG document with `charts` stacked vertically."""
    groups = [
        f'<g transform="translate(0 {index * _HEIGHT})">{chart}</g>'
        for index, chart in enumerate(charts)
    ]
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {_WIDTH} {_HEIGHT * len(groups)}" '
        f'width="{_WIDTH}" font-family="sans-serif" font-size="12">'
        f'<rect width="100%" height="100%" fill="#fff"/>{"".join(groups)}</svg>'
    )
