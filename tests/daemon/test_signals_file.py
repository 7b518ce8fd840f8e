"""Signals files: written by `replay` and by the signal log, and replayed without images."""

import csv
import subprocess
import sys

import pytest
from msgspec.structs import replace
from pytest import approx

from drowsyd.core.step import Inputs
from drowsyd.media.video import VideoFile
from drowsyd.outputs import signal_log
from drowsyd.outputs.signal_log import SignalLogger
from drowsyd.store.signals_file import COLUMNS, SignalsWriter, build_signals_row, read_signals
from support.footage import DEMO, parse_json_lines
from support.outputs import create_config, create_context, run_until_joined
from support.polling import wait_until
from support.scripted_trips import AWAKE, NO_FACE, SHUT, run_trip

HEADER = "t,face,eyes_shut,eyes_visible,yawning,head_down,pitch_deg,yaw_deg,speed_kmh,pressed\n"
# Stationary for 2 s, then moving. The eyes shut at 0.5 s, and the button is pressed at 2.5 s.
VALID_CSV = HEADER + "".join(
    f"{index / 10},1,{0.02 if index < 5 else 0.98},0.99,0.01,0.01,-2,4,"
    f"{0 if index < 20 else ''},{index == 25:d}\n"
    for index in range(30)
)


def replay_events(drowsyd, *arguments):
    status, output, message = drowsyd("replay", "--json", *arguments)
    assert (status, message) == (0, "")
    return [{**event, "source": ""} for event in parse_json_lines(output)]


def read_rows(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def test_signals_of_a_video_replay_to_the_same_events_and_file(drowsyd, tmp_path):
    first, second = tmp_path / "first.csv", tmp_path / "second.csv"
    from_video = replay_events(drowsyd, DEMO, "--signals", first)
    assert [event["event"] for event in from_video] == ["yawn", "microsleep"]
    assert replay_events(drowsyd, first, "--signals", second) == from_video
    assert second.read_bytes() == first.read_bytes()
    rows = read_rows(first)
    assert len(rows) == len(list(VideoFile(DEMO)))
    assert list(rows[0])[:10] == HEADER.strip().split(",")
    sound_times = [float(row["t"]) for row in rows if row["sound"] == "alarm"]
    assert sound_times[0] == approx(from_video[1]["t"], abs=0.001)


@pytest.mark.parametrize(
    "text",
    [
        VALID_CSV,
        "\ufeff" + VALID_CSV.replace("\n", "\r\n"),
        VALID_CSV.replace(",", ";").replace(".", ","),
        VALID_CSV.replace(",", "\t"),
        VALID_CSV.replace(",", " , "),
        VALID_CSV.replace("\n", "\n\n,,,,,,,,,\n"),
        "Truck 12, complaint of 3 March\n\n" + VALID_CSV.upper(),
        VALID_CSV.replace(",1\n", ",TRUE\n").replace(",0\n", ",FALSE\n"),
        "\n".join(",".join(["note", *line.split(",")[::-1]]) for line in VALID_CSV.splitlines()),
    ],
)
def test_required_columns_are_sufficient_in_any_csv_dialect(drowsyd, tmp_path, text):
    (tmp_path / "in.CSV").write_bytes(text.encode())
    events = replay_events(drowsyd, tmp_path / "in.CSV", "--signals", tmp_path / "out.csv")
    assert [(event["t"], event["event"]) for event in events] == [
        (1.5, "microsleep"),
        (2.5, "acknowledged"),
    ]
    sound_times = [row["t"] for row in read_rows(tmp_path / "out.csv") if row["sound"]]
    assert sound_times == ["2.0", "2.1", "2.2", "2.3", "2.4"]


@pytest.mark.parametrize(
    ("text", "error_text"),
    [
        (HEADER, "no rows"),
        (VALID_CSV.replace("yaw_deg", "yaw"), "no header row with the column yaw_deg"),
        (
            VALID_CSV.replace("0.98", "98"),
            "line 7: eyes_shut is '98'; it must be a number from 0 to 1",
        ),
        (VALID_CSV.replace("0.98", "nan"), "line 7: eyes_shut is 'nan'"),
        (VALID_CSV.replace("0.98", ""), "line 7: eyes_shut is ''"),
        (VALID_CSV.replace("0.3,1", "0.3,maybe"), "line 5: face is 'maybe'"),
        (VALID_CSV.replace("\n0.3,", "\n0.1,"), "line 5: t goes back"),
        (VALID_CSV.replace("\n", ",t\n", 1), "the column t appears twice"),
        (VALID_CSV.replace("\n", ",2\n").replace(",2\n", ",format\n", 1), "reads format 1"),
    ],
)
def test_invalid_file_is_reported_with_its_line_and_replay_continues(
    drowsyd, tmp_path, text, error_text
):
    (tmp_path / "bad.csv").write_text(text)
    (tmp_path / "good.csv").write_text(VALID_CSV)
    status, output, message = drowsyd("replay", tmp_path / "bad.csv", tmp_path / "good.csv")
    assert status == 1
    assert "bad.csv" in message
    assert error_text in message
    assert "good.csv" in output


def test_replay_does_not_overwrite_its_input(drowsyd, tmp_path):
    (path := tmp_path / "a.csv").write_text(VALID_CSV)
    assert "the clip itself" in drowsyd("replay", path, "--signals", path)[2]
    assert "No such file" in drowsyd("replay", tmp_path / "none.mp4", "--signals", path)[2]
    assert "to annotate" in drowsyd("replay", path, "--annotate", tmp_path / "a.mp4")[2]
    assert path.read_text() == VALID_CSV


def test_replay_of_signals_imports_neither_opencv_nor_onnxruntime(tmp_path):
    (tmp_path / "a.csv").write_text(VALID_CSV)
    command = [sys.executable, "-X", "importtime", "-m", "drowsyd", "replay", tmp_path / "a.csv"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    imported_modules = {line.split()[-1] for line in result.stderr.splitlines()}
    assert imported_modules & {"cv2", "onnxruntime", "drowsyd.policy"} == {"drowsyd.policy"}


def test_signal_log_is_disabled_by_default():
    assert not SignalLogger.is_enabled(create_context())


def test_signal_log_replays_to_the_recorded_events(drowsyd, tmp_path):
    def get_inputs(t):
        return Inputs(
            0 if t < 2 else 71.5, t == 4, {"disk": 'it says "full", twice'} if t < 1 else {}
        )

    trip = run_trip((2, AWAKE), (4, SHUT), (1, NO_FACE), fps=10, inputs=get_inputs)
    with run_until_joined(
        SignalLogger(create_context(create_config(tmp_path, "signal_log.enabled = true")))
    ) as logger:
        wait_until(lambda: list(tmp_path.glob("signals/*.csv")))
        for step in trip.steps:
            logger.handle_step(step)
    replayed = replay_events(drowsyd, *tmp_path.glob("signals/*.csv"))
    expected = [{**event.to_json(), "source": ""} for event in trip.events]
    expected[0] |= {"silent": True, "silent_reason": "stationary"}
    assert replayed == expected
    assert {"fault", "acknowledged", "sleep"} <= set(trip.names)


def test_signal_log_respects_its_size_limit_and_keeps_the_newest_files(monkeypatch, tmp_path):
    monkeypatch.setattr(signal_log, "_FLUSH_INTERVAL_S", 0.01)
    config = create_config(tmp_path, "signal_log = { enabled = true, max_mb = 1 }")
    steps = run_trip((150, AWAKE)).steps
    for _ in range(4):  # across restarts
        with run_until_joined(SignalLogger(create_context(config))) as logger:
            wait_until(lambda: list(tmp_path.glob("signals/*.csv")))
            for step in steps:
                logger.handle_step(step)
    files = sorted(tmp_path.glob("signals/*.csv"))
    assert 0.7 * 2**20 < sum(path.stat().st_size for path in files) <= 2**20
    assert not files[0].name.startswith("00000001")
    assert float(read_rows(files[-1])[-1]["t"]) == steps[-1].t


def test_blink_duration_is_written_and_ignored_when_read(drowsyd, tmp_path):
    step = run_trip((1, AWAKE)).steps[-1]
    for blink_s in (None, 0.25):
        row = build_signals_row(replace(step, decision=replace(step.decision, blink_s=blink_s)))
        assert row[COLUMNS.index("blink_s")] == blink_s
    (tmp_path / "a.csv").write_text(VALID_CSV)
    with_column = VALID_CSV.replace("\n", ",invalid\n").replace("invalid", "blink_s", 1)
    (tmp_path / "b.csv").write_text(with_column)
    assert replay_events(drowsyd, tmp_path / "b.csv") == replay_events(drowsyd, tmp_path / "a.csv")


@pytest.mark.parametrize("padding", [b"", bytes(500)], ids=["truncated", "zero-filled"])
def test_log_that_is_cut_at_any_byte_of_its_last_row_yields_the_complete_rows(tmp_path, padding):
    steps = run_trip((0.3, AWAKE), fps=10, inputs=lambda _: Inputs(80, faults={"a": "é,b"})).steps
    with (path := tmp_path / "log.csv").open("w", encoding="utf-8", newline="") as file:
        writer = SignalsWriter(file)
        for step in steps:
            writer.write_row(build_signals_row(step))
    content, rows = path.read_bytes(), list(read_signals(path))
    for size in range(content.rindex(b"\n", 0, -1) + 1, len(content)):
        path.write_bytes(content[:size] + padding)
        assert list(read_signals(path)) in (rows[:-1], rows)
