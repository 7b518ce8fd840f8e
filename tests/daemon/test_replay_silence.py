"""`drowsyd replay` reports which events were silent, and why."""

import pytest

from support.footage import parse_json_lines
from support.signals import write_signals_file

SEGMENTS = [(10, 0.02), (2.5, 0.98), (10, 0.02), (2, 0.98), (3, 0.02)]


@pytest.fixture
def replay_alarms(drowsyd, tmp_path):
    def replay_trip(departure_s, segments=SEGMENTS):
        path = write_signals_file(
            tmp_path / "trip.csv", segments, get_speed_kmh=lambda t: 0 if t < departure_s else 60
        )
        events = parse_json_lines(drowsyd("replay", "--json", path)[1])
        return [event for event in events if event["event"] == "microsleep"]

    return replay_trip


def test_only_the_silent_event_has_a_reason(drowsyd, replay_alarms, tmp_path):
    parked, moving = replay_alarms(departure_s=18)
    assert (parked["silent"], parked["silent_reason"]) == (True, "stationary")
    assert not moving.keys() & {"silent", "silent_reason", "heard_t"}
    assert "silent_reason=stationary" in drowsyd("replay", tmp_path / "trip.csv")[1]


def test_event_that_becomes_audible_reports_when(replay_alarms):
    event, _ = replay_alarms(departure_s=12)
    assert event["t"] < 12
    assert (event["silent"], event["silent_reason"], event["heard_t"]) == (False, "stationary", 12)


def test_event_that_is_still_silent_at_end_of_file_is_printed(replay_alarms):
    (event,) = replay_alarms(departure_s=99, segments=SEGMENTS[:2])
    assert event["silent"] is True
