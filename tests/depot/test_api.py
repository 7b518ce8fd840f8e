"""Reading and writing through /api/v1, and CSV export. test_access.py checks the roles."""

import json
import time
from datetime import date, datetime

import pytest

from drowsyd.protocol.messages import format_timestamp
from drowsyd.protocol.records import TraceRecord
from drowsyd_depot.accounts.audit import log_action
from drowsyd_depot.fleet.roster import add_shifts
from drowsyd_depot.models import AuditLogEntry, Driver, Episode, Shift, Trip
from drowsyd_depot.reviews.disputes import open_dispute
from drowsyd_depot.reviews.verdicts import save_review
from drowsyd_depot.statistics.segments import recompute_all_stale_trips
from drowsyd_depot.tables import csv_export, figures
from drowsyd_depot.tables.registry import TABLES
from support.api_clients import ApiClient, parse_csv
from support.depots import (
    VIDEO,
    build_alarm,
    build_clip_parts,
    build_escalation,
    build_health,
    build_period,
    build_shift,
)

START, END = "2031-01-10T08:00:00+01:00", "2031-01-10T16:00:00Z"


@pytest.fixture
def api(depot_config):
    return ApiClient()


@pytest.mark.parametrize("path", ["episodes", "episodes.csv", "openapi.json"])
@pytest.mark.parametrize("authorization", ["", "Bearer wrong", "Bearer é", "Basic YTpi"])
def test_invalid_token_gets_401_even_with_a_session(create_client, path, authorization):
    response = create_client("admin").get(f"/api/v1/{path}", HTTP_AUTHORIZATION=authorization)
    assert (response.status_code, response["WWW-Authenticate"]) == (401, "Bearer")


def test_episode_has_verdict_trace_and_clip(ingest, api):
    alarm, samples = build_alarm(60), {"t": [-1, 0], "eyes_shut": [None, 1]}
    first_part, second_part = build_clip_parts(alarm)
    ingest(alarm, build_escalation(alarm), first_part)
    [item] = api.get_items("episodes")
    path = f"episodes/{item['id']}"
    assert (item["has_trace"], item["has_clip"], item["verdict"]) == (False, False, "")
    for suffix in ("trace", "clip", "unknown"):
        response = api.send_request("get", f"{path}/{suffix}")
        assert (response.status_code, list(response.json())) == (404, ["detail"])

    ingest(second_part, TraceRecord(alarm.id, "truck", alarm.time, True, json.dumps(samples)))
    save_review(Episode.objects.get(), "desk", {"reason": "eyes_shut"})
    expected = {"uid": alarm.id, "time": format_timestamp(alarm.time), "vehicle_name": "truck"}
    expected |= {"first_event": "microsleep", "worst_event": "sleep", "latitude": 52.5}
    expected |= {"verdict": "real", "reviewer": "desk", "has_trace": True, "has_clip": True}
    assert api.get_json(path).items() >= expected.items()
    assert api.get_json(f"{path}/trace") == {"samples": samples}
    assert api.send_request("get", f"{path}/clip").content == VIDEO
    assert AuditLogEntry.objects.get(action="watched a clip").user == "admin-0 (token)"


def test_vehicle_has_state_and_health(ingest, api):
    ingest(build_health(faults={"camera": "no frames"}, version="9.9"), build_alarm(9000, "van"))
    [truck], [van] = (api.get_items("vehicles", name=name) for name in ("truck", "van"))
    assert (truck["state"], truck["faults"]) == ("fault", {"camera": "no frames"})
    assert (truck["is_connected"], truck["version"], van["state"]) == (True, "9.9", "unheard")


def test_filters_select_rows(two_driver_trip, ingest, api):
    ingest(build_alarm(60, "van"))
    oldest = Episode.objects.earliest("time")
    save_review(oldest, "desk", {"reason": "eyes_open"})
    late_id, cutoff = Driver.objects.get(name="Late").id, format_timestamp(time.time() - 3600 * 3)
    for path, query, expected_count in [
        ("episodes", {"vehicle_id": oldest.vehicle_id}, 3),
        ("episodes", {"driver_id": late_id}, 2),
        ("episodes", {"verdict": "false"}, 1),
        ("episodes", {"verdict": "none", "since": cutoff}, 3),
        ("episodes", {"until": cutoff}, 1),
        ("events", {"trip_id": oldest.trip_id}, 4),
        ("trips", {"until": cutoff}, 1),
        ("shifts", {"since": cutoff}, 1),
        ("reviews", {"episode_id": oldest.id}, 1),
    ]:
        assert len(api.get_items(path, **query)) == expected_count, (path, query)


def test_figures_of_trips_drivers_and_days(ingest, api, monkeypatch):
    """Ann drives for 2 h on each of two days. One of her three alarms is false."""
    monkeypatch.setattr(figures, "_SEGMENT_BATCH_SIZE", 1)
    noon_age_s = time.time() - datetime.now().replace(hour=12, minute=0).timestamp()
    ages_s = [noon_age_s + days * 86400 for days in (3, 2)]
    for age_s, alarm_count in zip(ages_s, (1, 2), strict=True):
        fields = {"trip": str(alarm_count), "boot_time": time.time() - age_s - 60}
        ingest(
            *(build_period(age_s - hour * 3600, monitored_s=3600, **fields) for hour in (0, 1)),
            *(build_alarm(age_s - 600 * index, **fields) for index in range(alarm_count)),
        )
    add_shifts([build_shift("Ann", 200, None)])
    recompute_all_stale_trips()
    save_review(Episode.objects.latest("time"), "desk", {"reason": "eyes_open"})

    def summarize_items(path, *columns):
        columns += "trips", "alarms", "false_alarms", "unreviewed_alarms", "alarms_per_hour"
        return [tuple(item[name] for name in columns) for item in api.get_items(path, limit=1)]

    first_date, second_date = (str(date.fromtimestamp(time.time() - age_s)) for age_s in ages_s)
    assert summarize_items("driver-days", "date", "driver_name") == [
        (first_date, "Ann", 1, 1, 0, 1, 0.5),
        (second_date, "Ann", 1, 2, 1, 1, 0.5),
    ]
    driver_ids = [Driver.objects.get().id]
    assert summarize_items("trips", "driver_ids") == [
        (driver_ids, 1, 2, 1, 1, 0.5),
        (driver_ids, 1, 1, 0, 1, 0.5),
    ]
    for path in ("driver-totals", "vehicle-totals"):
        assert summarize_items(path, "monitored_s") == [(14400, 2, 3, 1, 2, 0.5)]
    [item] = api.get_items("driver-totals", since=format_timestamp(time.time()))
    assert (item["alarms"], item["alarms_per_hour"]) == (0, None)


def test_pages_and_csv_of_every_table_have_the_same_rows(
    two_driver_trip, ingest, api, create_client, monkeypatch
):
    monkeypatch.setattr(csv_export, "_BATCH_SIZE", 2)
    simultaneous_alarm = build_alarm(60, "van")
    ingest(
        simultaneous_alarm,
        *(build_alarm(60, "van", uptime_s=simultaneous_alarm.uptime_s) for _ in range(2)),
        raw=[("drowsyd/van/events", b"{"), ("drowsyd/van/events", b"[")],
    )
    for episode in Episode.objects.exclude(driver=None):
        open_dispute(save_review(episode, "desk", {"reason": "yawning"}), episode.driver, "No")
        log_action(None, "tested", "pagination")
    client = create_client("admin")
    create_client("viewer")
    for name in sorted(TABLES, key=lambda name: name != "audit-log"):  # an export adds to the log
        items = api.get_json(name)["items"]
        assert len(items) >= 2, name
        assert api.get_items(name, limit=1) == items, name
        rows = parse_csv(api.send_request("get", f"{name}.csv"))[-len(items) :]
        assert list(rows[0]) == list(items[0])
        first_column = next(iter(rows[0]))
        assert [row[first_column] for row in rows] == [str(i[first_column] or "") for i in items]
        assert parse_csv(client.get(f"/export/{name}.csv"))[-len(items) :] == rows, name
    assert len(parse_csv(client.get("/export/trips.csv?days=1"))) == Trip.objects.count()
    assert parse_csv(client.get("/export/episodes.csv?days=0")) == []
    assert client.get("/export/episodes.csv?since=x").status_code == 400


def test_csv_keeps_text_as_text(ingest, api):
    texts = ["=1+1", " @SUM(A1)", "-2", "+49 30", "\t=1", 'a,"b";=1\n=2', "Zoë 李", "007"]
    ingest(*(build_alarm(100 * index, longitude=-3.5) for index in range(len(texts))))
    for episode, text in zip(Episode.objects.order_by("-time"), texts, strict=True):
        save_review(episode, "desk", {"note": text})
    rows = parse_csv(api.send_request("get", "episodes.csv"))
    assert [row["note"] for row in rows] == [f"'{text}" for text in texts[:5]] + texts[5:]
    assert (rows[0]["longitude"], rows[0]["coached"]) == ("-3.5", "false")
    assert AuditLogEntry.objects.get().subject == "episodes"


def test_invalid_parameters_are_named(two_driver_trip, api):
    driver_cursor = api.get_json("drivers", limit=1)["next_cursor"]
    for query, expected_status, expected_message in [
        ({"cursor": "é!"}, 400, "cursor is not a next_cursor"),
        ({"cursor": driver_cursor}, 400, "cursor is not from /episodes"),
        ({"limit": 501}, 422, "limit: "),
        (
            {"changed_since": "2027-01-10T08:00:00"},
            422,
            "changed_since: Input should have timezone",
        ),
    ]:
        response = api.send_request("get", "episodes", **query)
        assert response.status_code == expected_status
        assert expected_message in response.json()["detail"]


def test_review_detects_conflict_and_keeps_history(ingest, api):
    ingest(build_alarm(60))
    path = f"episodes/{Episode.objects.get().id}/review"
    item = api.send_request("patch", path, {"review_version": 0, "reason": "eyes_open"}).json()
    assert (item["verdict"], item["review_version"]) == ("false", 1)
    response = api.send_request("patch", path, {"review_version": 0, "reason": "eyes_shut"})
    assert response.status_code == 409
    item = api.send_request("patch", path, {"review_version": 0.0, "note": "Seen"}).json()
    assert (item["reason"], item["note"]) == ("eyes_open", "Seen")
    assert api.send_request("patch", path, {"review_version": 2, "reasn": ""}).status_code == 422
    assert [item["version"] for item in api.get_items("reviews")] == [2, 1]


def test_driver_keeps_id_when_renamed(two_driver_trip, api):
    def save_driver(external_id, name):
        response = api.send_request("post", "drivers", {"external_id": external_id, "name": name})
        return response.status_code, response.json()["id"]

    late_id = Driver.objects.get(name="Late").id
    assert save_driver("007", "late") == save_driver("007", "Renamed") == (200, late_id)
    status, namesake_id = save_driver("008", "Renamed")
    assert status == 201
    assert [item["id"] for item in api.get_items("drivers", external_id="007")] == [late_id]
    assert api.get_items("episodes")[0]["driver_name"] == "Renamed"
    body = {"external_id": "007", "name": "Other"}
    assert api.send_request("put", f"drivers/{namesake_id}", body).status_code == 400
    assert api.send_request("put", f"drivers/{late_id}", body).json() == body | {"id": late_id}


def test_shift_is_added_changed_and_removed(ingest, api):
    ingest(build_health())
    for external_id in "12":
        api.send_request("post", "drivers", {"external_id": external_id, "name": "Ann"})
    body = {"driver_external_id": "1", "vehicle_name": "truck", "start": START, "end": END}
    item = api.send_request("post", "shifts", body).json()
    assert (item["start"], item["end"]) == ("2031-01-10T07:00:00.000Z", "2031-01-10T16:00:00.000Z")
    assert api.send_request("post", "shifts", body).json() == item
    for changes, expected_status, expected_message in [
        ({"driver_external_id": "2"}, 409, "Ann already has truck"),
        ({"driver_external_id": "3"}, 400, "no driver has driver_external_id='3'"),
        ({"vehicle_name": None}, 400, "give vehicle_id or vehicle_name"),
        ({"end": START}, 400, "not after its start"),
        ({"start": "0001-01-01T00:00:00Z"}, 400, "2000 to 2099"),
    ]:
        response = api.send_request("post", "shifts", body | changes)
        assert response.status_code == expected_status
        assert expected_message in response.json()["detail"]
    path = f"shifts/{item['id']}"
    changed = api.send_request("put", path, body | {"driver_external_id": "2", "end": None}).json()
    assert (changed["id"], changed["driver_external_id"], changed["end"]) == (item["id"], "2", None)
    assert [api.send_request("delete", path).status_code for _ in range(2)] == [204, 404]
    assert not Shift.objects.exists()
