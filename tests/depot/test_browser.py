"""End-to-end tests in Chromium, with a real device process and with the demo."""

import re
import subprocess
import sys
import time
import tomllib
import zipfile
from functools import partial

import pytest
from playwright.sync_api import expect

from drowsyd_depot.demo.simulation import serialize_message
from support.depots import (
    ENVIRONMENT,
    TIMEOUT_S,
    DepotProcess,
    build_alarm,
    connect_publisher,
    run_mosquitto,
)
from support.footage import get_asleep_image, get_awake_image, write_video
from support.polling import wait_until
from support.processes import start_command, write_config
from support.servers import find_free_port, require_program


def log_in(page, url, username, password):
    page.set_default_timeout(1000 * TIMEOUT_S)
    expect.set_options(timeout=1000 * TIMEOUT_S)
    page.goto(url)
    page.fill("[name=username]", username)
    page.fill("[name=password]", password)
    page.keyboard.press("Enter")
    page.wait_for_url(url)


@pytest.mark.slow(duration_s=30)
def test_device_alarm_is_reviewed_and_verdict_survives_restart(
    tmp_path, page, recorded_audio, webhook
):
    require_program("aplay")
    port = find_free_port()
    broker_url = f"mqtt://127.0.0.1:{port}"
    depot = DepotProcess(tmp_path / "depot", extra_toml=f"broker.url = '{broker_url}'")
    password = depot.run_command("user", "desk", "--role", "reviewer")
    enrolment_toml = depot.run_command("enrol", "Lörry 7/b", "--url", broker_url)
    # The video continues long after the closure, so that a loaded machine can finish the clip.
    images = [get_awake_image()] * 40 + [get_asleep_image()] * 25 + [get_awake_image()] * 1500
    config_path = write_config(tmp_path, write_video(tmp_path / "cab.mp4", images, 10))
    config_path.write_text(
        f"{enrolment_toml}\nclips.enabled = true\nmqtt.send_clips = true\n{config_path.read_text()}"
    )
    broker_config = (depot.directory / "mosquitto/mosquitto.conf").read_text()
    requested_urls, script_errors = [], []
    page.on("request", lambda request: requested_urls.append(request.url))
    page.on("pageerror", lambda error: script_errors.append(error))

    with run_mosquitto(tmp_path, broker_config, port), depot:
        depot.start_server(port, "--webhook", webhook.url)
        log_in(page, depot.url, "desk", password)
        with start_command("run", "--config", config_path):
            link = page.locator("#board a", has_text="microsleep")
            link.wait_for()
            display_time = time.time()
            for table, condition in (("clippart", "part = parts - 1"), ("trace", "TRUE")):
                wait_until(partial(depot.count_rows, table, condition), TIMEOUT_S)
            wait_until(lambda: webhook.posts, TIMEOUT_S)

        [payload] = webhook.get_payloads()
        assert (payload["vehicle"], payload["event"]) == ("Lörry 7/b", "microsleep")
        [(alarm_time,)] = depot.run_query("SELECT time FROM drowsyd_depot_episode")
        webhook_delay_s = webhook.posts[0].arrival_time - alarm_time
        print(f"webhook after {webhook_delay_s:.2f} s, board {display_time - alarm_time:.2f} s")

        link.click()
        page.wait_for_function("() => document.querySelector('video')?.currentTime > 0.5")
        expect(page.locator("#trace")).to_contain_text("Eyes shut")
        expect(page.locator("#playhead")).to_have_attribute("transform", re.compile(r"\(\d+"))
        page.keyboard.press("1")
        expect(page.locator("#verdict")).to_contain_text("Real: eyes shut")
        page.wait_for_load_state()
        page.keyboard.type("tTook 2 naps")
        for key in ("Escape", "c", "s"):
            page.keyboard.press(key)
        expect(page.locator("#verdict")).to_contain_text("Coached")
        episode_url = page.url

        page.goto(depot.url)
        assert depot.stop_server() == 0
        expect(page.locator("#stale")).to_contain_text("The depot does not answer")
        depot.start_server(port, "--webhook", webhook.url)
        expect(page.locator("#stale")).to_be_hidden()
        page.goto(episode_url)
        expect(page.locator("#verdict")).to_contain_text("Real: eyes shut")
        expect(page.locator("#note")).to_have_value("Took 2 naps")
        assert len(webhook.posts) == 1

        # A device's login is authorized only for its own vehicle's topics.
        credentials = tomllib.loads(enrolment_toml)["mqtt"]
        with connect_publisher(port, credentials["username"], credentials["password"]) as publish:
            assert publish(serialize_message(build_alarm(vehicle="other"))) == ["Not authorized"]
    assert [url for url in requested_urls if not url.startswith((depot.url, "data:"))] == []
    assert script_errors == []

    depot.run_command("labels", tmp_path / "labels.zip")
    zipfile.ZipFile(tmp_path / "labels.zip").extractall(tmp_path / "labels")
    with start_command("eval", tmp_path / "labels/labels.csv") as process:
        assert '"closures": {"caught": 1, "total": 1}' in process.stdout.read()


@pytest.mark.slow(duration_s=15)
def test_every_demo_page_fits_a_phone_screen(page):
    require_program("mosquitto")
    command = [sys.executable, "-m", "drowsyd_depot", "demo", "--port", "0"]
    with subprocess.Popen(command, env=ENVIRONMENT, stdout=subprocess.PIPE, text=True) as demo:
        try:
            line = next(line for line in demo.stdout if line.startswith("Open"))
            url, password = re.fullmatch(r"Open (\S+) .* (\S+)\n", line).groups()
            page.set_viewport_size({"width": 390, "height": 800})
            log_in(page, url, "demo", password)
            expect(page.locator("#board")).to_contain_text("Gone while driving")
            for path in (
                *("", "review/", "review/1/", "drivers/", "drivers/3/", "roster/"),
                *("vehicles/", "vehicles/5/", "trips/1/", "changes/", "admin/"),
            ):
                assert page.goto(url + path).status == 200
                assert page.evaluate("document.documentElement.scrollWidth") == 390, path
        finally:
            demo.terminate()
    assert demo.returncode == 0
