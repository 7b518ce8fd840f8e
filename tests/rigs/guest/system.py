"""Controls and observes the installed service through systemd and the journal."""

import json
import shlex
import subprocess
import time
from pathlib import Path

from systemd import journal

RECOVERY_TIMEOUT_S = 120  # a restart is many times slower under emulation than on a board
CONFIG_PATH = Path("/etc/drowsyd/conf.d/zz.toml")


def run_shell(command, check=True):
    return subprocess.run(
        command, shell=True, check=check, text=True, stdout=subprocess.PIPE
    ).stdout.strip()


def wait_until(description, get_value, timeout_s=RECOVERY_TIMEOUT_S):
    """Return the first true result of get_value. Polls slowly, because the emulator is slow."""
    deadline = time.monotonic() + timeout_s
    while not (value := get_value()):
        assert time.monotonic() < deadline, (
            f"no {description} within {timeout_s} s; last value: {value!r}\n"
            + run_shell("drowsyd status; v4l2-ctl -d /dev/video7 --get-fmt-video", check=False)
        )
        time.sleep(0.4)
    return value


def get_property(name):
    """A systemd property of the service."""
    return run_shell(f"systemctl show --value -p {name} drowsyd")


def get_status():
    return json.loads(run_shell("drowsyd status --json", check=False))


def wait_until_watching(timeout_s=60):
    wait_until(
        "state 'watching'", lambda: get_property("StatusText").startswith("watching"), timeout_s
    )


def find_log_time(since, text="", **fields):
    """The monotonic time of the newest journal entry after since that matches text and fields."""
    with journal.Reader() as reader:
        reader.add_match(
            _SYSTEMD_UNIT="drowsyd.service",
            **{f"DROWSYD_{name.upper()}": value for name, value in fields.items()},
        )
        reader.seek_tail()
        while (entry := reader.get_previous()) and (
            entry_time := entry["__MONOTONIC_TIMESTAMP"][0].total_seconds()
        ) > since:
            if text in entry["MESSAGE"]:
                return entry_time
    return None


def wait_for_log(since, text="", timeout_s=RECOVERY_TIMEOUT_S, **fields):
    return wait_until(
        f"journal entry {text!r} {fields}", lambda: find_log_time(since, text, **fields), timeout_s
    )


def reload_config(config_text):
    """Apply config_text, and return the time at which the reload was requested."""
    since = time.monotonic()
    CONFIG_PATH.write_text(config_text)
    run_shell("systemctl reload drowsyd")
    wait_for_log(since, "reloaded the configuration")
    return since


def succeeds_in_sandbox(python_code):
    """Whether python_code runs without an error in the control group of the service."""
    join_group = f"echo $$ >/sys/fs/cgroup{get_property('ControlGroup')}/cgroup.procs"
    command = f"{join_group}; python3 -c {shlex.quote(python_code)} 2>/dev/null && echo yes"
    return run_shell(command, check=False) == "yes"
