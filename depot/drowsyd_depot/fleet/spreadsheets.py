"""Reads the cells of a CSV, .xlsx or .ods file as text."""

import codecs
import csv
import io
import re
import zipfile
from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import Any, NamedTuple
from xml.etree import ElementTree

import openpyxl

from drowsyd.protocol.errors import DrowsydError
from drowsyd_depot.fleet.names import clean_text

MAX_ROW_COUNT, _MAX_COLUMN_COUNT, _MAX_UNCOMPRESSED_MB = 100_000, 64, 100
_UNSUPPORTED_FORMAT = "not a CSV, .xlsx or .ods file; save it in one of these formats"
_TABLE, _OFFICE, _TEXT = (
    f"{{urn:oasis:names:tc:opendocument:xmlns:{name}:1.0}}" for name in ("table", "office", "text")
)


class Sheet(NamedTuple):
    name: str  # empty for a CSV file
    rows: list[tuple[int, list[str]]]  # the rows that are not empty, with their numbers from 1


def _build_sheet(name: str, rows: Any) -> Sheet:
    """`rows` yields pairs of a row number and the values of its cells."""
    sheet = Sheet(name, [])
    for row_number, values in rows:
        cells = ["" if value is None else clean_text(str(value)) for value in values]
        if any(cells):
            if row_number > MAX_ROW_COUNT:
                raise DrowsydError(f"more than the limit of {MAX_ROW_COUNT:,} rows")
            sheet.rows.append((row_number, cells))
    return sheet


def _read_xlsx_cell(cell: Any) -> object:
    value = cell.value
    if isinstance(value, datetime) and value.year == 1900:  # 24:00 or later, in a time format
        value -= datetime(1899, 12, 31)
    if isinstance(value, timedelta):
        return "{}:{:02}".format(*divmod(round(value.total_seconds() / 60), 60))
    # A date that is formatted without hours is a whole day, not midnight.
    if isinstance(value, datetime) and "h" not in cell.number_format.lower():
        return value.date()
    if isinstance(value, int) and re.fullmatch("0+", cell.number_format):  # an id such as 0017
        return str(value).zfill(len(cell.number_format))
    return value


def _read_xlsx(file: io.BytesIO) -> Iterator[Sheet]:
    for sheet in openpyxl.load_workbook(file, read_only=True, data_only=True):
        rows = sheet.iter_rows(max_row=MAX_ROW_COUNT + 1, max_col=_MAX_COLUMN_COUNT)
        yield _build_sheet(sheet.title, enumerate((map(_read_xlsx_cell, row) for row in rows), 1))


def _read_ods_cell(cell: ElementTree.Element) -> str:
    if duration := re.match(r"PT(\d{1,2})H(\d\d)M", cell.get(f"{_OFFICE}time-value", "")):
        return f"{duration[1]}:{duration[2]}"
    paragraphs = cell.findall(f"{_TEXT}p")
    text = " ".join("".join(paragraph.itertext()) for paragraph in paragraphs)
    if date_text := cell.get(f"{_OFFICE}date-value"):
        # The value omits the time at midnight, but the displayed text has it.
        return f"{date_text}T00:00" if ":" in text and "T" not in date_text else date_text
    return text


def _read_ods_rows(table: ElementTree.Element) -> Iterator[tuple[int, list[str]]]:
    """A run of equal rows is yielded once."""
    row_number = 1
    for row in table.iter(f"{_TABLE}table-row"):
        cells: list[str] = []
        for cell in row:
            repeat_count = int(cell.get(f"{_TABLE}number-columns-repeated", 1))
            cells += [_read_ods_cell(cell)] * min(repeat_count, _MAX_COLUMN_COUNT - len(cells))
        yield row_number, cells
        row_number += int(row.get(f"{_TABLE}number-rows-repeated", 1))


def _read_workbook(file: io.BytesIO) -> list[Sheet]:
    try:
        archive = zipfile.ZipFile(file)
        if sum(member.file_size for member in archive.infolist()) > _MAX_UNCOMPRESSED_MB << 20:
            raise DrowsydError(f"larger than the limit of {_MAX_UNCOMPRESSED_MB} MB uncompressed")
        if "content.xml" not in archive.namelist():
            return list(_read_xlsx(file))
        tables = ElementTree.fromstring(archive.read("content.xml")).iter(f"{_TABLE}table")
        return [
            _build_sheet(table.get(f"{_TABLE}name", ""), _read_ods_rows(table)) for table in tables
        ]
    except DrowsydError:
        raise
    except Exception as error:  # openpyxl raises arbitrary exception types for other formats
        raise DrowsydError(_UNSUPPORTED_FORMAT) from error


def _decode_text(content: bytes) -> str:
    """Excel writes UTF-8 or UTF-16 with a byte order mark, and its plain CSV in Windows-1252."""
    try:
        is_utf_16 = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        return content.decode("utf-16" if is_utf_16 else "utf-8-sig")
    except UnicodeDecodeError:
        return content.decode("cp1252")


def read_sheets(content: bytes) -> Iterator[list[Sheet]]:
    """Yield the sheets of a workbook, or one sheet for each possible delimiter of a CSV file."""
    if zipfile.is_zipfile(file := io.BytesIO(content)):
        yield _read_workbook(file)
        return
    try:
        if "\0" in (text := _decode_text(content)):
            raise DrowsydError(_UNSUPPORTED_FORMAT)
        for delimiter in ",;\t|":
            lines = io.StringIO(text, newline=None)
            rows = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
            yield [_build_sheet("", enumerate(rows, 1))]
    except (csv.Error, UnicodeDecodeError) as error:
        raise DrowsydError(f"{_UNSUPPORTED_FORMAT} ({error})") from error
