"""An alarm's page in Chromium, with and without network latency."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.core.wsgi import get_wsgi_application
from django.db import connections
from playwright.sync_api import expect
from waitress import create_server

from drowsyd_depot.demo.scenario import encode_demo_clip
from drowsyd_depot.models import Episode, Role, User
from drowsyd_depot.reviews.verdicts import save_review
from support.depots import TIMEOUT_S, build_alarm, build_clip_parts, build_escalation

PASSWORD = "test-password"


class ReviewSession:
    """A logged-in reviewer's page, served by the in-process depot with `latency_s` of delay."""

    def __init__(self, page):
        self.page, self.latency_s, self.is_unavailable = page, 0.15, False
        self._application = get_wsgi_application()
        self.server = create_server(self._handle_request, host="127.0.0.1", port=0)
        self.url = f"http://127.0.0.1:{self.server.effective_port}"

    def _handle_request(self, environ, start_response):
        time.sleep(self.latency_s)
        if self.is_unavailable:
            start_response("502 Bad Gateway", [])
            return []
        try:
            return self._application(environ, start_response)
        finally:
            connections.close_all()

    def run_in_thread(self, function, *arguments):
        """Django refuses database access in the thread that has Playwright's event loop."""
        with ThreadPoolExecutor(1) as executor:
            future = executor.submit(function, *arguments)
            executor.submit(connections.close_all)
        return future.result()

    def list_reviews(self):
        episodes = Episode.objects.order_by("-time").values_list("reason", "note", "coached")
        return self.run_in_thread(list, episodes)

    def log_in(self):
        self.page.fill("[name=username]", "desk")
        self.page.fill("[name=password]", PASSWORD)
        self.page.keyboard.press("Enter")
        self.page.wait_for_url(lambda url: "login" not in url)

    def wait_for_state(self, state):
        expect(self.page.locator(f"[data-state={state}]")).to_be_visible()


@pytest.fixture
def alarms(ingest):
    """The records, the newest first, each with its Episode."""
    ingest(*(records := [build_alarm(age_s) for age_s in (100, 200, 300)]))
    user = User(username="desk", role=Role.REVIEWER)
    user.set_password(PASSWORD)
    user.save()
    return list(zip(records, Episode.objects.order_by("-time"), strict=True))


@pytest.fixture
def session(alarms, page):
    session, script_errors = ReviewSession(page), []
    page.on("pageerror", lambda error: script_errors.append(error))
    page.set_default_timeout(1000 * TIMEOUT_S)
    expect.set_options(timeout=1000 * TIMEOUT_S)
    threading.Thread(target=session.server.run, daemon=True).start()
    page.goto(f"{session.url}/review/{alarms[0][1].id}/?show=all")
    session.log_in()
    yield session
    page.close()
    session.server.task_dispatcher.shutdown()
    session.server.trigger.pull_trigger(session.server.close)
    assert script_errors == []


@pytest.mark.slow(duration_s=8)
def test_fast_keys_lose_nothing_and_page_updates_itself(session, alarms, ingest, tmp_path):
    page = session.page
    for session.latency_s, (_, next_episode) in zip((0.15, 0), alarms[1:], strict=True):
        page.evaluate("window.isSamePage = true")
        page.keyboard.type("1tTook 2 naps")
        for key in ("Escape", "c", "s"):
            page.keyboard.press(key)
        expect(page.locator("#verdict")).to_contain_text("Coached")
        assert page.evaluate("window.isSamePage")
        page.keyboard.type("3n")
        page.wait_for_url(f"**/review/{next_episode.id}/?show=all")
    assert session.list_reviews() == [("eyes_open", "Took 2 naps", True)] * 2 + [("", "", False)]

    page.keyboard.type("tUnfinished")
    alarm, video = alarms[-1][0], encode_demo_clip(tmp_path / "clip.mp4")
    session.run_in_thread(ingest, build_escalation(alarm), *build_clip_parts(alarm, video))
    expect(page.locator("h1")).to_have_text("Sleep in truck")
    page.wait_for_function("() => document.querySelector('video').currentTime > 0.2")
    page.keyboard.type(" note")
    expect(page.locator("#note")).to_have_value("Unfinished note")

    # This is what a browser without VP9 does.
    page.evaluate("() => { document.querySelector('source').remove(); }")
    page.evaluate("document.querySelector('video').load()")
    page.wait_for_function("() => document.querySelector('video').currentTime > 0.2")
    assert page.evaluate("document.querySelector('video').currentSrc").endswith("codec=h264")


@pytest.mark.slow(duration_s=8)
def test_conflict_outage_and_expired_login_lose_nothing(session, alarms):
    page, episode = session.page, alarms[0][1]
    session.run_in_thread(save_review, episode, "other", {"reason": "eyes_shut", "note": "Tired"})
    page.keyboard.type("3n")
    session.wait_for_state("conflict")
    expect(page.locator("#history")).to_contain_text("Tired")
    assert session.list_reviews()[0] == ("eyes_shut", "Tired", False)
    page.get_by_role("button", name="Save mine instead").click()
    session.wait_for_state("saved")
    assert session.list_reviews()[0] == ("eyes_open", "Tired", False)

    session.run_in_thread(save_review, episode, "other", {"reason": "head_dropped"})
    page.keyboard.type("4c")
    session.wait_for_state("conflict")
    page.get_by_role("button", name="Keep theirs").click()
    session.wait_for_state("saved")
    assert session.list_reviews()[0] == ("head_dropped", "Tired", True)

    session.is_unavailable = True
    page.keyboard.press("5")
    session.wait_for_state("failed")
    session.is_unavailable = False
    session.wait_for_state("saved")
    assert session.list_reviews()[0] == ("yawning", "Tired", True)

    page.context.clear_cookies(name="sessionid")
    page.keyboard.press("6")
    session.wait_for_state("expired")
    page.get_by_role("link", name="Log in").click()
    session.log_in()
    session.wait_for_state("saved")
    assert session.list_reviews()[0] == ("poor_view", "Tired", True)
