"""Adding, ending and removing shifts."""

import html
import io
import re
import time

import pytest

from drowsyd.protocol.errors import DrowsydError
from drowsyd_depot.fleet.drivers import find_driver, save_driver
from drowsyd_depot.fleet.roster import add_shifts, save_shift
from drowsyd_depot.models import Driver, Episode, RosterChange, Shift
from drowsyd_depot.privacy.erasure import erase_driver
from drowsyd_depot.statistics.segments import recompute_all_stale_trips
from support.depots import build_alarm, build_shift


def test_roster_is_added_atomically_and_idempotently(two_driver_trip):
    _, shifts = two_driver_trip
    assert add_shifts(shifts) == {"already known": 2}
    for invalid_shift, expected_error in (
        (build_shift("New", 5, 3), "Early already has"),
        (build_shift("New", 2, 1, "x"), "no vehicle is named 'x'"),
    ):
        with pytest.raises(DrowsydError, match=expected_error):
            add_shifts([build_shift("New", 30, 20), invalid_shift])
    assert (Shift.objects.count(), Driver.objects.count()) == (2, 2)


def test_roster_page_uploads_adds_ends_and_removes_shifts(ingest, create_client):
    ingest(build_alarm(3600))
    client = create_client("reviewer")
    file = io.BytesIO(b"driver,vehicle,start,end\nNight,truck,01/02/2020 22:00,06:00")
    file.name = "roster.csv"
    assert "could have the day or the month first" in client.post("/roster/", {"file": file}).text
    file.seek(0)
    assert "1 added" in client.post("/roster/", {"file": file, "first": "day"}, follow=True).text
    yesterday = time.strftime("%Y-%m-%d", time.localtime(time.time() - 86400))
    client.post("/roster/", {"driver": "Owner", "vehicle": "truck", "start": f"{yesterday}T00:00"})
    assert Episode.objects.get().driver.name == "Owner"
    url = f"/roster/{Shift.objects.get(end=None).id}/shorten"
    client.post(url)
    assert Shift.objects.latest("start").end == pytest.approx(time.time(), abs=60)
    client.post(url, {"remove": ""})
    assert Episode.objects.get().driver is None


@pytest.mark.parametrize(
    ("fields", "expected_error"),
    [
        ({"start": ""}, "start: This field is required"),
        ({"end": "2027-02-01T06:00"}, "is not after the start"),
        ({"vehicle": "van"}, "no vehicle is named"),
    ],
)
def test_invalid_shift_form_shows_error_and_keeps_input(
    ingest, create_client, fields, expected_error
):
    ingest(build_alarm())
    valid_fields = {"driver": "Zoë", "vehicle": "truck", "start": "2027-03-01T06:00"}
    response = create_client("reviewer").post("/roster/", valid_fields | fields)
    assert (response.status_code, Shift.objects.count()) == (400, 0)
    assert expected_error in response.text
    assert 'value="Zoë"' in response.text


@pytest.fixture
def upload(ingest, create_client):
    """Uploads rows of "driver,vehicle,start,end", whose times are on 1 March 2020 by default."""
    ingest(build_alarm(), build_alarm(vehicle="van"))
    client = create_client("reviewer")

    def upload_rows(*rows, header="driver,vehicle,start,end", **fields):
        lines = [f"date,{header}", *(f"2020-03-01,{row}" for row in rows)]
        file = io.BytesIO("\n".join(lines).encode())
        file.name = "roster.csv"
        return html.unescape(client.post("/roster/", {"file": file, **fields}, follow=True).text)

    return upload_rows


def list_shifts():
    def format_time(timestamp):
        return time.strftime("%H:%M", time.localtime(timestamp)) if timestamp else ""

    return [
        f"{shift.driver.name},{shift.vehicle.name},{format_time(shift.start)},{format_time(shift.end)}"
        for shift in Shift.objects.order_by("start", "driver__name")
    ]


@pytest.mark.parametrize(
    "mistaken_rows",
    [
        ["Bob,truck,06:00,14:00", "Ann,van,14:00,22:00"],
        ["Ann,van,06:00,14:00", "Bob,truck,14:00,22:00"],
        ["Ann,truck,07:00,18:00", "Bob,van,03:00,15:00"],
        ["Ann,truck,06:00,", "Anne,van,15:00,22:00"],
    ],
    ids=["drivers", "vehicles", "times", "spelling"],
)
def test_corrected_file_replaces_the_mistaken_shifts(upload, mistaken_rows):
    upload("Cy,truck,00:00,05:00")
    assert "2 added" in upload(*mistaken_rows)
    upload(*(rows := ["Ann,truck,06:00,14:00", "Bob,van,14:00,22:00"]))
    assert list_shifts() == ["Cy,truck,00:00,05:00", *rows]
    assert "Shifts: 2 already known." in upload(*rows)


def test_neighbouring_shift_is_removed_only_with_replace(upload):
    upload("Ann,truck,06:00,14:00", "Cy,truck,23:00,23:30", "Dee,van,06:00,14:00")
    assert "Ann already has truck then" in upload("Bob,truck,13:45,22:00")
    assert "1 added, 2 removed" in upload("Bob,truck,13:45,22:00", replace="on")
    assert list_shifts() == ["Dee,van,06:00,14:00", "Bob,truck,13:45,22:00"]


def test_all_invalid_rows_are_reported_together(upload):
    page = upload(
        *("Ann,truck,06:00,14:00", "Ann,van,13:00,15:00", "Bob,bus,06:00,14:00"),
        *("Bob,van,6.30,14:00", ",van,20:00,21:00", "Cy,truck,07:00,08:00"),
    )
    assert re.findall(r"<li>(row \d+: \S+ \S+)", page) == [
        *("row 3: Ann already", "row 4: no vehicle", "row 5: '6.30' is"),
        *("row 6: the driver's", "row 7: Ann already"),
    ]
    assert (Driver.objects.count(), RosterChange.objects.count()) == (0, 0)


def test_new_shift_ends_the_open_shifts_of_its_vehicle_and_driver(upload):
    upload(*(open_rows := ["Ann,truck,06:00,", "Bob,van,07:00,"]))
    assert "1 added, 2 ended by the next shift" in upload("Bob,truck,14:00,22:00")
    expected = ["Ann,truck,06:00,14:00", "Bob,van,07:00,14:00", "Bob,truck,14:00,22:00"]
    assert list_shifts() == expected
    assert "Shifts: 2 already known." in upload(*open_rows)
    assert list_shifts() == expected


def test_external_id_survives_a_rename_and_separates_equal_names(upload):
    upload("Ann,truck,06:00,14:00")
    driver_id, header = Driver.objects.get().id, "driver,driver_id,vehicle,start,end"
    upload("ann,7,truck,06:00,14:00", "Ann,8,van,06:00,14:00", header=header)
    assert "2 drivers are named 'Ann'" in upload("Ann,truck,15:00,16:00")
    page = upload("Bob,9,van,15:00,16:00", "Cy,9,van,17:00,18:00", header=header)
    assert "the id '9' is given to both" in page
    assert save_driver("7", "Ann Lee", "hr") == (find_driver("ann lee"), False)
    upload("7.0,truck,15:00,16:00", header="driver_id,vehicle,start,end")
    assert find_driver("7").id == driver_id
    assert list_shifts() == [
        *("Ann,van,06:00,14:00", "Ann Lee,truck,06:00,14:00", "Ann Lee,truck,15:00,16:00")
    ]


def test_future_shift_cannot_be_ended(ingest, create_client):
    ingest(build_alarm())
    add_shifts([build_shift("Ann", -5, None)])
    client = create_client("reviewer")
    assert "End now" not in client.get("/roster/").text
    response = client.post(f"/roster/{Shift.objects.get().id}/shorten", follow=True)
    assert "the shift has not started" in response.text
    assert Shift.objects.get().end is None


def test_moved_shift_keeps_its_id_and_reassigns_alarms(two_driver_trip):
    shift = Shift.objects.get(driver__name="Early")
    shift.start += 3 * 3600
    assert save_shift(shift, "hr").id == shift.id
    recompute_all_stale_trips()
    assert Episode.objects.earliest("time").driver is None
    shift.end += 3600
    with pytest.raises(DrowsydError, match="Late already has truck"):
        save_shift(shift, "hr")


def test_history_lists_each_change_with_its_author(upload, create_client):
    for row in ("Ann,truck,06:00,14:00", "Ann,truck,06:00,15:00", "Bob,truck,06:00,15:00"):
        upload(row)
    history = RosterChange.objects.order_by("id").values_list("user", "action", "driver__name")
    assert list(history) == [
        *(("reviewer", action, "Ann") for action in ("added", "changed", "removed")),
        ("reviewer", "added", "Bob"),
    ]
    page = create_client("reviewer").get("/roster/history/", {"driver": find_driver("Ann").id}).text
    assert "(was until 2020-03-01 14:00)" in page
    assert "Bob" not in page


def test_same_file_does_not_restore_an_erased_driver(ingest):
    ingest(build_alarm())
    add_shifts(rows := [build_shift("Ann", 5, 1), build_shift("Ann", -20, -28)])
    erase_driver(Driver.objects.get())
    assert add_shifts(rows) == {"erased before": 2}
    assert not Driver.objects.exists()
