"""Enrolling and removing vehicles, and the broker's files."""

import tomllib

import pytest
from django.conf import settings
from django.core.management import call_command
from msgspec.structs import replace

from drowsyd.protocol.errors import DrowsydError
from drowsyd_depot.fleet.enrolment import ACL_PATH, PASSWORDS_PATH
from drowsyd_depot.fleet.roster import add_shifts
from drowsyd_depot.models import ClipPart, Episode, Shift, Vehicle
from support.depots import build_alarm, build_clip_parts, build_shift


@pytest.fixture
def directory(depot_config, tmp_path, monkeypatch):
    """Keeps the broker's files out of the directory that all tests share."""
    monkeypatch.setattr(settings, "DEPOT", replace(depot_config, directory=tmp_path))
    call_command("init")
    return tmp_path


def enrol_vehicle(name, *options, url="mqtts://depot.example"):
    call_command("enrol", name, "--url", url, *options)


def test_enrol_prints_the_ca_file_for_a_tls_url(directory, capsys):
    capsys.readouterr()
    enrol_vehicle("truck", "--ca-file", "/etc/drowsyd/ca.pem")
    assert tomllib.loads(capsys.readouterr().out)["mqtt"]["ca_file"] == "/etc/drowsyd/ca.pem"
    with pytest.raises(DrowsydError, match="mqtts://"):
        enrol_vehicle("van", "--ca-file", "ca.pem", url="mqtt://depot.example")


def test_enrol_and_revoke_keep_a_reader_that_was_added_to_the_broker(directory):
    additions = {
        ACL_PATH: "user grafana\ntopic read drowsyd/#\n",
        PASSWORDS_PATH: "# a b\ngrafana:x\n",
    }
    expected = {}
    for name, text in additions.items():
        (directory / name).write_text(
            expected.setdefault(name, (directory / name).read_text() + text)
        )
    enrol_vehicle("truck")
    call_command("revoke", "truck")
    with pytest.raises(DrowsydError, match="not a vehicle"):
        enrol_vehicle("grafana")
    assert {name: (directory / name).read_text() for name in additions} == expected


def test_similar_name_is_refused_until_the_mistyped_vehicle_is_removed(directory):
    enrol_vehicle("Truck-1")
    enrol_vehicle("Truck-1")
    with pytest.raises(DrowsydError, match="'Truck-1' exists"):
        enrol_vehicle("truck-1")
    call_command("remove", "Truck-1")
    enrol_vehicle("truck-1")
    assert [vehicle.name for vehicle in Vehicle.objects.all()] == ["truck-1"]
    assert "Truck-1:" not in (directory / PASSWORDS_PATH).read_text()


def test_vehicle_with_records_is_removed_only_on_request(ingest):
    ingest(alarm := build_alarm(), *build_clip_parts(alarm), other := build_alarm(vehicle="van"))
    add_shifts([build_shift("Ann", 2, 1)])
    with pytest.raises(DrowsydError, match=r"trips: 1, shifts: 1"):
        call_command("remove", "truck")
    call_command("remove", "truck", "--delete-records")
    assert [episode.uid for episode in Episode.objects.all()] == [other.id]
    assert (Vehicle.objects.count(), ClipPart.objects.count(), Shift.objects.count()) == (1, 0, 0)
    with pytest.raises(DrowsydError, match="no vehicle"):
        call_command("remove", "truck")
