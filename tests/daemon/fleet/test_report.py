"""`drowsyd report`, and its statistics."""

import time

import pytest
from playwright.sync_api import expect
from pytest import approx

from drowsyd.protocol.records import CoverageRecord
from drowsyd.report import stores
from drowsyd.report.statistics import Proportion, Rate
from support.footage import parse_json_lines
from support.outputs import NOON, build_event_record, write_store

MARKUP_NAME = "<img src=x onerror=alert(1)> {{ 7 * 7 }}"
DAY_S = 86400
ALARMS = [(10, "microsleep"), (40, "microsleep"), (40, "sleep"), (50, "nod"), (70, "nod")]
DEFAULT_MINUTES = ["standing_s"] * 30 + ["monitored_s"] * 60 + ["blind_s"] * 30


def build_trip(
    vehicle,
    name,
    start,
    clock_from=0,
    events=(*ALARMS, (80, "distracted")),
    minutes=DEFAULT_MINUTES,
    **changes,
):
    """Alarms in the same minute form an episode. The clock is unset before minute `clock_from`."""

    def build_common_fields(minute):
        is_set = minute >= clock_from
        times = {"uptime_s": 60 * minute, "time": start * is_set + 60 * minute, "clock_set": is_set}
        return {"vehicle": vehicle, "trip": name, **times, **changes}

    zeros = dict.fromkeys(DEFAULT_MINUTES, 0)
    return [
        *(
            CoverageRecord(**build_common_fields(minute), **zeros | {category: 60})
            for minute, category in enumerate(minutes)
        ),
        *(
            build_event_record(
                **build_common_fields(minute),
                event=event,
                silent=minutes[minute] == "standing_s",
                episode=None if event in ("distracted", "fault") else f"{name} {minute}",
            )
            for minute, event in events
        ),
    ]


def build_uneventful_trip(vehicle, name, start, **changes):
    return build_trip(
        vehicle, name, start, **{"events": (), "minutes": ["monitored_s"] * 120} | changes
    )


@pytest.fixture
def run_report(drowsyd, tmp_path):
    """A function that reports on all stores in `tmp_path`, and returns the --json lines."""
    return lambda *options: parse_json_lines(
        drowsyd("report", tmp_path, "--json", "--out", tmp_path / "fleet.html", *options)[1]
    )


def test_fleet_report_renders_in_a_browser(drowsyd, page, tmp_path):
    first = build_trip("truck", "a", NOON, clock_from=45)
    write_store(tmp_path / "truck.db", first + build_trip("truck", "b", NOON + DAY_S))
    write_store(tmp_path / "truck-last-week.db", first[:50])
    write_store(tmp_path / "van.db", build_trip(MARKUP_NAME, "c", NOON, clock_from=999, trial=True))
    (tmp_path / "lost.db").write_text("x" * 999)
    status, _, message = drowsyd("report", tmp_path, "--out", tmp_path / "fleet.html")
    assert status == 1
    assert "lost.db" in message
    request_urls = []
    page.on("request", lambda request: request_urls.append(request.url))
    page.goto((tmp_path / "fleet.html").as_uri())
    assert page.locator("#vehicles .name").all_inner_texts() == ["truck", MARKUP_NAME]
    headings = page.locator("#vehicles thead th").all_inner_texts()[1:]
    cells = page.locator("#vehicles tbody tr").first.locator("td").all_inner_texts()
    assert dict(zip(headings, cells, strict=True)) == {
        "Alarms": "6",
        "Alarms an hour": "3.00?\n1.10 to 6.53",
        "Watched, h:mm": "2:00",
        "Blind": "33%",
        "Drowsy": "0",
        "Distracted": "2",
        "Yawns": "0",
        "Faults": "0",
        "Trips": "2",
    }
    expect(page.locator(".missing")).to_contain_text("lost.db")
    expect(page.locator(".banner.trial")).to_contain_text("3 of the alarms came during a silent")
    expect(page.locator("#trips tbody tr").last).to_contain_text("clock not set")
    timeline = page.locator("#trips svg").first
    blind_box, timeline_box = timeline.locator(".blind").bounding_box(), timeline.bounding_box()
    assert round((blind_box["x"] - timeline_box["x"]) / timeline_box["width"], 2) == 0.75
    expect(timeline.locator(".alarm")).to_have_count(3)
    if time.timezone % 3600 == 0:
        bars = page.locator("#hours svg").first.locator("title").all_text_contents()
        assert sorted(bars) == ["2.00: 2 in 1.0 h", "4.00: 4 in 1.0 h"]
    assert len(request_urls) == 1


def test_time_range_lists_every_vehicle_and_totals_match_the_events(drowsyd, run_report, tmp_path):
    write_store(tmp_path / "never.db", build_trip("never set", "a", NOON, clock_from=999))
    write_store(tmp_path / "late.db", build_trip("set late", "b", NOON, clock_from=60))
    # The first trip has no date, but it was written before one that is older than the period.
    write_store(
        tmp_path / "idle.db",
        build_trip("idle", "c", 0, clock_from=999) + build_trip("idle", "d", NOON - 9 * DAY_S),
    )
    write_store(tmp_path / "empty.db", [])
    since = "--since", "2027-02-27"
    lines = {line["vehicle"]: line for line in run_report(*since)}
    actual = {name: (line["alarms"], line["standing_s"]) for name, line in lines.items()}
    assert actual == {
        str(tmp_path / "empty.db"): (0, 0),
        "idle": (0, 0),
        "never set": (3, 1800),
        "set late": (3, 1800),
    }
    assert lines["idle"]["attention"] == ["No records in this period"]
    assert "Clock never set: the date is unknown" in lines["never set"]["attention"]
    listed = parse_json_lines(drowsyd("events", "--json", tmp_path, *since)[1])
    audible = [event for event in listed if not event["silent"]]
    assert len({event["episode"] for event in audible} - {None}) == 6
    assert len(audible) == sum(sum(line["events"].values()) for line in lines.values())
    until = run_report("--until", "2027-02-27", "--vehicle", "set late", "--vehicle", "idle")
    assert [(line["vehicle"], line["alarms"]) for line in until] == [("idle", 6), ("set late", 0)]


def test_page_ranks_vehicles_and_trips_by_urgency(run_report, page, tmp_path, monkeypatch):
    monkeypatch.setattr(stores, "MAX_LISTED_TRIP_COUNT", 4)
    for index in (100, 10, 2, 1):
        write_store(
            tmp_path / f"{index}.db",
            build_uneventful_trip(f"truck-{index}", str(index), NOON + index),
        )
    write_store(
        tmp_path / "blind.db",
        build_uneventful_trip("covered", "x", NOON - DAY_S, minutes=["blind_s"] * 120),
    )
    write_store(tmp_path / "tired.db", build_trip("tired", "y", NOON - 9 * DAY_S))
    write_store(
        tmp_path / "fault.db",
        build_trip("parked", "z", NOON, events=[(0, "fault")], minutes=DEFAULT_MINUTES[:90]),
    )
    run_report()
    page.goto((tmp_path / "fleet.html").as_uri())
    flagged = ["tired", "covered", "parked"]
    assert page.locator("#attention .name").all_inner_texts() == flagged
    quiet = ["truck-1", "truck-2", "truck-10", "truck-100"]
    assert page.locator("#vehicles .name").all_inner_texts() == flagged + quiet
    expect(page.locator("#vehicles tr", has_text="covered")).to_contain_text("unknown")
    trips = [text.split()[0] for text in page.locator("#trips .name").all_inner_texts()]
    assert trips == [*flagged, "truck-100"]
    expect(page.locator("main")).to_contain_text("The worst 4 of 7")


def test_devices_with_the_same_name_are_listed_separately(run_report, tmp_path):
    write_store(tmp_path / "one.db", build_trip("raspberrypi", "a", NOON))
    write_store(tmp_path / "other.db", build_uneventful_trip("raspberrypi", "b", NOON))
    lines = run_report()
    assert sorted(line["alarms"] for line in lines) == [0, 3]
    assert {line["attention"][-1] for line in lines} == {"Another unit has the same name"}
    assert "other.db" in (tmp_path / "fleet.html").read_text()


def test_long_names_fit_on_a_phone_and_in_print_and_dark_mode_applies(run_report, page, tmp_path):
    names = [f"{'Northern_Regional_Refrigerated_' * 3}{end}" for end in ("East", "West")]
    for name in names:
        write_store(tmp_path / f"{name[-4:]}.db", build_trip(name, name, NOON))
    run_report()
    page.goto((tmp_path / "fleet.html").as_uri())
    overflow_script = """width => [...document.querySelectorAll("th, td, .name, svg")].filter(one =>
        one.getBoundingClientRect().right > width
        || one.scrollWidth > one.clientWidth + 1).length"""
    for media, width in (("screen", 390), ("print", 703)):  # A4 within its margins
        page.emulate_media(media=media)
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate(overflow_script, width) == 0
        assert page.locator("#vehicles .name").all_inner_texts() == names
    background_script = "getComputedStyle(document.body).backgroundColor"
    page.emulate_media(color_scheme="dark")
    assert page.evaluate(background_script) == "rgb(255, 255, 255)"
    page.emulate_media(media="screen")
    assert page.evaluate(background_script) == "rgb(20, 22, 26)"


def test_report_salvages_a_store_with_a_corrupt_page(run_report, tmp_path):
    records = [build_event_record(time=NOON + second, uptime_s=second) for second in range(3000)]
    content = (path := write_store(tmp_path / "events.db", records)).read_bytes()
    start = content.index(f"{records[1500].id}truck".encode()) // 4096 * 4096
    path.write_bytes(content[:start] + b"\x55" * 4096 + content[start + 4096 :])
    assert 2960 < run_report()[0]["alarms"] < 3000


def test_report_never_overwrites_a_store_and_may_be_empty(drowsyd, tmp_path):
    path = write_store(tmp_path / "events.db", build_trip("truck", "a", NOON))
    assert "name a .html file" in drowsyd("report", path, "--out", path)[2]
    output = drowsyd("report", path, "--until", "2020-01-01", "--out", tmp_path / "a.html")[1]
    assert "1 vehicle, 0 trips" in output


def test_confidence_intervals_match_exact_values():
    # From the chi-squared distribution, for 0, 3 and 100 events.
    bounds = [bound for count in (0, 3, 100) for bound in (Rate(count, 1).low, Rate(count, 1).high)]
    assert bounds == approx([0, 3.689, 0.619, 8.767, 81.36, 121.63], rel=0.03)
    assert (Proportion(8, 10).low, Proportion(8, 10).high) == approx((0.490, 0.943), abs=0.001)


def test_shifts_with_a_covered_lens_are_flagged_among_many_monitored_ones(run_report, tmp_path):
    records = build_uneventful_trip(
        "alert", "a", NOON, minutes=["monitored_s"] * 50 + ["blind_s"] * 10
    )
    for day in range(28):
        category = "monitored_s" if day < 23 else "blind_s"
        records += build_uneventful_trip(
            "covered", str(day), NOON + day * DAY_S, minutes=[category] * 60
        )
    details = '{"reason": "lens_covered"}'
    records.append(
        build_event_record(
            vehicle="covered", trip="27", event="driver_not_visible", episode=None, details=details
        )
    )
    write_store(tmp_path / "fleet.db", records)
    assert [line["attention"] for line in run_report()] == [
        [],
        ["Blind throughout 5 hours of driving: lens covered"],
    ]


def test_report_counts_events_silent_while_moving_and_alarms_of_unknown_type(run_report, tmp_path):
    def build_silent_event(reason):
        details = f'{{"silent_reason": "{reason}"}}'
        return build_event_record(event="distracted", silent=True, details=details)

    records = [*map(build_silent_event, ("sound_disabled", "low_speed", "stationary"))]
    write_store(tmp_path / "a.db", [*records, build_event_record(event="new_alarm", episode="e")])
    (totals,) = run_report()
    assert (totals["alarms"], totals["events"]["distracted"]) == (1, 2)
    assert '<path class="alarm"' in (tmp_path / "fleet.html").read_text()
