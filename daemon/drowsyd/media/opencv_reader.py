"""Decodes video files with OpenCV, which the daemon has already loaded."""

from collections.abc import Generator
from pathlib import Path

import cv2
import numpy as np

from drowsyd.media.aspect_ratio import resample_to_square_pixels

# Pixel formats whose first plane is the luma image, which needs no colour conversion.
_PLANAR_FOURCCS = {
    int.from_bytes(name, "little") for name in (b"I420", b"Y42B", b"444P", b"NV12", b"Y800")
}
_PLANAR_BYTES_PER_PIXEL = (1, 1.5, 2, 3)
_RAW_PACKET_MODE = cv2.CAP_PROP_FORMAT, -1
# OpenCV returns the same result for a corrupt frame and for the end of the file. This many
# consecutive failures, 10 s at 30 fps, are treated as the end.
_MAX_CONSECUTIVE_FAILURES = 300


def _open_capture(path: Path, *options: int) -> cv2.VideoCapture:
    """Open `path` by file descriptor, because OpenCV segfaults on a name that is not UTF-8."""
    with path.open("rb") as file:
        return cv2.VideoCapture(f"/dev/fd/{file.fileno()}", cv2.CAP_FFMPEG, options)


class OpenCvReader:
    def __init__(self, path: Path, colour: bool) -> None:
        self._path, self._colour = path, colour
        self._capture = capture = _open_capture(path)
        self.height = int(capture.get(cv2.CAP_PROP_FRAME_HEIGHT))
        self.width = int(capture.get(cv2.CAP_PROP_FRAME_WIDTH))
        self.rate_fps: float | None = capture.get(cv2.CAP_PROP_FPS)
        self.declared_frame_count = int(capture.get(cv2.CAP_PROP_FRAME_COUNT))

    @property
    def is_file_supported(self) -> bool:
        """False if there is no frame count, as in a raw stream. OpenCV's rate is then arbitrary."""
        return self.declared_frame_count > 0

    def _get_sample_aspect_ratio(self) -> float | None:
        """Return the ratio for the decoded images, which OpenCV has already rotated upright."""
        pixel_width = self._capture.get(cv2.CAP_PROP_SAR_NUM)
        pixel_height = self._capture.get(cv2.CAP_PROP_SAR_DEN)
        if pixel_width <= 0 or pixel_height <= 0:
            return None
        is_transposed = self._capture.get(cv2.CAP_PROP_ORIENTATION_META) % 180 == 90
        return pixel_height / pixel_width if is_transposed else pixel_width / pixel_height

    def _is_uncompressed(self) -> bool:
        """Return whether each packet is a raw planar image without rotation or row padding."""
        fourcc = self._capture.get(cv2.CAP_PROP_FOURCC)
        if fourcc or self._capture.get(cv2.CAP_PROP_ORIENTATION_META) or self.width % 4:
            return False
        packet = _open_capture(self._path, *_RAW_PACKET_MODE).read()[1]
        pixel_count = self.width * self.height
        return packet is not None and packet.size / pixel_count in _PLANAR_BYTES_PER_PIXEL

    def _extract_luma(self, packet: np.ndarray) -> np.ndarray | None:
        pixel_count = self.width * self.height
        luma = packet.ravel()[:pixel_count]
        return luma.reshape(self.height, self.width) if len(luma) == pixel_count else None

    def decode_images(self) -> Generator[tuple[float | None, np.ndarray], None, None]:
        """Yield (timestamp in seconds, image) for each frame that can be decoded."""
        capture, is_packet_mode, failure_count = self._capture, False, 0
        sample_aspect_ratio = self._get_sample_aspect_ratio()
        pixel_format = int(capture.get(cv2.CAP_PROP_CODEC_PIXEL_FORMAT))
        if not self._colour and pixel_format in _PLANAR_FOURCCS:
            is_packet_mode = self._is_uncompressed() and capture.set(*_RAW_PACKET_MODE)
            if not is_packet_mode:
                capture.set(cv2.CAP_PROP_CONVERT_RGB, 0)
        try:
            while failure_count < _MAX_CONSECUTIVE_FAILURES:
                image: np.ndarray | None = capture.read()[1]
                if is_packet_mode and image is not None:
                    image = self._extract_luma(image)
                if image is None:
                    failure_count += 1
                    continue
                failure_count = 0
                # If the PTS is 0, OpenCV returns the DTS, which can be negative.
                timestamp_s = max(capture.get(cv2.CAP_PROP_POS_MSEC), 0) / 1000
                yield timestamp_s, resample_to_square_pixels(image, sample_aspect_ratio)
        finally:
            capture.release()
