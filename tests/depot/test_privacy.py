"""The export and the erasure of one driver."""

import io
import json
import re
import time
import unicodedata
import zipfile

import pytest
from django.apps import apps
from django.contrib.sessions.models import Session
from django.core.management import call_command

from drowsyd.protocol.errors import DrowsydError
from drowsyd.protocol.records import TraceRecord
from drowsyd_depot.demo.simulation import serialize_message
from drowsyd_depot.fleet.drivers import save_driver, update_driver
from drowsyd_depot.fleet.roster import add_shifts
from drowsyd_depot.fleet.status import get_vehicle_statuses
from drowsyd_depot.ingest.batch import RawMessage, ingest_messages
from drowsyd_depot.models import (
    ApiToken,
    AuditLogEntry,
    Dispute,
    Driver,
    Episode,
    Notification,
    RejectedMessage,
    Role,
    TripSegment,
    User,
)
from drowsyd_depot.notifications.acknowledgements import acknowledge_alarms
from drowsyd_depot.notifications.watcher import enqueue_status_notifications
from drowsyd_depot.privacy.erasure import erase_driver
from drowsyd_depot.privacy.mentions import NameMatcher
from drowsyd_depot.retention.tombstones import load_erasure_filter
from drowsyd_depot.reviews.disputes import open_dispute
from drowsyd_depot.reviews.verdicts import save_review
from drowsyd_depot.statistics.segments import recompute_all_stale_trips
from support.depots import build_alarm, build_clip_parts, build_health, build_period, build_shift

NAME, PREVIOUS_NAME, EXTERNAL_ID, USERNAME = "Zoë Quixley", "Zoë Vantablack", "HR-90210", "zq-login"


def test_erased_records_leave_the_database_file_and_are_not_restored(
    two_driver_trip, depot_config, ingest, create_client
):
    records, shifts = two_driver_trip
    driver, episode = Driver.objects.get(name="Late"), Episode.objects.latest("time")
    ingest(*build_clip_parts(records[-2], b"IMAGE DATA"))
    client = create_client("admin")
    save_review(episode, "admin", {"note": "a private note"})
    client.post(f"/drivers/{driver.id}/erase", {"name": "Early"})
    assert Driver.objects.count() == 2
    client.post(f"/drivers/{driver.id}/erase", {"name": "late"})
    stored_bytes = b"".join(path.read_bytes() for path in depot_config.directory.glob("depot.db*"))
    erased_values = b"a private note", b"IMAGE DATA", episode.uid.encode()
    assert [value for value in erased_values if value in stored_bytes] == []
    ingest(*records)
    assert add_shifts(shifts) == {"already known": 1, "erased before": 1}
    assert list(Episode.objects.values_list("driver__name", flat=True)) == ["Early"]
    segments = TripSegment.objects.values_list("driver__name", "monitored_s")
    assert list(segments) == [("Early", 18000)]
    assert [driver.name for driver in Driver.objects.all()] == ["Early"]


@pytest.fixture
def driver(depot_config, ingest, create_client):
    """A driver who has records in every table, and whom other records mention."""
    alarm, other_alarm = build_alarm(60), build_alarm(60, "van", latitude=11.25)
    samples = json.dumps({"t": [0], "eyes_shut": [0.875]})
    ingest(
        *(alarm, other_alarm, build_period(120), build_health(age_s=1, fatigue_level=2)),
        *(
            TraceRecord(alarm.id, "truck", alarm.time, True, samples),
            *build_clip_parts(alarm, b"FACE"),
        ),
        raw=[
            ("drowsyd/van/events", json.dumps({"driver": NAME}).encode()),
            ("drowsyd/truck/events", b'{"latitude": 48.123456}'),
            ("drowsyd/van/events", b"unrelated"),
        ],
        age_s=1,
    )
    add_shifts([build_shift(PREVIOUS_NAME, 2, -1), build_shift("Other", 2, None, "van")])
    add_shifts([build_shift(PREVIOUS_NAME, -24, -30)])
    driver = update_driver(Driver.objects.get(name=PREVIOUS_NAME), NAME, EXTERNAL_ID, "admin")
    recompute_all_stale_trips()
    enqueue_status_notifications(depot_config.settings)
    [status] = get_vehicle_statuses(name="truck")
    acknowledge_alarms(status.vehicle.id, [status.worst_alarm.stage], "desk")
    episode, other_episode = (Episode.objects.get(uid=event.id) for event in (alarm, other_alarm))
    episode = save_review(episode, "admin", {"reason": "eyes_shut", "note": "sleep apnoea"})
    open_dispute(episode, driver, "I sneezed")
    save_review(other_episode, "admin", {"note": f"swapped with {PREVIOUS_NAME}"})
    note = f"{NAME.upper()} ({EXTERNAL_ID}) saw it"
    other_episode = save_review(other_episode, "admin", {"reason": "eyes_shut", "note": note})
    open_dispute(other_episode, other_episode.driver, "ask Quixley, Zoe")
    user = User.objects.create(username=USERNAME, role=Role.DRIVER, driver=driver, password="HASH")
    ApiToken.objects.create(username="zq-token", role=0, driver=driver, digest="D", created_time=0)
    create_client().force_login(user)
    for username in (USERNAME, NAME):
        create_client().post("/login/", {"username": username, "password": "wrong"})
    create_client().post(f"/review/{other_episode.id}/save", {"note": f"unsaved: {NAME}"})
    assert create_client("reviewer").get(f"/review/{episode.id}/clip.mp4").status_code == 200
    return driver


def dump_depot(directory):
    """Return every row of every table, and every file in `directory`, as lower-case text."""
    rows = [list(model._default_manager.values()) for model in apps.get_models()]
    rows.append([session.get_decoded() for session in Session.objects.all()])
    files = [path.read_bytes() for path in directory.rglob("*") if path.is_file()]
    return (str(rows) + b"".join(files).decode(errors="replace")).lower()


def test_erasure_leaves_no_trace_in_any_table_or_file(driver, depot_config, create_client):
    erased_values = [
        *("quixley", "vantablack", EXTERNAL_ID.lower(), USERNAME, "zq-token", "sleep apnoea"),
        *("i sneezed", "48.123456", "0.875", Episode.objects.get(driver=driver).uid),
    ]
    content = dump_depot(depot_config.directory)
    assert [value for value in erased_values if value not in content] == []
    reviewer = create_client("reviewer")
    create_client("admin").post(f"/drivers/{driver.id}/erase", {"name": NAME})
    content = dump_depot(depot_config.directory)
    assert [value for value in erased_values if value in content] == []
    assert Episode.objects.get().note == "[erased] ([erased]) saw it"
    assert Dispute.objects.get().text == "ask [erased]"
    assert RejectedMessage.objects.get().sample == "unrelated"
    assert {row.vehicle.name for row in Notification.objects.all()} == {"van"}
    assert reviewer.get("/").status_code == 200


def test_alarm_that_arrives_late_from_an_erased_shift_is_not_notified(driver, depot_config):
    erase_driver(driver)
    Notification.objects.all().delete()
    messages = [RawMessage(*serialize_message(build_alarm(30, name))) for name in ("truck", "van")]
    ingest_messages(messages, time.time(), depot_config.settings)
    assert {row.vehicle.name for row in Notification.objects.all()} == {"van"}


def test_same_roster_file_does_not_restore_an_erased_driver(depot_config, ingest, tmp_path):
    ingest(build_health())
    days = (time.strftime("%Y-%m-%d", time.gmtime(time.time() + n * 86400)) for n in (-3, 3))
    lines = [f"{NAME},truck,{day} 06:00,{day} 14:00\n" for day in days]
    (path := tmp_path / "roster.csv").write_text("".join(["driver,vehicle,start,end\n", *lines]))
    call_command("roster", path)
    call_command("erase", NAME)
    call_command("roster", path)
    assert "quixley" not in dump_depot(depot_config.directory)


def test_erased_driver_is_recognized_in_old_shifts_only(driver):
    last_start = driver.shifts.latest("start").start
    erase_driver(driver)
    is_erased = load_erasure_filter()
    assert is_erased("zoë quixley", None, last_start)
    assert is_erased("zoë vantablack", None, 0)
    assert is_erased("misspelt", EXTERNAL_ID, last_start)
    assert not is_erased("zoë quixley", "namesake", last_start)
    assert not is_erased("zoë quixley", None, last_start + 1)
    assert not is_erased("other", None, 0)


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("Ann Lee", "ann\n lee's; LEE, Ann; ann.lee@x.org", "[erased]'s; [erased]; [erased]@x.org"),
        ("Ann Lee", "Joann Lee; Ann Leeds; Ann Lee-Smith; 17 minutes", None),
        ("Zoë Straß", unicodedata.normalize("NFD", "Zoë Straß; ZOË STRASS"), "[erased]; [erased]"),
        ("王伟", "和王伟换班", "和[erased]换班"),
        ("(.*)", "any text", None),
    ],
)
def test_only_the_whole_name_is_redacted(depot_config, name, text, expected):
    save_driver("18", "Ann Lee-Smith", "admin")
    matcher = NameMatcher(save_driver("17", name, "admin")[0])
    assert matcher.redact_text(text) == (expected or text)


def test_export_has_all_of_the_driver_and_nothing_of_others(driver, create_client, tmp_path):
    response = create_client("admin").get(f"/drivers/{driver.id}/export")
    archive = zipfile.ZipFile(io.BytesIO(response.getvalue()))
    [clip_name] = [name for name in archive.namelist() if name.startswith("clips/")]
    assert archive.read(clip_name) == b"FACE"
    tables = {
        name.removesuffix(".json"): json.loads(archive.read(name))
        for name in archive.namelist()
        if name != clip_name
    }
    assert {name: len(rows) for name, rows in tables.items() if len(rows) != 1} == {
        "shifts": 2,
        "roster_history": 3,
        "notifications": 4,
        "rejected_messages": 2,
        "mentions": 4,
    }
    [alarm], [trace] = tables["alarms"], tables["traces"]
    assert (tables["driver"][0]["name"], alarm["note"]) == (NAME, "sleep apnoea")
    assert re.fullmatch(r"\d{4}-.*Z", alarm["time"])
    assert trace["samples"]["eyes_shut"] == [0.875]
    assert [text for text in ("Other", "'latitude': 11.25", "HASH") if text in str(tables)] == []
    assert AuditLogEntry.objects.latest("time").action == "exported a driver's data"

    call_command("export-driver", EXTERNAL_ID, path := tmp_path / "driver.zip")
    assert zipfile.ZipFile(path).namelist() == archive.namelist()
    assert path.stat().st_mode & 0o077 == 0
    with pytest.raises(DrowsydError, match="no driver is named 'Nobody'"):
        call_command("export-driver", "Nobody", path)
