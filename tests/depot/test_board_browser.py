"""The board in Chromium, with a real depot process and a real broker."""

from contextlib import ExitStack

import pytest
from playwright.sync_api import expect

from drowsyd_depot.demo.simulation import serialize_message
from support.depots import (
    TIMEOUT_S,
    DepotProcess,
    build_alarm,
    build_escalation,
    build_health,
    connect_publisher,
    log_in,
    run_mosquitto,
)
from support.polling import wait_until


@pytest.mark.slow(duration_s=12)
def test_dispatcher_follows_an_alarm_through_lost_contact_and_a_broker_outage(
    tmp_path, page, webhook
):
    toml = "notices.remind_after_s = 1\nnotices.max_reminders = 1\nweb.url = 'http://localhost/a/b'"
    depot = DepotProcess(tmp_path / "depot", extra_toml=toml)
    password = depot.run_command("user", "desk", "--role", "viewer")
    script_errors = []
    page.on("pageerror", lambda error: script_errors.append(error))
    row, button = page.locator("tr", has_text="truck"), page.get_by_label("Acknowledge truck")

    def wait_for_posts(*expected):
        wait_until(lambda: len(webhook.posts) >= len(expected), TIMEOUT_S)
        assert [(body["type"], body["event"]) for body in webhook.get_payloads()] == list(expected)
        webhook.posts.clear()

    with depot, ExitStack() as broker, ExitStack() as device:
        port = broker.enter_context(run_mosquitto(tmp_path))
        last_will = serialize_message(build_health("van", online=False, clean=False))
        publish = device.enter_context(connect_publisher(port, last_will=last_will))
        depot.start_server(port, "--webhook", webhook.url)
        log_in(page, depot.url + "a/b/", "desk", password)
        latency = {
            "offline": False,
            "latency": 150,
            "downloadThroughput": -1,
            "uploadThroughput": -1,
        }
        page.context.new_cdp_session(page).send("Network.emulateNetworkConditions", latency)

        alarm = build_alarm(ended=False)
        messages = build_health("van"), build_health(state="alarm"), alarm
        publish(*map(serialize_message, messages))
        expect(page).to_have_title("1 in alarm - Now - drowsyd depot")
        wait_for_posts(("alarm", "microsleep"), ("reminder", "microsleep"))
        # The table changes while the button is held down. The press must not time out under load.
        page.evaluate("performance.now = () => 0")
        button.hover()
        page.mouse.down()
        publish(serialize_message(build_health("van", speed_kmh=33)))
        for _ in range(2):
            page.wait_for_event("response", lambda response: "33 km/h" in response.text())
        page.mouse.up()
        expect(row).to_contain_text("Acknowledged by desk")

        publish(serialize_message(build_escalation(alarm)))
        wait_for_posts(("escalation", "sleep"), ("reminder", "sleep"))
        publish(serialize_message(build_health(online=False, clean=False)))
        wait_for_posts(("lost_in_alarm", "sleep"), ("reminder", "sleep"))
        expect(row).to_contain_text("Contact lost in alarm")
        page.route("**/acknowledge", lambda route: route.abort(), times=1)
        button.click()
        expect(page.locator("#unacknowledged")).to_contain_text("did not confirm")
        button.press("Enter")
        expect(row).to_contain_text("Acknowledged by desk")
        expect(page.locator("#unacknowledged")).to_be_hidden()

        broker.close()  # it publishes the van's last will as it stops
        expect(page.locator("tr", has_text="van")).to_contain_text(
            f"the depot has no connection to the broker mqtt://127.0.0.1:{port}"
        )
        expect(page.locator("tr", has_text="van")).to_have_attribute("data-state", "unknown")
        page.context.clear_cookies()
        expect(page.locator("[name=password]")).to_be_visible()
    assert script_errors == []
