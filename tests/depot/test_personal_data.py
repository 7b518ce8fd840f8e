"""What each role can read and write, over every page, CSV file and API operation."""

import pytest

from drowsyd.protocol.records import TraceRecord
from drowsyd_depot.fleet.drivers import update_driver
from drowsyd_depot.models import AuditLogEntry, Driver, Episode, Role, User
from drowsyd_depot.reviews.disputes import open_dispute
from drowsyd_depot.reviews.verdicts import save_review
from drowsyd_depot.tables.registry import TABLES
from support.api_clients import ApiClient
from support.depots import VIDEO, build_alarm, build_clip_parts, build_health
from support.urls import reverse_all_urls

SECRETS = ("Secretname", "secret-id", "secret note", "secret dispute", "48.12345", "11.54321")
ADMIN_TABLES = {"users", "audit-log", "rejected-messages"}
DRIVER_TABLES = {"episodes", "disputes", "drivers", "driver-totals", "driver-days", "shifts"}
FORBIDDEN_TABLES = {
    "admin": set(),
    "reviewer": ADMIN_TABLES,
    "viewer": ADMIN_TABLES | {"roster-changes"},
    "driver": TABLES.keys() - DRIVER_TABLES,
}


@pytest.fixture
def episode(two_driver_trip, ingest):
    """An episode of the driver "Late", all of whose personal data is in SECRETS."""
    alarm = build_alarm(300, latitude=48.12345, longitude=11.54321)
    trace = TraceRecord(alarm.id, "truck", alarm.time, True, '{"t": [0, 1], "eyes_shut": [0, 1]}')
    ingest(alarm, trace, *build_clip_parts(alarm), build_health())
    driver = update_driver(Driver.objects.get(name="Late"), "Secretname", "secret-id", "desk")
    values = {"reason": "eyes_shut", "note": "secret note"}
    episode = save_review(Episode.objects.get(uid=alarm.id), "desk", values)
    open_dispute(episode, driver, "secret dispute")
    return episode


@pytest.fixture
def create_clients(episode, create_client):
    """Returns a page client and an API client. The role of driver is the other driver, "Early"."""

    def create_role_clients(role, **fields):
        if role == "driver":
            fields.setdefault("driver", Driver.objects.get(name="Early"))
        user = User.objects.create(
            username=f"user-{User.objects.count()}", role=Role[role.upper()], **fields
        )
        (client := create_client()).force_login(user)
        return client, ApiClient(role, **fields)

    return create_role_clients


def get_ids(episode):
    return {
        "episode_id": episode.id,
        "driver_id": episode.driver_id,
        "vehicle_id": episode.vehicle_id,
        "trip_id": episode.trip_id,
        "shift_id": episode.driver.shifts.get().id,
    }


def list_operations(api, episode):
    """Yield the method, path template and path of each operation in the OpenAPI schema."""
    for template, methods in api.get_json("openapi.json")["paths"].items():
        template = template.removeprefix("/api/v1/")
        item_id = get_ids(episode).get(f"{template.partition('s/')[0]}_id")
        yield from ((method, template, template.format(id=item_id)) for method in methods)


def find_secrets(episode, client, api):
    """Return the secrets that each URL shows."""
    page_urls = reverse_all_urls(lambda name: get_ids(episode).get(name, 1)).values()
    urls = [*page_urls, "/review/?show=all", f"/review/?show=all&driver={episode.driver_id}"]
    urls += [f"/export/{name}.csv" for name in TABLES]
    responses = {url: client.get(url) for url in urls}
    for method, _, path in list_operations(api, episode):
        if method == "get":
            responses[path] = api.send_request(method, path)
    assert max(response.status_code for response in responses.values()) < 500
    contents = {url: response.getvalue() for url, response in responses.items()}
    return {
        (url, secret)
        for url, content in contents.items()
        for secret in (*map(str.encode, SECRETS), VIDEO)
        if secret in content
    }


@pytest.mark.parametrize("role", ["viewer", "driver"])
def test_no_url_shows_personal_data_of_others(episode, create_clients, role):
    assert find_secrets(episode, *create_clients(role)) == set()


def test_admin_can_allow_a_viewer_personal_data_but_not_clips(episode, create_clients):
    secrets = find_secrets(episode, *create_clients("viewer", personal_data=True))
    assert {secret for _, secret in secrets} == set(map(str.encode, SECRETS))


def test_viewer_cannot_find_a_driver_by_name_or_id(episode, create_clients):
    client, api = create_clients("viewer")
    link = f'href="/drivers/{episode.driver_id}/"'
    assert link in client.get("/drivers/").text
    assert link not in client.get("/drivers/?q=secretname").text
    assert api.send_request("get", "drivers", external_id="secret-id").status_code == 403


@pytest.mark.parametrize("role", FORBIDDEN_TABLES)
def test_role_is_forbidden_exactly_the_expected_operations(episode, create_clients, role):
    client, api = create_clients(role)
    for name in TABLES:
        expected_status = 403 if name in FORBIDDEN_TABLES[role] else 200
        assert client.get(f"/export/{name}.csv").status_code == expected_status, name
    for method, template, path in list(list_operations(api, episode)):
        if template == "episodes/{id}/disputes":
            is_forbidden = role != "driver"
        elif template == "episodes/{id}/clip":
            is_forbidden = role == "viewer"
        elif method == "get":
            is_forbidden = template.split("/")[0].removesuffix(".csv") in FORBIDDEN_TABLES[role]
        else:
            is_forbidden = role in ("driver", "viewer")
        response = api.send_request(method, path, None if method == "get" else {"text": "No"})
        assert (response.status_code == 403) == is_forbidden, (method, template)


def test_driver_sees_own_alarm_and_clip(episode, create_clients):
    client, api = create_clients("driver", driver=episode.driver)
    assert client.get("/my/").text.count("<tr><th scope") == len(api.get_items("episodes")) == 3
    text = client.get(f"/my/{episode.id}/").text
    assert [part in text for part in ("<video", 'id="trace"', "secret dispute")] == [True] * 3
    assert client.get(f"/my/{episode.id}/clip.mp4").content == VIDEO
    assert AuditLogEntry.objects.get().user == f"driver {episode.driver_id}"
    assert not any(secret == b"secret note" for _, secret in find_secrets(episode, client, api))


def test_driver_disputes_only_own_verdict(episode, create_clients):
    (client, api), own = create_clients("driver"), Episode.objects.get(driver__name="Early")
    assert client.post(f"/my/{episode.id}/", {"text": "No"}).status_code == 404
    response = api.send_request("post", f"episodes/{episode.id}/disputes", {"text": "No"})
    assert response.status_code == 404
    assert "no verdict to dispute" in client.post(f"/my/{own.id}/", {"text": "No"}).text
    save_review(own, "desk", {"reason": "eyes_shut"})
    text = client.post(f"/my/{own.id}/", {"text": "<b>Sun</b>"}, follow=True).text
    assert "No reviewer has answered" in text
    assert "&lt;b&gt;Sun" in create_clients("reviewer")[0].get(f"/review/{own.id}/").text
    save_review(own, "desk", {"reason": "poor_view"})
    assert "A reviewer answered" in client.get(f"/my/{own.id}/").text
    response = api.send_request("post", f"episodes/{own.id}/disputes", {"text": "Again"})
    assert (response.status_code, response.json()["reason"]) == (201, "poor_view")
