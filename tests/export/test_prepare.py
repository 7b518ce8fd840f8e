import json

import cv2
import numpy as np
import pytest
import tensorflow as tf
from pytest import approx

from drowsyd.evaluation.labels import read_labels
from drowsyd.perception.model_directory import read_model_directory
from drowsyd_export.paper.augmentation import augment_clip
from drowsyd_export.paper.records import RecordDataset
from support.footage import get_awake_image, write_video

LABELS = """clip,person,kind,start_s,end_s
a.avi,ann,closure,1,2
b.avi,bob,ignore,0,1
c.avi,cat,alert,,
"""


def write_test_video(path, frame_count=60, fps=30):
    """Each frame's brightness is twice its index."""
    path.parent.mkdir(parents=True, exist_ok=True)
    images = (np.full((48, 64, 3), 2 * index % 256, np.uint8) for index in range(frame_count))
    return write_video(path, images, fps, "FFV1" if path.suffix == ".avi" else "mp4v")


def read_manifest(directory):
    return json.loads((directory / "records.json").read_text())


@pytest.fixture
def fleet_labels(tmp_path):
    for name in "abc":
        write_test_video(tmp_path / f"{name}.avi")
    (tmp_path / "labels.csv").write_text(LABELS)
    return tmp_path / "labels.csv"


@pytest.fixture
def nthu_directory(tmp_path):
    train = tmp_path / "nthu/Training_Evaluation_Dataset/Training Dataset"
    for person, condition, frame_count, fps in (
        ("001", "glasses", 120, 30),
        ("002", "night_noglasses", 30, 15),
    ):
        write_test_video(train / person / condition / "yawning.avi", frame_count, fps)
        for kind, digit in (("drowsiness", "1"), ("eye", "2")):
            label = "0" * 10 + digit * (frame_count - 10)
            (train / person / condition / f"{person}_yawning_{kind}.txt").write_text(label)
    test = train.with_name("Evaluation Dataset") / "004"
    write_test_video(test / "004_nightnoglasses_mix.mp4", 22, 15)
    (test / "004_night_noglasses_mixing_drowsiness.txt").write_text(
        "\ufeff" + "0" * 10 + "1" * 10 + "\r\n"
    )
    return train


def test_nthu_layout_is_read_and_resampled_to_30_fps(export, nthu_directory, tmp_path):
    assert export("prepare", tmp_path / "nthu", tmp_path / "out")[0] == 0
    manifest = read_manifest(tmp_path / "out")
    assert manifest["train"] == {
        "clips": 2,
        "people": ["001", "002"],
        "frames": {"alert": 30, "drowsy": 150},
    }
    assert manifest["validation"]["frames"] == {"alert": 20, "drowsy": 20}
    clips, labels, conditions = next(
        RecordDataset(tmp_path / "out").read_batches("train", 10, 32, 99)
    )
    night = clips[conditions == b"night, none"]
    assert night[0].mean((1, 2, 3)) * 255 == approx([0, 0, 2, 2, 4, 4, 6, 6, 8, 8], abs=0.6)
    assert labels[conditions == b"night, none"].tolist() == [0, 0, 1, 1, 1, 1]
    (clip,) = read_labels(tmp_path / "out" / "validation.csv")
    assert [clip.is_drowsy(frame / 15) for frame in (9, 10, 19, 20)] == [False, True, True, None]


@pytest.mark.parametrize(
    ("labels", "expected_message"),
    [
        ("01" * 20, "40 labels for the 120 frames"),
        ("0012", "label 4 is '2'"),
        (None, "no matching *_drowsiness.txt"),
    ],
)
def test_invalid_nthu_labels_are_reported(
    export, nthu_directory, tmp_path, labels, expected_message
):
    path = nthu_directory / "001/glasses/001_yawning_drowsiness.txt"
    path.write_text(labels) if labels else path.unlink()
    status, _, message = export("prepare", tmp_path / "nthu", tmp_path / "out")
    assert status == 1
    assert expected_message in message


def test_person_in_both_splits_is_rejected(export, fleet_labels, nthu_directory, tmp_path):
    (tmp_path / "other.csv").write_text(
        LABELS.replace("ann", "Bob").replace("a.avi", "b.avi").replace("b.avi,bob,ignore,0,1\n", "")
    )
    message = export(
        "prepare", fleet_labels, tmp_path / "out", "--validation", tmp_path / "other.csv"
    )[2]
    assert "person bob is in both training and validation" in message
    for split in ("train", "val"):
        for kind in ("abseiling", "yawning", "zumba"):
            write_test_video(tmp_path / "k" / split / kind / f"{split}{kind}_000010_000020.mp4", 10)
    write_test_video(tmp_path / "k/val/zumba/trainzumba_000050_000060.mp4", 10)
    assert "person trainzumba is in both" in export("prepare", tmp_path / "k", tmp_path / "out")[2]
    assert not (tmp_path / "out").exists()


def test_class_directories_order_drowsy_last_and_skip_hidden_files(export, tmp_path):
    for kind in ("Drowsy", "not_drowsy"):
        for person in "abcde":
            write_test_video(
                tmp_path / "in" / kind / person / "1.MP4", 20 if kind == "Drowsy" else 10
            )
    (tmp_path / "in/Drowsy/a/._1.MP4").write_text("resource fork")
    assert export("prepare", tmp_path / "in", tmp_path / "out")[0] == 0
    assert read_manifest(tmp_path / "out")["train"]["frames"] == {"alert": 40, "drowsy": 80}


@pytest.mark.parametrize(
    "text",
    [
        LABELS,
        "\ufeff"
        + LABELS.upper()
        .replace(".AVI", ".avi")
        .replace("A.a", "a.a")
        .replace("B.a", "b.a")
        .replace("C.a", "c.a")
        .replace(",", ";")
        .replace("\n", "\r\n\r\n"),
    ],
)
def test_labels_are_split_by_person_in_any_csv_dialect(export, fleet_labels, tmp_path, text):
    fleet_labels.write_bytes(text.encode())
    assert export("prepare", fleet_labels, tmp_path / "out", "--hold-out", "Cat")[0] == 0
    manifest = read_manifest(tmp_path / "out")
    assert manifest["train"] == {
        "clips": 2,
        "people": ["ann", "bob"],
        "frames": {"alert": 60, "drowsy": 30},
    }
    assert manifest["validation"]["people"] == ["cat"]


def test_unreadable_clip_is_reported_and_other_clips_are_written(export, fleet_labels, tmp_path):
    (tmp_path / "b.avi").write_bytes((tmp_path / "b.avi").read_bytes()[:-2000])
    status, _, message = export("prepare", fleet_labels, tmp_path / "out", "--hold-out", "cat")
    assert status == 1
    assert "b.avi: the video is truncated" in message
    assert read_manifest(tmp_path / "out")["train"]["people"] == ["ann"]
    assert len(list((tmp_path / "out/train").iterdir())) == 1


@pytest.mark.parametrize(
    ("replacement", "options", "expected_message"),
    [
        (("ann", ""), [], "a.avi has no person"),
        (("closure", "sleepy"), [], "line 2: kind is 'sleepy'"),
        (("1,2", "30,60"), ["--hold-out", "cat"], "labelled at 30 s, but the clip ends at 2.0 s"),
        (("", ""), ["--hold-out", "dan"], "there is no person 'dan'"),
        (("", ""), ["--hold-out", "ann", "bob", "cat"], "all 3 people are in the validation set"),
    ],
)
def test_invalid_labels_are_reported(
    export, fleet_labels, tmp_path, replacement, options, expected_message
):
    fleet_labels.write_text(LABELS.replace(*replacement))
    status, _, message = export("prepare", fleet_labels, tmp_path / "out", *options)
    assert status == 1
    assert expected_message in message


def test_damaged_record_is_reported(export, fleet_labels, tmp_path):
    export("prepare", fleet_labels, tmp_path / "out")
    for shard in (tmp_path / "out/train").iterdir():
        shard.write_bytes(shard.read_bytes()[:-100])
    message = export("train", tmp_path / "out", tmp_path / "run", "--width", 0.35, "--size", 32)[2]
    assert "out: a record is damaged" in message


def test_augmentation_is_identical_for_all_frames_of_a_window():
    ramp = np.broadcast_to(np.linspace(64, 191, 320).astype(np.uint8)[:, None], (10, 240, 320, 1))
    clips = np.stack([augment_clip(tf.constant(ramp), 16, (1, seed)) for seed in range(200)]) * 255
    assert np.ptp(clips, axis=1).max() == 0
    slopes, levels = clips[:, 0, 0, -1, 0] - clips[:, 0, 0, 0, 0], clips.mean((1, 2, 3, 4)) - 127
    assert np.mean(slopes < 0) == approx(0.5, abs=0.1)
    assert 0.69 * 127 < np.abs(slopes).min() < 0.8 * 127 < np.abs(slopes).max() <= 127
    assert 40 < np.abs(levels).max() < 48 + 10


@pytest.mark.slow(duration_s=10)
@pytest.mark.training
def test_face_crops_track_the_driver_and_skip_frames_without_a_face(export, fleet_labels, tmp_path):
    driver = cv2.copyMakeBorder(get_awake_image(), 0, 0, 500, 0, cv2.BORDER_CONSTANT)
    for name in "abc":
        write_video(tmp_path / f"{name}.avi", [driver] * 45 + [0 * driver] * 30, 30, "MJPG")
    assert (
        export("prepare", fleet_labels, tmp_path / "out", "--face-crops", "--hold-out", "cat")[0]
        == 0
    )
    assert read_manifest(tmp_path / "out")["validation"]["frames"] == {"alert": 45, "drowsy": 0}
    clips, _, _ = next(RecordDataset(tmp_path / "out").read_batches("validation", 10, 64, 1))
    assert clips[..., :8, :].mean() > 0.1  # the left edge of the full frame is black
    small_network = (
        "--network",
        "mobilenet2d",
        "--frames",
        2,
        "--width",
        0.35,
        "--size",
        32,
        "--batch",
        2,
    )
    assert export("train", tmp_path / "out", tmp_path / "run", *small_network, "--steps", 1)[0] == 0
    assert export("export", tmp_path / "run", tmp_path / "model")[0] == 0
    assert read_model_directory(tmp_path / "model", 1, "cpu").reads_face_crops
