"""The pipeline from photos to a model directory, on a sample of the public datasets.

The tests share one work directory, so they are in one file.
"""

import csv
import re
import zipfile

import numpy as np
import pytest
from pytest import approx

from drowsyd.evaluation.labels import read_labels
from drowsyd.media.video import VideoFile
from drowsyd.perception.model_directory import DEFAULT_MODEL_DIRECTORY
from drowsyd.perception.onnx_session import OnnxSession
from drowsyd.perception.tracking.crop import normalize_pixels
from drowsyd.protocol.errors import DrowsydError
from drowsyd_export.cli import main
from drowsyd_export.datasets import photos
from drowsyd_export.datasets.aligned_faces import is_held_out, parse_pointing_tilt
from drowsyd_export.datasets.eye_labels import CORRECTIONS_PATH, EyeState
from drowsyd_export.settings import TrainingConfig
from drowsyd_export.synthesis.compositing import FrameCompositor
from drowsyd_export.synthesis.labels import LABEL_NAMES
from drowsyd_export.synthesis.scenes import generate_scenes
from drowsyd_export.synthesis.stills import generate_stills
from drowsyd_export.synthesis.synthesizer import Synthesizer
from drowsyd_export.training import build, encoder, temporal
from support.footage import CLIPS, DATA, DEMO, needs_data, parse_json_lines

LANDMARKER = DATA / "models" / "face_landmarker.task"
CORRECTIONS = {
    row["fairface"]: row["eyes"] for row in csv.DictReader(CORRECTIONS_PATH.read_text().split("\n"))
}
SMALL_2D = "--network", "mobilenet2d", "--frames", 2, "--width", 0.35, "--size", 32, "--batch", 16


@pytest.fixture(scope="module")
def work_directory(tmp_path_factory):
    root = tmp_path_factory.mktemp("build")
    for dataset in ("fairface-1", "pointing04", "cab-driver", "cmu-faces"):
        with zipfile.ZipFile(DATA / "faces" / f"{dataset}.zip") as archive:
            names = archive.namelist()
            shut_names = [
                name
                for name in names
                if CORRECTIONS.get(name.removesuffix(".webp")) in ("shut", "lowered")
            ]
            archive.extractall(root / "faces" / dataset, names[::47] + shut_names[::3])
    arguments = "align", root / "faces", "--work", root / "work", "--landmarker", LANDMARKER
    assert main(list(map(str, arguments))) == 0
    return root / "work"


@pytest.fixture(scope="module")
def synthesizer(work_directory):
    return Synthesizer(work_directory)


@pytest.fixture(scope="module")
def stills(synthesizer):
    return generate_stills(synthesizer, np.random.default_rng(9), 300)


@pytest.fixture(scope="module")
def built_model(work_directory):
    """A short build. It starts from the shipped encoder, so that the result can detect events."""
    root = work_directory.parent
    arguments = "build", root / "faces", root / "model", "--work", work_directory
    options = "--start", DEFAULT_MODEL_DIRECTORY, "--encoder-rounds", 1, "--clip-rounds", 1
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(encoder, "_FRAMES_PER_EPOCH", 512)
        monkeypatch.setattr(encoder, "_BATCHES_PER_EPOCH", 8)
        monkeypatch.setattr(temporal, "_CLIPS_PER_CHUNK", 48)
        monkeypatch.setattr(temporal, "_BATCHES_PER_EPOCH", 16)
        assert main(list(map(str, arguments + options))) == 0
    return root / "model"


def predict_tracks(model_directory, images):
    session = OnnxSession(model_directory / "encoder.onnx")
    crops = normalize_pixels(images)[:, None, ..., None]
    return np.array([session.run(crop, ["track"])[0][0] for crop in crops])


def assert_demo_events(drowsyd, model_directory, demo_path=DEMO):
    """The demo clip has a yawn from 3.2 to 5.9 s, and a closure from 8 to 10.4 s."""
    status, output, errors = drowsyd("replay", "--json", "--model", model_directory, demo_path)
    assert (status, errors) == (0, "")
    times = {line["event"]: line["t"] for line in reversed(parse_json_lines(output))}
    assert set(times) == {"yawn", "microsleep"}
    assert 3.2 < times["yawn"] < 7.4
    assert 8.5 < times["microsleep"] < 9.5


@needs_data
@pytest.mark.slow(duration_s=5)
def test_landmark_measurements_match_the_label_thresholds(synthesizer):
    table, states = synthesizer.aligned_faces.table, synthesizer.eye_states
    is_corrected = np.isin(states, (EyeState.SHUT, EyeState.LOWERED))
    is_ordinary = (table["set"] == "fairface") & ~is_corrected
    assert is_ordinary.sum() > 170  # of 213 photos
    assert np.median(table["eye"][is_ordinary]) == approx(0.29, abs=0.02)
    assert np.median(table["eye"][is_corrected]) < 0.13
    assert np.mean(states[is_ordinary] == EyeState.OPEN) > 0.7
    pitch, yaw = (np.median(table[angle][is_ordinary]) for angle in ("pitch", "yaw"))
    assert (pitch, yaw) == approx((0, 0), abs=5)


@needs_data
@pytest.mark.slow(duration_s=30)
@pytest.mark.training
def test_built_model_detects_the_demo_yawn_and_closure(built_model, drowsyd, stills):
    assert_demo_events(drowsyd, built_model)
    trained, initial = (
        predict_tracks(directory, stills.images[:40])
        for directory in (built_model, DEFAULT_MODEL_DIRECTORY)
    )
    # int8 rounding alone changes the output by about 0.0025.
    assert np.abs(trained - initial).mean() > 0.005


@needs_data
@pytest.mark.training
def test_built_int8_encoder_is_smaller_and_close_to_float32(built_model, work_directory, stills):
    directories = built_model, work_directory / "export"
    int8_tracks, float_tracks = (predict_tracks(path, stills.images[:40]) for path in directories)
    assert np.abs(int8_tracks - float_tracks).mean() < 0.02
    int8_size, float_size = ((path / "encoder.onnx").stat().st_size for path in directories)
    assert int8_size < 0.6 * float_size


@needs_data
@pytest.mark.slow(duration_s=15)
@pytest.mark.training
def test_trained_face_detector_locates_faces_in_degraded_scenes(
    work_directory, synthesizer, tmp_path
):
    images, faces = generate_scenes(synthesizer, np.random.default_rng(9), 100)
    inputs = normalize_pixels(images[..., 3:])
    config = TrainingConfig(1, 1, 1, 1, initial_model=None)
    build.write_face_detector(work_directory, config, inputs[:2], tmp_path / "finder.onnx")
    session = OnnxSession(tmp_path / "finder.onnx")
    anchors = [session.run(image[None])[0][0] for image in inputs]
    best = np.array([boxes[boxes[:, 0].argmax()] for boxes in anchors])
    has_face, is_detected = faces[:, 2] > 0, best[:, 0] > 0.5
    is_located = np.linalg.norm(best[:, 1:3] - faces[:, :2], axis=1) < 0.3 * faces[:, 2]
    assert is_located[has_face].mean() > 0.7
    # After one epoch; the shipped detector reaches 0.74 on these scenes.
    assert (is_detected & is_located)[has_face].mean() > 0.55
    assert is_detected[~has_face].mean() < 0.2


@needs_data
def test_synthesise_writes_readable_clips_and_labels(work_directory, export, tmp_path):
    assert export("synthesise", tmp_path / "clips", "--work", work_directory, "--clips", 3)[0] == 0
    clips = read_labels(tmp_path / "clips" / "labels.csv")
    assert [(len(list(VideoFile(clip.path))), len(clip.spans)) for clip in clips] == [(30, 1)] * 3


@needs_data
@pytest.mark.slow(duration_s=30)
@pytest.mark.training
def test_distillation_on_synthetic_face_crops_reduces_the_teacher_loss(
    work_directory, export, tmp_path
):
    crops, records, run = (tmp_path / name for name in ("crops", "records", "run"))
    options = "--work", work_directory, "--clips", 60, "--face-crops"
    assert export("synthesise", crops, *options)[0] == 0
    kinds = {span.kind for clip in read_labels(crops / "labels.csv") for span in clip.spans}
    assert {"closure", "yawn"} <= kinds
    assert export("prepare", crops, records)[0] == 0
    options = "--preset", "quick", "--distil", "--steps", 160
    assert export("train", records, run, *SMALL_2D, *options)[0] == 0
    log = (run / "training.log").read_text()
    first_loss, *_, last_loss = map(float, re.findall(r"teacher=(\S+)", log))
    assert last_loss < 0.85 * first_loss
    options = "--start", run / "model.keras", "--distil", "--zoom-out", work_directory, "--steps", 1
    assert export("train", records, tmp_path / "full-frames", *SMALL_2D, *options)[0] == 0
    assert "teacher=" in (tmp_path / "full-frames" / "training.log").read_text()


@needs_data
def test_compositor_varies_face_size_and_position_with_zoom_range(synthesizer):
    compositor = FrameCompositor(synthesizer.backgrounds, 96, 0)

    def sample_face_masks(zoom_range):
        """A black and a white crop give two frames that differ only where the face is."""
        crops = np.stack([np.zeros((64, 64), "f4"), np.ones((64, 64), "f4")])
        rng = np.random.default_rng(0)
        pairs = [compositor.compose_frames(crops, rng, zoom_range) for _ in range(40)]
        return np.diff(pairs, axis=1)[:, 0] > 0.5

    fixed_heights, varied_heights = (
        sample_face_masks(zoom_range).any(axis=2).mean(axis=1) for zoom_range in (0, 1)
    )
    assert 0.45 < fixed_heights.min() <= fixed_heights.max() < 0.65
    assert varied_heights.min() < 0.25 < 0.45 < varied_heights.max()
    assert sample_face_masks(1).mean(axis=0).max() < 0.8


@needs_data
@pytest.mark.slow(duration_s=25)
@pytest.mark.training
@pytest.mark.usefixtures("few_fleet_frames")
def test_finetune_with_replay_data_retains_tracking_accuracy(
    work_directory, stills, export, tmp_path
):
    rows = f"{DEMO},demo,closure,8,10.4\n{CLIPS / 'rg5-02.mp4'},other,alert,,"
    (labels_path := tmp_path / "fleet.csv").write_text(f"clip,person,kind,start_s,end_s\n{rows}")
    options = "--hold-out", "other", "--steps", 40, "--work", work_directory, "--force"
    assert export("finetune", labels_path, tmp_path / "tuned", *options)[0] == 0
    error_before, error_after = (
        np.nanmean(np.abs(predict_tracks(directory, stills.images)[:, :5] - stills.labels[:, :5]))
        for directory in (DEFAULT_MODEL_DIRECTORY, tmp_path / "tuned")
    )
    assert error_before != error_after < 1.2 * error_before


@needs_data
def test_synthesis_is_deterministic_balanced_and_excludes_held_out_faces(synthesizer, stills):
    repeated = generate_stills(synthesizer, np.random.default_rng(9), 300)
    assert np.array_equal(stills.images, repeated.images)
    assert 0.2 < np.nanmean(stills.labels[:, LABEL_NAMES.index("eyes_shut")]) < 0.5
    held_out = synthesizer.aligned_faces.table["held_out"]
    assert held_out.any()
    assert not held_out[np.concatenate(list(synthesizer.pools.values()))].any()


@needs_data
def test_aligned_faces_keep_the_stored_format(work_directory):
    table = np.load(work_directory / "portraits" / "table.npy")
    assert (
        " ".join(table.dtype.names)
        == "name set held_out box pitch yaw eye mouth smile shade relief points"
    )
    pixels = np.load(work_directory / "portraits" / "pixels.npy", mmap_mode="r")
    assert pixels.shape == (len(table), 2, 216, 216)
    assert np.load(work_directory / "teacher.npz").files == ["landmarks", "blazeface"]


def test_corrections_exclude_held_out_faces():
    assert not [name for name in CORRECTIONS if is_held_out(f"fairface/{name}.jpg")]


@pytest.fixture
def faces_directory(tmp_path):
    """The publishers' layouts, including files that are not photos or are downscaled copies."""
    for name in (
        "FairFace/train/1.jpg",
        "pointing04/Person01/person01101-60-90.jpg",
        "cab/train/a.JPG",
        "cab/train/a.txt",
        "cmu/an2i/an2i_up_sad_open.pgm",
        "cmu/an2i/an2i_up_sad_open_2.pgm",
    ):
        (path := tmp_path / "faces" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(b"photo")
    return tmp_path / "faces"


def test_archive_photos_reads_the_publishers_layouts(faces_directory, tmp_path):
    photos.archive_photos(faces_directory, tmp_path / "all.zip")
    with zipfile.ZipFile(tmp_path / "all.zip") as archive:
        names = archive.namelist()
    assert names == [
        "fairface/train/1.jpg",
        "pointing/Person01/person01101-60-90.jpg",
        "cab/train/a.JPG",
        "cmu/an2i/an2i_up_sad_open.pgm",
    ]
    assert parse_pointing_tilt(names[1]) == -60
    with pytest.raises(DrowsydError, match="named fairface"):
        photos.archive_photos(faces_directory / "cab", tmp_path / "all.zip")


def test_align_reports_a_missing_or_invalid_landmarker(export, faces_directory, tmp_path):
    arguments = "align", faces_directory, "--work", tmp_path / "work"
    status, _, message = export(*arguments)
    assert status == 1
    assert f"{tmp_path}/models/face_landmarker.task: no such file; download" in message
    (tmp_path / "page.task").write_text("<html>")
    status, _, message = export(*arguments, "--landmarker", tmp_path / "page.task")
    assert status == 1
    assert "page.task: not a MediaPipe task file" in message
    assert [path.name for path in (tmp_path / "work").iterdir()] == ["photos.zip"]
