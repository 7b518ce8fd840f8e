"""Ingestion gives the same result for any order of messages, and rejects invalid ones."""

import itertools
import uuid

import pytest
from django.db import connection
from msgspec.structs import replace

from drowsyd.protocol.dating import DatingSource
from drowsyd.protocol.messages import encode_message, to_json
from drowsyd.store.record_builder import RecordBuilder
from drowsyd.vehicle.motion import MotionState
from drowsyd_depot.demo.simulation import serialize_message
from drowsyd_depot.models import (
    CoveragePeriod,
    Episode,
    Notification,
    RejectedMessage,
    SettingsSnapshot,
    Trip,
    TripSegment,
)
from drowsyd_depot.reviews.verdicts import save_review
from support.depots import (
    BOOT_TIME,
    build_alarm,
    build_escalation,
    build_health,
    build_period,
    to_release_0_3_message,
)
from support.scripted_trips import AWAKE, build_config, run_trip


@pytest.mark.parametrize(
    "convert", [lambda event: event, to_release_0_3_message], ids=["current", "0.3.0"]
)
def test_any_message_order_gives_one_episode_and_one_notification(ingest, convert):
    for vehicle_index, order in enumerate(itertools.permutations(range(4))):
        first = build_alarm(vehicle=f"truck-{vehicle_index}", duration_s=4.2)
        sleep = build_escalation(first)
        ongoing = {"ended": False, "duration_s": 1.0}
        events = [replace(first, **ongoing), replace(sleep, **ongoing), first, sleep]
        for index in (*order, order[0]):
            ingest(convert(events[index]))
        [episode] = Episode.objects.filter(vehicle__name=first.vehicle)
        actual = episode.uid, episode.name, episode.worst_event, episode.ended, episode.duration_s
        assert actual == (first.id, "microsleep", "sleep", True, 4.2)
        assert episode.time == pytest.approx(first.time, abs=0.01)
        assert episode.notifications.filter(kind="alarm").count() == 2  # one for each channel
        assert [segment.alarms for segment in episode.trip.segments.all()] == [1]


def test_verdict_is_kept_when_late_message_merges_two_episodes(ingest):
    first = build_alarm(60, duration_s=12.0)
    nod = build_escalation(first, "nod", delay_s=8)
    ingest(*map(to_release_0_3_message, (replace(first, ended=False, duration_s=1.0), nod)))
    assert Episode.objects.count() == 2
    save_review(Episode.objects.get(uid=nod.id), "reviewer", {"reason": "head_dropped"})
    ingest(to_release_0_3_message(first))
    assert list(Episode.objects.values_list("uid", "verdict")) == [(first.id, "real")]


def test_silent_alarm_is_counted_and_notified_when_it_becomes_audible(ingest):
    silent = build_alarm(100, silent=True, ended=False, heard_time=None)
    ingest(silent)
    assert (Notification.objects.count(), TripSegment.objects.get().alarms) == (0, 0)
    ingest(replace(silent, silent=False, heard_time=silent.time + 90), silent)
    assert (Notification.objects.count(), TripSegment.objects.get().alarms) == (2, 1)
    assert Episode.objects.get().time == pytest.approx(silent.time + 90, abs=0.01)


def test_silent_trial_alarm_is_counted_but_not_notified(ingest, create_client):
    ingest(build_alarm(trial=True), build_period(60, trial=True))
    segment = TripSegment.objects.get()
    assert (segment.alarms, segment.trial_alarms, Notification.objects.count()) == (1, 1, 0)
    for path in ("/", "/review/", "/vehicles/"):
        assert "not heard" in create_client("viewer").get(path).text


def test_device_cannot_modify_records_of_another_vehicle(ingest):
    alarm = build_alarm(ended=False)
    ingest(alarm, replace(alarm, vehicle="van", ended=True))
    ingest(raw=[("drowsyd/van/events", serialize_message(replace(alarm, ended=True))[1])])
    actual = Episode.objects.values_list("vehicle__name", "ended")
    assert sorted(actual) == [("truck", False), ("van", True)]
    expected_error = "payload vehicle 'truck' does not match topic vehicle 'van'"
    assert RejectedMessage.objects.get().error_message == expected_error


def test_invalid_messages_are_rejected_and_valid_ones_saved(ingest):
    def build_invalid_event(**overrides):
        return "drowsyd/truck/events", encode_message(to_json(build_alarm()) | overrides).encode()

    invalid_samples = {"samples": {"t": [0], "eyes_shut": []}}
    invalid_messages = [
        ("drowsyd/truck/events", b"\xff\x00 not JSON"),
        ("drowsyd/truck/health", b"[]"),
        ("drowsyd/truck/clips", b'{"data": "an image"}'),
        ("drowsyd/truck/events", b"[" * 100_000),
        serialize_message(("traces", to_json(build_alarm()) | invalid_samples)),
        serialize_message(build_health(speed_kmh="fast")),
        build_invalid_event(format=2),
        build_invalid_event(details={"padding": "x" * 300_000}),
        build_invalid_event(time="9999-12-31T23:59:59Z"),
        build_invalid_event(uptime_s=1e300),
        build_invalid_event(speed_kmh=float("nan")),
        build_invalid_event(id="a\0b"),
        build_invalid_event(trip="\ud800"),
    ]
    ingest(valid := build_alarm(), raw=[*invalid_messages, ("drowsyd/truck/health", b"")])
    assert [episode.uid for episode in Episode.objects.all()] == [valid.id]
    assert (RejectedMessage.get_total_count(), RejectedMessage.objects.count()) == (13, 13)
    assert RejectedMessage.objects.get(topic__endswith="clips").sample == ""


def test_database_error_for_one_message_does_not_reject_its_batch(ingest):
    ingest(build_alarm(6, model="duplicate"))
    with connection.cursor() as cursor:
        cursor.execute(
            "CREATE UNIQUE INDEX test_index ON drowsyd_depot_event (model) "
            "WHERE model = 'duplicate'"
        )
        try:
            ingest(*(build_alarm(age, model="duplicate" if age == 3 else "") for age in range(5)))
        finally:
            cursor.execute("DROP INDEX test_index")
    assert (Episode.objects.count(), RejectedMessage.get_total_count()) == (5, 1)


def test_clock_set_late_dates_the_whole_trip(ingest):
    alarm = build_alarm(7200)
    ingest(replace(alarm, time=alarm.uptime_s, heard_time=alarm.uptime_s, clock_set=False))
    assert Trip.objects.get().dating_source == DatingSource.UNKNOWN
    ingest(build_period(3600))
    assert Episode.objects.get().time == pytest.approx(alarm.time, abs=0.01)


def test_alarm_after_system_suspend_has_correct_time(ingest):
    before, after = build_alarm(7200), build_alarm(0, boot_time=BOOT_TIME + 7000)
    period = build_period(60, boot_time=BOOT_TIME + 7000)
    for _ in range(2):
        ingest(before, after, period)
    times = list(Episode.objects.order_by("time").values_list("time", flat=True))
    assert times == pytest.approx([before.time, after.time], abs=0.01)
    assert CoveragePeriod.objects.count() == 1


def test_health_arrival_dates_trip_with_unset_clock(ingest):
    alarm = build_alarm(7200)
    ingest(build_health(trip="trip", clock_set=False, time="1970-01-01T20:00:00Z"))
    ingest(replace(alarm, time=alarm.uptime_s, heard_time=None, clock_set=False))
    assert Trip.objects.get().dating_source == DatingSource.BY_ARRIVAL
    assert Episode.objects.get().time == pytest.approx(alarm.time, abs=30)


def test_settings_of_a_device_are_saved_only_if_they_match_their_id(ingest):
    config = build_config(thresholds__eyes_shut=0.6, policy__sleep_s=4)
    builder = RecordBuilder(config, "m1", MotionState(config.speed), uuid.uuid4())
    steps = run_trip((61, AWAKE), fps=2).steps
    first, second = [
        record for step in steps for record in builder.handle_step(step)
    ] + builder.close()
    assert second.settings_values is None
    ingest(replace(first, settings_values='{"policy.sleep_s": 9}'))
    ingest(first, second)
    expected = config.settings_id, {"thresholds.eyes_shut": 0.6, "policy.sleep_s": 4}
    assert list(SettingsSnapshot.objects.values_list()) == [expected]
