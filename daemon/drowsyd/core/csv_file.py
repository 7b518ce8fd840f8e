"""Reads CSV files with any common delimiter, any letter case, a preamble and blank rows."""

import codecs
import csv
import itertools
import unicodedata
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TextIO

from drowsyd.protocol.errors import DrowsydError
from drowsyd.protocol.files import require_file

_DELIMITERS = ",;\t|"
_MAX_HEADER_LINE_NUMBER = 100  # allows a title and notes above the header
_MAX_LINE_LENGTH = 2**16
_TRUNCATION_HANDLER = "drowsyd.ignore_truncation"


def _ignore_truncated_character(error: UnicodeError) -> tuple[str, int]:
    """A codec error handler for a file that ends, or turns to NUL, within a character."""
    assert isinstance(error, UnicodeDecodeError)
    is_cut = error.reason == "unexpected end of data" or error.object[error.end :][:2] == b"\0\0"
    if not is_cut:
        raise error
    return "", error.end


codecs.register_error(_TRUNCATION_HANDLER, _ignore_truncated_character)


def normalize_cell(cell: str) -> str:
    return unicodedata.normalize("NFKC", cell).lower()


def _normalize_column_name(cell: str) -> str:
    return "_".join(normalize_cell(cell).split())


class CsvFile:
    """Iterates over the rows below the header. `columns` is set after the first row is read."""

    def __init__(
        self,
        path: Path,
        required_columns: Sequence[str],
        max_size_mb: int,
        error_type: type[DrowsydError] = DrowsydError,
        log_column: str | None = None,
    ) -> None:
        """A file with `log_column` is a log, so a last row that was cut short is skipped."""
        if require_file(path, error_type) > max_size_mb * 2**20:
            raise error_type(f"{path}: larger than the limit of {max_size_mb} MB")
        self.path, self._required_columns, self._error_type = path, required_columns, error_type
        self._log_column = log_column
        self.columns: list[str] = []
        self.delimiter = ","
        self.line_number = 0  # of the last row read

    def build_error(self, message: object) -> DrowsydError:
        return self._error_type(f"{self.path}, line {self.line_number}: {message}")

    def require_unique_columns(self, names: Sequence[str]) -> None:
        if duplicates := [name for name in names if self.columns.count(name) > 1]:
            raise self._error_type(f"{self.path}: the column {duplicates[0]} appears twice")

    def __iter__(self) -> Iterator[list[str]]:
        """Yield each row with one cell per column. Skip blank rows and repeated headers."""
        errors = _TRUNCATION_HANDLER if self._log_column else "strict"
        try:
            with self.path.open(encoding="utf-8-sig", errors=errors, newline="") as file:
                yield from self._read_rows(file, self._find_header(file))
        except UnicodeDecodeError as error:
            raise self._error_type(f"{self.path}: not UTF-8 text; save it as UTF-8") from error
        except csv.Error as error:
            raise self._error_type(f"{self.path}: not a CSV file ({error})") from error

    def _find_header(self, file: TextIO) -> list[str]:
        """Return the cells of the header row, and set `delimiter` and `columns` from it."""
        missing = list(self._required_columns)
        lines = iter(lambda: file.readline(_MAX_LINE_LENGTH), "")
        for line in itertools.islice(lines, _MAX_HEADER_LINE_NUMBER):
            self.line_number += 1
            for self.delimiter in _DELIMITERS:
                cells = next(csv.reader([line], delimiter=self.delimiter, skipinitialspace=True))
                self.columns = [_normalize_column_name(cell) for cell in cells]
                missing_here = [name for name in self._required_columns if name not in self.columns]
                if not missing_here:
                    return cells
                missing = min(missing, missing_here, key=len)
        raise self._error_type(f"{self.path}: no header row with the column {', '.join(missing)}")

    def _skip_truncated_line(self, file: TextIO) -> Iterator[str]:
        """After a power cut, the last line has no line ending, and may be padded with NUL."""
        for line in file:
            if line[-1] in "\r\n":
                yield line
            else:
                unpadded_line = line.rstrip("\0")
                cells = next(csv.reader([unpadded_line], delimiter=self.delimiter), [])
                if len(cells) >= len(self.columns):
                    yield unpadded_line

    def _read_rows(self, file: TextIO, header: list[str]) -> Iterator[list[str]]:
        lines = self._skip_truncated_line(file) if self._log_column in self.columns else file
        reader = csv.reader(lines, delimiter=self.delimiter, skipinitialspace=True)
        header_line_number, column_count = self.line_number, len(header)
        for cells in reader:
            self.line_number = header_line_number + reader.line_num
            if len(cells) != column_count:
                if "".join(cells[column_count:]).strip():
                    raise self.build_error("more cells than the header has")
                cells = [*cells, *[""] * column_count][:column_count]
            # Fast path: a row that starts with a digit is neither blank nor a header.
            if cells[0][:1].isdigit() or self._is_data_row(cells):
                yield cells

    def _is_data_row(self, cells: list[str]) -> bool:
        return (
            bool("".join(cells).strip())
            and list(map(_normalize_column_name, cells)) != self.columns
        )
