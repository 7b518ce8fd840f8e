"""The commands and stored formats of release 0.4.1, which later releases must accept."""

import json
import re
import subprocess
import sys
from dataclasses import asdict
from pathlib import Path

import cv2
import numpy as np
import pytest
import tensorflow as tf
from pytest import approx

from drowsyd.perception.model_directory import DEFAULT_MODEL_DIRECTORY
from drowsyd.protocol.errors import DrowsydError
from drowsyd_export.cli import main
from drowsyd_export.files import claim_run_directory
from drowsyd_export.paper.records import RecordDataset
from drowsyd_export.paper.training import InitialWeights
from drowsyd_export.settings import PRESETS, Architecture, TrainingConfig
from drowsyd_export.synthesis.chunks import load_or_generate_chunks

OPTIONS = {
    "prepare": "face-crops validation hold-out",
    "train": "network width frames size preset steps batch rate distil zoom-out seed start"
    " imagenet",
    "export": "face-crops int8 max-drop-percent",
    "finetune": "model config steps work force hold-out",
    "build": "work start seed finder-rounds encoder-rounds clip-rounds landmarker",
    "align": "work landmarker",
    "synthesise": "work clips face-crops seed",
    "demo-clip": "landmarker",
}
BUILD_RECIPE = (
    '{"seed": 1, "finder_rounds": 40, "encoder_rounds": 140, "clip_rounds": 24, "start": "old"}'
)
TRAIN_RECIPE = """{"network": "early", "width": 0.5, "frames": 10, "size": 96, "rate": 0.004,
    "weight_decay": 0.05, "steps": 5000, "batch": 32, "muon": true, "distil": false,
    "zoom_out": null, "model": null, "imagenet": false}"""


@pytest.mark.parametrize("command", OPTIONS)
def test_command_accepts_the_documented_options(capsys, command):
    with pytest.raises(SystemExit, match="0"):
        main([command, "--help"])
    assert set(OPTIONS[command].split()) <= set(re.findall(r"--([\w-]+)", capsys.readouterr().out))


@pytest.mark.slow(duration_s=5)
def test_documented_import_registers_the_layers_of_the_shipped_weights():
    script = f"""
import drowsyd_export.networks.blocks
import keras
print(keras.saving.load_model({str(DEFAULT_MODEL_DIRECTORY / "weights.keras")!r}).output_shape)
print(sorted(name for name in keras.saving.get_custom_objects() if name.startswith("drowsyd")))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).splitlines() == [
        "(None, 7)",
        "['drowsyd>DepthwiseConv3D', 'drowsyd>LocalContrast', 'drowsyd>Standardise']",
    ]


@pytest.mark.parametrize(
    ("recipe", "fields"),
    [
        (BUILD_RECIPE, asdict(TrainingConfig(1, 40, 140, 24, Path("old")))),
        (
            TRAIN_RECIPE,
            asdict(Architecture("early", 0.5, 10, 96))
            | asdict(PRESETS["quick"])
            | asdict(InitialWeights()),
        ),
    ],
    ids=["build", "train"],
)
def test_recipe_is_read_and_written_in_the_released_format(tmp_path, recipe, fields):
    (tmp_path / "recipe.json").write_text(recipe)
    claim_run_directory(tmp_path, fields)
    claim_run_directory(tmp_path / "new", fields)
    assert json.loads((tmp_path / "new" / "recipe.json").read_text()) == json.loads(recipe)


def test_run_without_a_newer_option_resumes_only_if_it_is_disabled(tmp_path):
    claim_run_directory(tmp_path, {"steps": 5})
    claim_run_directory(tmp_path, {"steps": 5, "distil": False})
    with pytest.raises(DrowsydError, match="distil"):
        claim_run_directory(tmp_path, {"steps": 5, "distil": True})


def test_build_refuses_to_resume_with_different_options(export, tmp_path):
    (tmp_path / "recipe.json").write_text(BUILD_RECIPE)
    status, _, message = export("build", "faces", "out", "--work", tmp_path, "--seed", 2)
    assert status == 1
    assert "contains a run with seed=1 (requested: 2), start=old (requested: None);" in message


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        (BUILD_RECIPE[:20].encode(), "invalid JSON"),
        (b"", "invalid JSON"),
        (b"[" * 500_000, "invalid JSON"),
        (b"[1]", "not a JSON object"),
        (b"\xff\xfe{}", "not UTF-8"),
    ],
    ids=["truncated", "empty", "nested", "array", "binary"],
)
def test_damaged_recipe_is_reported_and_preserved(export, tmp_path, content, expected_message):
    (path := tmp_path / "recipe.json").write_bytes(content)
    output_path = tmp_path / "out"
    for arguments in (
        ("build", "faces", output_path, "--work", tmp_path),
        ("export", tmp_path, output_path),
    ):
        status, _, message = export(*arguments)
        assert status == 1
        assert f"{path}: {expected_message}" in message
    assert path.read_bytes() == content


def test_cached_chunk_in_the_released_format_is_loaded(tmp_path):
    (directory := tmp_path / "stills" / "0").mkdir(parents=True)
    for value, name in enumerate(("images", "truths", "eye_places")):
        np.save(directory / f"{name}.npy", [value])
    (chunk,) = load_or_generate_chunks(None, tmp_path, "stills", (1,), 1, 0.5)
    assert np.concatenate([chunk.images, chunk.labels, chunk.eye_positions]).tolist() == [0, 1, 2]


def test_records_in_format_1_are_read(tmp_path):
    jpeg = cv2.imencode(".jpg", np.full((240, 320), 51, np.uint8))[1].tobytes()
    features = {
        "frames": {"bytes_list": {"value": [jpeg] * 20}},
        "labels": {"int64_list": {"value": [0] * 10 + [1] * 10}},
        "condition": {"bytes_list": {"value": [b"day, none"]}},
    }
    (tmp_path / "validation").mkdir()
    with tf.io.TFRecordWriter(str(tmp_path / "validation" / "000000-0.tfrecord")) as writer:
        writer.write(tf.train.Example(features={"feature": features}).SerializeToString())
    manifest = {"format": 1, "classes": ["alert", "drowsy"], "face_crops": True}
    (tmp_path / "records.json").write_text(json.dumps(manifest))
    records = RecordDataset(tmp_path)
    ((clips, labels, conditions),) = records.read_batches("validation", 10, 32, 9)
    assert (records.classes, records.face_crops) == (("alert", "drowsy"), True)
    assert clips == approx(np.full((2, 10, 32, 32, 1), 0.2), abs=0.01)
    assert (labels.tolist(), conditions.tolist()) == ([0, 1], [b"day, none"] * 2)
