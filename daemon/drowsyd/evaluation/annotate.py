"""Writes a copy of a video with the face box on it, and the policy's state in a panel beside it."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import cv2
import numpy as np

from drowsyd.core.step import Step
from drowsyd.media.video import VideoFile
from drowsyd.media.writer import VideoWriter
from drowsyd.protocol.events import Event
from drowsyd.protocol.signals import SIGNAL_TYPES

Colour = tuple[int, int, int]
_WHITE, _GREY, _DARK = (255, 255, 255), (85, 85, 85), (28, 23, 20)
_GREEN, _AMBER, _RED = (90, 200, 60), (0, 190, 255), (50, 50, 240)
_EVENT_DISPLAY_S = 2.0
_CORNERS = np.array([[-0.5, -0.5, 1], [0.5, -0.5, 1], [0.5, 0.5, 1], [-0.5, 0.5, 1]])
# The panel's layout, in pixels at an image height of _HEIGHT. It is scaled to the actual height.
_WIDTH, _HEIGHT, _MARGIN, _LINE_HEIGHT = 250, 360, 10, 22
_BAR_LEFT, _BAR_WIDTH, _BAR_HEIGHT, _VALUE_LEFT = 126, 70, 10, 204


class _Panel:
    def __init__(self, height: int) -> None:
        self._scale, self._y = height / _HEIGHT, 0
        self.image = np.full((height, round(_WIDTH * self._scale), 3), _DARK, np.uint8)

    def _scale_point(self, x: float, y: float) -> tuple[int, int]:
        return round(x * self._scale), round(y * self._scale)

    def _draw_text(self, text: str, x: float, colour: Colour = _WHITE, size: float = 0.45) -> None:
        font, thickness = cv2.FONT_HERSHEY_SIMPLEX, max(round(self._scale), 1)
        origin, size = self._scale_point(x, self._y), size * self._scale
        cv2.putText(self.image, text, origin, font, size, colour, thickness, cv2.LINE_AA)

    def _fill_bar(self, start: float, end: float, colour: Colour, overhang: float = 0) -> None:
        top_left = self._scale_point(
            _BAR_LEFT + _BAR_WIDTH * start, self._y - _BAR_HEIGHT - overhang
        )
        bottom_right = self._scale_point(_BAR_LEFT + _BAR_WIDTH * end, self._y + overhang)
        cv2.rectangle(self.image, top_left, bottom_right, colour, cv2.FILLED)

    def add_line(self, text: str, colour: Colour = _WHITE, size: float = 0.45) -> None:
        self._y += _LINE_HEIGHT
        self._draw_text(text, _MARGIN, colour, size)

    def add_bar(self, name: str, value: str, fraction: float, colour: Colour) -> None:
        self.add_line(name)
        self._draw_text(value, _VALUE_LEFT)
        self._fill_bar(0, 1, _GREY)
        if fraction > 0:
            self._fill_bar(0, min(fraction, 1), colour)

    def add_marker(self, fraction: float) -> None:
        """Draw a vertical line across the last bar, at `fraction` of its width."""
        self._fill_bar(fraction, fraction + 0.01, _WHITE, overhang=3)


def _render_panel(height: int, step: Step, events: list[Event]) -> np.ndarray:
    panel, decision = _Panel(height), step.decision
    panel.add_line(f"{step.t:.2f} s" + ("" if step.signals else "   no driver"))
    for name, value in step.signals.items():
        signal_type = SIGNAL_TYPES[name]
        value_text = f"{value:+.0f}" if name.endswith("_deg") else f"{value:.2f}"
        panel.add_bar(
            name,
            value_text,
            (value - signal_type.min_value) / (signal_type.max_value - signal_type.min_value),
            _AMBER,
        )
        if name == "eyes_shut":
            panel.add_marker(decision.threshold)
    if "drowsy" not in step.signals:
        panel.add_line(f"eyes_shut counts above {decision.threshold:.2f}")
        panel.add_bar("evidence", f"{min(decision.evidence, 1):.0%}", decision.evidence, _RED)
    for event in events:
        panel.add_line(event.name, _AMBER, size=0.6)
    if decision.alarm:
        panel.add_line("ALARM", _RED, size=0.7)
    return panel.image


def draw_annotations(image: np.ndarray, step: Step, events: list[Event]) -> np.ndarray:
    """Return `image` with the outline of the face box, and the panel appended on the right."""
    if head := step.observation.head:
        corners = (_CORNERS @ head.box.compute_crop_matrix(1).T).astype(np.int32)
        colour, thickness = _RED if step.decision.alarm else _GREEN, max(len(image) // 240, 1)
        image = cv2.polylines(image.copy(), [corners], True, colour, thickness, cv2.LINE_AA)
    return np.hstack([image, _render_panel(len(image), step, events)])


def write_annotated_video(
    steps: Iterable[Step], video: VideoFile, output_path: Path
) -> Iterator[Step]:
    """Yield `steps`, and write the annotated colour frames of `video` to `output_path`."""
    events: list[Event] = []
    with VideoWriter(output_path, video.rate_fps) as writer:
        for step, frame in zip(steps, video, strict=False):
            assert frame.image is not None
            events = [
                event for event in (*events, *step.events) if frame.t - event.t < _EVENT_DISPLAY_S
            ]
            writer.write(frame.t, draw_annotations(frame.image, step, events))
            yield step
