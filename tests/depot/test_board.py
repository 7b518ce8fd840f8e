"""The status of each vehicle, derived from health messages and recent alarms."""

import html
import re
import time

import pytest
from msgspec.structs import replace

from drowsyd_depot.fleet.status import get_vehicle_statuses
from drowsyd_depot.jobs import get_job_state, set_job_error
from drowsyd_depot.models import Acknowledgement, StateEntry, User, Vehicle
from support.depots import build_alarm, build_escalation, build_fatigue_warning, build_health


def get_statuses_by_name():
    return {status.vehicle.name: status for status in get_vehicle_statuses()}


def get_truck_state():
    return get_statuses_by_name()["truck"].state


def get_all_states():
    return {name: list(status.states) for name, status in get_statuses_by_name().items()}


def test_statuses_are_sorted_by_severity_and_have_notes(ingest):
    names = "normal-10", "normal-2", "active alarm", "past alarm", "disconnected", "stopped"
    ingest(
        *map(build_health, names),
        build_health("parked", standing=True, speed_kmh=0, blind_reason="no_face"),
        build_health("glancing", blind_reason="no_face", blind_s=0),
        build_health("unmonitored", blind_reason="eyes_hidden", blind_s=90),
        build_health("faulty", faults={"speaker": "no such device"}),
        build_health("ignition off", speed_kmh=None),
        build_health("timed out", age_s=900, standing=True, speed_kmh=0),
        build_alarm(vehicle="active alarm", ended=False),
        build_alarm(300, vehicle="past alarm"),
        build_alarm(3000, vehicle="normal-2"),
    )
    clean_stops = {"disconnected": False, "ignition off": False, "stopped": True}
    ingest(*(build_health(name, online=False, clean=clean) for name, clean in clean_stops.items()))
    statuses = get_statuses_by_name()
    assert [(name, status.state, status.notes) for name, status in statuses.items()] == [
        ("active alarm", "alarm", []),
        ("disconnected", "gone", ["last heard at 80 km/h", "did not stop cleanly"]),
        ("past alarm", "recent", []),
        ("unmonitored", "blind", ["the eyes are hidden"]),
        ("faulty", "fault", ["speaker: no such device"]),
        ("ignition off", "lost", ["did not stop cleanly"]),
        ("timed out", "lost", ["not known to have stopped cleanly"]),
        ("glancing", "well", []),
        ("normal-2", "well", []),
        ("normal-10", "well", []),
        ("parked", "standing", []),
        ("stopped", "stopped", ["stopped cleanly"]),
    ]
    assert statuses["unmonitored"].since == pytest.approx(time.time() - 90, abs=30)


def test_board_filters_by_state_and_name(ingest, create_client):
    ingest(build_health("Van"), build_health("truck"), build_health("bus", faults={"gps": "lost"}))
    client = create_client("viewer")

    def list_vehicles(**query):
        return re.findall(r'/vehicles/\d+/">(\w+)', client.get("/board", query).text)

    assert list_vehicles() == ["bus", "truck", "Van"]
    assert list_vehicles(state="fault") == ["bus"]
    assert list_vehicles(state="well", q=" vA") == ["Van"]
    assert 'href="?state=fault">At fault 1<' in client.get("/").text


def test_last_will_of_previous_connection_is_ignored(ingest):
    ingest(build_health(age_s=60), build_health(connected_s=500))
    ingest(
        build_health(age_s=600, online=False, clean=False), build_health(age_s=30, state="blind")
    )
    assert get_truck_state() == "well"
    ingest(build_health(age_s=10, connected_s=500, online=False, clean=False))
    assert get_truck_state() == "gone"


def test_release_0_3_health_is_applied_unless_retained(ingest):
    health = {"vehicle": "truck", "online": True, "speed_kmh": 70, "uptime_s": 9, "frames": 7}
    ingest(("health", health | {"state": "blind", "faults": {"camera": "no frames"}}))
    status = get_statuses_by_name()["truck"]
    assert (status.state, status.notes) == ("blind", ["camera: no frames"])
    ingest(("health", {"vehicle": "truck", "online": False}))
    ingest(("health", health), is_retained=True)
    assert get_truck_state() == "gone"


def test_contact_lost_during_alarm_is_the_worst_state_and_counted_under_each(ingest, create_client):
    alarm = build_alarm(20, ended=False)
    ingest(build_health(age_s=40, speed_kmh=79), alarm, build_escalation(alarm))
    ingest(build_health("van", state="alarm"), build_alarm(vehicle="van", ended=False))
    ingest(build_health("bus", blind_s=90, faults={"gps": "lost"}), build_alarm(60, "bus"))
    ingest(build_health(age_s=900, online=False, clean=False))
    assert list(get_all_states().items()) == [
        ("truck", ["lost_in_alarm", "alarm", "gone"]),
        ("van", ["alarm"]),
        ("bus", ["recent", "blind", "fault"]),
    ]
    client = create_client("viewer")
    assert re.findall(r'href="\?state=\w+">(.*?)<', client.get("/").text) == [
        *("Contact lost in alarm 1", "In alarm 2", "Gone while driving 1"),
        *("Recent alarm 1", "Blind 1", "At fault 1"),
    ]
    assert ">sleep</a>" in client.get("/board", {"state": "gone"}).text


@pytest.mark.parametrize(
    ("alarm_fields", "health_fields", "expected"),
    [
        ({"age_s": 20}, {"age_s": 20, "speed_kmh": None}, ["lost_in_alarm", "alarm", "lost"]),
        ({"age_s": 7200}, {"age_s": 7200, "state": "alarm"}, ["lost_in_alarm", "alarm", "gone"]),
        (None, {"age_s": 20, "state": "alarm"}, ["lost_in_alarm", "alarm", "gone"]),
        ({"age_s": 20, "ended": True}, {"age_s": 20, "state": "alarm"}, ["gone", "recent"]),
        ({"age_s": 200}, {"age_s": 100}, ["gone", "recent"]),
        ({"age_s": 7200}, {"age_s": 100}, ["gone"]),
    ],
    ids=["no speed", "hours ago", "event lost", "ended", "restarted", "restarted hours ago"],
)
def test_contact_counts_as_lost_in_alarm_unless_a_later_message_ended_the_alarm(
    ingest, alarm_fields, health_fields, expected
):
    ingest(*[build_alarm(**{"ended": False} | alarm_fields)] if alarm_fields else [])
    ingest(build_health(**health_fields))
    ingest(build_health(online=False, clean=False))
    assert get_all_states() == {"truck": expected}


def test_escalated_alarm_is_sorted_first_and_not_hidden_by_a_later_one(ingest, create_client):
    alarm = build_alarm(300)
    ingest(alarm, build_escalation(alarm, "unresponsive"), build_alarm(100), build_alarm(9, "van"))
    links = re.findall(r'/review/\d+/"[^>]*>(\w+)', create_client("viewer").get("/board").text)
    assert links == ["unresponsive", "microsleep"]


def test_fatigue_level_is_that_of_the_later_of_health_and_event(ingest, create_client):
    ingest(
        build_health("health", fatigue_level=2),
        build_health("mild", fatigue_level=1),
        build_health("event", age_s=50, fatigue_level=1),
        build_fatigue_warning(3, vehicle="event"),
        build_health("recovered", fatigue_level=1),
        build_fatigue_warning(2, 60, vehicle="recovered"),
        build_fatigue_warning(2, vehicle="no health"),
        build_fatigue_warning(2, 1000, vehicle="old"),
        build_fatigue_warning("3", vehicle="invalid"),
        build_health("stopped", fatigue_level=3),
        build_health("stopped", online=False, clean=True),
    )
    statuses = [status for status in get_vehicle_statuses() if status.state == "fatigued"]
    levels = {status.vehicle.name: status.fatigue_level for status in statuses}
    assert levels == {"event": 3, "health": 2, "no health": 2}
    assert "Fatigued: level 3" in create_client("viewer").get("/").text


def test_vehicles_are_unknown_during_a_broker_outage_and_just_after_it(ingest):
    set_job_error("broker", None)
    ingest(build_health("gone before", 1000), build_health("gone before", online=False))
    ingest(*map(build_health, ("online", "last will", "asleep")))
    ingest(build_alarm(vehicle="asleep", ended=False))
    ingest(*(build_health(name, online=False, clean=False) for name in ("last will", "asleep")))
    set_job_error("broker", "connection lost")
    set_job_error("broker", "connection refused")
    expected = {"asleep": ["alarm", "unknown"], "gone before": ["gone"], "last will": ["unknown"]}
    assert get_all_states() == expected | {"online": ["unknown"]}
    assert get_statuses_by_name()["online"].notes == [
        "the depot has no connection to the broker mqtt://127.0.0.1:1883"
    ]
    set_job_error("broker", None)
    assert get_all_states() == expected | {"online": ["well"]}
    StateEntry.set_value("job: broker", get_job_state("broker") | {"since": time.time() - 61})
    states = get_all_states()
    assert (states["last will"], states["asleep"][0]) == (["gone"], "lost_in_alarm")


def test_acknowledgement_covers_only_what_the_dispatcher_saw(ingest, create_client):
    client = create_client("viewer")

    def get_button_value():
        values = re.findall(r'name="stages"\s+value="([^"]*)"', client.get("/board").text)
        return html.unescape(values[0]) if values else None

    def press_button(value):
        url = f"/vehicles/{Vehicle.objects.get().id}/acknowledge"
        assert client.post(url, {"stages": value}).status_code == 302

    ingest(build_alarm(200), alarm := build_alarm(10, ended=False), build_health(state="alarm"))
    outdated_value = get_button_value()
    ingest(build_escalation(alarm))
    press_button(outdated_value)
    assert get_button_value() == f"{alarm.id} sleep"
    press_button(get_button_value())
    assert get_button_value() is None
    ingest(build_health(online=False, clean=False))
    for value in [get_button_value()] * 2:
        press_button(value)
    ingest(replace(alarm, ended=True), build_health(connected_s=2))
    assert get_button_value() is None
    entries = Acknowledgement.objects.order_by("time")
    assert [(entry.event, entry.is_contact_lost) for entry in entries] == [
        ("microsleep", False),
        ("sleep", False),
        ("sleep", True),
    ]
    User.objects.update(time_zone="Asia/Kolkata")
    expected_time = time.strftime("%H:%M", time.gmtime(entries.last().time + 5.5 * 3600))
    assert re.search(f"Acknowledged by viewer at [-\\d ]*{expected_time}", client.get("/").text)
