"""Pins the names that the user docs show. A failure here means that a user's script would break.

Each test allows additions.
"""

import inspect
import json
import re

import pytest

import drowsyd as package
from drowsyd import Monitor, Sound
from support.footage import DEMO, get_asleep_image, get_awake_image, parse_json_lines, write_video

SELECTION_FLAGS = ["STORE", "--since", "--until", "--vehicle"]
COMMAND_FLAGS = {
    "run": [],
    "replay": ["CLIP", "--fps", "--signals", "--annotate"],
    "demo": [],
    "eval": ["LABELS.csv", "--plot", "--sweep", "--fps"],
    "watch": ["--signals"],
    "status": [],
    "doctor": ["--bundle"],
    "aim": ["--port"],
    "events": [*SELECTION_FLAGS, "--event", "--csv"],
    "report": [*SELECTION_FLAGS, "--out"],
    "bench": ["CLIP"],
    "sandbox": [],
    "config check": [],
}
SOUND_KEYS = "tick ready notice fault drowsy distracted alarm sleep unresponsive"
DETECTION_FIELDS = {"closures", "nods", "yawns", "aways", "median_delay_s"}
WINDOW_FIELDS = {"total", "drowsy", "accuracy", "caught", "false"}
TOTALS_FIELDS = DETECTION_FIELDS | {
    "clips",
    "seconds",
    "after_awake",
    "long_closures",
    "alert_seconds",
    "false_alarms",
    "false_alarm_events",
    "false_alarms_per_hour",
    "false_siren_s",
    "alarms_during_yawns",
    "false_yawns",
    "false_distractions",
    "windows",
}


def get_parameter_defaults(function):
    parameters = inspect.signature(function).parameters
    return [(name, parameter.default) for name, parameter in parameters.items()]


def test_package_exports_documented_names():
    for name in ("Config", "DrowsydError", "Event", "Monitor", "Sound", "Step", "load_config"):
        assert name in package.__all__
        assert getattr(package, name).__name__ == name


def test_api_parameters_keep_names_order_and_defaults(model):
    required = inspect.Parameter.empty
    assert get_parameter_defaults(Monitor)[:2] == [("config", None), ("model", None)]
    assert get_parameter_defaults(package.load_config)[0] == ("path", None)
    assert get_parameter_defaults(Monitor(model=model).process)[:4] == [
        ("image", required),
        ("t", required),
        ("speed_kmh", None),
        ("pressed", False),
    ]


def test_sounds_keep_keys_and_order():
    keys = SOUND_KEYS.split()
    assert [sound.key for sound in sorted(Sound) if sound.key in keys] == keys


def test_step_and_event_have_documented_attributes(model):
    monitor = Monitor(model=model)
    images = [get_awake_image()] * 10 + [get_asleep_image()] * 20 + [get_awake_image()] * 20
    steps = [monitor.process(image, t=index / 10) for index, image in enumerate(images)]
    step = next(step for step in steps if step.events)
    (event,) = step.events
    assert monitor.model is model
    assert (event.name, event.t, event.episode) == ("microsleep", step.t, 1)
    assert "duration_s" in event.details
    assert step.sound is Sound.ALARM
    assert step.signals.keys() >= {"eyes_shut", "yawning", "head_down", "eyes_visible"}
    assert step.decision.ongoing["microsleep"] == event
    assert [event.name for step in steps for event in step.decision.ended] == ["microsleep"]


@pytest.mark.parametrize("command", COMMAND_FLAGS)
def test_command_has_documented_flags(drowsyd, capfd, command):
    with pytest.raises(SystemExit, match="0"):
        drowsyd(*command.split(), "--help")
    usage = capfd.readouterr().out.partition("\n\n")[0]
    expected = {"--config", "--model", "--json", *COMMAND_FLAGS[command]}
    assert set(re.findall(r"[-\w.]+", usage)) >= expected


def test_replay_json_has_documented_fields(drowsyd):
    event = parse_json_lines(drowsyd("replay", "--json", DEMO)[1])[-1]
    assert event.keys() >= {"source", "t", "event", "duration_s", "episode"}
    assert (event["source"], event["event"]) == (str(DEMO), "microsleep")


def test_eval_json_has_documented_fields(drowsyd, tmp_path):
    write_video(tmp_path / "a.mp4", [get_awake_image()] * 40, 10)
    labels_path = tmp_path / "labels.csv"
    labels_path.write_text(
        "clip,person,light,eyewear,kind,start_s,end_s\na.mp4,p1,day,none,closure,2,3\n"
    )
    summary = json.loads(drowsyd("eval", "--json", labels_path, "--sweep", "policy.sleep_s=4")[1])
    assert summary["model"]
    assert summary["sweep"]["key"] == "policy.sleep_s"
    assert summary["sweep"]["points"][0]["value"] == 4
    assert summary["curve"][0].keys() >= {"threshold", *WINDOW_FIELDS}
    assert summary["mistakes"][0] == {"clip": "a.mp4", "t": 2, "mistake": "missed closure"}
    for totals in (
        summary["all"],
        summary["light"]["day"],
        summary["eyewear"]["none"],
        summary["condition"]["day, none"],
        summary["sweep"]["points"][0],
    ):
        assert totals.keys() >= TOTALS_FIELDS
        assert totals["after_awake"].keys() >= DETECTION_FIELDS
        assert totals["closures"] == {"caught": 0, "total": 1}
        assert totals["long_closures"] == {"went_on_to_sleep": 0, "total": 0}
        assert totals["false_alarms_per_hour"].keys() >= {"rate", "low", "high"}
        assert totals["windows"].keys() >= WINDOW_FIELDS
