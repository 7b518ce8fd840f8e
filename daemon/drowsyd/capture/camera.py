"""Selects a camera, and reopens it whenever it fails or freezes."""

import time
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, suppress
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

import numpy as np

from drowsyd.capture import v4l2_nodes
from drowsyd.capture.checks import FrameRateMonitor, FreezeDetector
from drowsyd.capture.device import CameraDevice
from drowsyd.capture.exposure import FaceExposureController
from drowsyd.capture.feedback import CameraFeedback
from drowsyd.capture.jetson import JetsonCamera
from drowsyd.capture.picamera import PiCamera, preload_picamera2
from drowsyd.capture.v4l2 import V4l2Camera
from drowsyd.config.camera import NAMED_SOURCES, CameraSettings
from drowsyd.config.camera_url import is_url
from drowsyd.core.frame import Frame
from drowsyd.protocol.errors import SourceError

_RETRY_INTERVAL_S = 1.0


class _Candidate(NamedTuple):
    backend: str
    open_device: Callable[[], CameraDevice]


def is_camera(source: str) -> bool:
    """Return whether `source` names a camera, connected or not, rather than a video file."""
    if source in NAMED_SOURCES or is_url(source):
        return True
    path = Path(source)
    return path.is_char_device() or (path.is_relative_to("/dev") and not path.is_file())


def rotate_image(image: np.ndarray, degrees: int) -> np.ndarray:
    """Return `image` rotated clockwise by `degrees`, a multiple of 90."""
    return np.rot90(image, -degrees // 90).copy() if degrees else image


def _list_candidates(settings: CameraSettings, colour: bool) -> Iterator[_Candidate]:
    """Yield the cameras that match `settings.source`, in order of preference.

    The result must not be cached, because a reconnected camera can get a different node number.
    """
    source = settings.source
    if is_url(source):
        from drowsyd.capture.network import NetworkCamera  # imports PyAV

        yield _Candidate("network", partial(NetworkCamera, settings, colour))
        return
    if source not in NAMED_SOURCES:
        yield _Candidate("v4l2", partial(V4l2Camera, Path(source), settings, colour))
        return
    nodes = v4l2_nodes.list_nodes() if source == "auto" else []
    if source == "picamera" or any(node.is_pi_sensor for node in nodes):
        yield _Candidate("picamera", partial(PiCamera, settings))
    if source == "jetson-csi" or any(node.is_jetson_sensor for node in nodes):
        yield _Candidate("jetson-csi", partial(JetsonCamera, settings))
    for node in nodes:
        if node.is_camera:
            yield _Candidate("v4l2", partial(V4l2Camera, node.path, settings, colour))


def preload_camera_libraries(settings: CameraSettings) -> None:
    """Import the libraries that the camera needs. Call this before the watchdog timer starts.

    Loading PyAV blocks all threads, for several seconds on a slow SD card. Network cameras use
    it, and picamera2 up to 0.3.33 imports it.
    """
    if is_url(settings.source):
        import_module("drowsyd.capture.network")
        return
    backends = []
    with suppress(PermissionError):
        backends = [candidate.backend for candidate in _list_candidates(settings, colour=False)]
    # If "auto" finds no camera during boot, the node of a Pi camera may still appear.
    if not backends or "picamera" in backends:
        preload_picamera2()


def _read_frames(
    device: CameraDevice,
    settings: CameraSettings,
    feedback: CameraFeedback,
    freeze_detector: FreezeDetector,
) -> Iterator[Frame]:
    """Yield frames until `device` or `freeze_detector` raises SourceError."""
    exposure_controller = FaceExposureController(device, time.monotonic())
    rate_monitor = FrameRateMonitor(device.rate_fps)
    first_image_time = None
    while True:
        image, t = device.read(), time.monotonic()
        if image is not None:
            first_image_time = first_image_time or t
            if not freeze_detector.is_live(t, image, t - first_image_time):
                continue
            rate_monitor.record_frame(t)
            image = rotate_image(image, settings.rotation_deg)
            if settings.expose_for_face:
                exposure_controller.update_exposure(t, image, feedback.face)
            warning = {"rate": rate_monitor.warning} if rate_monitor.warning else {}
            feedback.notes = {"device": device.name, "mode": device.mode, **warning}
        yield Frame(t, image)


def stream_camera_frames(
    settings: CameraSettings, colour: bool, feedback: CameraFeedback | None = None
) -> Generator[Frame, None, None]:
    """Yield frames indefinitely, with timestamps from the monotonic clock.

    A frame without an image either has a `fault`, or is a heartbeat from the capture thread.
    """
    feedback = feedback or CameraFeedback()
    # Shared between attempts, because a reopened camera can return the same frozen image.
    freeze_detector = FreezeDetector()
    last_backend = None
    while True:
        try:
            # Try the last working backend first, so that a failed one does not delay recovery.
            candidates = sorted(
                _list_candidates(settings, colour),
                key=lambda candidate: candidate.backend != last_backend,
            )
            fault = None
        except PermissionError as error:
            candidates, fault = [], f"{error.filename}: permission denied; join the video group"
        for index, (backend, open_device) in enumerate(candidates):
            if index:  # a heartbeat, so that consecutive slow failures do not count as a hang
                yield Frame(time.monotonic(), None)
            has_delivered_image = False
            try:
                with closing(open_device()) as device:
                    for frame in _read_frames(device, settings, feedback, freeze_detector):
                        has_delivered_image |= frame.image is not None
                        yield frame
            except SourceError as error:
                if has_delivered_image or not fault:
                    fault = str(error)
            feedback.notes = {}
            if has_delivered_image:
                last_backend = backend
                break
        yield Frame(time.monotonic(), None, fault or "no camera found")
        time.sleep(_RETRY_INTERVAL_S)
