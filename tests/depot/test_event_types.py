"""The event table, or else the severity in a message, determines how an event is handled."""

import itertools
import json

import pytest
from msgspec.structs import replace

from drowsyd.protocol.events import COUNTED_TYPES, EVENT_TYPES
from drowsyd.protocol.messages import to_json
from drowsyd_depot.models import Episode, Event, Notification, TripSegment
from support.depots import build_alarm, build_escalation, build_period


def build_message_with_severity(event, severity):
    return "events", to_json(event) | {"severity": severity}


@pytest.mark.parametrize("name", EVENT_TYPES)
def test_known_type_is_reviewed_and_counted_as_the_table_says(ingest, name):
    ingest(build_alarm(event=name))
    segment = TripSegment.objects.get()
    assert Episode.objects.exists() == EVENT_TYPES[name].is_reviewed
    counts = {counted_type: getattr(segment, counted_type) for counted_type in COUNTED_TYPES}
    assert counts == {counted_type: int(counted_type == name) for counted_type in COUNTED_TYPES}


@pytest.mark.parametrize("has_episode_id", [True, False])
def test_unknown_type_with_alarm_severity_is_reviewed_and_notified(
    ingest, create_client, has_episode_id
):
    alarm = build_alarm(event="head_slump")
    ingest(
        build_message_with_severity(alarm if has_episode_id else replace(alarm, episode=None), 55)
    )
    episode, client = Episode.objects.get(), create_client("viewer")
    assert (episode.uid, episode.worst_event) == (alarm.id, "head_slump")
    assert (Notification.objects.count(), TripSegment.objects.get().alarms) == (2, 1)
    assert "head_slump" in client.get("/").text
    assert "head_slump" in client.get("/review/").text
    assert "Head slump in truck" in client.get(f"/review/{episode.id}/").text
    assert '<path class="alarm"' in client.get(f"/trips/{episode.trip_id}/").text


@pytest.mark.parametrize(("severity", "expected"), [(55, "sleep"), (65, "seizure")])
def test_unknown_type_is_ranked_within_its_episode_by_severity(ingest, severity, expected):
    first = build_alarm(10)
    ingest(build_message_with_severity(build_escalation(first, "seizure", 4), severity))
    ingest(first, build_escalation(first))
    assert Episode.objects.get().worst_event == expected


def test_unknown_type_below_alarm_severity_is_only_stored(ingest):
    ingest(build_message_with_severity(build_alarm(event="phone_use"), 40))
    assert [event.name for event in Event.objects.all()] == ["phone_use"]
    assert (Episode.objects.count(), Notification.objects.count()) == (0, 0)


@pytest.mark.parametrize(
    ("reason", "expected_count", "badge"),
    [
        (None, 0, "Reason not recorded: not heard"),
        ("stationary", 0, "Standing: not heard"),
        ("speaker_fault", 1, "Speaker fault: not heard"),
    ],
)
def test_silent_event_is_counted_unless_the_vehicle_was_stationary(
    ingest, create_client, reason, expected_count, badge
):
    details = json.dumps({"silent_reason": reason} if reason else {})
    silent = {"silent": True, "heard_time": None, "details": details}
    ingest(build_period(60), build_alarm(**silent), build_alarm(event="distracted", **silent))
    segment, episode = TripSegment.objects.get(), Episode.objects.get()
    assert (segment.alarms, segment.distracted) == (expected_count, expected_count)
    assert Notification.objects.filter(channel="webhook").count() == expected_count
    client = create_client("viewer")
    assert client.get(f"/trips/{episode.trip_id}/").text.count(badge) == 2
    assert badge in client.get(f"/review/{episode.id}/").text


@pytest.mark.parametrize("reasons", list(itertools.permutations(["stationary", "speaker_fault"])))
def test_counted_silent_reason_is_kept_in_any_order_until_audible(ingest, reasons):
    alarm = build_alarm()
    for reason in reasons:
        details = json.dumps({"silent_reason": reason})
        ingest(replace(alarm, silent=True, heard_time=None, details=details))
    assert Episode.objects.values_list("silent", "silent_reason").get() == (False, "speaker_fault")
    ingest(alarm)
    assert Episode.objects.values_list("silent", "silent_reason").get() == (False, None)
