"""The aiming page in a real browser with a phone's viewport, connected to a real daemon."""

import json
import signal
import socket
import stat
import threading
import time
from contextlib import contextmanager, nullcontext, suppress
from functools import partial
from http.client import HTTPConnection
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path
from urllib.parse import urlsplit

import cv2
import numpy as np
import pytest
from playwright.sync_api import TimeoutError as PlaywrightTimeout
from playwright.sync_api import expect
from pytest import approx

from drowsyd.config.loader import load_config
from drowsyd.service.control import send_request
from support import alsa
from support.alsa import needs_aplay
from support.footage import get_asleep_image, get_awake_image, write_video
from support.outputs import read_stored_events
from support.polling import wait_until
from support.processes import (
    start_aim_server,
    start_command,
    start_daemon,
    write_config,
    write_video_config,
)

pytestmark = [needs_aplay, pytest.mark.slow]
expect.set_options(timeout=30_000)
PHONE_VIEWPORT = {"width": 390, "height": 750}


@pytest.fixture
def phone(page):
    errors = []
    page.set_viewport_size(PHONE_VIEWPORT)
    page.on("pageerror", lambda error: errors.append(str(error)))
    yield page
    assert errors == []


def create_two_person_image():
    """The left face is the larger one, so the tracker selects it as the driver."""
    smaller_image = cv2.resize(get_awake_image()[:, ::-1], None, fx=0.85, fy=0.85)
    return np.hstack(
        [get_awake_image(), np.pad(smaller_image, ((18, 18), (24, 24), (0, 0)), "edge")]
    )


def select_check(page, check):
    page.locator(f"[data-check={check}]").click()


def locate_verdict(page, check):
    return page.locator(f"[data-check={check}] span")


def get_centre(page, selector):
    """Find and measure the element atomically, because the boxes are replaced for each image."""
    script = """selector => {
        const box = document.querySelector(selector)?.getBoundingClientRect();
        return box?.width && box.toJSON();
    }"""
    box = page.wait_for_function(script, arg=selector).json_value()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def tap_until_accepted(page, x, y):
    """Retry, because the page rejects a tap on a stale image, which occurs under CPU load."""
    for _ in range(10):
        with suppress(PlaywrightTimeout):
            with page.expect_request(lambda request: request.method == "POST", timeout=3000):
                page.mouse.click(x, y)
            return
    pytest.fail("no POST request after 10 taps")


@contextmanager
def suspend_process(process):
    process.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        process.send_signal(signal.SIGCONT)


@contextmanager
def run_fake_gpsd(speed_m_s):
    """Serve reports of `speed_m_s` at a fixed location, and yield the [gps] configuration."""

    def serve_reports():
        with suppress(OSError), server.accept()[0] as client:
            while True:
                report = {"class": "TPV", "mode": 3, "lat": 52.0, "lon": 4.0, "speed": speed_m_s}
                client.sendall(json.dumps(report).encode() + b"\n")
                time.sleep(0.2)

    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=serve_reports, daemon=True).start()
        yield f"[gps]\nhost = '127.0.0.1'\nport = {server.getsockname()[1]}\n"


def list_open_files(process):
    names = set()
    for descriptor in Path(f"/proc/{process.pid}/fd").iterdir():
        with suppress(FileNotFoundError):
            names.add(descriptor.readlink().name)
    return names


def test_stalled_service_or_connection_marks_image_stale_and_hides_verdicts(
    phone, recorded_audio, tmp_path
):
    path = write_video_config(tmp_path, get_awake_image(), 120)
    with (
        start_daemon(path) as service,
        start_command("aim", "--config", path, "--port", "0") as server,
    ):
        phone.clock.install()
        phone.goto(json.loads(server.stdout.readline())["url"])
        for process in (service, server):
            expect(phone.locator("#state")).to_contain_text("Watching")
            expect(phone.locator("#stale")).to_be_hidden()
            with suspend_process(process):
                phone.clock.fast_forward(1200)
                assert phone.locator("#stale").is_visible()
                expect(phone.locator("#state")).to_have_text("State unknown")
                expect(locate_verdict(phone, "picture")).to_have_text("Unknown")
                expect(phone.locator("li")).to_have_count(0)
                expect(phone.locator(".driver")).to_be_hidden()
    expect(phone.locator("#problem")).to_contain_text("Check the SSH connection")


def test_delayed_responses_overlap_requests_keep_scroll_position_and_report_rejected_tap(
    phone, recorded_audio, tmp_path
):
    delayed_routes = []
    with start_aim_server(write_video_config(tmp_path, get_awake_image())) as url:
        phone.goto(url)
        select_check(phone, "seat")
        expect(phone.locator("#signals label").first).to_be_visible()
        phone.evaluate("scrollTo(0, 100)")
        phone.route("**/view", lambda route: delayed_routes.append(route))
        wait_until(lambda: phone.wait_for_timeout(50) or len(delayed_routes) == 4)
        expect(phone.locator("#state")).to_have_text("State unknown")
        assert phone.evaluate("scrollY") == 100
        phone.mouse.click(*get_centre(phone, "#frame"))
        expect(phone.locator("#error")).to_contain_text("not live, so the seat was not saved")
        phone.unroute_all(behavior="ignoreErrors")
        expect(phone.locator("#state")).to_contain_text("Watching")
    assert not (tmp_path / "conf.d").exists()


def test_end_of_video_file_is_shown_as_stale(phone, recorded_audio, tmp_path):
    with start_aim_server(write_video_config(tmp_path, get_awake_image(), 3)) as url:
        phone.goto(url)
        expect(phone.locator("#problem")).to_have_text("The video file in camera.source has ended")
        expect(phone.locator("#stale")).to_be_visible()
        expect(locate_verdict(phone, "picture")).to_have_text("Unknown")


def test_camera_is_released_while_service_runs_and_reopened_afterwards(
    phone, recorded_audio, tmp_path
):
    path = write_video_config(tmp_path, get_awake_image(), 120)
    with start_command("aim", "--config", path, "--port", "0") as server:
        url = json.loads(server.stdout.readline())["url"]
        wait_until(lambda: "cab.mp4" in list_open_files(server))
        with start_daemon(path):
            wait_until(lambda: "cab.mp4" not in list_open_files(server))  # without an open page
            phone.goto(url)
            expect(phone.locator("#service")).to_have_text("Service running")
            expect(phone.locator("#state")).to_contain_text("Watching")
        expect(phone.locator("#service")).to_have_text("Service not running")
        expect(phone.locator("#notices")).to_contain_text("this page has opened the camera itself")
        expect(phone.locator("#state")).to_contain_text("Watching")


@pytest.mark.parametrize("with_service", [True, False])
def test_tapping_face_saves_and_applies_seat(phone, recorded_audio, tmp_path, with_service):
    path = write_video_config(
        tmp_path, create_two_person_image(), 120, "[driver]\nregion_fraction = [0, 0, 0.5, 1]"
    )
    with start_daemon(path) if with_service else nullcontext(), start_aim_server(path) as url:
        phone.goto(url)
        select_check(phone, "seat")
        expect(phone.locator("#results")).to_contain_text("and 2 faces are in view")
        assert get_centre(phone, ".driver rect")[0] < PHONE_VIEWPORT["width"] / 2
        assert get_centre(phone, ".region rect")[0] == approx(12 + 366 / 4, abs=3)

        tap_until_accepted(phone, PHONE_VIEWPORT["width"] / 2, get_centre(phone, ".driver rect")[1])
        expect(phone.locator("#error")).to_contain_text("There is no face there")
        assert not (tmp_path / "conf.d").exists()

        tap_until_accepted(phone, *get_centre(phone, ".other rect"))
        expect(phone.locator("#results")).to_contain_text("the other face is ignored")
        assert get_centre(phone, ".driver rect")[0] > PHONE_VIEWPORT["width"] / 2
        seat_settings = load_config(path).driver
        assert seat_settings.region_fraction == approx((0.5, 0, 1, 1), abs=0.06)
        assert seat_settings.seat_fraction == approx((0.75, 0.45, 0.15), abs=0.06)
        assert stat.S_IMODE((tmp_path / "conf.d/90-seat.toml").stat().st_mode) == 0o644

        phone.get_by_role("button", name="Forget").click()
        expect(phone.locator("#results")).to_contain_text("No seat has been chosen")
        assert load_config(path).driver.region_fraction == (0, 0, 0.5, 1)


def test_face_outside_region_is_drawn_and_reported(phone, recorded_audio, tmp_path):
    path = write_video_config(
        tmp_path, get_awake_image(), extra_toml="[driver]\nregion_fraction = [0.6, 0, 1, 1]"
    )
    with start_aim_server(path) as url:
        phone.goto(url)
        expect(phone.locator("#results")).to_contain_text("A face is in view, but it is not")
        expect(phone.locator(".other")).to_have_count(1)
        select_check(phone, "seat")
        expect(phone.locator("#results")).to_contain_text("outside the driver's region")


def test_eye_check_sounds_while_parked_in_silent_trial_and_is_not_stored(
    phone, recorded_audio, tmp_path
):
    images = ([get_awake_image()] * 45 + [get_asleep_image()] * 45) * 20
    clip = write_video(tmp_path / "cab.mp4", images, 15)
    with run_fake_gpsd(0) as gps_config:
        path = write_config(tmp_path, clip, f"{gps_config}[audio]\nsilent_trial = true")
        config = load_config(path)
        with start_daemon(path), start_aim_server(path) as url:
            phone.goto(url)
            select_check(phone, "eyes")
            expect(phone.locator("#notices")).to_contain_text("A silent trial is on")
            wait_until(lambda: send_request(config, "status")["events"].get("microsleep"))
            assert send_request(config, "status")["speed_kmh"] == 0
            assert not recorded_audio().any()
            phone.get_by_role("button", name="Start the test").click()
            expect(locate_verdict(phone, "eyes")).to_contain_text("Passed")
            assert alsa.measure_pitch_hz(recorded_audio()) == approx(1100, abs=10)
    assert {row.silent for row in read_stored_events(tmp_path) if row.event == "microsleep"} == {
        True
    }


def test_eye_check_is_rejected_while_vehicle_moves(phone, recorded_audio, tmp_path):
    with run_fake_gpsd(20) as gps_config:
        path = write_video_config(tmp_path, get_awake_image(), extra_toml=gps_config)
        with start_daemon(path), start_aim_server(path) as url:
            wait_until(lambda: send_request(load_config(path), "status")["speed_kmh"])
            phone.goto(url)
            select_check(phone, "eyes")
            phone.get_by_role("button", name="Start the test").click()
            expect(phone.locator("#error")).to_contain_text("park it for this test")


def test_sound_check_requires_confirmation_and_resets_on_speaker_fault(
    phone, recorded_audio, tmp_path
):
    path = write_video_config(tmp_path, get_awake_image(), 120)
    with start_daemon(path) as service, start_aim_server(path) as url:
        phone.goto(url)
        select_check(phone, "sound")
        expect(phone.locator("#results")).to_contain_text("has not been tested")
        expect(phone.locator("#audible")).to_be_disabled()
        button_positions = [get_centre(phone, "#play")]
        assert not recorded_audio().any()
        phone.get_by_role("button", name="Play test sound").click()
        wait_until(lambda: np.count_nonzero(recorded_audio()) > 30_000)
        assert alsa.measure_pitch_hz(recorded_audio()) == approx(1100, abs=10)
        phone.locator("#inaudible").click()
        expect(phone.locator("#results")).to_contain_text("alsamixer")
        button_positions.append(get_centre(phone, "#play"))
        phone.locator("#audible").click()
        expect(locate_verdict(phone, "sound")).to_contain_text("Passed")

        path.write_text(path.read_text() + "[audio]\ndevice = 'gone'")
        service.send_signal(signal.SIGHUP)
        expect(phone.locator("#results")).to_contain_text("No speaker is found")
        expect(phone.locator("#results")).to_contain_text("aplay -L")
        expect(phone.locator("#audible")).to_be_disabled()
        button_positions.append(get_centre(phone, "#play"))
        with suspend_process(service):
            expect(phone.locator("#stale")).to_be_visible()
            button_positions.append(get_centre(phone, "#play"))
        assert button_positions == button_positions[:1] * 4
        assert phone.evaluate("document.documentElement.scrollWidth") == PHONE_VIEWPORT["width"]


def test_unknown_signals_and_events_are_rendered_with_range_and_escaped(
    phone, recorded_audio, tmp_path
):
    def extend_response(route):
        state = route.fetch().json()
        if state.get("picture"):
            state["picture"]["signals"]["gaze_yaw_deg"] = -30.2
            state["signal_ranges"]["gaze_yaw_deg"] = [-90, 90]
            state["ongoing"] = [{"name": "distracted", "details": {"direction": "<b>left</b>"}}]
        route.fulfill(json=state)

    with start_aim_server(write_video_config(tmp_path, get_awake_image())) as url:
        phone.route("**/view", extend_response)
        phone.goto(url)
        expect(phone.locator("#state")).to_contain_text("distracted (<b>left</b>)")
        row = phone.locator("#signals label", has_text="Gaze yaw")
        expect(row).to_contain_text("-30°")
        expect(row.locator("meter")).to_have_attribute("min", "-90")
        phone.unroute_all(behavior="ignoreErrors")


def test_cross_origin_requests_fail_even_with_key(page, recorded_audio, tmp_path):
    script = """async ([base_url, key]) => {
        const headers = {"X-Key": key};
        const requests = [
            fetch(base_url + "view", {headers}),
            fetch(base_url + "sound", {method: "POST", headers}),
            fetch(base_url + "sound", {method: "POST", headers, mode: "no-cors"}),
        ];
        return (await Promise.allSettled(requests)).map((result) => result.value?.ok ?? false);
    }"""
    with (
        start_aim_server(write_video_config(tmp_path, get_awake_image())) as url,
        HTTPServer(
            ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)
        ) as other_server,
    ):
        threading.Thread(target=other_server.serve_forever, daemon=True).start()
        page.goto(f"http://localhost:{other_server.server_port}/")
        assert page.evaluate(script, url.split("#")) == [False] * 3
        page.wait_for_timeout(500)
        assert not recorded_audio().any()
        other_server.shutdown()


def test_server_binds_loopback_and_validates_host_key_and_query(recorded_audio, tmp_path):
    with start_aim_server(write_video_config(tmp_path, get_awake_image(), 20)) as url:
        url_parts = urlsplit(url)

        def get_status_code(method, path, **headers):
            connection = HTTPConnection("127.0.0.1", url_parts.port)
            connection.request(method, path, headers={"X-Key": url_parts.fragment} | headers)
            return connection.getresponse().status

        assert (
            f"0100007F:{url_parts.port:04X} 00000000:0000 0A" in Path("/proc/net/tcp").read_text()
        )
        assert get_status_code("GET", "/view") == 200
        assert get_status_code("GET", "/view", Host="rebound.example") == 403
        assert get_status_code("GET", "/view", **{"X-Key": "wrong"}) == 403
        assert get_status_code("POST", "/seat?x=0.5&y=0.4", **{"X-Key": "wrong"}) == 403
        assert get_status_code("GET", "/sound") == get_status_code("GET", "/../aim.py") == 404
        for query in ("", "x=nan&y=0.5", "x=2&y=0.5", "x=left&y=0.5"):
            assert get_status_code("POST", f"/seat?{query}") == 400
        assert not (tmp_path / "conf.d").exists()
