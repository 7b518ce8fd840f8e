"""Totals, rankings and the comparison of configurations."""

import re
import time
from datetime import UTC, date, datetime, timedelta
from datetime import time as time_of_day

import pytest
from msgspec.structs import replace

from drowsyd_depot.fleet.roster import add_shifts
from drowsyd_depot.models import Driver, Episode, SettingsSnapshot, StateEntry, TripSegment, User
from drowsyd_depot.reviews.verdicts import save_review
from drowsyd_depot.statistics.changes import find_configuration_changes
from drowsyd_depot.statistics.segments import (
    invalidate_outdated_segments,
    recompute_all_stale_trips,
)
from drowsyd_depot.statistics.totals import compute_hourly_rates, sum_segments_by
from support.depots import build_alarm, build_period, build_shift


def test_roster_added_later_splits_trip_by_driver(two_driver_trip):
    records, _ = two_driver_trip
    totals_by_name = sum_segments_by(TripSegment.objects.all(), "driver__name")
    actual = {name: (totals.monitored_s, totals.alarms) for name, totals in totals_by_name.items()}
    assert actual == {"Early": (6 * 3000, 1), "Late": (4 * 3000, 2)}
    day_rates, shift_rates = compute_hourly_rates(TripSegment.objects.filter(driver__name="Late"))
    assert [rate.count for rate in shift_rates[:4]] == [0, 0, 2, 0]
    assert day_rates[time.localtime(records[-2].time).tm_hour].count >= 1
    assert sum(rate.hours for rate in day_rates) == pytest.approx(4 * 3000 / 3600)


def test_driver_with_uncoached_real_alarm_ranks_first(two_driver_trip, create_client):
    client = create_client("reviewer")
    html = client.get("/drivers/").text
    assert html.index("Late") < html.index("Early")
    assert 'class="uncertain">0.60?' in html
    assert "Asleep for 3 s" in html
    early_episode, _, late_episode = Episode.objects.order_by("time")
    client.post(f"/review/{early_episode.id}/save", {"reason": "eyes_shut"})
    client.post(f"/review/{late_episode.id}/save", {"reason": "looking_down"})
    html = client.get("/drivers/").text
    assert html.index("Early") < html.index("Late")
    assert "1 real alarm to talk about" in html
    assert "Asleep for 3 s" not in html


@pytest.fixture
def drive(ingest):
    """Ingests one trip of 10 hours for each item of `alarm_counts`, on consecutive days."""

    def ingest_trips(vehicle, first_day, alarm_counts, category="monitored_s", **fields):
        records = []
        for day, alarm_count in enumerate(alarm_counts, first_day):
            age_s = (29 - day) * 86400
            fields |= {"vehicle": vehicle, "trip": str(day), "boot_time": time.time() - age_s}
            records.append(build_period(age_s, **fields | {"monitored_s": 0, category: 36_000}))
            records += [build_alarm(age_s - 60 * (i + 1), **fields) for i in range(alarm_count)]
        ingest(*records)

    return ingest_trips


def list_ranked_names(client, path, **query):
    return re.findall(r'<span class="name"><a href="[^"]+">([^<]+)', client.get(path, query).text)


def test_driver_ranking_omits_false_alarms_and_sorts_by_any_column(drive, create_client):
    for vehicle, alarm_counts in (("A", [8, 8, 7, 7]), ("B", [5]), ("C", [0, 1])):
        drive(vehicle, 0, alarm_counts)
    drive("D", 0, [0], "blind_s")
    add_shifts([build_shift(name, 24 * 30, None, name) for name in "ABCD"])
    Episode.objects.filter(vehicle__name="A").update(verdict="false", reason="eyes_open")
    for episode in (
        *Episode.objects.filter(vehicle__name="A")[:2],
        *Episode.objects.filter(vehicle__name="B"),
    ):
        save_review(episode, "desk", {"reason": "eyes_shut"})
    recompute_all_stale_trips()
    client = create_client("reviewer")
    for sort, expected in {
        "": "BADC",
        "x": "BADC",
        "name": "ABCD",
        "-alarms": "BACD",
        "-unreviewed": "CBAD",
        "rate": "ACBD",
        "-rate": "BACD",
        "-watched": "ACBD",
        "-blind": "DBAC",
        "-trips": "ACBD",
        "-yawn": "BADC",
    }.items():
        assert "".join(list_ranked_names(client, "/drivers/", sort=sort)) == expected, sort
    html = client.get("/drivers/", {"q": "a"}).text
    assert re.findall(r'data-label="(?:Alarms|Unreviewed)">(\d+)', html) == ["2", "0"]
    assert 'class="badge alarm"' not in html
    day_rates, _ = compute_hourly_rates(TripSegment.objects.filter(driver__name="A"))
    assert sum(rate.count for rate in day_rates) == 2
    assert list_ranked_names(client, "/vehicles/", sort="-alarms")[0] == "A"


def test_viewer_cannot_find_or_sort_drivers_by_name(two_driver_trip, create_client):
    client = create_client("viewer")
    assert list_ranked_names(client, "/drivers/", q="late") == []
    expected = [f"Driver {driver.id}" for driver in Driver.objects.order_by("id")]
    assert list_ranked_names(client, "/drivers/", sort="name") == expected


def test_covered_lens_is_flagged_after_many_monitored_shifts(drive, ingest, create_client):
    drive("alert", 0, [0] * 27 + [1])
    drive("covered", 0, [0] * 23)
    drive("covered", 23, [0] * 5, "blind_s")
    fields = {"trip": "27", "episode": None, "details": '{"reason": "lens_covered"}'}
    age_s = 2 * 86400
    ingest(build_alarm(age_s, "covered", time.time() - age_s, event="driver_not_visible", **fields))
    add_shifts([build_shift(name, 24 * 30, None, name) for name in ("alert", "covered")])
    recompute_all_stale_trips()
    client = create_client("reviewer")
    for path in ("/drivers/", "/vehicles/"):
        assert list_ranked_names(client, path) == ["covered", "alert"]
        assert "Blind throughout 50 hours of driving: lens covered" in client.get(path).text


def test_segments_of_an_earlier_release_are_recomputed_once(drive):
    drive("truck", 0, [0], "blind_s")
    invalidate_outdated_segments()
    recompute_all_stale_trips()
    StateEntry.objects.filter(name="segment_format").delete()
    for expected_s in (36_000, 0):
        TripSegment.objects.update(sustained_blind_s=0)
        invalidate_outdated_segments()
        recompute_all_stale_trips()
        assert TripSegment.objects.get().sustained_blind_s == expected_s


def find_changes():
    return find_configuration_changes(TripSegment.objects.all())


def test_configuration_change_compares_only_vehicles_that_changed(drive, create_client):
    drive("changed", 0, [5, 3, 4, 4, 5, 3], settings="old")
    drive("changed", 6, [0, 1, 0, 1, 0, 1], settings="new")
    drive("unchanged", 0, [20], settings="old")
    episodes = Episode.objects.filter(vehicle__name="changed", settings="old")
    for episode, reason in zip(episodes, ("eyes_shut", *["eyes_open"] * 3), strict=False):
        save_review(episode, "desk", {"reason": reason})
    [change] = find_changes()
    rates = change.comparison.rate_before, change.comparison.rate_after
    assert (change.vehicle_count, change.comparison.conclusion) == (1, "fewer")
    assert rates == pytest.approx((0.4, 0.05))
    html = create_client("viewer").get("/changes/").text
    for text in ("75%", "Fewer alarms", "do not report which keys"):
        assert text in html


def test_vehicles_that_change_on_different_days_show_no_false_effect(drive):
    for vehicle, alarm_count, change_day in (("high", 8, 10), ("low", 1, 2)):
        drive(vehicle, 0, [alarm_count] * change_day, settings="old")
        drive(vehicle, change_day, [alarm_count] * (12 - change_day), settings="new")
    [change] = find_changes()
    assert change.before.alarm_rate.value > 3 * change.after.alarm_rate.value
    assert change.comparison.conclusion == "unclear"
    assert change.comparison.rate_before == pytest.approx(change.comparison.rate_after)


def test_change_is_compared_with_the_period_directly_before_it(drive, create_client):
    values_by_id = {"C": {}, "E": {"thresholds.eyes_shut": 0.3}, "F": {"speed.stale_s": 5.0}}
    for settings_id, values in values_by_id.items():
        SettingsSnapshot.objects.create(settings_id=settings_id, values=values)
    for day, settings_id, alarm_count in ((0, "C", 1), (6, "E", 10), (12, "C", 1), (19, "F", 1)):
        drive("truck", day, [alarm_count] * 6, settings=settings_id)
    drive("truck", 18, [0], "standing_s", settings="never driven")
    actual = [
        (change.step.changed_settings, change.before.trips, change.comparison.conclusion)
        for change in find_changes()
    ]
    assert actual == [
        ([("speed.stale_s", None, 5.0)], 6, "unclear"),
        ([("thresholds.eyes_shut", 0.3, None)], 6, "fewer"),
        ([("thresholds.eyes_shut", None, 0.3)], 6, "more"),
    ]
    for path in ("/changes/", f"/vehicles/{Episode.objects.first().vehicle_id}/"):
        html = create_client("viewer").get(path).text
        assert "<code>thresholds.eyes_shut</code>: default &rarr; <code>0.3</code>" in html


@pytest.mark.parametrize("old_id", ["", "hash of 0.4.1"])
def test_upgrade_is_not_credited_as_a_change_of_settings(drive, create_client, old_id):
    SettingsSnapshot.objects.create(settings_id="new", values={})
    drive("truck", 0, [10] * 6, settings=old_id)
    drive("truck", 6, [0] * 6, settings="new")
    html = create_client("viewer").get("/changes/").text
    assert "No vehicle changed its settings" in html
    assert "Not compared: 1 upgrade" in html


def test_trip_page_shows_span_times_levels_and_silent_reasons(ingest, create_client):
    start = datetime.combine(date.today() - timedelta(days=2), time_of_day(6), UTC).timestamp()
    age_s, silent = time.time() - start, {"silent": True, "episode": None, "event": "distracted"}

    def set_minute(record, minute):
        return replace(record, uptime_s=60 * minute, time=start + 60 * minute)

    ingest(
        *(
            set_minute(
                build_period(age_s, monitored_s=60 * (minute < 180), blind_s=60 * (minute >= 180)),
                minute,
            )
            for minute in range(240)
        ),
        set_minute(build_alarm(event="drowsy", episode=None, details='{"level": 2}'), 1),
        set_minute(build_alarm(**silent, details='{"silent_reason": "sound_disabled"}'), 2),
        set_minute(build_alarm(**silent), 3),
        set_minute(build_alarm(**silent, speed_kmh=0), 4),
    )
    client, segment = create_client("viewer"), TripSegment.objects.get()
    User.objects.update(time_zone="Asia/Tokyo")
    html = client.get(f"/trips/{segment.trip_id}/").text
    for text in (
        *("<title>15:00 to 18:00: watched", "<li>18:00 to 19:00: blind", "drowsy, level 2"),
        *("Sound disabled: not heard", "Reason not recorded: not heard", "Standing: not heard"),
    ):
        assert html.count(text) == 1, text
    assert segment.distracted == 1
