"""Parsing roster files in the formats that spreadsheets write."""

import io
from datetime import date, datetime
from datetime import time as time_of_day
from pathlib import Path

import openpyxl
import pytest

from drowsyd.protocol.errors import DrowsydError
from drowsyd_depot.fleet.roster_file import parse_roster

NIGHT_SHIFT_TIMES = datetime(2027, 3, 13, 22).timestamp(), datetime(2027, 3, 14, 6).timestamp()
HEADER = "driver,vehicle,start,end\n"


def build_workbook(*rows):
    workbook = openpyxl.Workbook()
    sheet = workbook.create_sheet("March")
    for row in rows:
        sheet.append(row)
    workbook.save(file := io.BytesIO())
    return file.getvalue()


@pytest.mark.parametrize(
    "content",
    [
        HEADER + "Zoë,12,2027-03-13 22:00,2027-03-14 06:00",
        "\ufeffMarch\r\n\r\n Driver ;VEHICLE;Start;End;\r\n;;;;\r\n"
        "Zoë ;12;13.03.2027 22:00;14.03.27 06:00;\r\n",
        "Vehicle ID\tNotes\tDriver name\tFrom\tTo\n"
        '12\t"a\nb"\tZoe\u0308\t3/13/2027 10:00 PM\t3/14/2027 6:00 AM',
        "date,driver,vehicle,start time,end time\n13/03/2027,Zoë\u200b,12,22:00,6:00",
        HEADER + 'Zoë,12,"Sat, 13 Mar 2027 22:00",06:00\n' + HEADER,
        (HEADER + "Zoë,12,2027-03-13 22:00,06:00").encode("cp1252"),
        (HEADER + "Zoë,12,2027-03-13 22:00,06:00").replace(",", "\t").encode("utf-16"),
        "Driver,Vehicle,Start date,Start time,End date,End time\n"
        "Zoë,12,2027-03-13,22:00,2027-03-14,06:00",
        "date,driver,vehicle,start,end\n2027-03-13,Zoë,12,22:00,30:00\n2027-03-14,Zoë,,OFF,",
        build_workbook(
            ["March"],
            [],
            HEADER.strip().split(","),
            ["Zoë", 12, *map(datetime.fromtimestamp, NIGHT_SHIFT_TIMES)],
        ),
        build_workbook(
            ["Date", "Driver", "Vehicle", "Start", "End"],
            [date(2027, 3, 13), "Zoë", 12, time_of_day(22), time_of_day(6)],
        ),
    ],
    ids=[
        *("plain", "German", "American", "times alone", "words", "Windows-1252", "UTF-16"),
        *("separate dates", "day off", "workbook", "workbook of times"),
    ],
)
def test_night_shift_is_parsed_from_each_format(content):
    [row] = parse_roster(content if isinstance(content, bytes) else content.encode()).rows
    assert (row.driver, row.vehicle, row.start, row.end) == ("Zoë", "12", *NIGHT_SHIFT_TIMES)


@pytest.mark.parametrize(
    ("cells", "date_order", "start", "end"),
    [
        ("01/02/2027 06:00,14:00", "day", (2027, 2, 1, 6), (2027, 2, 1, 14)),
        ("01/02/2027 06:00,14:00", "month", (2027, 1, 2, 6), (2027, 1, 2, 14)),
        ("2027-02-01 16:00,2027-02-01 24:00", "day", (2027, 2, 1, 16), (2027, 2, 2)),
        ("2027-02-01,2027-02-03", None, (2027, 2, 1), (2027, 2, 4)),
        ("2027-02-01 06:00,", None, (2027, 2, 1, 6), None),
    ],
)
def test_start_and_end_are_parsed(cells, date_order, start, end):
    [row] = parse_roster(f"{HEADER}a,b,{cells}".encode(), date_order).rows
    assert (row.start, row.end) == (
        datetime(*start).timestamp(),
        end and datetime(*end).timestamp(),
    )


@pytest.mark.parametrize(
    ("content", "expected_error"),
    [
        (HEADER + "a,b,01/02/2027 06:00,14:00", "row 2: '01/02/2027 06:00' could have the day or"),
        (HEADER + "a,b,06:00,14:00", "has no date"),
        (HEADER + "a,b,13 March 06:00,14:00", "is not a date or time"),
        (HEADER + "a,b,46447.25,46447.5", "is not a date or time"),
        (HEADER + "a,b,2027-03-13 06.30,", "is not a date or time"),
        (HEADER + "a,b,2027-03-13 06:00 XYZ,", "is not a date or time"),
        (HEADER + "a,b,2027-03-13 06:00,2027-03-12 06:00", "not after the start"),
        (HEADER + "a,b,c,2027-03-13 06:00,14:00", "more cells"),
        ("driver,vehicle,start\n", "no header row with the column end"),
        (HEADER, "no shifts"),
        (b"\xd0\xcf\x11\xe0\0\0", "not a CSV, .xlsx or .ods file"),
        ("driver,vehicle,start,end,Driver\n", "the column driver appears twice"),
        (b"x" * (11 << 20), "limit of 10 MB"),
    ],
    ids=lambda value: None if len(value) < 30 else "file",
)
def test_invalid_file_raises_specific_error(content, expected_error):
    try:
        roster = parse_roster(content if isinstance(content, bytes) else content.encode())
        [message] = roster.error_messages
    except DrowsydError as error:
        message = str(error)
    assert expected_error in message


@pytest.mark.parametrize(("suffix", "week_count"), [("csv", 1), ("xlsx", 2), ("ods", 2)])
def test_files_saved_by_libreoffice_are_parsed(suffix, week_count):
    """LibreOffice Calc 7.4 saved one workbook in each format. The CSV file is in Windows-1252."""
    path = Path(__file__).with_name("libreoffice_rosters") / f"weeks.{suffix}"
    roster = parse_roster(path.read_bytes())
    actual = [
        (
            row.driver,
            row.external_id,
            row.vehicle,
            *map(datetime.fromtimestamp, (row.start, row.end)),
        )
        for row in roster.rows
    ]
    assert actual == [
        (
            *names,
            datetime(2027, 3, day + 7 * week, hour),
            datetime(2027, 3, end[0] + 7 * week, *end[1:]),
        )
        for week in range(week_count)
        for *names, day, hour, end in (
            ("Zoë", "0017", "12", 13, 22, (14, 6)),
            ("René", "204", "van", 13, 16, (14, 0)),
            ("René", "204", "van", 15, 0, (15, 8, 30)),
        )
    ]
    assert roster.error_messages == []
    assert roster.warnings[-1].startswith(f"Skipped {week_count} row")
    assert ("'Notes' has no shifts" in roster.warnings[0]) == (suffix != "csv")


@pytest.mark.parametrize("header", [["driver", "vehicle", "start", "stop"], []])
def test_sheet_of_shifts_without_a_valid_header_is_an_error(header):
    row = ["Zoë", 12, *map(datetime.fromtimestamp, NIGHT_SHIFT_TIMES)]
    workbook = openpyxl.load_workbook(io.BytesIO(build_workbook(HEADER.strip().split(","), row)))
    sheet = workbook.create_sheet("April")
    sheet.append(header)
    sheet.append(row)
    workbook.save(file := io.BytesIO())
    [message] = parse_roster(file.getvalue()).error_messages
    assert message.startswith("sheet 'April': no header row with the column")
