"""Which notifications are queued, and their delivery to a real HTTP server."""

import base64
import time
from email.utils import formatdate

import pytest
from django.conf import settings
from django.db import connection
from msgspec.structs import replace
from standardwebhooks import Webhook as SignatureVerifier

from drowsyd.protocol.messages import format_timestamp
from drowsyd_depot.fleet.status import get_vehicle_statuses
from drowsyd_depot.jobs import get_failing_jobs
from drowsyd_depot.models import Episode, Notification, StateEntry
from drowsyd_depot.notifications.acknowledgements import acknowledge_alarms
from drowsyd_depot.notifications.scheduler import create_senders
from drowsyd_depot.notifications.watcher import enqueue_status_notifications
from drowsyd_depot.reviews.verdicts import save_review
from support.depots import (
    WebhookReceiver,
    build_alarm,
    build_escalation,
    build_fatigue_warning,
    build_health,
    send_all_due,
)

ALARM_FIELDS = {"time_known", "episode", "speed_kmh", "latitude", "longitude"}


@pytest.fixture
def sender(configure_depot, webhook):
    config = configure_depot({"notices.webhook": webhook.url.replace("//", "//desk:s3cret@")})
    return create_senders(config)["webhook"]


@pytest.fixture
def receive_posts(webhook, sender, advance_clock):
    """Advances the clock, runs the jobs, and returns `fields` of each new payload."""

    def run_jobs(elapsed_s=0, fields=("type", "event")):
        advance_clock(elapsed_s)
        enqueue_status_notifications(settings.DEPOT.settings)
        previous_count = len(webhook.posts)
        send_all_due(sender)
        payloads = webhook.get_payloads()[previous_count:]
        return [tuple(map(payload.get, fields)) for payload in payloads]

    return run_jobs


def acknowledge_all():
    for status in get_vehicle_statuses():
        acknowledge_alarms(
            status.vehicle.id, [alarm.stage for alarm in status.recent_alarms], "ann"
        )


def test_webhook_receives_alarm_once_with_valid_signature(depot_config, ingest, webhook, sender):
    alarm = build_alarm(vehicle='a/b "é"', ended=False)
    for event in (alarm, replace(alarm, ended=True), alarm):
        ingest(event)
        send_all_due(sender)
    [(headers, body, _)] = webhook.posts
    episode = Episode.objects.get()
    assert SignatureVerifier(depot_config.secrets.webhook).verify(body, dict(headers)) == {
        "format": 1,
        "id": headers["webhook-id"],
        "type": "alarm",
        "vehicle": alarm.vehicle,
        "event": "microsleep",
        "time": format_timestamp(episode.time),
        "late": False,
        "time_known": True,
        "episode": alarm.id,
        "speed_kmh": 80.0,
        "latitude": 52.5,
        "longitude": 13.4,
        "url": f"http://localhost:8600/review/{episode.id}/",
    }
    assert base64.b64decode(headers["authorization"].split()[1]) == b"desk:s3cret"


@pytest.mark.parametrize("status_code", [500, 302])
def test_failed_webhook_is_retried_and_its_error_displayed(
    ingest, webhook, sender, create_client, status_code
):
    webhook.status_code = status_code
    ingest(build_alarm())
    send_all_due(sender)
    notification = Notification.objects.get(channel="webhook")
    assert (notification.sent_time, notification.attempt_count) == (None, 1)
    assert f"responded with status {status_code}" in create_client("viewer").get("/").text
    webhook.status_code = 200
    Notification.objects.update(due_time=time.time())
    send_all_due(sender)
    assert len(webhook.posts) == 1
    assert "responded with" not in create_client("viewer").get("/").text


def test_backlog_is_marked_late_rate_limited_and_sent_after_current_alarm(ingest, webhook, sender):
    ingest(*(build_alarm(3600 + 60 * index) for index in range(4)))
    ingest(build_alarm(vehicle="current"))
    while len(webhook.posts) < 5:
        send_all_due(sender)
        time.sleep(0.05)
    actual = [(payload["vehicle"], payload["late"]) for payload in webhook.get_payloads()]
    assert actual == [("current", False), *[("truck", True)] * 4]
    assert webhook.posts[-1].arrival_time - webhook.posts[0].arrival_time >= 3 * 0.5


def test_only_device_unmonitored_or_offline_while_driving_is_notified(
    depot_config, ingest, webhook, sender
):
    no_face = {"blind_s": 200, "blind_reason": "no_face"}
    no_frames = {"blind_s": 200, "blind_reason": "no_picture", "state": "blind"}
    ingest(
        build_health("unmonitored", **no_face),
        build_health("briefly unmonitored", **no_face | {"blind_s": 20}),
        build_health("empty seat", **no_face, speed_kmh=None, state="no driver"),
        build_health("no camera", **no_frames, speed_kmh=None),
        build_health("briefly offline", age_s=60),
        build_health("briefly offline", online=False, clean=False),
    )
    speeds = {"offline": 80, "ignition off": None, "stopped": 80, "parked": 0}
    ingest(
        *(build_health(name, 400, speed_kmh=kmh, standing=kmh == 0) for name, kmh in speeds.items())
    )
    ingest(*(build_health(name, 400, online=False, clean=name == "stopped") for name in speeds))
    StateEntry.set_value("job: broker", {"problem": "no connection", "since": 0})
    enqueue_status_notifications(depot_config.settings)
    assert Notification.objects.count() == 0
    StateEntry.set_value("job: broker", {"problem": None, "since": 0})
    for _ in range(2):
        enqueue_status_notifications(depot_config.settings)
        send_all_due(sender)
        # The condition ends and starts again, which must not cause a second notification.
        ingest(build_health("unmonitored"), build_health("unmonitored", age_s=-1, **no_face))
    payloads = webhook.get_payloads()
    fields = "vehicle", "type", "cause", "late"
    assert sorted(tuple(map(payload.get, fields)) for payload in payloads) == [
        ("no camera", "blind", "no picture", False),
        ("offline", "gone", "last heard at 80 km/h", False),
        ("unmonitored", "blind", "no face is in view", False),
    ]
    assert set(payloads[0]) == {*fields, "format", "id", "event", "time", "url"}


def test_each_escalation_is_sent_once_with_the_worst_event(ingest, webhook, receive_posts):
    first = build_alarm(10, ended=False)
    sleep, unresponsive = build_escalation(first), build_escalation(first, "unresponsive", 5)
    ingest(first, build_escalation(first, "nod", 1))
    assert receive_posts() == [("alarm", "microsleep")]
    for event in (sleep, unresponsive):
        ingest(event)
        assert receive_posts() == [("escalation", event.event)]
    ingest(*(replace(event, ended=True) for event in (first, sleep, unresponsive)))
    assert receive_posts() == []
    alarm, *escalations = payloads = webhook.get_payloads()
    assert len({payload["id"] for payload in payloads}) == 3
    assert [set(payload) for payload in escalations] == [{*alarm, "cause"}] * 2
    assert {payload["episode"] for payload in payloads} == {first.id}


def test_escalations_are_in_order_if_batched_reordered_or_retried(ingest, webhook, receive_posts):
    def build_episode():
        first = build_alarm(10)
        return first, build_escalation(first), build_escalation(first, "unresponsive", 5)

    start, worst = ("alarm", "microsleep"), ("escalation", "unresponsive")
    ingest(*build_episode())
    assert receive_posts() == [start, ("escalation", "sleep"), worst]
    first, sleep, unresponsive = build_episode()
    for event in (first, unresponsive, sleep):
        ingest(event)
    assert receive_posts() == [start, worst]
    first, sleep, unresponsive = build_episode()
    ingest(first)
    assert receive_posts() == [start]
    webhook.status_code = 500
    ingest(sleep)
    assert receive_posts() == []
    webhook.status_code = 200
    ingest(unresponsive)
    assert receive_posts(2) == [worst, worst]


def test_unknown_event_type_escalates_by_its_severity(ingest, receive_posts):
    first = build_alarm(10)
    ingest(first, build_escalation(first, "collapse", severity_override=80))
    assert receive_posts() == [("alarm", "microsleep"), ("escalation", "collapse")]


def test_unacknowledged_alarm_is_repeated_a_limited_number_of_times(ingest, receive_posts):
    ingest(build_alarm(), build_alarm(vehicle="van", trial=True), build_alarm(400, "late"))
    assert receive_posts(fields=["vehicle", "late"]) == [("truck", False), ("late", True)]
    assert receive_posts(100) == []
    for elapsed_s in (21, 121, 121):
        assert receive_posts(elapsed_s, ("vehicle", "type")) == [("truck", "reminder")]
        assert receive_posts() == []
    assert receive_posts(121) == []


def test_acknowledgement_stops_reminders_until_the_alarm_gets_worse(ingest, receive_posts):
    ingest(first := build_alarm(ended=False), build_health(state="alarm"))
    acknowledge_all()
    assert receive_posts(121) == [("alarm", "microsleep")]
    ingest(build_escalation(first), build_health(state="alarm"))
    assert receive_posts() == [("escalation", "sleep")]
    assert receive_posts(121) == [("reminder", "sleep")]
    acknowledge_all()
    assert receive_posts(121) == []
    ingest(build_health(online=False, clean=False))
    assert receive_posts(2, ("type", "event", "cause", "late")) == [
        ("lost_in_alarm", "sleep", "last heard at 80 km/h", False)
    ]
    assert receive_posts(121) == [("reminder", "sleep")]


def test_contact_lost_in_alarm_is_current_after_a_health_timeout(ingest, webhook, receive_posts):
    ingest(build_health(state="alarm", speed_kmh=None))
    assert receive_posts(302, ("type", "late")) == [("lost_in_alarm", False)]
    assert receive_posts(10) == []
    assert webhook.get_payloads()[0].keys() > {*ALARM_FIELDS, "cause"}


def test_fatigue_is_sent_at_each_higher_level_and_at_most_hourly(ingest, webhook, receive_posts):
    fields = "vehicle", "type", "level"
    ingest(
        build_health(fatigue_level=1),
        build_health("trial", fatigue_level=3, trial=True),
        build_health("parked", fatigue_level=3, speed_kmh=0, standing=True),
    )
    assert receive_posts(10) == []
    for level in (2, 3):
        ingest(build_fatigue_warning(level))
        assert receive_posts(1, fields) == [("truck", "fatigue", level)]
        ingest(build_health(fatigue_level=level))
        assert receive_posts(10) == []
    ingest(build_health(fatigue_level=2))
    assert receive_posts(3600) == []
    ingest(build_health(fatigue_level=2))
    assert receive_posts(0, fields) == [("truck", "fatigue", 2)]
    assert webhook.get_payloads()[0].keys() > {*ALARM_FIELDS, "cause"}


def test_each_webhook_receives_its_types_and_fails_alone(configure_depot, ingest, webhook):
    with WebhookReceiver() as records, WebhookReceiver() as broken:
        broken.status_code = 500
        webhooks = {
            "all": {"url": webhook.url},
            "records": {"url": records.url, "types": ["end", "verdict"]},
            "broken": {"url": broken.url},
        }
        config = configure_depot(
            {"notices.webhook": "", "email.to": [], "notices.webhooks": webhooks}
        )
        senders = create_senders(config).values()
        ingest(alarm := build_alarm(10, ended=False))
        acknowledge_all()
        for _ in range(2):
            ingest(replace(alarm, ended=True, duration_s=2.5))
        for values in ({"reason": "yawning"}, {"note": "private"}, {"reason": ""}):
            save_review(Episode.objects.get(), "ann", values)
            send_all_due(*senders)
    types = [payload["type"] for payload in webhook.get_payloads()]
    assert types == ["alarm", "acknowledgement", "end", "verdict", "verdict"]
    end, verdict, cleared = records.get_payloads()
    assert (end["type"], end["duration_s"], end["episode"]) == ("end", 2.5, alarm.id)
    assert (verdict["verdict"], verdict["reason"], cleared["verdict"]) == ("false", "yawning", None)
    assert list(get_failing_jobs()) == ["webhook broken"]


def test_alarm_that_is_committed_between_two_queries_is_not_late(ingest, webhook, sender):
    ingest(build_alarm(3600, "old"), build_alarm())
    current = Notification.objects.filter(channel="webhook", vehicle__name="truck")
    current.update(channel="uncommitted", due_time=0)
    pending_updates = [Notification.objects.filter(channel="uncommitted")]

    def commit_before_late_query(execute, sql, *arguments):
        executed_queries.append(sql)
        if sum("ORDER BY" in query for query in executed_queries) == 2 and pending_updates:
            pending_updates.pop().update(channel="webhook")
        return execute(sql, *arguments)

    executed_queries = []
    with connection.execute_wrapper(commit_before_late_query):
        send_all_due(sender)
    actual = [(payload["vehicle"], payload["late"]) for payload in webhook.get_payloads()]
    assert actual == [("old", True), ("truck", False)]


@pytest.mark.parametrize("login", ["a%40b.org:p%2F%C3%A4%3A", "a@b.org:p%2Fä:"])
def test_webhook_login_is_percent_decoded(configure_depot, ingest, webhook, login):
    config = configure_depot({"notices.webhook": webhook.url.replace("//", f"//{login}@")})
    ingest(build_alarm())
    send_all_due(create_senders(config)["webhook"])
    [post] = webhook.posts
    assert base64.b64decode(post.headers["authorization"].split()[1]).decode() == "a@b.org:p/ä:"


@pytest.mark.parametrize(
    ("status_code", "retry_after", "expected_pause_s"),
    [(429, "200", 200), (503, "date", 200), (429, "soon", 5), (429, "99999999", 3600)],
)
def test_webhook_is_paused_as_the_receiver_asks(
    ingest, webhook, sender, advance_clock, status_code, retry_after, expected_pause_s
):
    if retry_after == "date":
        retry_after = formatdate(time.time() + expected_pause_s, usegmt=True)
    webhook.status_code, webhook.response_headers = status_code, {"Retry-After": retry_after}
    ingest(build_alarm())
    send_all_due(sender)
    webhook.status_code = 200
    advance_clock(expected_pause_s - 2)
    ingest(build_alarm())
    send_all_due(sender)
    assert webhook.posts == []
    advance_clock(3)
    send_all_due(sender)
    assert len(webhook.posts) == 2


def test_status_410_stops_the_webhook_until_a_restart(ingest, webhook, sender, advance_clock):
    webhook.status_code = 410
    ingest(build_alarm())
    send_all_due(sender)
    webhook.status_code = 200
    advance_clock(86400)
    send_all_due(sender)
    assert webhook.posts == []
    assert "restart the depot" in get_failing_jobs()["webhook"]["problem"]
    send_all_due(create_senders(settings.DEPOT)["webhook"])
    assert len(webhook.posts) == 1


@pytest.mark.parametrize(
    "base_url", ["https://example.org:443", "https://example.org/fleet/depot/"]
)
def test_link_starts_with_the_public_url(configure_depot, ingest, webhook, base_url):
    config = configure_depot({"notices.webhook": webhook.url, "web.url": base_url})
    ingest(build_alarm())
    send_all_due(create_senders(config)["webhook"])
    [payload] = webhook.get_payloads()
    assert payload["url"] == f"{base_url.rstrip('/')}/review/{Episode.objects.get().id}/"
