import itertools
import json
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from pytest import approx

from drowsyd.config.schema import Config
from drowsyd.core.frame import Frame
from drowsyd.evaluation import runner
from drowsyd.evaluation.labels import Clip, Span, read_labels
from drowsyd.evaluation.lead_in import ObservedClip
from drowsyd.evaluation.scoring import PolicyOutput, score_clip
from drowsyd.evaluation.summary import ClipResult, summarize_results
from drowsyd.media.video import VideoFile
from drowsyd.protocol.errors import DrowsydError
from drowsyd.protocol.events import Event
from support.footage import get_asleep_image, get_awake_image, write_video
from support.graphs import write_model
from support.scripted_trips import AWAKE, SHUT, build_frame, generate_observations

HEADER = "clip,person,light,eyewear,kind,start_s,end_s\n"
VALID_LABELS = HEADER + "a.mp4,p1,day,none,closure,0.5,2\nb.mp4,p2,ir,tinted,alert,,\n"


@pytest.fixture
def write_labels(tmp_path):
    def write_file(text):
        for name in ("a.mp4", "b.mp4"):
            (tmp_path / name).touch()
        (tmp_path / "labels.csv").write_bytes(text.encode())
        return tmp_path / "labels.csv"

    return write_file


@pytest.mark.parametrize(
    "text",
    [
        VALID_LABELS,
        "\ufeff" + VALID_LABELS.replace("\n", "\r\n"),
        VALID_LABELS.replace(",", ";").replace("0.5", "0,5"),
        VALID_LABELS.replace(",", "\t"),
        VALID_LABELS.replace(",", " , "),
        VALID_LABELS.replace("\n", "\n\n,,,,,,\n"),
        "Night trial, March\n\n" + VALID_LABELS,
        VALID_LABELS.replace(HEADER, HEADER.upper())
        .replace("closure", "Closure")
        .replace("ir", "IR"),
        VALID_LABELS.replace("alert,,", "alert"),
    ],
)
def test_labels_parse_identically_in_all_csv_dialects(write_labels, text):
    actual = [(clip.path.name, clip.light, clip.spans) for clip in read_labels(write_labels(text))]
    assert actual == [("a.mp4", "day", [Span("closure", 0.5, 2)]), ("b.mp4", "ir", [])]


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        (HEADER, "no clips"),
        (VALID_LABELS.replace("kind", "type"), "no header row with the column kind"),
        (VALID_LABELS.replace("closure", "blink"), "line 2: kind is 'blink'"),
        (VALID_LABELS.replace("0.5", "0:05"), "line 2: start_s is '0:05'"),
        (VALID_LABELS.replace("0.5", "0,5"), "line 2: more cells"),
        (VALID_LABELS.replace(",2\n", ',"1,200"\n'), "line 2: end_s .* could be 1.200 or 1200"),
        (VALID_LABELS.replace("0.5", "3"), "line 2: end_s .* must be after"),
        (VALID_LABELS.replace("b.mp4", "c.mp4"), "line 3: there is no clip 'c.mp4'"),
        (VALID_LABELS.replace("b.mp4", "a.mp4"), "line 3: a.mp4 has another person"),
        (VALID_LABELS + VALID_LABELS, "line 5: this span"),
    ],
)
def test_invalid_labels_error_names_line_and_cause(write_labels, text, expected_message):
    with pytest.raises(DrowsydError, match=f"labels.csv.*{expected_message}"):
        read_labels(write_labels(text))


def test_scoring_uses_documented_tolerances():
    spans = [
        Span("closure", 2, 4),
        Span("nod", 10, 11),
        Span("yawn", 20, 22),
        Span("ignore", 30, 31),
    ]
    alarms = [Event(t, "microsleep", episode=t) for t in (1.4, 1.6, 4.5, 11.6, 21, 31.5)]
    yawns = [Event(t, "yawn") for t in (3, 19.6, 23.5, 32.4, 32.6)]
    result = score_clip(
        Clip(Path("a"), "", "", "", spans),
        PolicyOutput([*alarms, *yawns, Event(7, "drowsy")]),
        40,
        3,
    )
    assert [delay for _, delay in result.delays] == [2.5, None, 3.5]
    assert (result.false_alarm_times, result.false_yawn_times) == ([1.4, 11.6], [3, 32.6])


def test_false_episode_counts_once_and_alarm_time_counts_outside_spans():
    clip = Clip(Path("a"), "", "", "", [Span("closure", 10, 15), Span("yawn", 20, 24)])
    events = [Event(2, "microsleep", episode=1), Event(4, "sleep", episode=1)]
    events += [Event(11, "microsleep", episode=2), Event(23, "microsleep", episode=3)]
    result = score_clip(clip, PolicyOutput(events, [(2, 5), (11, 17), (23, 24)]), 40, 3)
    assert (result.false_alarm_times, result.false_alarm_event_count) == ([2], 2)
    assert (result.false_alarm_s, result.alert_s) == (3 + 1.5, 40 - 6 - 5)
    assert result.alarmed_yawns == [clip.spans[1]]
    assert result.long_closures == [(clip.spans[0], False)]


@pytest.mark.parametrize(
    ("count", "exact"), [(0, (0, 3.69)), (2, (0.24, 7.22)), (20, (12.2, 30.9))]
)
def test_false_alarm_rate_has_exact_poisson_interval(count, exact):
    clip = Clip(Path("a"), "", "", "")
    alarms = [Event(t, "microsleep", episode=t) for t in range(1, count + 1)]
    result = ClipResult(clip, 360, score_clip(clip, PolicyOutput(alarms), 360, 3), [], [])
    hourly = summarize_results([result], 0.5)["all"]["false_alarms_per_hour"]
    assert hourly["rate"] == 10 * count
    assert (hourly["low"] / 10, hourly["high"] / 10) == approx(exact, rel=0.01, abs=0.03)


def test_closure_is_scored_again_after_lead_in_of_same_person():
    def observe_scenes(name, person, spans, *scenes):
        return ObservedClip(
            Clip(Path(name), person, "day", "none", spans), list(generate_observations(*scenes))
        )

    # An open mouth counts as a yawn only after open eyes, and then it delays the alarm by 2 s.
    closure, shut_and_yawning = [Span("closure", 0, 2)], build_frame(shut=0.9, yawn=0.95)
    results = runner.score_clips(
        [
            observe_scenes("awake", "p1", [], (3, AWAKE)),
            observe_scenes("p1", "p1", closure, (2, shut_and_yawning)),
            observe_scenes("p2", "p2", closure, (2, shut_and_yawning)),
            observe_scenes("p3", "p3", [Span("closure", 1, 3)], (1, AWAKE), (2, SHUT)),
        ],
        Config(),
    )
    summary = summarize_results(results, 0.5)
    assert summary["all"]["closures"] == {"caught": 3, "total": 3}
    assert summary["all"]["after_awake"]["closures"] == {"caught": 1, "total": 2}
    assert {"clip": "p1", "t": 0, "mistake": "missed closure after awake footage"} in summary[
        "mistakes"
    ]


def test_away_span_is_detected_after_lead_in_and_is_not_labelled_drowsy():
    awake = Clip(Path("awake"), "p1", "day", "none")
    away = Clip(Path("away"), "p1", "day", "none", [Span("away", 0, 2.5)])
    observed_clips = [
        ObservedClip(awake, list(generate_observations((3, AWAKE)))),
        ObservedClip(away, list(generate_observations((3.2, build_frame(yaw=50)), (1, AWAKE)))),
    ]
    summary = summarize_results(runner.score_clips(observed_clips, Config()), 0.5)
    assert summary["all"]["after_awake"]["aways"] == {"caught": 1, "total": 1}
    assert (summary["all"]["windows"]["drowsy"], summary["mistakes"]) == (0, [])


def test_sweep_runs_network_once_and_plots_each_value(drowsyd, write_labels, monkeypatch, tmp_path):
    path, replay_calls, replay = write_labels(VALID_LABELS), [], runner.replay_frames
    monkeypatch.setattr(
        runner, "replay_frames", lambda *arguments: replay_calls.append(1) or replay(*arguments)
    )
    write_video(tmp_path / "a.mp4", [get_awake_image()] * 5 + [get_asleep_image()] * 15, 10)
    write_video(tmp_path / "b.mp4", [get_awake_image()] * 5 + [get_asleep_image()] * 9, 10)
    options = "--sweep", "Policy.microsleep_s=0.4,1,2.5", "--plot", tmp_path / "a.svg"
    points = json.loads(drowsyd("eval", "--json", path, *options)[1])["sweep"]["points"]
    actual = [
        (point["value"], point["closures"]["caught"], point["false_alarms"]) for point in points
    ]
    assert actual == [(0.4, 1, 1), (1, 1, 0), (2.5, 0, 0)]
    assert len(replay_calls) == 2
    svg_texts = set(ElementTree.parse(tmp_path / "a.svg").getroot().itertext())
    assert {"0.4", "1.0", "2.5", "false alarms an hour"} <= svg_texts


@pytest.mark.parametrize(
    ("sweep_request", "expected_message"),
    [
        ("eyes_shut", "did you mean 'thresholds.eyes_shut'"),
        ("camera.rate_fps", "the policy does not read"),
        ("thresholds.eyes_shut=50,60", "for 50%, write 0.5"),
        ("thresholds.eyes_shut=0.5;0.6", "write the values as"),
        ("policy.microsleep_s=1,9", "rising order"),
    ],
)
def test_invalid_sweep_fails_before_any_clip_is_read(
    drowsyd, write_labels, sweep_request, expected_message
):
    status, _, message = drowsyd("eval", write_labels(VALID_LABELS), "--sweep", sweep_request)
    assert status == 1
    assert expected_message in message


def test_eval_groups_scores_by_light_and_eyewear(drowsyd, write_labels, tmp_path):
    path = write_labels(VALID_LABELS)
    write_video(tmp_path / "a.mp4", [get_awake_image()] * 5 + [get_asleep_image()] * 15, 10)
    write_video(tmp_path / "b.mp4", [get_asleep_image()] * 15, 10)
    summary = json.loads(drowsyd("eval", "--json", path)[1])
    assert summary["light"]["day"]["closures"] == {"caught": 1, "total": 1}
    assert summary["all"]["median_delay_s"] == approx(1, abs=0.15)
    assert [summary["eyewear"][name]["false_alarms"] for name in ("none", "tinted")] == [0, 1]
    assert "b.mp4  1.00 s  false alarm" in drowsyd("eval", path)[1]


def test_eval_reports_window_accuracy_by_condition_and_threshold(drowsyd, write_labels, tmp_path):
    path = write_labels(HEADER + "a.mp4,p1,day,none,drowsy,1,2\nb.mp4,p2,<ir>,tinted,ignore,0,1\n")
    dark, bright = (np.full((48, 64, 3), value, np.uint8) for value in (0, 180))
    write_video(tmp_path / "a.mp4", [dark] * 30 + [bright] * 30)
    write_video(tmp_path / "b.mp4", [bright] * 50 + [dark] * 10)
    command = "eval", path, "--model", write_model(tmp_path / "m.onnx")
    summary = json.loads(drowsyd(*command, "--json", "--plot", tmp_path / "curve.svg")[1])
    assert {name: totals["windows"] for name, totals in summary["condition"].items()} == {
        "day, none": {"total": 6, "drowsy": 3, "accuracy": 1, "caught": 1, "false": 0},
        "<ir>, tinted": {
            "total": 3,
            "drowsy": 0,
            "accuracy": 0.3333,
            "caught": None,
            "false": 0.6667,
        },
    }
    assert [row["caught"] for row in summary["curve"] if row["threshold"] in (0.6, 0.8)] == [1, 0]
    assert len(ElementTree.parse(tmp_path / "curve.svg").findall(".//{*}polyline")) == 3
    assert "77.8%" in drowsyd(*command)[1]
    assert "name a .svg file" in drowsyd(*command, "--plot", path)[2]


def test_span_after_end_of_clip_is_an_error(drowsyd, write_labels, tmp_path):
    path = write_labels(HEADER + "a.mp4,p1,day,none,closure,150,210\n")
    write_video(tmp_path / "a.mp4", [get_awake_image()] * 5, 10)
    assert "a closure is labelled at 150 s, but the clip ends at 0.4 s" in drowsyd("eval", path)[2]


def test_invalid_clip_cancels_other_clips(drowsyd, write_labels, monkeypatch):
    def open_video(path, *_):
        if path.name == "a.mp4":
            return VideoFile(path)
        return (Frame(index / 30, get_awake_image()) for index in itertools.count())

    monkeypatch.setattr(runner, "VideoFile", open_video)
    status, _, errors = drowsyd("eval", write_labels(VALID_LABELS))
    assert status == 1
    assert "a.mp4" in errors
