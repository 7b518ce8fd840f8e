"""Writes Mosquitto's files: one login for each device, limited to its own vehicle's topics."""

import fcntl
import itertools
import json
import os
import secrets
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import quote, unquote

from drowsyd.protocol.broker import parse_address
from drowsyd.protocol.delivery import RESEND_TOPIC_SUFFIX
from drowsyd.protocol.errors import DrowsydError
from drowsyd.protocol.files import read_text
from drowsyd_depot.config import Config, write_private_file
from drowsyd_depot.fleet.names import MAX_NAME_LENGTH, normalize_name
from drowsyd_depot.models import Vehicle

# Relative to the depot's directory.
BROKER_DIRECTORY = "mosquitto"
BROKER_CONFIG_PATH = f"{BROKER_DIRECTORY}/mosquitto.conf"
PASSWORDS_PATH = f"{BROKER_DIRECTORY}/passwords"
ACL_PATH = f"{BROKER_DIRECTORY}/access"
# A device's user name is its percent-encoded vehicle name, so it never contains "@".
DEPOT_USERNAME = "depot@drowsyd"
_MAX_FILE_MB = 100
_ACL_HEADER = "# drowsyd-depot appends any of its own rules that is missing. You may add others."
_RELEASE_0_4_ACL_HEADER = "# Written by drowsyd-depot, which overwrites any change."
_BROKER_CONFIG_TEMPLATE = """\
# drowsyd-depot writes this file only once. You may edit it.
allow_anonymous false
password_file {directory}/passwords
acl_file {directory}/access

# Queue messages while the depot is down. By default Mosquitto queues only 1,000.
max_queued_messages 0
persistence true
persistence_location {directory}/
autosave_interval 10
max_packet_size 1048576

# The listener for the depot.
listener {port} 127.0.0.1

# The listener for the vehicles. It requires your certificate and its key.
#listener 8883
#certfile {directory}/certificate.pem
#keyfile {directory}/key.pem
"""


def find_mosquitto_program(name: str) -> str:
    if not (path := shutil.which(name, path=f"{os.environ.get('PATH', '')}:/usr/sbin")):
        raise DrowsydError(f"{name} is missing; install Mosquitto: apt install mosquitto")
    return path


def has_managed_broker(config: Config) -> bool:
    return (config.directory / PASSWORDS_PATH).exists()


def _build_password_line(username: str, password: str) -> str:
    """The password is passed in a file, because all users can read a process's arguments."""
    with tempfile.TemporaryDirectory() as temp_directory:
        write_private_file(path := Path(temp_directory, "passwords"), f"{username}:{password}\n")
        command = [find_mosquitto_program("mosquitto_passwd"), "-U", str(path)]
        subprocess.run(command, check=True, capture_output=True)
        return path.read_text(encoding="ascii").strip()


def _read_lines(path: Path) -> list[str]:
    return read_text(path, DrowsydError, _MAX_FILE_MB).splitlines() if path.exists() else []


def _write_lines(path: Path, lines: list[str]) -> None:
    write_private_file(path, "".join(f"{line}\n" for line in lines))


@contextmanager
def _lock_broker_files(config: Config) -> Iterator[None]:
    (directory := config.directory / BROKER_DIRECTORY).mkdir(0o700, exist_ok=True)
    with (directory / "lock").open("w") as lock_file:
        fcntl.flock(lock_file, fcntl.LOCK_EX)
        yield


def _parse_access_rules(lines: list[str]) -> set[tuple[str | None, str]]:
    """Return each rule with its user name, which is None for a pattern or an anonymous rule."""
    username, rules = None, set()
    for rule in (" ".join(line.split()) for line in lines):
        if rule.startswith("user "):
            username = rule.removeprefix("user ")
        elif rule.startswith(("topic ", "pattern ")):
            rules.add((username if rule.startswith("topic ") else None, rule))
    return rules


def update_access_rules(config: Config) -> bool:
    """Append the missing rules for the depot and its devices. Return whether there were any."""
    prefix, path = config.settings.broker.topic_prefix, config.directory / ACL_PATH
    required_rules = (
        (None, f"pattern write {prefix}/%u/#"),
        (None, f"pattern read {prefix}/%u/{RESEND_TOPIC_SUFFIX}"),
        (DEPOT_USERNAME, f"topic read {prefix}/#"),
        (DEPOT_USERNAME, f"topic write {prefix}/+/{RESEND_TOPIC_SUFFIX}"),
    )
    with _lock_broker_files(config):
        lines = _read_lines(path)
        rules = _parse_access_rules(lines)
        if missing_rules := [rule for rule in required_rules if rule not in rules]:
            headers = _ACL_HEADER, _RELEASE_0_4_ACL_HEADER
            lines = [_ACL_HEADER, *(line for line in lines if line not in headers)]
            for username, group in itertools.groupby(missing_rules, lambda rule: rule[0]):
                lines += ["", *([f"user {username}"] if username else [])]
                lines += [rule for _, rule in group]
            _write_lines(path, lines)
    return bool(missing_rules)


def _set_login(config: Config, username: str, password: str | None) -> bool:
    """password=None removes the login. Return whether `username` had a login before."""
    new_lines = [_build_password_line(username, password)] if password else []
    with _lock_broker_files(config):
        old_lines = _read_lines(path := config.directory / PASSWORDS_PATH)
        other_lines = [line for line in old_lines if not line.startswith(f"{username}:")]
        _write_lines(path, other_lines + new_lines)
    return len(other_lines) < len(old_lines)


def set_up_broker(config: Config) -> None:
    """Write whatever is missing from Mosquitto's files."""
    if not has_managed_broker(config):
        _set_login(config, DEPOT_USERNAME, config.secrets.broker_password)
    update_access_rules(config)
    if not (path := config.directory / BROKER_CONFIG_PATH).exists():
        port = parse_address(config.settings.broker.url).port
        write_private_file(path, _BROKER_CONFIG_TEMPLATE.format(directory=path.parent, port=port))


def _validate_vehicle_name(config: Config, vehicle: str) -> None:
    if not (
        vehicle.isprintable() and vehicle == vehicle.strip() and 0 < len(vehicle) <= MAX_NAME_LENGTH
    ):
        raise DrowsydError(
            f"a vehicle name must have 1 to {MAX_NAME_LENGTH} printable characters, "
            "with no leading or trailing space"
        )
    names = set(Vehicle.objects.values_list("name", flat=True))
    if vehicle in names:
        return
    for name in names:
        if normalize_name(name) == normalize_name(vehicle):
            raise DrowsydError(
                f"the vehicle {name!r} exists, and {vehicle!r} differs from it only in case or "
                "spacing; use the existing name, or remove that vehicle first"
            )
    rules = _parse_access_rules(_read_lines(config.directory / ACL_PATH))
    if vehicle in {unquote(username) for username, _ in rules if username}:
        raise DrowsydError(f"{vehicle!r} is a user in {config.directory / ACL_PATH}, not a vehicle")


def enrol_vehicle(config: Config, vehicle: str, url: str, ca_path: str = "") -> str:
    """Set a new broker password for `vehicle`, and return its device's configuration as TOML.

    `ca_path` is the path of the CA file on the device.
    """
    _validate_vehicle_name(config, vehicle)
    try:
        address = parse_address(url, "--url")
    except ValueError as error:
        raise DrowsydError(str(error)) from error
    if ca_path and not address.is_tls:
        raise DrowsydError("--ca-file requires a --url that starts with mqtts://")
    set_up_broker(config)
    Vehicle.objects.get_or_create(name=vehicle)
    username, password = quote(vehicle, safe=""), secrets.token_urlsafe(24)
    _set_login(config, username, password)
    values = {
        "vehicle.id": vehicle,
        "mqtt.url": url,
        "mqtt.username": username,
        "mqtt.password": password,
        "mqtt.topic_prefix": config.settings.broker.topic_prefix,
    } | ({"mqtt.ca_file": ca_path} if ca_path else {})
    return "".join(
        f"{key} = {json.dumps(value, ensure_ascii=False)}\n" for key, value in values.items()
    )


def revoke_vehicle(config: Config, vehicle: str) -> bool:
    """Remove the broker login of `vehicle`, and return whether it had one."""
    return has_managed_broker(config) and _set_login(config, quote(vehicle, safe=""), None)
