"""The device's side of gap repair, against a simulated link that loses and reorders messages."""

import random
import shutil
from collections import defaultdict
from contextlib import closing

import pytest
from msgspec.structs import replace

from drowsyd.protocol.delivery import ResendRequest, find_missing_ranges, merge_ranges
from drowsyd.protocol.store_reader import read_table
from drowsyd.store import streams
from drowsyd.store.event_store import EventStore
from support.outputs import build_event_record


class SimulatedLink:
    """Connects the events of one store to a receiver that keeps sequence ranges."""

    def __init__(self, store):
        self.store, self.gap_repair = store, streams.GapRepair()
        self.ranges, self.received = defaultdict(list), []

    def send_batches(self, is_lost=lambda: False):
        """Send every unsent record, and return the receiver's response to the checkpoint."""
        with self.store.connection as connection:
            while batch := streams.prepare_batch(connection, "events", 5):
                for record, position in reversed(batch.items()):
                    if not is_lost():
                        self.received.append(record)
                        self.ranges[position.stream].append((position.previous, position.sequence))
                streams.mark_sent(connection, batch)
            checkpoint = self.gap_repair.update_checkpoint(connection, {"events": {}})
        missing = {
            stream: gaps
            for stream, sent in checkpoint.sent.items()
            if (gaps := find_missing_ranges(merge_ranges(self.ranges[stream]), sent))
        }
        return ResendRequest(checkpoint.attempt, missing)

    def apply_request(self, request):
        with self.store.connection as connection:
            self.gap_repair.apply_request(connection, request)


@pytest.fixture
def link(tmp_path):
    with closing(EventStore(tmp_path / "events.db", 512)) as store:
        store.connection.execute("PRAGMA synchronous = OFF")
        yield SimulatedLink(store)


@pytest.mark.parametrize("seed", range(20))
def test_one_request_repairs_any_loss_among_updates_and_deletions(link, seed, monkeypatch):
    monkeypatch.setattr(streams, "_MIN_RESEND_DELAY_S", 0)
    rng, records, requests = random.Random(seed), [], []
    for _ in range(15):
        records += (new_records := [build_event_record(ended=False) for _ in range(3)])
        link.store.write_records([*new_records, replace(rng.choice(records), ended=True)])
        link.store.connection.execute("DELETE FROM events WHERE id = ?", (rng.choice(records).id,))
        if requests and rng.random() < 0.3:
            link.apply_request(rng.choice(requests))
        requests.append(link.send_batches(lambda: rng.random() < 0.4))
    link.apply_request(requests[-1])
    assert link.send_batches().missing == {}
    assert set(read_table(link.store.connection, "events")) <= set(link.received)


def test_only_lost_records_are_resent_and_a_repeated_request_is_ignored(link):
    link.store.write_records(records := [build_event_record() for _ in range(5)])
    request = link.send_batches(iter([False, True, False, True, False]).__next__)
    for _ in range(2):
        link.apply_request(request)
        link.send_batches()
    assert sorted(link.received, key=records.index) == records


def test_resend_that_never_arrives_is_backed_off(link, monkeypatch):
    link.store.write_records([build_event_record()])
    resend_times = []
    for now in range(100):
        monkeypatch.setattr(streams.time, "monotonic", lambda now=now: now)
        link.apply_request(link.send_batches(lambda now=now: resend_times.append(now) or True))
    assert resend_times == [0, 1, 3, 7, 15, 31, 63]


def test_record_published_from_memory_is_requested_once_it_is_stored(link):
    link.store.write_records([record := build_event_record()])
    streams.mark_sent(link.store.connection, [record])
    link.apply_request(link.send_batches())
    assert link.send_batches().missing == {}
    assert link.received == [record]


def test_loss_is_detected_after_the_store_is_replaced_by_an_older_copy(link, tmp_path, monkeypatch):
    for index in range(3):
        link.store.write_records([build_event_record()])
        link.send_batches()
        shutil.copy(tmp_path / "events.db", tmp_path / f"copy-{index}.db")
    later_time = streams.time.time() + 60
    monkeypatch.setattr(streams.time, "time", lambda: later_time)
    with closing(EventStore(tmp_path / "copy-0.db", 512)) as link.store:
        link.store.write_records([lost := build_event_record()])
        link.apply_request(link.send_batches(lambda: True))
        link.send_batches()
    assert link.received[3:] == [lost]


@pytest.mark.parametrize(
    "query",
    [
        "SELECT max(sequence) FROM events WHERE sequence < 5",
        "SELECT time FROM events WHERE sent ORDER BY sequence LIMIT 200",
        "UPDATE events SET sent = 0 WHERE sequence > 1 AND sequence <= 5",
    ],
)
def test_sequence_queries_use_the_partial_index(link, query):
    (plan,) = link.store.connection.execute(f"EXPLAIN QUERY PLAN {query}")
    assert "events_by_sequence" in plan[-1]
