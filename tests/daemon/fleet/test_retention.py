"""The age and size limits of the store, its quarantined copies, the clips and the signal log."""

import errno
import os
import sqlite3
import time
from contextlib import closing
from pathlib import Path

import pytest

from drowsyd.config.schema import ClipSettings
from drowsyd.outputs.clip_encoder import prune_clips
from drowsyd.outputs.signal_log import SignalLogger
from drowsyd.store import clock, file_age
from drowsyd.store.event_store import EventStore
from drowsyd.store.signals_file import SignalsWriter
from drowsyd.store.streams import mark_sent
from support.outputs import (
    build_event_record,
    create_config,
    create_context,
    read_stored_events,
    run_store_writer,
    write_clip,
    write_store,
)

DAY_S = 86400


@pytest.fixture
def shift_clock(monkeypatch):
    """Returns a function that sets the wall clock `days` ahead, and optionally reboots."""
    real_time = time.time
    monkeypatch.setattr(clock, "_is_synchronized", lambda: True)

    def set_offset(days, is_reboot=False):
        monkeypatch.setattr(time, "time", lambda: real_time() + days * DAY_S)
        if is_reboot:
            monkeypatch.setattr(file_age, "read_boot_id", lambda: f"boot {days}")
            monkeypatch.setattr(file_age, "_read_uptime_s", lambda: 60.0)

    return set_offset


def apply_retention(directory, config_text=""):
    with run_store_writer(create_config(directory, config_text)):
        pass  # the writer flushes, and expires rows, at least once before it stops


@pytest.mark.parametrize(
    ("config_text", "expected_count"),
    [("", 3), ("storage.keep_days = 30", 2), ("storage.keep_days = 0", 4)],
)
def test_events_expire_after_keep_days(shift_clock, tmp_path, config_text, expected_count):
    records = [build_event_record(time=time.time() - days * DAY_S) for days in (91, 89, 1)]
    undated = build_event_record(time=60, clock_set=False)  # recent, but the clock is unset
    write_store(tmp_path / "events.db", [*records, undated])
    apply_retention(tmp_path, config_text)
    assert len(read_stored_events(tmp_path)) == expected_count


@pytest.mark.parametrize("opt_in", ["storage.keep_days = 90", "storage.keep_legacy = false"])
def test_upgrade_warns_and_deletes_no_old_data_until_the_operator_opts_in(
    shift_clock, tmp_path, caplog, opt_in
):
    with closing(sqlite3.connect(path := tmp_path / "events.db")) as connection:
        connection.executescript((Path(__file__).parent / "formats/store-2.sql").read_text())
    (corrupt_path := tmp_path / "events.corrupt-1.db").write_text("from release 0.4.1")
    old_events = read_stored_events(tmp_path)
    write_store(path, [build_event_record()])
    shift_clock(1000, is_reboot=True)
    apply_retention(tmp_path)
    assert (read_stored_events(tmp_path), corrupt_path.exists()) == (old_events, True)
    assert "kept until you set storage.keep_legacy = false" in caplog.text
    caplog.clear()
    write_store(path, [build_event_record()])  # it dates the old rows, whose clock was not set
    apply_retention(tmp_path, opt_in)
    assert (read_stored_events(tmp_path), corrupt_path.exists(), caplog.text) == ([], False, "")


def test_quarantined_store_expires_by_default(shift_clock, tmp_path):
    (tmp_path / "events.db").write_bytes(b"corrupt" * 999)
    for days, expected_count in ((0, 2), (89, 2), (91, 0)):
        shift_clock(days, is_reboot=True)
        apply_retention(tmp_path)
        assert len(list(tmp_path.glob("events.corrupt-1.*"))) == expected_count


def test_full_store_deletes_sent_rows_before_older_unsent_ones(tmp_path):
    unsent = [build_event_record(time=second) for second in range(500)]
    with closing(EventStore(tmp_path / "events.db", 1)) as store:
        store.write_records(unsent)
        for start in range(500, 8000, 500):
            store.write_records(batch := [build_event_record(time=start) for _ in range(500)])
            with store.connection:
                mark_sent(store.connection, batch)
    stored = read_stored_events(tmp_path)
    assert (stored[:500], stored[-500:], len(stored) < 5000) == (unsent, batch, True)


def list_clips(directory):
    return sorted(path.stem for path in directory.glob("clips/*.mp4"))


def test_clips_are_pruned_by_age_and_by_size_with_the_sent_ones_first(tmp_path):
    for days in (-400, 0, 1, 2, 8):
        path = write_clip(tmp_path, str(days), bytes(400_000), is_marked=days in (2, 8))
        os.utime(path, (modified_time := time.time() - days * DAY_S, modified_time))
    prune_clips(path.parent, ClipSettings(max_mb=9), clock_is_set=False, keeps_unsent=True)
    assert len(list_clips(tmp_path)) == 5, "the current time may be wrong"
    prune_clips(path.parent, ClipSettings(max_mb=9), clock_is_set=True)
    assert list_clips(tmp_path) == ["0", "1", "2"]
    prune_clips(path.parent, ClipSettings(max_mb=1), clock_is_set=True)
    assert sorted(path.name for path in path.parent.iterdir()) == ["0.mp4", "2.mp4", "2.unsent"]


@pytest.mark.parametrize(
    ("was_clock_set", "is_reboot"), [(False, False), (False, True), (True, False)]
)
def test_clock_jump_does_not_expire_a_new_clip(shift_clock, tmp_path, was_clock_set, is_reboot):
    file_age.save_creation_time(path := write_clip(tmp_path, "new", b"video"), was_clock_set)
    shift_clock(8, is_reboot)
    prune_clips(path.parent, ClipSettings(), clock_is_set=True)
    assert list_clips(tmp_path) == ["new"]
    for days, expected_count in ((14, 0 if was_clock_set else 3), (16, 0)):
        shift_clock(days, is_reboot=True)
        prune_clips(path.parent, ClipSettings(), clock_is_set=True)
        assert len(list(path.parent.iterdir())) == expected_count


def test_signal_log_leaves_no_empty_files_on_a_full_disk(tmp_path, monkeypatch):
    def fail_write(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(SignalsWriter, "write_row", fail_write)
    (directory := tmp_path / "signals").mkdir()
    (directory / "00000001-old.csv").write_text("rows")
    (directory / "00000002-old.csv").touch()
    logger = SignalLogger(create_context(create_config(tmp_path)))
    for _ in range(3):
        with pytest.raises(OSError, match="No space"):
            logger.run_loop()
    assert [path.name for path in directory.iterdir()] == ["00000001-old.csv"]
