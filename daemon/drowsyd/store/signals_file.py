"""The signals file: a CSV row for each frame, with all that the policy reads and no image."""

import csv
import itertools
import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TextIO

import msgspec

from drowsyd.core.box import Box
from drowsyd.core.csv_file import CsvFile
from drowsyd.core.observation import HeadPose, Observation
from drowsyd.core.step import Inputs, Step
from drowsyd.protocol.errors import SourceError
from drowsyd.protocol.signals import FACE_SIGNALS, SCENE_SIGNAL_TYPES, SIGNAL_TYPES

SIGNALS_FORMAT = 1
_MAX_SIZE_MB = 10_000  # a month of driving at 30 fps
_FACE_COLUMNS = ("eyes_shut", "eyes_visible", "yawning", "head_down")
_OTHER_SIGNALS = tuple(name for name in SIGNAL_TYPES if name not in FACE_SIGNALS)
_BOX_COLUMNS = ("box_x", "box_y", "box_size", "box_roll")
REQUIRED_COLUMNS = ("t", "face", *_FACE_COLUMNS, "pitch_deg", "yaw_deg", "speed_kmh", "pressed")
COLUMNS = (
    *REQUIRED_COLUMNS,
    *_OTHER_SIGNALS,
    *SCENE_SIGNAL_TYPES,
    *_BOX_COLUMNS,
    "faults",
    "sound",
    "format",
    "blink_s",  # an output of the policy, like `sound`: written, and never read
)
_UNBOUNDED = 1e10  # larger than any Unix timestamp
_RANGES = {
    **{
        name: (signal_type.min_value, signal_type.max_value)
        for name, signal_type in (SIGNAL_TYPES | SCENE_SIGNAL_TYPES).items()
    },
    **dict.fromkeys(("t", "box_x", "box_y", "box_roll"), (-_UNBOUNDED, _UNBOUNDED)),
    **dict.fromkeys(("pitch_deg", "yaw_deg"), (-360.0, 360.0)),
    "box_size": (0.0, _UNBOUNDED),
    "speed_kmh": (0.0, 1000.0),
}
_BOOLEANS = {"0": False, "1": True, "": False, "false": False, "true": True}
_NO_BOX = Box(0.0, 0.0, 0.0)
_Column = tuple[str, int, float, float]  # the name, the index in a row, and the range


def build_signals_row(step: Step) -> list[object]:
    """Return the values of COLUMNS for `step`. None is written as an empty cell."""
    observation, inputs, head = step.observation, step.inputs, step.observation.head
    pose = (head.pitch_deg, head.yaw_deg) if head else (None, None)
    box = head.box if head else _NO_BOX
    return [
        observation.t,
        1 if head else 0,
        *map(observation.signals.get, _FACE_COLUMNS),
        *pose,
        inputs.speed_kmh,
        1 if inputs.pressed else 0,
        *map(observation.signals.get, _OTHER_SIGNALS),
        *map(observation.scene.get, SCENE_SIGNAL_TYPES),
        *((box.x, box.y, box.size, box.roll) if box.size else (None,) * len(_BOX_COLUMNS)),
        msgspec.json.encode(inputs.faults).decode() if inputs.faults else None,
        step.sound.key if step.sound else None,
        SIGNALS_FORMAT,
        None if step.decision.blink_s is None else round(step.decision.blink_s, 3),
    ]


class SignalsWriter:
    def __init__(self, file: TextIO) -> None:
        self._writer = csv.writer(file, lineterminator="\n")
        self.character_count = 0
        self.write_row(COLUMNS)

    def write_row(self, row: Sequence[object]) -> None:
        self.character_count += self._writer.writerow(row)


def _parse_boolean(name: str, cell: str) -> bool:
    try:
        return _BOOLEANS[cell if cell in _BOOLEANS else cell.strip().lower().removesuffix(".0")]
    except KeyError:
        raise ValueError(f"{name} is {cell!r}; it must be 0 or 1") from None


def _parse_numbers(
    cells: list[str], columns: Sequence[_Column], optional: bool = False
) -> dict[str, float]:
    """Return the value of each of `columns`. If `optional` is true, omit empty cells."""
    values = {}
    for name, index, min_value, max_value in columns:
        cell = cells[index]
        if optional and (not cell or cell.isspace()):
            continue
        try:  # no value has a thousands separator, so a comma is a decimal comma
            value = float(cell.replace(",", "."))
        except ValueError:
            value = math.nan
        if not min_value <= value <= max_value:
            range_text = f" from {min_value:g} to {max_value:g}" if max_value < _UNBOUNDED else ""
            raise ValueError(f"{name} is {cell!r}; it must be a number{range_text}")
        values[name] = value
    return values


class _RowParser:
    """Parses the rows of one file into the policy's inputs. An invalid row raises ValueError."""

    def __init__(self, header: list[str]) -> None:
        def find_columns(*names: str) -> list[_Column]:
            return [(name, header.index(name), *_RANGES[name]) for name in names if name in header]

        optional_names = (name for name in _OTHER_SIGNALS if name != "drowsy")
        self._time_columns = find_columns("t")
        self._pose_columns = find_columns("t", "pitch_deg", "yaw_deg")
        self._face_columns = find_columns(*_FACE_COLUMNS)
        self._two_class_columns = find_columns("drowsy")
        self._optional_columns = find_columns(*optional_names)
        self._box_columns = find_columns(*_BOX_COLUMNS)
        self._scene_columns = find_columns(*SCENE_SIGNAL_TYPES)
        self._speed_columns = find_columns("speed_kmh")
        self._face_index, self._pressed_index = header.index("face"), header.index("pressed")
        self._faults_index = header.index("faults") if "faults" in header else None

    def parse_observation(self, cells: list[str]) -> Observation:
        scene = _parse_numbers(cells, self._scene_columns, optional=True)
        if not _parse_boolean("face", cells[self._face_index]):
            signals = _parse_numbers(cells, self._two_class_columns, optional=True)
            return Observation(_parse_numbers(cells, self._time_columns)["t"], signals, scene=scene)
        t, pitch_deg, yaw_deg = _parse_numbers(cells, self._pose_columns).values()
        signals = _parse_numbers(cells, self._face_columns)
        signals.update(_parse_numbers(cells, self._optional_columns, optional=True))
        box_values = _parse_numbers(cells, self._box_columns, optional=True)
        box = Box(*box_values.values()) if len(box_values) == len(_BOX_COLUMNS) else _NO_BOX
        return Observation(t, signals, HeadPose(box, pitch_deg, yaw_deg), scene)

    def parse_inputs(self, cells: list[str]) -> Inputs:
        speed_kmh = _parse_numbers(cells, self._speed_columns, optional=True).get("speed_kmh")
        pressed = _parse_boolean("pressed", cells[self._pressed_index])
        if self._faults_index is None or not cells[self._faults_index].strip():
            return Inputs(speed_kmh, pressed)
        try:
            faults = msgspec.json.decode(cells[self._faults_index], type=dict[str, str])
        except msgspec.DecodeError as error:
            raise ValueError("faults must be a JSON object of parts and causes") from error
        return Inputs(speed_kmh, pressed, faults)


def _check_format(row: dict[str, str]) -> None:
    file_format = row.get("format", "").strip().removesuffix(".0")
    if file_format not in ("", str(SIGNALS_FORMAT)):
        raise ValueError(
            f"the file's format is {file_format}; this release reads format {SIGNALS_FORMAT}"
        )


def read_signals(path: Path) -> Iterator[tuple[Observation, Inputs]]:
    csv_file = CsvFile(path, REQUIRED_COLUMNS, _MAX_SIZE_MB, SourceError, log_column="format")
    rows, last_t = iter(csv_file), -math.inf
    if (first_row := next(rows, None)) is None:
        raise SourceError(f"{path}: there are no rows below the header")
    csv_file.require_unique_columns(COLUMNS)
    parser = _RowParser(csv_file.columns)
    try:
        _check_format(dict(zip(csv_file.columns, first_row, strict=True)))
        for cells in itertools.chain([first_row], rows):
            observation = parser.parse_observation(cells)
            if observation.t < last_t:
                raise ValueError(f"t goes back from {last_t:g} to {observation.t:g}; sort by t")
            last_t = observation.t
            yield observation, parser.parse_inputs(cells)
    except ValueError as error:
        raise csv_file.build_error(error) from error
