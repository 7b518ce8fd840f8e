"""Captures from USB and other V4L2 cameras through OpenCV."""

from pathlib import Path

import cv2
import numpy as np

from drowsyd.capture import v4l2_nodes
from drowsyd.capture.device import CameraDevice
from drowsyd.capture.v4l2_controls import ExposureControls
from drowsyd.config.camera import CameraSettings
from drowsyd.protocol.errors import SourceError

# For each uncompressed format: the bytes per pixel in the first plane, and the luma byte's index.
_LUMA_LAYOUTS = {
    b"YUYV": (2, 0),
    b"UYVY": (2, 1),
    b"GREY": (1, 0),
    b"YU12": (1, 0),
    b"NV12": (1, 0),
}
_MJPEG_FOURCC = b"MJPG"
_MIN_RATE_FRACTION = 0.95  # accepts 29.97 fps for a request of 30


def _extract_luma(buffer: np.ndarray, fourcc: bytes, height: int, width: int) -> np.ndarray | None:
    """Return the luma plane of `buffer`, or None if the frame is incomplete."""
    if fourcc == _MJPEG_FOURCC:
        return cv2.imdecode(buffer, cv2.IMREAD_GRAYSCALE)
    bytes_per_pixel, luma_index = _LUMA_LAYOUTS[fourcc]
    if buffer.size < (plane_size := height * width * bytes_per_pixel):
        return None
    plane = buffer.ravel()[:plane_size].reshape(height, width, bytes_per_pixel)
    return cv2.extractChannel(plane, luma_index)


def _query_camera_node(path: Path) -> v4l2_nodes.VideoNode:
    try:
        return v4l2_nodes.query_node(path)
    except FileNotFoundError as error:
        raise SourceError(f"{path}: no such camera") from error
    except PermissionError as error:
        raise SourceError(f"{path}: permission denied; join the video group") from error
    except OSError as error:
        raise SourceError(f"{path}: not a V4L2 camera") from error


class V4l2Camera(CameraDevice):
    """If `colour` is false, `read` returns only the luma plane where the format allows."""

    def __init__(self, path: Path, settings: CameraSettings, colour: bool) -> None:
        node = _query_camera_node(path)
        self._path, self.name = path, f"{node.card} ({path})"
        self._capture = capture = cv2.VideoCapture(str(path.resolve()), cv2.CAP_V4L2)
        if not capture.isOpened():
            raise SourceError(f"{path}: in use by another program, or not a camera")
        # OpenCV defaults to an uncompressed format, which needs the least CPU. Above 640x480,
        # USB 2 bandwidth limits that to 5 to 10 fps.
        if not self._negotiate_mode(settings) and _MJPEG_FOURCC in node.formats:
            capture.set(cv2.CAP_PROP_FOURCC, int.from_bytes(_MJPEG_FOURCC, "little"))
            self._negotiate_mode(settings)
        self._fourcc = int(capture.get(cv2.CAP_PROP_FOURCC)).to_bytes(8, "little", signed=True)[:4]
        self._is_raw = not colour and self._fourcc in (*_LUMA_LAYOUTS, _MJPEG_FOURCC)
        capture.set(cv2.CAP_PROP_CONVERT_RGB, 0 if self._is_raw else 1)
        rate_text = f" at {self.rate_fps:.3g} fps" if self.rate_fps else ""
        format_text = self._fourcc.decode(errors="replace")
        self.mode = f"{self._width}x{self._height}{rate_text}, {format_text}"
        self._controls = ExposureControls(path)
        self._controls.disable_dynamic_frame_rate()
        if settings.expose_for_face:  # a killed daemon may have left manual exposure enabled
            self._controls.enable_auto_exposure()

    def _negotiate_mode(self, settings: CameraSettings) -> bool:
        """Request the size and rate in `settings`. Return False if the driver reduces either."""
        capture = self._capture
        capture.set(cv2.CAP_PROP_FRAME_WIDTH, settings.width_px)
        capture.set(cv2.CAP_PROP_FRAME_HEIGHT, settings.height_px)
        capture.set(cv2.CAP_PROP_FPS, settings.rate_fps)
        self._width = int(capture.get(cv2.CAP_PROP_FRAME_WIDTH))
        self._height = int(capture.get(cv2.CAP_PROP_FRAME_HEIGHT))
        rate_fps = capture.get(cv2.CAP_PROP_FPS)
        self.rate_fps = rate_fps if rate_fps > 0 else None
        is_fast_enough = rate_fps >= _MIN_RATE_FRACTION * settings.rate_fps
        return is_fast_enough and self._width >= settings.width_px

    def read(self) -> np.ndarray | None:
        try:
            # After a timeout, OpenCV may return the previous image. FreezeDetector handles that.
            image = self._capture.read()[1]
            if image is None:
                raise SourceError(f"{self._path}: the camera gives no frames")
            if self._is_raw:
                return _extract_luma(image, self._fourcc, self._height, self._width)
            return image
        except cv2.error as error:
            raise SourceError(f"{self._path}: {error}") from error

    def shift_exposure(self, stops: float) -> None:
        self._controls.shift_exposure(stops)

    def reset_exposure(self) -> None:
        self._controls.reset_exposure()

    def close(self) -> None:
        self._controls.reset_exposure()
        self._capture.release()
