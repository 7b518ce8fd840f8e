"""An alarm's trace and clip survive a power cut or a stop soon after it."""

import dataclasses
import shutil
import threading
import time

import numpy as np
import pytest
from msgspec.structs import replace
from pytest import approx

from drowsyd.core.worker import run_workers
from drowsyd.media.video import VideoFile
from drowsyd.media.writer import VideoWriter
from drowsyd.outputs.clips import ClipRecorder
from drowsyd.outputs.store_writer import EventStoreWriter
from drowsyd.store.frame_spool import SpoolHeader, append_frames, create_spool, read_spool
from support.outputs import create_config, create_context, run_store_writer, run_until_joined
from support.polling import wait_until
from support.scripted_trips import AWAKE, SHUT, run_trip
from support.servers import Broker

CLIP_CONFIG = "clips.enabled = true\nmqtt.send_clips = true\n"


def feed_alarm(outputs, recorder, after_s):
    """Pass on the steps from 6 s before an alarm until `after_s` after it."""
    image = np.zeros((48, 64), np.uint8)
    for step in run_trip((5, AWAKE), (1 + after_s, SHUT), fps=10).steps:
        for output in outputs:
            output.handle_step(replace(step, frame=dataclasses.replace(step.frame, image=image)))
        wait_until(lambda: recorder._frames._items.qsize() < 5)


def test_trace_and_clip_are_sent_after_a_power_cut_2_s_after_the_alarm(tmp_path):
    context = create_context(create_config(live_directory := tmp_path / "live", CLIP_CONFIG))
    outputs = store_writer, recorder = EventStoreWriter(context), ClipRecorder(context)
    with run_until_joined(*outputs):
        feed_alarm(outputs, recorder, after_s=2)
        wait_until(lambda: not store_writer.outbox.has_unstored)
        (spool_path,) = wait_until(lambda: list(live_directory.glob("clips/*.recording")))
        wait_until(lambda: read_spool(spool_path), predicate=lambda spool: len(spool[1]) > 65)
        shutil.copytree(live_directory, directory := tmp_path / "after the power cut")
    with Broker(tmp_path) as broker:
        config = create_config(directory, f"{CLIP_CONFIG}mqtt.url = '{broker.url}'")
        with run_store_writer(config), run_until_joined(ClipRecorder(create_context(config))):
            (clip,) = wait_until(lambda: broker.get_messages("clips"))
            (trace,) = wait_until(lambda: broker.get_messages("traces"))
    assert clip["episode"] == trace["episode"] == broker.get_messages("events")[0]["id"]
    assert (trace["samples"]["t"][0], trace["samples"]["t"][-1]) == approx((-6, 1.6), abs=0.4)
    assert (clip["alarm_s"], clip["length_s"]) == approx((5, 6.8), abs=0.3)
    frames = list(VideoFile(directory / "clips" / f"{clip['episode']}.mp4"))
    assert frames[-1].t == approx(clip["length_s"], abs=0.15)


def test_trace_is_sent_only_once_it_is_complete(tmp_path):
    with Broker(tmp_path) as broker:
        config = create_config(tmp_path, f"mqtt.url = '{broker.url}'")
        with run_store_writer(config) as (store_writer, _):
            for step in run_trip((5, AWAKE), (2, SHUT), (5, AWAKE), fps=5).steps:
                store_writer.handle_step(step)
                wait_until(lambda: not store_writer.outbox.has_unstored)
            (trace,) = wait_until(lambda: broker.get_messages("traces"))
    assert trace["samples"]["t"][-1] == approx(4, abs=0.25)


def test_stop_abandons_a_slow_encoding_and_the_next_start_finishes_it(tmp_path, monkeypatch):
    config, encoding_started = create_config(tmp_path, CLIP_CONFIG), threading.Event()
    with monkeypatch.context() as patch:
        patch.setattr(VideoWriter, "write", lambda *_: encoding_started.set() or time.sleep(0.1))
        with run_workers([recorder := ClipRecorder(create_context(config))]):
            feed_alarm([recorder], recorder, after_s=3.5)
            assert encoding_started.wait(20)
        recorder._encoder.join(20)
    assert [path.suffix for path in tmp_path.glob("clips/*")] == [".frames"]
    with run_until_joined(ClipRecorder(create_context(config))):
        (clip_path,) = wait_until(lambda: list(tmp_path.glob("clips/*.mp4")))
    assert list(VideoFile(clip_path))[-1].t == approx(8, abs=0.3)
    assert {path.suffix for path in tmp_path.glob("clips/*")} == {".mp4", ".unsent", ".created"}


@pytest.mark.parametrize("padding", [b"", bytes(4096)], ids=["truncated", "zero-filled"])
def test_spool_that_is_cut_at_any_byte_yields_its_complete_frames(tmp_path, padding):
    frames = [(float(t), b"jpeg\xff\xd9") for t in range(3)]
    create_spool(path := tmp_path / "a.recording", header := SpoolHeader(1.0, 0.0, True))
    header_size = path.stat().st_size
    append_frames(path, frames)
    content = path.read_bytes()
    frame_size = (len(content) - header_size) // len(frames)
    for size in range(header_size, len(content) + 1):
        path.write_bytes(content[:size] + padding)
        assert read_spool(path) == (header, frames[: (size - header_size) // frame_size])
