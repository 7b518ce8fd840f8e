"""Migrations, tested on backups that release 0.4.1 wrote with rows in every table of the depot."""

import importlib
import json
import zipfile
from pathlib import Path

import pytest
import urllib3
from django.contrib.auth.hashers import PBKDF2PasswordHasher
from django.core.management import call_command
from django.db import connection
from django.db.migrations.recorder import MigrationRecorder
from standardwebhooks import Webhook as SignatureVerifier

from drowsyd.protocol.errors import ConfigError
from drowsyd_depot.config import load_config
from drowsyd_depot.database.schema import migrate_database
from drowsyd_depot.demo.simulation import serialize_message
from support.depots import (
    TIMEOUT_S,
    DepotProcess,
    build_health,
    connect_publisher,
    run_mosquitto,
)
from support.polling import wait_until

BACKUP_DIRECTORY = Path(__file__).with_name("release_0_4_1")
RENAMES = importlib.import_module("drowsyd_depot.migrations.0002_standard_names")
RELEASED_MODELS = (
    *("ClipPart", "Driver", "Episode", "Event", "Fact", "LogLine", "Notice", "Period"),
    *("SetAside", "Shift", "Stint", "Trace", "Trip", "User", "Vehicle"),
)


def read_columns(depot, table):
    """Return each column's values, by column name."""
    table = f"drowsyd_depot_{table}"
    names = depot.run_query(
        f"SELECT column_name FROM information_schema.columns WHERE table_name = '{table}'"
        if depot.database_url
        else f"SELECT name FROM pragma_table_info('{table}')"
    )
    order = "length(CAST(value AS TEXT))" if table.endswith(("fact", "stateentry")) else "id"
    return {
        name: [
            json.loads(value) if isinstance(value, str) and name.endswith("order") else value
            for (value,) in depot.run_query(f'SELECT "{name}" FROM {table} ORDER BY {order}')
        ]
        for (name,) in names
    }


@pytest.fixture
def old_depot(tmp_path, create_database):
    """The restored backup. No command has migrated it yet."""
    depot = DepotProcess(
        tmp_path / "depot", create_database(), "keep = {days=36500, clip_days=36500}"
    )
    depot.run_command(
        "restore", BACKUP_DIRECTORY / f"{'postgresql' if depot.database_url else 'sqlite'}.zip"
    )
    return depot


def assert_migration_keeps_every_value(depot):
    expected_tables = {model: read_columns(depot, model.lower()) for model in RELEASED_MODELS}
    for order_key in expected_tables["Vehicle"]["order"]:
        order_key["sequence"] = order_key.pop("place")
    state = expected_tables["Fact"]
    state["name"] = [RENAMES.STATE_KEYS.get(name, name) for name in state["name"]]

    assert json.loads(depot.try_command("status").stdout) == {
        "vehicles": 2,
        "episodes": 3,
        "alarms": 3,
        "reviewed": 2,
        "notices_waiting": 1,
        "trips_to_add_up": 0,
        "set_aside": 1,
        "problems": {"webhook": "the webhook answers with status 500"},
    }
    for model, expected_columns in expected_tables.items():
        table = RENAMES.MODEL_NAMES.get(model, model).lower()
        actual_columns, new_names = read_columns(depot, table), RENAMES.FIELD_NAMES.get(table, {})
        for name, values in expected_columns.items():
            assert actual_columns[new_names.get(name, name)] == values != [], (model, name)


@pytest.mark.slow(duration_s=15)
def test_release_0_4_1_backup_is_migrated_and_served(old_depot, tmp_path, webhook):
    assert_migration_keeps_every_value(old_depot)
    [(password_hash,)] = old_depot.run_query("SELECT password FROM drowsyd_depot_user")
    assert PBKDF2PasswordHasher().verify("test-password", password_hash)
    [(session_key,)] = old_depot.run_query("SELECT session_key FROM django_session")
    [(episode_id, trip_id, vehicle_id, driver_id)] = old_depot.run_query(
        "SELECT id, trip_id, vehicle_id, driver_id FROM drowsyd_depot_episode WHERE uid = 'first'"
    )
    expected_texts = {
        "": "Switched off",
        "review/?show=real": "Zoë",
        f"review/{episode_id}/": "Took a break",
        f"review/{episode_id}/clip.mp4": "first half, second half",
        f"drivers/{driver_id}/": "Zoë",
        f"vehicles/{vehicle_id}/": "no frames",
        f"trips/{trip_id}/": "yawn",
        "roster/": "Ann",
        "admin/": "not JSON",
    }
    headers = {"cookie": f"sessionid={session_key}"}
    with run_mosquitto(tmp_path) as port, old_depot.start_server(port, "--webhook", webhook.url):
        for path, expected_text in expected_texts.items():
            response = urllib3.request("GET", old_depot.url + path, headers=headers, timeout=60)
            assert expected_text in response.data.decode(), path
        # The stored ordering key of this boot must still be comparable.
        with connect_publisher(port) as publish:
            publish(serialize_message(build_health("van", connected_s=2)))
        wait_until(lambda: old_depot.count_rows("vehicle", "online") == 2, TIMEOUT_S)
        [post] = wait_until(lambda: webhook.posts, TIMEOUT_S)
    verifier = SignatureVerifier(b"test-webhook-key")
    # The pending notification has the id that release 0.4.1 gave it.
    assert (
        verifier.verify(post.body, dict(post.headers))["id"] == "016ad580b892d9769f2d8cff06ee3d60"
    )


def test_release_0_4_1_settings_and_secrets_are_loaded(tmp_path):
    zipfile.ZipFile(BACKUP_DIRECTORY / "sqlite.zip").extractall(tmp_path)
    config = load_config(tmp_path)
    assert config.settings.time_zone == "Europe/Berlin"
    assert config.secrets.broker_password == "test-broker-password"


def test_migrations_match_models(depot_config):
    call_command("makemigrations", "--check", "--dry-run", verbosity=0)


def test_database_of_later_release_is_refused(depot_config):
    (recorder := MigrationRecorder(connection)).record_applied("drowsyd_depot", "9999_later")
    try:
        with pytest.raises(ConfigError, match="from a later release"):
            migrate_database(depot_config)
    finally:
        recorder.record_unapplied("drowsyd_depot", "9999_later")
