"""`changed_since`, and the triggers behind it."""

import time
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest
from django.db import connection, connections
from django.db.models import F

from drowsyd.protocol.messages import format_timestamp
from drowsyd_depot.api import pagination
from drowsyd_depot.config import apply_overrides
from drowsyd_depot.database.changes import create_triggers, delete_expired_changes, drop_triggers
from drowsyd_depot.database.schema import migrate_database
from drowsyd_depot.models import Change, Driver, Episode, Shift
from drowsyd_depot.privacy.erasure import erase_driver
from drowsyd_depot.reviews.verdicts import save_review
from drowsyd_depot.settings import build_database_settings
from support.api_clients import EPOCH, ApiClient
from support.depots import TIMEOUT_S, build_alarm, build_clip_parts, build_escalation
from support.polling import wait_until


class ChangeFollower:
    def __init__(self, path, api=None, **query):
        self._path, self._api = path, api or ApiClient()
        self._query = {"changed_since": EPOCH, "limit": 2} | query

    def fetch_changes(self):
        """Return the ids that changed since the previous call, and those that were deleted."""
        pages = self._api.get_pages(self._path, **self._query)
        self._query["cursor"] = pages[-1]["next_cursor"]
        return (
            [item["id"] for page in pages for item in page["items"]],
            sorted(row_id for page in pages for row_id in page["deleted_ids"]),
        )


@pytest.fixture
def postgresql_url(depot_config, create_postgresql_database):
    """Switches the in-process depot to a new PostgreSQL database."""
    config = apply_overrides(depot_config, {"database": create_postgresql_database()})
    original = connections["default"]
    configured = connections.configure_settings({"default": build_database_settings(config)})
    original_settings, connections.settings["default"] = (
        connections.settings["default"],
        configured["default"],
    )
    connections["default"] = connections.create_connection("default")
    migrate_database(config)
    yield config.settings.database
    connection.close()
    connections.settings["default"], connections["default"] = original_settings, original


def test_every_kind_of_episode_change_is_reported_once(ingest):
    follower = ChangeFollower("episodes")
    assert follower.fetch_changes() == ([], [])
    ingest(old_alarm := build_alarm(9000), *(build_alarm(100 * index) for index in range(4)))
    assert len(follower.fetch_changes()[0]) == 5
    episode = Episode.objects.get(uid=old_alarm.id)
    for change_episode in (
        lambda: ingest(build_escalation(old_alarm)),
        lambda: ingest(*build_clip_parts(old_alarm)),
        lambda: save_review(episode, "desk", {"reason": "eyes_shut"}),
    ):
        change_episode()
        assert follower.fetch_changes() == ([episode.id], [])
        assert follower.fetch_changes() == ([], [])
    future = format_timestamp(time.time() + 60)
    assert ChangeFollower("episodes", changed_since=future).fetch_changes() == ([], [])


def test_erasure_is_reported_as_deletions(two_driver_trip):
    driver = Driver.objects.get(name="Late")
    expected_ids = {
        "drivers": [driver.id],
        "shifts": [Shift.objects.get(driver=driver).id],
        "episodes": sorted(driver.episodes.values_list("id", flat=True)),
    }
    followers = {path: ChangeFollower(path) for path in expected_ids}
    for follower in followers.values():
        follower.fetch_changes()
    erase_driver(driver)
    assert {path: followers[path].fetch_changes()[1] for path in followers} == expected_ids
    delete_expired_changes(time.time() + 60)
    assert not Change.objects.filter(is_deleted=True).exists()


def test_filter_and_driver_role_apply_to_changes(two_driver_trip, monkeypatch):
    monkeypatch.setattr(pagination, "_MAX_SCANNED_CHANGE_COUNT", 1)
    driver = Driver.objects.get(name="Early")
    for follower in (
        ChangeFollower("episodes", driver_id=driver.id),
        ChangeFollower("episodes", ApiClient("driver", driver=driver)),
    ):
        assert follower.fetch_changes() == ([driver.episodes.get().id], [])


def test_change_after_clock_is_set_back_is_reported(two_driver_trip):
    Change.objects.update(time_us=F("time_us") + 3600 * 10**6)
    (follower := ChangeFollower("drivers")).fetch_changes()
    (driver := Driver.objects.get(name="Early")).save()
    assert follower.fetch_changes() == ([driver.id], [])


def test_rows_from_before_the_triggers_are_reported(depot_config):
    drop_triggers()
    driver_ids = [Driver.objects.create(name=name, key=name).id for name in "abc"]
    create_triggers()
    assert ChangeFollower("drivers").fetch_changes()[0][-3:] == driver_ids


def test_late_commit_in_postgresql_is_not_missed(postgresql_url):
    slow, fast = (Driver.objects.create(name=name, key=name) for name in ("slow", "fast"))
    (follower := ChangeFollower("drivers")).fetch_changes()
    update = f"UPDATE drowsyd_depot_driver SET name = 'renamed' WHERE id = {slow.id}"
    with psycopg.connect(postgresql_url) as writer, ThreadPoolExecutor() as executor:
        writer.execute(update)
        fast.save()
        assert follower.fetch_changes() == ([fast.id], [])
        writer.commit()
        assert follower.fetch_changes() == ([slow.id], [])

        def commit_when_reader_waits():
            query = "SELECT 1 FROM pg_locks WHERE locktype = 'advisory' AND NOT granted"
            wait_until(lambda: writer.execute(query).fetchone(), TIMEOUT_S)
            writer.commit()

        # This runs the trigger, and so stops the transaction in the middle of its commit.
        writer.execute(update + "; SET CONSTRAINTS ALL IMMEDIATE")
        fast.save()
        executor.submit(commit_when_reader_waits)
        assert follower.fetch_changes() == ([slow.id, fast.id], [])
