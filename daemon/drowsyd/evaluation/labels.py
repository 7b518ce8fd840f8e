"""Reads labels.csv: one row for each labelled span of a clip."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from drowsyd.core.csv_file import CsvFile, normalize_cell
from drowsyd.protocol.errors import DrowsydError
from drowsyd.protocol.labels import LABEL_COLUMNS

SPAN_KINDS = ("closure", "nod", "yawn", "away", "drowsy", "ignore", "alert")
_KSS = "kss"  # the kind of a rating's row, and the column of its value
_ROW_KINDS = (*SPAN_KINDS, _KSS)
UNKNOWN = "unknown"  # the value of an empty person, light or eyewear cell
_REQUIRED_COLUMNS = ("clip", "kind", "start_s", "end_s")
_END_TOLERANCE_S = 1.0  # a span may start this long after the last frame, since labels are rounded
_CONDITION_COLUMNS = ("person", "light", "eyewear")


@dataclass(frozen=True)
class Span:
    kind: str
    start_s: float
    end_s: float


@dataclass(frozen=True)
class SleepinessRating:
    kss: int  # on the Karolinska Sleepiness Scale, from 1 to 9
    start_s: float
    end_s: float

    def overlaps_rating(self, other: "SleepinessRating") -> bool:
        return self.start_s < other.end_s and other.start_s < self.end_s


@dataclass(frozen=True)
class Clip:
    path: Path
    person: str
    light: str
    eyewear: str
    spans: list[Span] = field(default_factory=list, compare=False)

    @property
    def condition(self) -> str:
        return f"{self.light}, {self.eyewear}"

    def get_kinds_at(self, t: float, margin_s: float = 0) -> set[str]:
        return {
            span.kind for span in self.spans if span.start_s - margin_s <= t < span.end_s + margin_s
        }

    def is_drowsy(self, t: float) -> bool | None:
        """The two-class label at `t`: true in any span but `away`, and None in an `ignore` span."""
        kinds = self.get_kinds_at(t) - {"away"}
        return None if kinds == {"ignore"} else bool(kinds)

    def validate_duration(self, duration_s: float) -> None:
        """Reject spans after `duration_s`, which indicate frame numbers or milliseconds."""
        for span in self.spans:
            if span.start_s > duration_s + _END_TOLERANCE_S:
                raise DrowsydError(
                    f"{self.path}: a {span.kind} is labelled at {span.start_s:g} s, "
                    f"but the clip ends at {duration_s:.1f} s"
                )


def is_signals_file(path: Path) -> bool:
    return path.suffix.lower() in (".csv", ".tsv")


def _parse_seconds(row: dict[str, str], column: str) -> float:
    text = row.get(column, "")
    if re.fullmatch(r"[1-9]\d{0,2},\d{3}", text):
        alternatives = f"{text.replace(',', '.')} or {text.replace(',', '')}"
        raise ValueError(f"{column} is {text!r}, which could be {alternatives}; write one of those")
    try:
        seconds = float(text.replace(",", "."))
    except ValueError:
        seconds = math.nan
    if not 0 <= seconds < math.inf:
        raise ValueError(f"{column} is {text!r}; it must be a number of seconds, 0 or more")
    return seconds


def _parse_interval(row: dict[str, str]) -> tuple[float, float]:
    start_s, end_s = _parse_seconds(row, "start_s"), _parse_seconds(row, "end_s")
    if end_s <= start_s:
        raise ValueError(f"end_s ({end_s:g}) must be after start_s ({start_s:g})")
    return start_s, end_s


def _parse_rating(row: dict[str, str]) -> SleepinessRating:
    text = row.get(_KSS, "")
    if not re.fullmatch(r"[1-9]([.,]0+)?", text):
        raise ValueError(f"the column kss is {text!r}; it must be an integer from 1 to 9")
    is_entire_clip = not row["start_s"] and not row["end_s"]
    start_s, end_s = (0.0, math.inf) if is_entire_clip else _parse_interval(row)
    return SleepinessRating(int(text[0]), start_s, end_s)


def _parse_clip(row: dict[str, str], directory: Path) -> Clip:
    path = directory / row["clip"].replace("\\", "/")
    if not path.is_file():
        raise ValueError(f"there is no clip {row['clip']!r} in {directory}")
    person, light, eyewear = (
        normalize_cell(row.get(name, "")) or UNKNOWN for name in _CONDITION_COLUMNS
    )
    return Clip(path, person, light, eyewear)


class LabelSet:
    """The rows of one or more labels files. Clip paths are relative to the file that lists them."""

    def __init__(self, paths: Iterable[Path]) -> None:
        self.ratings: dict[Clip, list[SleepinessRating]] = {}
        self._clips_by_path: dict[Path, Clip] = {}
        self._event_labelled_clips: set[Clip] = set()
        for path in paths:
            self._read_file(path)

    @property
    def clips(self) -> list[Clip]:
        """The clips with event labels. A clip with only `kss` rows is not known to be alert."""
        return [clip for clip in self._clips_by_path.values() if clip in self._event_labelled_clips]

    def _read_file(self, path: Path) -> None:
        table, row_count = CsvFile(path, _REQUIRED_COLUMNS, max_size_mb=50), 0
        for cells in table:
            table.require_unique_columns((*LABEL_COLUMNS, _KSS))
            row_count += 1
            try:
                self._add_row(dict(zip(table.columns, map(str.strip, cells), strict=True)), path)
            except (ValueError, OSError) as error:
                raise table.build_error(error) from error
        if not row_count:
            raise DrowsydError(f"{path}: no clips are listed")

    def _add_row(self, row: dict[str, str], labels_path: Path) -> None:
        kind = row["kind"].lower()
        if kind not in _ROW_KINDS:
            raise ValueError(f"kind is {kind!r}; it must be one of {', '.join(_ROW_KINDS)}")
        row_clip = _parse_clip(row, labels_path.parent)
        clip = self._clips_by_path.setdefault(row_clip.path.absolute(), row_clip)
        if (clip.person, clip.condition) != (row_clip.person, row_clip.condition):
            raise ValueError(
                f"{clip.path.name} has another person, light or eyewear on an earlier line"
            )
        if kind == _KSS:
            rating, ratings = _parse_rating(row), self.ratings.setdefault(clip, [])
            if any(map(rating.overlaps_rating, ratings)):
                raise ValueError(f"this rating of {clip.path.name} overlaps one on an earlier line")
            ratings.append(rating)
            return
        self._event_labelled_clips.add(clip)
        if kind != "alert":
            span = Span(kind, *_parse_interval(row))
            if span in clip.spans:
                raise ValueError(f"this span of {clip.path.name} is also on an earlier line")
            clip.spans.append(span)


def read_labels(path: Path) -> list[Clip]:
    """Return the clips with event labels."""
    if not (clips := LabelSet([path]).clips):
        raise DrowsydError(f"{path}: all rows are of kind kss; no clip has event labels")
    return clips
