"""Reads the frames of a video file, with the file's timestamps."""

from collections.abc import Generator, Iterator
from contextlib import closing
from pathlib import Path
from typing import Protocol

import numpy as np

from drowsyd.config.camera_url import is_url
from drowsyd.core.frame import Frame
from drowsyd.media.container import read_declared_size
from drowsyd.media.opencv_reader import OpenCvReader
from drowsyd.protocol.errors import SourceError
from drowsyd.protocol.files import require_file

DEMO_CLIP = Path(__file__).parents[1] / "assets" / "demo.mp4"
_ASSUMED_FPS = 30.0  # the default of the Pi's recording tools, which write most raw streams
_MAX_FPS = 500  # a higher value in a header is the time base, not the frame rate
_MAX_SIDE_PX = 8192


class _VideoReader(Protocol):
    width: int
    height: int
    rate_fps: float | None
    declared_frame_count: int

    def decode_images(self) -> Generator[tuple[float | None, np.ndarray], None, None]: ...


class VideoFile:
    """An iterable of frames with square pixels. The first frame that decodes has t = 0.

    If `colour` is false, the images are the luma plane where the pixel format allows.
    If `rate_fps` is given, it overrides the file's timestamps with evenly spaced ones.
    `is_rate_assumed` is true if `rate_fps` is None and the file declares no frame rate.
    """

    def __init__(self, path: Path, colour: bool = False, rate_fps: float | None = None) -> None:
        # The usual "no such file" message would print the URL's password.
        if is_url(str(path)) and not path.exists():
            raise SourceError("a URL is not a video file; set a camera's URL in camera.source")
        self.path, self._file_size = path, require_file(path, SourceError)
        self._reader = reader = self._open_reader(colour)
        if max(reader.width, reader.height) > _MAX_SIDE_PX:
            raise SourceError(
                f"{path}: the frame size {reader.width}x{reader.height} is "
                f"larger than the limit of {_MAX_SIDE_PX} pixels a side"
            )
        declared_fps = reader.rate_fps if 0 < (reader.rate_fps or 0) <= _MAX_FPS else None
        self.rate_fps = rate_fps or declared_fps or _ASSUMED_FPS
        self.is_rate_assumed = not (rate_fps or reader.rate_fps)
        self.declared_frame_count = reader.declared_frame_count
        self._uses_timestamps = not rate_fps

    def _open_reader(self, colour: bool) -> _VideoReader:
        """Prefer OpenCV, because also loading PyAV increases memory use by a sixth."""
        reader = OpenCvReader(self.path, colour)
        if reader.is_file_supported:
            return reader
        from drowsyd.media.pyav_reader import PyAvReader

        try:
            return PyAvReader(self.path, colour)
        except ValueError as error:
            self._check_truncation()
            raise SourceError(f"{self.path}: not a video, or a damaged or truncated one") from error

    def _check_truncation(self) -> None:
        declared_size = read_declared_size(self.path)
        if declared_size > self._file_size:
            raise SourceError(
                f"{self.path}: the video is truncated: {self._file_size} of {declared_size} bytes"
            )

    def _compute_interval_s(
        self, previous_timestamp: float | None, timestamp: float | None, index: int
    ) -> float:
        """Return the time between frame `index` - 1 and frame `index`."""
        if not self._uses_timestamps or previous_timestamp is None or timestamp is None:
            return 1 / self.rate_fps
        # Timestamps restart in concatenated files, and OpenCV returns 0 for a missing one.
        is_valid = timestamp > previous_timestamp and (previous_timestamp > 0 or index == 1)
        return timestamp - previous_timestamp if is_valid else 1 / self.rate_fps

    def __iter__(self) -> Iterator[Frame]:
        frame_count, t, previous_timestamp = 0, 0.0, None
        with closing(self._reader.decode_images()) as images:
            for timestamp, image in images:
                if frame_count:
                    t += self._compute_interval_s(previous_timestamp, timestamp, frame_count)
                frame_count, previous_timestamp = frame_count + 1, timestamp
                yield Frame(round(t, 6), image)
        if not frame_count or frame_count != self.declared_frame_count:
            self._check_truncation()
        if not frame_count:
            raise SourceError(f"{self.path}: the video has no frame that can be decoded")
