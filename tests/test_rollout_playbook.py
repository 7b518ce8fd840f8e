"""The playbook without a reachable device. tests/rigs/test_rollout.py runs it against one."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from support.roots import REPOSITORY_ROOT
from support.servers import find_free_port, require_program


@pytest.mark.parametrize(
    ("device_count", "options", "unreachable_count"),
    [
        (2, [], 2),
        (2, ["--limit", "truck-1"], 1),
        (2, ["-e", "drowsyd_hosts=misspelt"], 0),
        (0, [], 0),
    ],
    ids=["unreachable", "limit", "unknown-group", "empty-inventory"],
)
def test_rollout_fails_if_no_device_is_reached(tmp_path, device_count, options, unreachable_count):
    require_program("ssh")
    inventory_path = tmp_path / "fleet.ini"
    inventory_path.write_text(
        "".join(
            f"truck-{index} ansible_host=127.0.0.1 ansible_port={find_free_port()}\n"
            for index in range(device_count)
        )
    )
    result = subprocess.run(
        [
            Path(sys.executable).with_name("ansible-playbook"),
            *("-i", inventory_path, REPOSITORY_ROOT / "deploy/rollout.yml", *options),
        ],
        env=os.environ | {"ANSIBLE_HOME": str(tmp_path), "LC_ALL": "C.UTF-8"},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    assert "No device was reached" in result.stdout, result.stderr
    assert result.stdout.count("UNREACHABLE!") == unreachable_count
    assert result.returncode == 2
