"""The `drowsyd-depot` command line, and the systemd units that run it."""

import json
import re
import subprocess
from pathlib import Path

import pytest
from django.core.management import call_command

from drowsyd.protocol.errors import DrowsydError
from drowsyd_depot.cli import build_parser
from drowsyd_depot.jobs import set_job_error
from drowsyd_depot.models import Driver, Episode
from support.depots import DepotProcess, build_alarm
from support.outputs import write_store
from support.servers import require_program

RELEASED_COMMAND_LINES = (
    "demo --port 1",
    "init --dir d",
    "serve --dir d --port 1 --listen ::1 --broker mqtt://b --webhook https://w",
    "user ann --role reviewer --dir d",
    "enrol truck --url mqtts://b --dir d",
    "revoke truck --dir d",
    "import a.db b.db --dir d",
    "roster r.csv --first day --dir d",
    "labels o.zip --dir d",
    "erase ann --dir d",
    "status --dir d",
    "backup o.zip --dir d",
    "restore o.zip --dir d",
)
UNIT_PATHS = sorted((Path(__file__).parents[2] / "depot/systemd").glob("*.service"))


@pytest.mark.parametrize("command_line", RELEASED_COMMAND_LINES)
def test_released_command_line_is_accepted(command_line):
    name, *arguments = command_line.split()
    command = build_parser([name]).parse_args([name, *arguments]).command
    assert command.__module__ == f"drowsyd_depot.management.commands.{name}"


def test_help_and_missing_depot_create_no_directory(tmp_path):
    depot = DepotProcess(tmp_path / "depot")
    assert "--webhook URL" in depot.run_command("serve", "--help")
    result = depot.try_command("status")
    assert (result.returncode, depot.directory.exists()) == (78, False)
    assert "no depot is here" in result.stderr


def test_import_roster_erase_and_status_commands(depot_config, tmp_path, capsys):
    call_command("import", write_store(tmp_path / "events.db", [build_alarm(60)]))
    (roster_path := tmp_path / "roster.csv").write_text(
        "driver,vehicle,start,end\nAnn,truck,01/02/2020,"
    )
    call_command("roster", roster_path, "--first", "day")
    assert Episode.objects.get().driver.name == "Ann"
    assert capsys.readouterr().out.endswith("events.db: 1 events\nShifts: 1 added.\n")

    set_job_error("broker", "no connection")
    with pytest.raises(SystemExit, match="1"):
        call_command("status")
    assert json.loads(capsys.readouterr().out) == {
        "vehicles": 1,
        "episodes": 1,
        "alarms": 1,
        "reviewed": 0,
        "notices_waiting": 0,
        "trips_to_add_up": 0,
        "set_aside": 0,
        "problems": {"broker": "no connection"},
    }

    call_command("erase", "ann")
    assert (Driver.objects.count(), Episode.objects.count()) == (0, 0)


def test_demo_refuses_directory_of_existing_depot(depot_config):
    with pytest.raises(DrowsydError, match="requires an empty directory"):
        call_command("demo")


@pytest.mark.parametrize("unit_path", UNIT_PATHS, ids=lambda path: path.name)
def test_systemd_unit_is_valid_and_sandboxed(unit_path, tmp_path):
    path = tmp_path / unit_path.name
    path.write_text(re.sub(r"(?m)^(Exec\w+=)\S+", r"\1/bin/true", unit_path.read_text()))
    analyze = require_program("systemd-analyze")
    subprocess.run([analyze, "verify", "--recursive-errors=no", "--man=no", path], check=True)
    subprocess.run([analyze, "security", "--offline=true", "--threshold=20", path], check=True)
