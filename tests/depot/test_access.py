"""Checks on every URL: login, roles, HTML escaping and security headers."""

import json

import pytest
from django.utils.html import escape

from drowsyd.protocol.records import TraceRecord
from drowsyd_depot.fleet.roster import add_shifts
from drowsyd_depot.models import Driver, Episode, Role, Shift, User
from drowsyd_depot.statistics.segments import recompute_all_stale_trips
from support.depots import build_alarm, build_clip_parts, build_health, build_period, build_shift
from support.urls import reverse_all_urls

MARKUP = "<script>alert(1)</script>{{7*7}}"
ADMIN_URL_NAMES = {"erase_driver", "export_driver", "download_labels", "admin", "update_user"}
REVIEWER_URL_NAMES = {
    "clip",
    "save_review",
    "keep_verdict",
    "roster",
    "roster_history",
    "end_shift",
}
DRIVER_URL_NAMES = {"own_episodes", "own_episode", "own_clip"}
PUBLIC_URL_NAMES = {"login", "report_style"}
ALL_ROLES_URL_NAMES = {"logout", "change_password", "profile", "resume", "export", "export_table"}
RELEASED_PATHS = {
    *("/", "/board", "/login/", "/logout/", "/password/", "/admin/", "/admin/users/1"),
    *("/review/", "/review/1/", "/review/1/save", "/review/1/next", "/review/1/clip.mp4"),
    *("/review/labels.zip", "/roster/", "/roster/1/shorten", "/changes/", "/trips/1/"),
    *("/drivers/", "/drivers/1/", "/drivers/1/erase", "/vehicles/", "/vehicles/1/"),
}


@pytest.fixture
def urls(ingest):
    """The URLs by name, in a depot where all text from users and devices is HTML markup."""
    fields = {"vehicle": MARKUP, "model": MARKUP, "settings": MARKUP}
    alarm, details = build_alarm(60, **fields), json.dumps({"part": MARKUP, "cause": MARKUP})
    samples = json.dumps({"t": [-1, 0, 1], "eyes_shut": [0, None, 1]})
    silent = {"silent": True, "details": json.dumps({"silent_reason": MARKUP})}
    ingest(
        alarm,
        *build_clip_parts(alarm),
        TraceRecord(alarm.id, MARKUP, alarm.time, True, samples),
        build_alarm(50, **fields, event="fault", episode=None, details=details),
        build_alarm(40, **fields, **silent, event=MARKUP, episode=None),
        build_period(1500, MARKUP, monitored_s=600),
        build_period(600, monitored_s=600, **fields),
        build_health(MARKUP, faults={MARKUP: MARKUP}, version=MARKUP),
        raw=[(f"drowsyd/{MARKUP.replace('/', '')}/events", MARKUP.encode())],
    )
    add_shifts([build_shift(MARKUP, 1, None, MARKUP)])
    recompute_all_stale_trips()
    Episode.objects.update(note=f"</textarea>{MARKUP}")
    episode = Episode.objects.get()
    arguments = {
        "episode_id": episode.id,
        "driver_id": episode.driver_id,
        "vehicle_id": episode.vehicle_id,
        "trip_id": episode.trip_id,
        "table_name": "episodes",
        "shift_id": Shift.objects.get().id,
        "user_id": User.objects.create(username=MARKUP).id,
    }
    return reverse_all_urls(arguments.__getitem__)


def test_released_paths_still_exist():
    assert set(reverse_all_urls(lambda _: 1).values()) >= RELEASED_PATHS


def test_every_url_except_login_redirects_anonymous_client(urls, create_client):
    for name, url in urls.items():
        for response in (create_client().get(url), create_client().post(url)):
            if name not in PUBLIC_URL_NAMES:
                assert (response.status_code, response.url[:7]) == (302, "/login/"), name
    assert create_client().get("/login/", HTTP_HOST="elsewhere.example").status_code == 400


@pytest.mark.parametrize(
    ("role", "forbidden_names"),
    [
        ("viewer", DRIVER_URL_NAMES | REVIEWER_URL_NAMES | ADMIN_URL_NAMES),
        ("reviewer", DRIVER_URL_NAMES | ADMIN_URL_NAMES),
        ("admin", DRIVER_URL_NAMES),
    ],
)
def test_role_is_forbidden_exactly_the_expected_urls(urls, create_client, role, forbidden_names):
    status_codes = {name: create_client(role).post(url).status_code for name, url in urls.items()}
    assert {name for name, code in status_codes.items() if code == 403} == forbidden_names
    assert max(status_codes.values()) < 500


def test_driver_is_forbidden_all_other_urls(urls, create_client):
    user = User.objects.create(username="ann", role=Role.DRIVER, driver=Driver.objects.get())
    allowed_names = DRIVER_URL_NAMES | PUBLIC_URL_NAMES | ALL_ROLES_URL_NAMES
    for name, url in urls.items():
        (client := create_client()).force_login(user)
        for response in (client.get(url), client.post(url)):
            if name == "board":
                assert response.url == urls["own_episodes"]
            else:
                assert (response.status_code != 403) == (name in allowed_names), name
                assert response.status_code < 500
        if name in ("own_episodes", "own_episode"):
            assert escape(MARKUP) in (text := client.get(url).text)
            assert "<script>" not in text


def test_every_page_escapes_text_and_has_security_headers(urls, create_client):
    query = {"q": "<script>", "days": '"><script>', "page": "x", "state": "x", "driver": "x"}
    pages_with_markup = set()
    for role in ("viewer", "admin"):
        for name, url in urls.items():
            response = create_client(role).get(url, query)
            assert response.status_code < 500
            if name in ("report_style", "export_driver", "export_table"):
                continue
            assert b"<script>" not in response.content, name
            assert response["Content-Security-Policy"] == (
                "default-src 'self'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'"
            )
            assert response["Cache-Control"] == "no-store"
            if b"<html" in response.content:
                assert b"Times are in " in response.content, name
            if b"&lt;script&gt;alert(1)&lt;/script&gt;{{7*7}}" in response.content:
                pages_with_markup.add(name)
    assert pages_with_markup == {
        *("board", "board_table", "review_queue", "episode", "drivers", "driver", "roster"),
        *("roster_history", "vehicles", "vehicle", "trip", "changes", "admin"),
    }


def test_post_without_csrf_token_is_rejected(urls, create_client):
    client = create_client("admin", enforce_csrf_checks=True)
    assert client.post(urls["save_review"], {"reason": "eyes_open"}).status_code == 403
    assert Episode.objects.get().verdict == ""
