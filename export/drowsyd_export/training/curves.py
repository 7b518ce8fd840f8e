"""Writes a training log with one line per epoch, and plots it."""

from collections.abc import Mapping
from pathlib import Path

from drowsyd.evaluation import charts


def log_epoch(log_path: Path, epoch: int, metrics: Mapping[str, float]) -> None:
    """Append `metrics` to `log_path` and redraw the SVG. `validation_x` shares a chart with `x`."""
    with log_path.open("a", encoding="utf-8") as file:
        print(epoch, *(f"{name}={value:.4g}" for name, value in metrics.items()), file=file)
    plots: dict[str, dict[str, dict[float, float]]] = {}
    for line in log_path.read_text(encoding="utf-8").splitlines():
        logged_epoch, *pairs = line.split()
        for name, value in (pair.split("=") for pair in pairs):
            title = name.removeprefix("validation_")
            split = "training" if title == name else "validation"
            plots.setdefault(title, {}).setdefault(split, {})[float(logged_epoch)] = float(value)
    rendered_charts = (
        charts.render_line_chart(
            title, "epoch", {split: list(line.items()) for split, line in lines.items()}
        )
        for title, lines in plots.items()
    )
    log_path.with_suffix(".svg").write_text(charts.render_svg(rendered_charts), encoding="utf-8")
