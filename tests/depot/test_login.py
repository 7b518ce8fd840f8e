"""Expired logins, outdated CSRF tokens, and logging in at `web.url`."""

import re

import pytest
import urllib3
from django.contrib.sessions.models import Session
from django.core.files.uploadedfile import SimpleUploadedFile
from playwright.sync_api import expect

from drowsyd_depot.accounts.users import create_or_reset_user, reset_password
from drowsyd_depot.models import Episode, Role, User
from drowsyd_depot.reviews.verdicts import save_review
from drowsyd_depot.settings import build_origin
from support.depots import TIMEOUT_S, DepotProcess, build_alarm, log_in, run_mosquitto
from support.urls import serve_in_process_depot


def extract_hidden_fields(html):
    return dict(re.findall(r'type="hidden" name="(\w+)" value="([^"]*)"', html))


@pytest.fixture
def credentials(depot_config):
    return {"username": "desk", "password": create_or_reset_user("desk", Role.REVIEWER)}


@pytest.fixture
def client(create_client):
    return create_client(enforce_csrf_checks=True)


def submit_login(client, url, credentials):
    return client.post(url, extract_hidden_fields(client.get(url).text) | credentials, follow=True)


def test_verdict_sent_after_expiry_is_saved_after_login(ingest, client, credentials):
    ingest(build_alarm(60))
    path = f"/review/{Episode.objects.get().id}/"
    submit_login(client, "/login/", credentials)
    fields = extract_hidden_fields(client.get(path).text) | {"reason": "yawning", "note": "Seen"}
    Session.objects.all().delete()
    assert client.get(path, headers={"X-Requested-With": "fetch"}).status_code == 401

    response = submit_login(client, client.post(f"{path}save", fields).url, credentials)
    assert f'action="{path}save"' in response.text
    assert client.session.get_expiry_age() > 86400
    client.post(f"{path}save", extract_hidden_fields(response.text))
    assert Episode.objects.values_list("reason", "note").get() == ("yawning", "Seen")
    assert client.get("/login/resume").url == "/"


@pytest.mark.parametrize(
    "fields",
    [
        {"old_password": "sensitive"},
        {"note": "sensitive" * 5000},
        {"first": "sensitive", "file": SimpleUploadedFile("roster.csv", b"driver")},
    ],
)
def test_password_file_or_large_form_is_not_kept(create_client, credentials, fields):
    login_url = (client := create_client()).post("/roster/", fields).url
    assert "sensitive" not in str(Session.objects.get().get_decoded())
    assert "send it again" in submit_login(client, login_url, credentials).text


def test_second_login_tab_continues_to_its_page(client, credentials):
    outdated_fields = extract_hidden_fields(client.get("/login/?next=/review/").text) | credentials
    submit_login(client, "/login/", credentials)
    assert client.post("/login/", outdated_fields).url == "/review/"
    assert client.post("/login/", outdated_fields | {"next": "//other.example"}).url == "/"
    response = client.post("/profile/", outdated_fields)
    assert (response.status_code, "Nothing was saved" in response.text) == (403, True)


@pytest.mark.parametrize(
    ("url", "expected_origin"),
    [
        ("http://depot.example:80/", "http://depot.example"),
        ("http://depot.example:443", "http://depot.example:443"),
        ("https://[::1]:8443/a", "https://[::1]:8443"),
    ],
)
def test_origin_is_written_as_browsers_write_it(url, expected_origin):
    assert build_origin(url) == expected_origin


@pytest.mark.slow(duration_s=5)
def test_login_and_links_work_with_port_443_and_path_in_url(tmp_path):
    """The requests go to the local server, with the headers that a proxy would forward."""
    url_toml = "web.url = 'https://Depot.example:443/fleet/'"
    depot = DepotProcess(tmp_path / "depot", extra_toml=url_toml)
    password, cookies = depot.run_command("user", "desk", "--role=admin"), {}

    def send_request(method, path, **options):
        cookie = "; ".join(cookies.values())
        headers = {"host": "depot.example", "origin": "https://depot.example", "cookie": cookie}
        url = depot.url + path.removeprefix("/")
        response = urllib3.request(
            method, url, headers=headers, redirect=False, timeout=TIMEOUT_S, **options
        )
        for header in response.headers.getlist("set-cookie"):
            cookies[header.partition("=")[0]] = header.partition(";")[0]
        return response

    with run_mosquitto(tmp_path) as port, depot.start_server(port):
        assert send_request("GET", "/fleet/").headers["location"] == "/fleet/login/?next=/fleet/"
        fields = extract_hidden_fields(send_request("GET", "/fleet/login/").data.decode())
        fields |= {"username": "desk", "password": password}
        assert send_request("POST", "/fleet/login/", fields=fields).headers["location"] == "/fleet/"
        html = send_request("GET", "/fleet/").data.decode()
        paths = set(re.findall(r'(?:href|src|data-source)="(/[^"]*)"', html))
        assert paths > {"/fleet/static/board.js", "/fleet/style.css", "/fleet/board"}
        for path in paths:
            assert path.startswith("/fleet/")
            for forwarded_path in (path, path.removeprefix("/fleet")):  # proxies do either
                assert send_request("GET", forwarded_path).status == 200, forwarded_path


@pytest.fixture
def driver_login(two_driver_trip):
    """Yields the URL of a driver's reviewed alarm, and that driver's password."""
    episode = save_review(Episode.objects.latest("time"), "desk", {"reason": "eyes_shut"})
    password = reset_password(User(username="late", role=Role.DRIVER, driver=episode.driver))
    with serve_in_process_depot() as url:
        yield f"{url}my/{episode.id}/", password


@pytest.mark.slow(duration_s=4)
def test_driver_disputes_in_browser_after_new_login_and_after_expiry(driver_login, page):
    url, password = driver_login
    tab, other_tab = (context := page.context.browser.new_context()).new_page(), context.new_page()
    log_in(tab, url, "late", password)
    tab.fill("#text", "The sun was low.")
    context.clear_cookies(name="sessionid")
    log_in(other_tab, url, "late", password)  # which replaces the CSRF token of `tab`
    context.clear_cookies(name="sessionid")
    tab.get_by_role("button", name="Dispute the verdict").click()
    tab.fill("[name=username]", "late")
    tab.fill("[name=password]", password)
    tab.keyboard.press("Enter")
    tab.get_by_role("button", name="Send it now").click()
    expect(tab.locator("#verdict")).to_contain_text("Disputed")
    expect(tab.locator("main")).to_contain_text("The sun was low.")
