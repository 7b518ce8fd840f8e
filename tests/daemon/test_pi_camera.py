"""The Raspberry Pi backend, with the real picamera2 package over a stub of libcamera."""

import gc
import os
import sys
import threading
from contextlib import closing
from importlib import import_module
from pathlib import Path

import pytest
from pytest import approx

from drowsyd.capture import camera, checks, picamera, v4l2_nodes
from drowsyd.capture.live import LiveSource
from drowsyd.capture.picamera import PiCamera
from drowsyd.config.camera import CameraSettings
from drowsyd.protocol.errors import SourceError
from support.boards import install_picamera2, scenes

pytestmark = pytest.mark.filterwarnings(
    "ignore::DeprecationWarning:picamera2", "ignore::DeprecationWarning:videodev2"
)


@pytest.fixture(scope="module")
def package_directory(tmp_path_factory):
    return install_picamera2(tmp_path_factory.mktemp("picamera2"))


@pytest.fixture
def unimported_packages(package_directory, monkeypatch, tmp_path):
    """Makes picamera2 importable, and unloads it after the test."""
    monkeypatch.syspath_prepend(package_directory)
    monkeypatch.setattr(os, "environ", os.environ.copy())
    monkeypatch.setattr(v4l2_nodes, "DEVICE_DIRECTORY", tmp_path)
    yield
    for thread in threading.enumerate():
        if thread.name == "capture":
            thread.join(10)
    gc.collect()
    for name, module in list(sys.modules.items()):
        if str(package_directory) in str(vars(module).get("__file__")):
            del sys.modules[name]


@pytest.fixture
def board(unimported_packages, monkeypatch, tmp_path):
    """A Pi 4 after boot. As in the service's sandbox, temporary files cannot be created."""
    monkeypatch.setattr("tempfile.tempdir", "/proc")
    monkeypatch.setattr(camera, "_RETRY_INTERVAL_S", 0)
    monkeypatch.setattr(picamera, "TUNING_DIRECTORIES", [tmp_path])
    for platform_name in ("vc4", "pisp"):
        (tmp_path / platform_name).mkdir()
        for name in ("imx219_noir", "other"):
            (tmp_path / platform_name / f"{name}.json").write_text(f'"{name} for {platform_name}"')
    libcamera = import_module("libcamera")
    libcamera.emulate_dma_heap(monkeypatch.setattr)
    return libcamera.board


def capture_image(**settings):
    with closing(PiCamera(CameraSettings("picamera", **settings))) as device:
        return device.read()


def stream_images(source):
    """Yield the images of a LiveSource, and fail after 60 s."""
    with closing(source.stream_frames()) as frames:
        for frame in frames:
            assert frame.t < 60
            if frame.image is not None:
                yield frame.image


def set_video_nodes(monkeypatch, drivers):
    nodes = [
        v4l2_nodes.VideoNode(Path("video0"), driver, driver, 0x1, frozenset(formats))
        for driver, formats in drivers.items()
    ]
    monkeypatch.setattr(v4l2_nodes, "list_nodes", lambda: nodes)


def count_open_descriptors():
    return len(list(Path("/proc/self/fd").iterdir()))


@pytest.mark.parametrize(
    ("sensor", "rate_fps", "expected_size", "expected_crop_size"),
    [
        ("imx219", 30, (1640, 1232), (3280, 2464)),
        ("imx219", 10, (1640, 1232), (3280, 2464)),
        ("imx219", 90, (1640, 1232), (3280, 2464)),
        ("imx708", 30, (2304, 1296), (4608, 2592)),
        ("ov5647", 30, (1296, 972), (2592, 1944)),
        ("ov5647", 50, (640, 480), (2560, 1920)),
        ("imx477", 30, (2028, 1520), (4056, 3040)),
    ],
)
def test_selected_sensor_mode_has_full_field_of_view(
    board, sensor, rate_fps, expected_size, expected_crop_size
):
    board.attached_models = [sensor]
    capture_image(rate_fps=rate_fps)
    _, size, max_fps, crop = board.starts[0].mode
    assert (size, crop[2:]) == (expected_size, expected_crop_size)
    frame_us = 1e6 / min(rate_fps, max_fps)
    assert board.starts[0].controls["FrameDurationLimits"] == approx((frame_us, frame_us), abs=5)
    assert board.starts[0].controls["AeExposureMode"].name == "Short"


def test_image_is_luma_without_row_padding_at_odd_size(board):
    image = capture_image(width_px=601, height_px=451)
    assert (image.shape, image[1:].min()) == ((450, 600), 120)


def test_motorized_lens_is_focused_at_focus_cm(board):
    board.attached_models = ["imx708"]
    capture_image(focus_cm=50)
    assert board.starts[0].controls["LensPosition"] == 2


@pytest.mark.parametrize("models", [["webcam", "imx219"], ["imx219", "webcam"]])
def test_usb_camera_is_not_selected_as_csi_camera(board, models):
    board.attached_models = models
    capture_image()
    assert board.starts[0].model == "imx219"


@pytest.mark.parametrize("platform_name", ["vc4", "pisp"])
def test_first_start_uses_tuning_file_of_the_platform(board, platform_name):
    platform = import_module("picamera2.platform")
    platform._platform = platform.Platform[platform_name.upper()]
    capture_image(tuning_file="imx219_noir.json")
    assert board.starts[0].tuning == f"imx219_noir for {platform_name}"


def test_pi5_is_recognized_if_its_nodes_appear_after_picamera2_is_imported(board, monkeypatch):
    picamera2 = import_module("picamera2")
    assert picamera2.get_platform() == picamera2.Platform.VC4
    os.environ["LIBCAMERA_RPI_CONFIG_FILE"] = "/usr/share/libcamera/pipeline/rpi/vc4/rpi_apps.yaml"
    set_video_nodes(monkeypatch, {"pispbe": []})
    capture_image(tuning_file="imx219_noir.json")
    assert board.starts[0].tuning == "imx219_noir for pisp"
    assert picamera2.Picamera2.platform == picamera2.Platform.PISP
    assert os.environ["LIBCAMERA_RPI_CONFIG_FILE"].endswith("/rpi/pisp/rpi_apps.yaml")


@pytest.mark.parametrize(
    ("source", "drivers", "is_import_expected"),
    [
        ("picamera", {}, True),
        ("auto", {"unicam": []}, True),
        ("auto", {}, True),
        ("auto", {"uvcvideo": [b"YUYV"]}, False),
        ("jetson-csi", {}, False),
    ],
)
def test_picamera2_is_imported_before_capture_starts_only_if_it_may_be_needed(
    unimported_packages, monkeypatch, source, drivers, is_import_expected
):
    set_video_nodes(monkeypatch, drivers)
    LiveSource.open(CameraSettings(source), False)
    assert ("picamera2" in sys.modules) == is_import_expected


def test_reopening_applies_new_tuning_file_even_after_invalid_one(board, tmp_path):
    (tmp_path / "invalid.json").write_text("{")
    for name in ("imx219_noir.json", "imx219_noir.json", str(tmp_path / "pisp/other.json"), ""):
        capture_image(tuning_file=name)
        with pytest.raises(SourceError, match=r"check the ribbon and camera\.tuning_file"):
            capture_image(tuning_file=str(tmp_path / "invalid.json"))
    tunings = [start.tuning for start in board.starts]
    assert tunings == ["imx219_noir for vc4", "imx219_noir for vc4", "other for pisp", None]


def test_missing_tuning_file_is_named_in_error(board):
    with pytest.raises(SourceError, match=r"camera\.tuning_file noir\.json is not in .*vc4"):
        capture_image(tuning_file="noir.json")


def test_busy_camera_reports_fault_without_leaking_descriptors(board):
    board.is_busy = True
    frames = camera.stream_camera_frames(CameraSettings("picamera"), False)
    assert next(frames).fault == "picamera: the camera is in use by another program"
    gc.collect()
    initial_count = count_open_descriptors()
    for _ in range(20):
        next(frames)
    assert count_open_descriptors() <= initial_count


def test_disconnected_camera_reports_fault_and_reopens_with_same_tuning(board, monkeypatch):
    settings = CameraSettings("picamera", tuning_file="imx219_noir.json")
    with closing(camera.stream_camera_frames(settings, False)) as frames:
        next(frames)
        with monkeypatch.context() as patch:
            patch.setattr(picamera, "_READ_TIMEOUT_S", 0.2)
            patch.setattr(board, "is_dead", lambda: True)
            fault = next(frame.fault for frame in frames if frame.fault)
        assert fault == "picamera: the camera gives no frames"
        # Simulate a long outage. The stub's first image is identical at every start.
        monkeypatch.setattr(checks, "_FREEZE_TIMEOUT_S", 0)
        monkeypatch.setattr(checks, "_REOPEN_GRACE_S", 30)
        assert next(frames).image.shape == (480, 640)
    assert [start.tuning for start in board.starts] == ["imx219_noir for vc4"] * 2


def test_new_source_waits_for_previous_camera_to_close(board):
    board.stop_delay_s = 1.5
    with closing(stream_images(LiveSource.open(CameraSettings("picamera"), False))) as images:
        next(images)
    with closing(LiveSource.open(CameraSettings("picamera"), False).stream_frames()) as frames:
        first_frame = next(frame for frame in frames if frame.fault or frame.image is not None)
        board.stop_delay_s = 0
    assert first_frame.fault is None


@pytest.mark.parametrize("scene", [scenes.BRIGHT_WINDOW, scenes.LAMP_AT_NIGHT])
def test_exposure_is_corrected_for_the_face(board, scene):
    board.scene = scene
    source = LiveSource.open(CameraSettings("picamera"), False)
    source.set_exposure_target(scenes.FACE)
    with closing(stream_images(source)) as images:
        assert scenes.get_face_level(next(images)) in (25, 255)
        assert any(55 <= scenes.get_face_level(image) <= 200 for image in images)
        notes = source.get_notes()
    assert notes["device"] == "imx219 on the ribbon connector"
    assert notes["mode"] == "640x480 at 30 fps, from the sensor's full-view 1640x1232 mode"
