"""Parses a roster file: a spreadsheet with one shift in each row."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from drowsyd.protocol.errors import DrowsydError
from drowsyd.report.statistics import format_count, get_natural_sort_key
from drowsyd_depot.fleet.shift_times import detect_date_order, parse_shift_times
from drowsyd_depot.fleet.spreadsheets import Sheet, read_sheets

MAX_FILE_MB, _MAX_MESSAGE_COUNT = 10, 100
_MAX_HEADER_INDEX = 100  # of the rows that are not empty; a title or a legend is shorter
_REQUIRED_COLUMNS = ("driver", "vehicle", "start", "end")
_TIME_COLUMNS = ("start", "end", "date", "end_date")
_COLUMN_ALIASES = {
    **dict.fromkeys(("from", "begin"), "start"),
    **dict.fromkeys(("to", "until", "finish"), "end"),
}
# A column with the key's name stands for the value's column if the header has no such column.
_FALLBACK_COLUMNS = {"vehicle_id": "vehicle", "start_date": "start", "end_date": "end"}


class RosterError(DrowsydError):
    """`messages` has one item for each invalid row, up to _MAX_MESSAGE_COUNT."""

    def __init__(self, messages: Sequence[str]) -> None:
        self.messages = sorted(messages, key=get_natural_sort_key)[:_MAX_MESSAGE_COUNT]
        if omitted_count := len(messages) - len(self.messages):
            self.messages.append(f"{format_count(omitted_count, 'more row')} with an error")
        super().__init__("\n".join(self.messages))


@dataclass(frozen=True)
class RosterRow:
    location: str  # identifies the row in error messages
    driver: str
    vehicle: str
    start: float
    end: float | None
    external_id: str = ""  # of the driver


@dataclass
class RosterFile:
    rows: list[RosterRow] = field(default_factory=list)
    error_messages: list[str] = field(default_factory=list)  # one for each invalid row or sheet
    warnings: list[str] = field(default_factory=list)  # about content that is not a shift


def _normalize_header(cells: Sequence[str]) -> list[str]:
    names = [re.sub(r"[ _-]+", "_", cell.casefold().removesuffix(":")) for cell in cells]
    names = [re.sub(r"_(name|time)$|^shift_", "", name) for name in names]
    names = [_COLUMN_ALIASES.get(name, name) for name in names]
    fallbacks = {name: column for name, column in _FALLBACK_COLUMNS.items() if column not in names}
    return [({"start_date": "date"} | fallbacks).get(name, name) for name in names]


def _find_header(sheet: Sheet) -> tuple[int, list[str]]:
    """Return the index of the row that is most like a header, and the columns that it lacks."""
    best: tuple[int, list[str]] = 0, list(_REQUIRED_COLUMNS)
    for index, (_, cells) in enumerate(sheet.rows[:_MAX_HEADER_INDEX]):
        header = ["driver" if name == "driver_id" else name for name in _normalize_header(cells)]
        missing_columns = [name for name in _REQUIRED_COLUMNS if name not in header]
        best = min(best, (index, missing_columns), key=lambda item: len(item[1]))
    return best


def _select_sheets(content: bytes) -> list[Sheet]:
    """Return the first reading of `content` in which a sheet has all required columns."""
    fewest_missing = list(_REQUIRED_COLUMNS)
    for sheets in read_sheets(content):
        fewest_missing = min(
            [fewest_missing, *(_find_header(sheet)[1] for sheet in sheets)], key=len
        )
        if not fewest_missing:
            return sheets
    raise DrowsydError(f"no header row with the column {', '.join(fewest_missing)}")


def _read_records(sheet: Sheet, prefix: str, roster: RosterFile) -> dict[str, dict[str, str]]:
    """Return the cells of each row by column, keyed by location. Problems are added to `roster`."""
    header_index, missing_columns = _find_header(sheet)
    if len(missing_columns) == 1 or (missing_columns and _has_times(sheet)):
        roster.error_messages.append(
            f"sheet {sheet.name!r}: no header row with the column {', '.join(missing_columns)}; "
            "add it, or delete the sheet"
        )
    elif missing_columns:
        roster.warnings.append(f"The sheet {sheet.name!r} has no shifts, and was not read.")
    if missing_columns:
        return {}
    header_number, header_cells = sheet.rows[header_index]
    header, records = _normalize_header(header_cells), {}
    for column in (*_REQUIRED_COLUMNS, "date", "driver_id"):
        if header.count(column) > 1:
            message = f"{prefix}row {header_number}: the column {column} appears twice"
            roster.error_messages.append(message)
            return {}
    for row_number, cells in sheet.rows[header_index + 1 :]:
        location = f"{prefix}row {row_number}"
        if any(cells[len(header) :]):
            roster.error_messages.append(f"{location}: more cells than the header has")
        elif list(map(str.casefold, cells)) != list(map(str.casefold, header_cells)):
            records[location] = dict(zip(header, cells, strict=False))
    return records


def _has_times(sheet: Sheet) -> bool:
    """Whether a row has the two times of a shift."""
    return any(
        sum(bool(re.search(r"\d:\d\d", cell)) for cell in cells) >= 2 for _, cells in sheet.rows
    )


def parse_roster(content: bytes, date_order: str | None = None) -> RosterFile:
    """Read all sheets. If `date_order` is None, it is detected from the dates in the file."""
    if len(content) > MAX_FILE_MB << 20:
        raise DrowsydError(f"larger than the limit of {MAX_FILE_MB} MB")
    roster, records = RosterFile(), dict[str, dict[str, str]]()
    sheets = [sheet for sheet in _select_sheets(content) if sheet.rows]
    for sheet in sheets:
        records |= _read_records(sheet, f"sheet {sheet.name!r}, " if sheets[1:] else "", roster)
    date_order = date_order or detect_date_order(
        cells.get(column, "") for cells in records.values() for column in _TIME_COLUMNS
    )
    skipped_count = 0
    for location, cells in records.items():
        start_text, end_text, date_text, end_date_text = (cells.get(c, "") for c in _TIME_COLUMNS)
        if not any(map(str.isdigit, start_text + end_text)):  # such as a day off
            skipped_count += 1
            continue
        end_text = f"{end_date_text} {end_text}".strip()
        try:
            times = parse_shift_times(start_text, end_text, date_text, date_order)
        except ValueError as error:
            roster.error_messages.append(f"{location}: {error}")
        else:
            driver, vehicle = cells.get("driver", ""), cells.get("vehicle", "")
            # An export writes 17 as 17.0 if it treats the column as floating-point numbers.
            external_id = re.sub(r"^(\d+)\.0$", r"\1", cells.get("driver_id", ""))
            roster.rows.append(RosterRow(location, driver, vehicle, *times, external_id))
    if skipped_count:
        roster.warnings.append(f"Skipped {format_count(skipped_count, 'row')} without times.")
    if not (roster.rows or roster.error_messages):
        raise DrowsydError("no shifts are listed")
    return roster
