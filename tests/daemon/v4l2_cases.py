"""Real OpenCV over a fake kernel. test_cameras.py runs this file in a process with LD_PRELOAD."""

import itertools
from contextlib import closing

import pytest

from drowsyd.capture import camera, checks, v4l2_nodes
from drowsyd.capture.exposure import FaceExposureController
from drowsyd.capture.feedback import CameraFeedback
from drowsyd.capture.v4l2 import V4l2Camera
from drowsyd.capture.v4l2_controls import ExposureControls
from drowsyd.config.camera import CameraSettings
from drowsyd.protocol.errors import SourceError
from support.boards import scenes
from support.boards.v4l2_kernel import (
    CAPTURE_CAPS,
    MEDIA_CONTROLLER_CAPS,
    METADATA_CAPS,
    FakeKernel,
    FakeNode,
    FakeWebcam,
    create_pi4_nodes,
    create_pi5_nodes,
    v4l2,
)


@pytest.fixture
def kernel(tmp_path, monkeypatch):
    monkeypatch.setattr(v4l2_nodes, "DEVICE_DIRECTORY", tmp_path)
    monkeypatch.setattr(camera, "_RETRY_INTERVAL_S", 0)
    return FakeKernel(tmp_path)


@pytest.fixture
def webcam(kernel):
    kernel.add_nodes({0: (node := FakeWebcam()), 1: FakeNode("uvcvideo", METADATA_CAPS)})
    return node


def open_frames(feedback=None, **settings):
    """Return a context manager for at most 300 frames, so that a failing test terminates."""
    frames = camera.stream_camera_frames(CameraSettings(**settings), False, feedback)
    return closing(frame for frame in itertools.islice(frames, 300))


@pytest.mark.parametrize("create_board_nodes", [create_pi4_nodes, create_pi5_nodes])
def test_reconnected_camera_is_found_at_first_retry_and_other_nodes_are_only_queried(
    kernel, webcam, create_board_nodes
):
    kernel.add_nodes(board_nodes := create_board_nodes())
    with open_frames() as frames:
        assert next(frames).image.shape == (480, 640)
        kernel.remove_node(webcam)
        assert "gives no frames" in next(frames).fault
        assert next(frames).fault == "no camera found"
        kernel.add_nodes({40: FakeWebcam()})
        assert next(frames).image.shape == (480, 640)
    requests = set().union(*(node.received_requests for node in board_nodes.values()))
    assert requests == {"QUERYCAP", "ENUM_FMT"}


@pytest.mark.parametrize(
    ("create_board_nodes", "expected"), [(create_pi4_nodes, False), (create_pi5_nodes, True)]
)
def test_pi5_isp_is_recognized(kernel, create_board_nodes, expected):
    kernel.add_nodes(create_board_nodes())
    assert any(node.is_pi5_isp for node in v4l2_nodes.list_nodes()) == expected


@pytest.mark.parametrize(
    ("sensor", "class_name"),
    [
        (FakeNode("unicam", MEDIA_CONTROLLER_CAPS, ("YUYV", "pRAA")), "PiCamera"),
        (FakeNode("rp1-cfe", MEDIA_CONTROLLER_CAPS, ("YUYV", "pRAA")), "PiCamera"),
        (FakeNode("tegra-video", CAPTURE_CAPS, ("RG10",)), "JetsonCamera"),
    ],
)
def test_csi_camera_is_tried_first_until_a_webcam_has_worked(
    kernel, webcam, monkeypatch, sensor, class_name
):
    attempted_sources = []

    def fail_to_open(settings):
        attempted_sources.append(settings.source)
        raise SourceError("open failed")

    monkeypatch.setattr(camera, class_name, fail_to_open)
    kernel.add_nodes({2: sensor})
    with open_frames() as frames:
        heartbeat = next(frames)
        assert (heartbeat.image, heartbeat.fault) == (None, None)
        assert next(frames).image.shape == (480, 640)
        kernel.remove_node(webcam)
        assert "gives no frames" in next(frames).fault
        kernel.add_nodes({3: FakeWebcam()})
        assert next(frames).image.shape == (480, 640)
    assert attempted_sources == ["auto"]


@pytest.mark.parametrize(
    ("width", "height", "expected_mode"),
    [(640, 480, "640x480 at 30 fps, YUYV"), (1280, 720, "1280x720 at 30 fps, MJPG")],
)
def test_mjpeg_is_selected_only_if_frame_rate_requires_it(webcam, width, height, expected_mode):
    with open_frames(feedback := CameraFeedback(), width_px=width, height_px=height) as frames:
        image = next(frames).image
        assert feedback.notes == {"device": f"uvcvideo ({webcam.path})", "mode": expected_mode}
    assert (image.shape, image[100, 100]) == ((height, width), 120)


def test_dynamic_frame_rate_is_disabled(webcam):
    with open_frames() as frames:
        next(frames)
    assert webcam.controls[v4l2.V4L2_CID_EXPOSURE_AUTO_PRIORITY] == 0


def test_camera_without_controls_works_and_reports_low_frame_rate(webcam, monkeypatch):
    monkeypatch.setattr(checks, "_RATE_WINDOW_S", 0.5)
    webcam.controls, webcam.is_dark, webcam.scene = {}, True, scenes.BRIGHT_WINDOW
    with open_frames(feedback := CameraFeedback(scenes.FACE)) as frames:
        assert {frame.fault for frame in itertools.islice(frames, 10)} == {None}
        assert feedback.notes["rate"].startswith("the camera has slowed from 30 to ")


def test_backlit_face_enables_manual_exposure_and_dark_cab_disables_it(webcam):
    webcam.scene = scenes.BRIGHT_WINDOW
    with open_frames(CameraFeedback(scenes.FACE)) as frames:
        assert any(scenes.get_face_level(frame.image) >= 55 for frame in frames)
        assert webcam.exposure_time == 160
        webcam.scene = scenes.create_scene(8, 6)
        assert any(not webcam.is_manual for _ in frames)


def test_exposure_time_is_capped_and_auto_exposure_is_restored_on_close(webcam):
    webcam.scene = scenes.BRIGHT_WINDOW
    webcam.auto_exposure_time = webcam.controls[v4l2.V4L2_CID_EXPOSURE_ABSOLUTE] = 100
    feedback = CameraFeedback(scenes.FACE)
    with closing(camera.stream_camera_frames(CameraSettings(), False, feedback)) as frames:
        assert max(webcam.exposure_time for _ in itertools.islice(frames, 50)) == 166
    assert webcam.exposure_time == 100


@pytest.mark.parametrize(("face_level", "background_level"), [(54, 80), (220, 40)])
def test_overexposure_from_stale_exposure_time_lasts_one_adjustment(
    webcam, face_level, background_level
):
    webcam.scene = scenes.create_scene(face_level, background_level)
    # In automatic mode, the control keeps its default of 156 and not the real exposure time.
    webcam.auto_exposure_time, webcam.controls[v4l2.V4L2_CID_EXPOSURE_ABSOLUTE] = 4, 156
    levels = []
    with closing(V4l2Camera(webcam.path, CameraSettings(), False)) as device:
        controller = FaceExposureController(device, 0)
        for index in range(1, 33):  # at 16 fps, an adjustment follows every 8 frames
            levels.append(scenes.get_face_level(image := device.read()))
            controller.update_exposure(index / 16, image, scenes.FACE)
    assert levels[8] == 255
    assert 55 <= min(levels[16:]) <= max(levels[16:]) <= 200


def test_auto_exposure_is_restored_after_long_saturation_at_the_limit(webcam):
    controls, exposure_times = ExposureControls(webcam.path), []
    for _ in range(64):
        controls.shift_exposure(1)
        exposure_times.append(webcam.exposure_time)
    assert exposure_times == [40, 80, 160, *[166] * 60, 20]


@pytest.mark.parametrize(("expose_for_face", "expected_time"), [(True, 20), (False, 50)])
def test_manual_exposure_is_kept_only_if_expose_for_face_is_false(
    webcam, expose_for_face, expected_time
):
    webcam.controls[v4l2.V4L2_CID_EXPOSURE_AUTO] = v4l2.V4L2_EXPOSURE_MANUAL
    webcam.controls[v4l2.V4L2_CID_EXPOSURE_ABSOLUTE] = 50
    with open_frames(expose_for_face=expose_for_face) as frames:
        next(frames)
        assert webcam.exposure_time == expected_time
