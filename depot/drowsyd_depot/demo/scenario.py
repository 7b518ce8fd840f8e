"""The demo's fleet: two weeks of history, and live messages that put vehicles in each state."""

import base64
import itertools
import random
import time
from collections.abc import Iterator
from pathlib import Path

from django.db import transaction
from msgspec.structs import replace

from drowsyd.media.video import DEMO_CLIP, VideoFile
from drowsyd.media.writer import VideoWriter
from drowsyd.protocol.messages import CLIP_PART_BYTES
from drowsyd.protocol.records import EventRecord
from drowsyd_depot.config import Settings
from drowsyd_depot.demo.simulation import (
    NEW_SETTINGS_ID,
    OLD_SETTINGS_ID,
    Message,
    SimulatedTrip,
    serialize_message,
)
from drowsyd_depot.fleet.roster import add_shifts
from drowsyd_depot.fleet.roster_file import RosterRow
from drowsyd_depot.ingest.batch import RawMessage, ingest_messages
from drowsyd_depot.models import Episode
from drowsyd_depot.reviews.disputes import open_dispute
from drowsyd_depot.reviews.verdicts import REASONS
from drowsyd_depot.statistics.segments import recompute_all_stale_trips

_VEHICLE_NUMBERS, _HISTORY_DAYS, _SHIFT_HOURS = range(1, 13), 14, 9
# The numbers of the vehicles that have a special condition.
_PARKED, _FATIGUED, _FAULTY, _SUNGLASSES, _TRIAL, _STOPPED, _DISCONNECTED = 2, 3, 5, 7, 9, 11, 12
_UNRESPONSIVE, _CRASHED = 4, 8
_HEALTH_OVERRIDES: dict[int, dict] = {
    _SUNGLASSES: {"blind_reason": "eyes_hidden", "blind_s": 420},
    _FAULTY: {"faults": {"speaker": "no such device"}},
    _UNRESPONSIVE: {"state": "alarm"},
    _FATIGUED: {"fatigue_level": 2},
    _PARKED: {"standing": True, "speed_kmh": 0},
}
_ALARM_INTERVAL_S = 40
# Offsets in DEMO_CLIP: where the demo's clip starts, and where the eyes close and open.
_CLIP_START_S, _CLOSURE_START_S, _CLOSURE_END_S = 4.0, 8.0, 10.0


def encode_demo_clip(output_path: Path) -> bytes:
    with VideoWriter(output_path, 10) as writer:
        for frame in VideoFile(DEMO_CLIP, colour=True):
            if frame.t >= _CLIP_START_S and frame.image is not None:
                writer.write(frame.t, frame.image)
    return output_path.read_bytes()


def _build_clip_messages(alarm: EventRecord, video: bytes) -> Iterator[Message]:
    offsets, onset_s = range(0, len(video), CLIP_PART_BYTES), _CLOSURE_START_S - _CLIP_START_S
    header = {"vehicle": alarm.vehicle, "episode": alarm.id, "parts": len(offsets)}
    times = {"onset_s": onset_s, "alarm_s": onset_s + 1, "length_s": 8}
    for index, offset in enumerate(offsets):
        data = base64.b64encode(video[offset : offset + CLIP_PART_BYTES]).decode()
        yield "clips", header | times | {"part": index, "data": data}


def _generate_past_trip(
    trip: SimulatedTrip, vehicle_number: int, days_ago: int, video: bytes
) -> Iterator[Message]:
    alarm_rate = 0.8 if vehicle_number == _FATIGUED else 0.12
    alarm_rate *= 1 if trip.settings_id == NEW_SETTINGS_ID else 1.8
    unmonitored_fraction = 0.45 if vehicle_number == _SUNGLASSES else 0.03
    for record in trip.generate_records(_SHIFT_HOURS, alarm_rate, unmonitored_fraction, 300):
        yield record
        if days_ago <= 2 and isinstance(record, EventRecord) and record.id == record.episode:
            yield from _build_clip_messages(record, video)
    if vehicle_number == _FAULTY and days_ago % 4 == 1:
        yield trip.build_event(
            trip.start_time + 900, "fault", 42.0, part="camera", cause="no frames"
        )


def _review_old_episodes(rng: random.Random, now: float) -> None:
    for episode in Episode.objects.filter(time__lt=now - 2 * 86400):
        is_false = rng.random() < (0.5 if episode.settings == OLD_SETTINGS_ID else 0.15)
        reason = rng.choice(("looking_down", "poor_view")) if is_false else "eyes_shut"
        # `save_review` would recompute the trip for each episode, which takes seconds in all.
        is_coached = not is_false and episode.time < now - 3 * 86400
        review = {"verdict": REASONS[reason].verdict, "reason": reason, "coached": is_coached}
        review_time = episode.time + 3600
        episode.review_changes.create(version=1, time=review_time, user="demo", **review)
        Episode.objects.filter(id=episode.id).update(
            review_version=1, review_time=review_time, reviewer="demo", **review
        )


def _dispute_latest_verdict() -> None:
    episode = Episode.objects.filter(verdict="real", driver__isnull=False).latest("time")
    assert episode.driver
    open_dispute(episode, episode.driver, "I was looking at the mirror, into a low sun.")


@transaction.atomic
def create_history(settings: Settings, rng: random.Random, video: bytes) -> None:
    """Store _HISTORY_DAYS of trips, shifts and reviews, with a change of settings midway."""
    now, shifts = round(time.time()), []
    for number in _VEHICLE_NUMBERS:
        vehicle, driver = f"truck-{number}", f"Driver {number}"
        start_offset_s = (number - 1) * 3600 * 14 / len(_VEHICLE_NUMBERS) - now % 3600
        messages: list[Message] = []
        for days_ago in range(_HISTORY_DAYS, 0, -1):
            start = now - days_ago * 86400 + start_offset_s
            settings_id = NEW_SETTINGS_ID if days_ago <= _HISTORY_DAYS / 2 else OLD_SETTINGS_ID
            trip = SimulatedTrip(vehicle, start, rng, settings_id)
            messages += _generate_past_trip(trip, number, days_ago, video)
            shifts.append(RosterRow("", driver, vehicle, start, start + _SHIFT_HOURS * 3600))
        shifts.append(RosterRow("", driver, vehicle, now - 60, now + _SHIFT_HOURS * 3600))
        raw_messages = list(itertools.starmap(RawMessage, map(serialize_message, messages)))
        ingest_messages(raw_messages, now, settings)
    add_shifts(shifts)
    _review_old_episodes(rng, now)
    recompute_all_stale_trips()  # every trip is stale since its ingestion
    _dispute_latest_verdict()


def _generate_open_episode(trip: SimulatedTrip, duration_s: float) -> Iterator[Message]:
    for alarm in trip.build_episode(time.time() - duration_s, duration_s):
        yield replace(alarm, ended=False)
    yield trip.build_health(state="alarm")


def generate_live_messages(rng: random.Random, video: bytes) -> Iterator[Message]:
    """Yield messages indefinitely, sleeping between them."""
    trips = {
        number: SimulatedTrip(f"truck-{number}", time.time(), rng, trial=number == _TRIAL)
        for number in _VEHICLE_NUMBERS
    }
    for number, trip in trips.items():
        yield trip.build_health(**_HEALTH_OVERRIDES.get(number, {}))
    yield from _generate_open_episode(trips[_CRASHED], 4)
    yield from _generate_open_episode(trips[_UNRESPONSIVE], 7)
    for number in (_STOPPED, _DISCONNECTED, _CRASHED):
        yield trips.pop(number).build_health(online=False, clean=number == _STOPPED)
    alarm_trip = trips[_FATIGUED]
    while True:
        start_time = time.time()
        [alarm] = alarm_trip.build_episode(start_time, _CLOSURE_END_S - _CLOSURE_START_S)
        yield replace(alarm, ended=False, duration_s=1.0)
        time.sleep(4)
        yield from (alarm, alarm_trip.build_trace(alarm), *_build_clip_messages(alarm, video))
        time.sleep(_ALARM_INTERVAL_S - 4)
        for number, trip in trips.items():
            category = {_SUNGLASSES: "blind", _PARKED: "standing"}.get(number, "monitored")
            yield trip.build_period(start_time, _ALARM_INTERVAL_S, category)
            yield trip.build_health(**_HEALTH_OVERRIDES.get(number, {}))
        alarm_trip = trips[rng.choice((_FATIGUED, _FATIGUED, _TRIAL, 1))]
