"""Django is set up once in a process, so in-process tests share one database and flush it."""

import os
import time
from contextlib import ExitStack
from functools import cache
from pathlib import Path

from drowsyd_depot.cli import set_up_django

# The test modules import the models. `session_config` replaces this placeholder directory.
set_up_django(Path(os.devnull))

# ruff: noqa: E402
import pytest
from django.conf import settings
from django.core.management import call_command
from django.db import connections
from django.test import Client

from drowsyd_depot.config import apply_overrides, initialize_directory, load_config
from drowsyd_depot.database.schema import migrate_database
from drowsyd_depot.demo.simulation import serialize_message
from drowsyd_depot.fleet.roster import add_shifts
from drowsyd_depot.ingest.batch import RawMessage, ingest_messages
from drowsyd_depot.models import ROLES_BY_LABEL, Change, User
from drowsyd_depot.settings import build_database_settings
from drowsyd_depot.statistics.segments import recompute_all_stale_trips
from support.depots import (
    IS_RIG,
    WebhookReceiver,
    build_alarm,
    build_escalation,
    build_period,
    build_shift,
)
from support.servers import run_postgresql


@pytest.fixture(scope="session")
def create_postgresql_database():
    """Returns the URL of a new database. The server starts at the first call."""
    with ExitStack() as stack:
        start_server = cache(lambda: stack.enter_context(run_postgresql()))
        yield lambda: start_server()()


@pytest.fixture(params=["SQLite", "PostgreSQL"])
def create_database(request, create_postgresql_database):
    """Returns a value for the key `database`."""
    return create_postgresql_database if request.param == "PostgreSQL" else lambda: ""


@pytest.fixture(scope="session")
def session_config(tmp_path_factory, create_postgresql_database):
    overrides = {
        "notices.webhook": "http://127.0.0.1:9/unused",
        "email.to": ["desk@example.org"],
        "database": create_postgresql_database() if IS_RIG else "",
    }
    config = apply_overrides(load_config(tmp_path_factory.mktemp("depot")), overrides)
    initialize_directory(config)
    settings.DEPOT = config
    settings.PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]  # for speed
    connections.settings |= connections.configure_settings(
        {"default": build_database_settings(config)}
    )
    connections["default"] = connections.create_connection("default")
    migrate_database(config)
    return config


@pytest.fixture
def depot_config(session_config):
    """The configuration of the in-process depot, whose database is empty."""
    call_command("flush", interactive=False)
    Change.objects.all().delete()  # the flush fires the triggers that record deletions
    return session_config


@pytest.fixture
def configure_depot(depot_config, monkeypatch):
    """Overrides keys of the in-process depot for one test, and returns the new configuration."""

    def override_keys(overrides):
        monkeypatch.setattr(settings, "DEPOT", apply_overrides(settings.DEPOT, overrides))
        return settings.DEPOT

    return override_keys


@pytest.fixture
def advance_clock(monkeypatch):
    """Freezes `time.time`, and returns a function that advances it by a number of seconds."""
    current_time = time.time()
    monkeypatch.setattr(time, "time", lambda: current_time)

    def add_seconds(elapsed_s):
        nonlocal current_time
        current_time += elapsed_s

    return add_seconds


@pytest.fixture
def ingest(depot_config):
    """Ingests records or (topic suffix, content) pairs as one batch, and updates the statistics."""

    def ingest_batch(*messages, raw=(), age_s=0, is_retained=False):
        serialized = (*raw, *map(serialize_message, messages))
        batch = [RawMessage(topic, payload, is_retained) for topic, payload in serialized]
        ingest_messages(batch, time.time() - age_s, settings.DEPOT.settings)
        recompute_all_stale_trips()

    return ingest_batch


@pytest.fixture
def create_client(depot_config):
    """Returns an HTTP client that is logged in with `role`, or anonymous if that is None."""

    def create_role_client(role=None, **options):
        client = Client(SERVER_NAME="localhost", **options)
        if role:
            user, _ = User.objects.get_or_create(username=role, role=ROLES_BY_LABEL[role])
            client.force_login(user)
        return client

    return create_role_client


@pytest.fixture
def webhook():
    with WebhookReceiver() as receiver:
        yield receiver


@pytest.fixture
def two_driver_trip(ingest):
    """A 10-hour trip, as (records, shifts). "Late" has two episodes in the shift's third hour."""
    periods = [build_period(3600 * age - 60, monitored_s=3000, blind_s=300) for age in range(1, 11)]
    alarms = [build_alarm(8 * 3600), build_alarm(1.5 * 3600), build_alarm(1.4 * 3600)]
    ingest(*(records := [*periods, *alarms, build_escalation(alarms[-1])]))
    add_shifts(shifts := [build_shift("Early", 10, 4, "TRUCK"), build_shift("Late", 3.99, 0.01)])
    recompute_all_stale_trips()
    return records, shifts
