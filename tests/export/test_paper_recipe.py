"""Runs prepare, train, export and replay on a task that requires motion."""

import json

import cv2
import keras
import numpy as np
import pytest

from drowsyd_export.cli import main
from support.footage import parse_json_lines, write_video

SMALL_NETWORK = ["--width", "0.35", "--size", "32", "--batch", "16", "--preset", "pretrain"]

pytestmark = pytest.mark.training


def run_command(*arguments):
    assert main(list(map(str, arguments))) == 0


def write_scrolling_video(path, seed, step_px, frame_count=20):
    """Write a texture that scrolls by `step_px` per frame. A single frame has no direction."""
    texture = np.random.default_rng(seed).integers(0, 255, (8, 8), np.uint8)
    texture = cv2.resize(np.tile(texture, (3, 1)), (64, 192), interpolation=cv2.INTER_CUBIC)[64:128]
    path.parent.mkdir(parents=True, exist_ok=True)
    write_video(path, (np.roll(texture, step_px * index, 0) for index in range(frame_count)))


@pytest.fixture(scope="module")
def work_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("recipe")
    for seed in range(300):
        kind, step_px = (("alert", -3), ("drowsy", 3))[seed % 2]
        write_scrolling_video(directory / "clips" / kind / f"{seed}.mp4", seed, step_px)
    run_command("prepare", directory / "clips", directory / "records")
    for network in ("early", "mobilenet2d"):
        run_command(
            "train",
            directory / "records",
            directory / network,
            "--network",
            network,
            "--steps",
            150,
            *SMALL_NETWORK,
        )
        run_command("export", directory / network, directory / f"{network}-model")
    return directory


def measure_accuracy(drowsyd, work_directory, model):
    output = drowsyd(
        "eval",
        "--json",
        "--model",
        work_directory / model,
        work_directory / "records/validation.csv",
    )[1]
    return json.loads(output)["all"]["windows"]["accuracy"]


@pytest.mark.slow(duration_s=130)
def test_early_fusion_learns_motion_and_the_2d_network_stays_at_chance(drowsyd, work_directory):
    assert measure_accuracy(drowsyd, work_directory, "early-model") > 0.9
    assert 0.33 < measure_accuracy(drowsyd, work_directory, "mobilenet2d-model") < 0.67


def test_replay_warns_within_one_second_of_downward_motion(drowsyd, work_directory):
    write_scrolling_video(work_directory / "sinks.mp4", 1000, 3, 60)
    output = drowsyd(
        "replay", "--json", "--model", work_directory / "early-model", work_directory / "sinks.mp4"
    )[1]
    event = parse_json_lines(output)[0]
    assert event["event"] == "drowsy"
    assert event["t"] < 1


@pytest.mark.slow(duration_s=5)
def test_run_writes_diagnostics_and_resumes_only_with_the_same_options(export, work_directory):
    assert cv2.imread(work_directory / "early/augmentation.png").shape[:2] == (12 * 130, 10 * 112)
    assert "validation" in (work_directory / "early/training.svg").read_text()
    log, command = (
        (work_directory / "early/training.log").read_text(),
        ("train", work_directory / "records", work_directory / "early", *SMALL_NETWORK),
    )
    assert export(*command, "--steps", 150)[0] == 0
    assert (work_directory / "early/training.log").read_text() == log
    assert "contains a run with steps=150 (requested: 300)" in export(*command, "--steps", 300)[2]


@pytest.mark.slow(duration_s=8)
def test_finetuning_starts_from_an_earlier_run(export, work_directory):
    start_options = "--start", work_directory / "early/model.keras", "--steps", 1, *SMALL_NETWORK
    output = export(
        "train",
        work_directory / "records",
        work_directory / "tuned",
        *start_options,
        "--preset",
        "finetune",
        "--rate",
        1e-5,
    )[1]
    assert float(output.splitlines()[1].split()[3].rstrip("%")) > 85
    assert (
        "check --network and --width"
        in export(
            "train",
            work_directory / "records",
            work_directory / "wide",
            *start_options,
            "--width",
            1,
        )[2]
    )


@pytest.mark.slow(duration_s=8)
def test_int8_export_preserves_accuracy(export, drowsyd, work_directory):
    status, output, _ = export(
        "export",
        work_directory / "early",
        work_directory / "int8",
        "--int8",
        work_directory / "records",
        "--max-drop-percent",
        3,
    )
    assert status == 0
    assert "in int8, on 120 windows" in output
    assert measure_accuracy(drowsyd, work_directory, "int8") > 0.85
    sizes = [
        (work_directory / name / "temporal.onnx").stat().st_size for name in ("int8", "early-model")
    ]
    assert sizes[0] < 0.6 * sizes[1]


@pytest.mark.slow(duration_s=8)
def test_int8_export_is_refused_if_accuracy_drops(export, work_directory):
    """One unused channel with a large range consumes all 256 quantization levels."""
    trained = keras.saving.load_model(work_directory / "early/model.keras")
    expand = keras.layers.Conv3D(8, 1, use_bias=False)
    project = keras.layers.Conv3D(1, 1, use_bias=False)
    clip = keras.Input(trained.input_shape[1:])
    model = keras.Model(clip, trained(project(keras.layers.ReLU()(expand(clip)))))
    expand.set_weights([np.array([1, 1e4, 0, 0, 0, 0, 0, 0]).reshape(expand.kernel.shape)])
    project.set_weights([np.eye(8)[0].reshape(project.kernel.shape)])
    model.save(work_directory / "fragile.keras")
    status, _, message = export(
        "export",
        work_directory / "fragile.keras",
        work_directory / "ruined",
        "--int8",
        work_directory / "records",
    )
    assert status == 1
    assert "int8 is refused" in message
    assert not (work_directory / "ruined").exists()
