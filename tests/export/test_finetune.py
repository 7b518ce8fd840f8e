import cv2
import numpy as np
import pytest
from pytest import approx

from drowsyd.config.loader import load_config
from drowsyd.perception.model import SignalExtractor, load_model
from drowsyd.perception.model_directory import DEFAULT_MODEL_DIRECTORY
from support.footage import (
    CLIPS,
    DEMO,
    get_awake_image,
    needs_data,
    parse_json_lines,
    sample_images,
    write_video,
)


def measure_lids_and_gaze(model_directory):
    config = load_config(None, str(model_directory))
    signals = (
        SignalExtractor(load_model(config), config).extract_signals(0, get_awake_image()).signals
    )
    return np.array([signals["lid_opening"], signals["gaze_pitch_deg"] / 30])


@needs_data
@pytest.mark.slow(duration_s=45)
@pytest.mark.training
@pytest.mark.usefixtures("few_fleet_frames")
def test_finetune_generalizes_fleet_labels_to_a_validation_person(export, drowsyd, tmp_path):
    """The demo's yawn is unlabelled, so the model learns that an open mouth is not a yawn."""
    images = sample_images(DEMO, 0, 12, 15)
    write_video(tmp_path / "a.mp4", images, 15)
    write_video(tmp_path / "b.mp4", (cv2.flip(image, 1) for image in images), 15)
    rows = [
        "clip;person;kind;start_s;end_s",
        "a.mp4;demo;closure;8,0;10,4",
        "b.mp4;demo;closure;8,0;10,4",
        f"{CLIPS / 'rg5-02.mp4'};other;alert;;",
    ]
    (tmp_path / "labels.csv").write_text("\r\n".join(rows))
    output_directory = tmp_path / "out"
    status, output, _ = export(
        "finetune", tmp_path / "labels.csv", output_directory, "--hold-out", "other", "--steps", 120
    )
    assert status == 0
    assert output.splitlines()[0] == "Validation people: other"

    def replay_events(clip, *model):
        return [
            line["event"] for line in parse_json_lines(drowsyd("replay", "--json", *model, clip)[1])
        ]

    assert "yawn" in replay_events(CLIPS / "rg5-02.mp4")
    assert "yawn" not in replay_events(CLIPS / "rg5-02.mp4", "--model", output_directory)
    assert replay_events(DEMO, "--model", output_directory)[0] == "microsleep"
    assert measure_lids_and_gaze(output_directory) == approx(
        measure_lids_and_gaze(DEFAULT_MODEL_DIRECTORY), abs=0.1
    )
    assert (output_directory / "encoder.onnx").read_bytes() != (
        DEFAULT_MODEL_DIRECTORY / "encoder.onnx"
    ).read_bytes()


@needs_data
@pytest.mark.slow(duration_s=45)
@pytest.mark.training
@pytest.mark.usefixtures("few_fleet_frames")
def test_finetune_does_not_write_a_model_that_regresses(export, tmp_path):
    """The demo's yawn is unlabelled, so the model learns to miss the validation person's yawn."""
    write_video(tmp_path / "a.mp4", sample_images(DEMO, 0, 12, 15), 15)
    rows = f"a.mp4,demo,closure,8,10.4\n{CLIPS / 'rg5-02.mp4'},other,yawn,2,4.5"
    (tmp_path / "labels.csv").write_text(f"clip,person,kind,start_s,end_s\n{rows}")
    status, output, message = export(
        "finetune", tmp_path / "labels.csv", tmp_path / "out", "--hold-out", "other", "--steps", 120
    )
    assert status == 1
    assert "missed and false yawns 0 to 1" in message
    assert "before" in output
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.mp4", "labels.csv"]
