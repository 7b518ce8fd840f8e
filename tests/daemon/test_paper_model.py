"""`--model paper`: the built-in early-fusion network, which reads the crop of the face."""

import json

import numpy as np
import pytest

from drowsyd.config.loader import load_config
from drowsyd.perception.model import load_model
from drowsyd.perception.model_directory import resolve_model_path
from support.footage import (
    CLIPS,
    DEMO,
    get_awake_image,
    get_event_names,
    needs_data,
    parse_json_lines,
    replay_images,
)


def test_paper_model_warns_only_of_demo_yawn_and_closure(drowsyd):
    events = parse_json_lines(drowsyd("replay", "--json", "--model", "paper", DEMO)[1])
    assert {event["event"] for event in events} == {"drowsy"}
    assert events[0]["t"] > 3
    assert any(8 < event["t"] < 9.5 for event in events)


def test_paper_model_reports_absent_driver():
    model = load_model(load_config(None, "paper"))
    images = [get_awake_image()] * 5 + [np.zeros_like(get_awake_image())] * 60
    assert get_event_names(replay_images(images, model, fps=5)) == ["driver_not_visible"]


@pytest.mark.slow
@needs_data
@pytest.mark.accuracy
def test_paper_model_reaches_documented_balanced_accuracy(drowsyd):
    stdout = drowsyd("eval", "--json", "--model", "paper", CLIPS / "labels.csv")[1]
    windows = json.loads(stdout)["all"]["windows"]
    balanced_accuracy = (windows["caught"] + 1 - windows["false"]) / 2
    assert round(balanced_accuracy, 3) >= 0.849  # docs/paper.md


def test_paper_model_is_at_most_5_mb():
    assert sum(path.stat().st_size for path in resolve_model_path("paper").iterdir()) <= 5e6


@pytest.mark.parametrize(("name", "status"), [("paper", 0), ("Paper", 0), ("./paper", 78)])
def test_config_distinguishes_built_in_name_from_directory_path(
    drowsyd, monkeypatch, tmp_path, name, status
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "config.toml").write_text(f"model.path = '{name}'")
    assert drowsyd("config", "check", "--config", "config.toml")[0] == status
