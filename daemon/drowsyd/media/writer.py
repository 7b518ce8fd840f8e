"""Writes MP4 files that play in a browser.

The codec is VP9: Chromium and Firefox both include a decoder, the encoder has a BSD licence, and
unlike H.264 it is royalty-free.

Importing this module loads PyAV, which adds 15 MB and briefly blocks other threads. Import it only
if video will be written, and before the first alarm.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from fractions import Fraction
from pathlib import Path

import av
import numpy as np

from drowsyd.protocol.errors import DrowsydError

# The fastest preset, at a constant quality that keeps eyelids and small text sharp.
_ENCODER_OPTIONS = {
    "deadline": "realtime",
    "cpu-used": "8",
    "lag-in-frames": "0",
    "crf": "30",
    "b": "0",
    "colorspace": "smpte170m",  # the matrix that FFmpeg uses for BGR; Firefox assumes another
}
_KEY_FRAME_INTERVAL_S = 2  # a player can seek only to a key frame
_CONTAINER_OPTIONS = {"movflags": "+faststart"}  # allows playback during the download


class VideoWriter:
    """A context manager. The first image creates the file and determines the frame size."""

    def __init__(self, path: Path, rate_fps: float) -> None:
        self._path, self._rate_fps = path, Fraction(rate_fps).limit_denominator(1001)
        self._container = av.open(f"file:{path}", "w", "mp4", container_options=_CONTAINER_OPTIONS)
        self._stream = self._container.add_stream(
            "libvpx-vp9", self._rate_fps, options=dict(_ENCODER_OPTIONS)
        )
        self._start_t: float | None = None
        self._last_pts = -1

    def __enter__(self) -> "VideoWriter":
        return self

    def __exit__(self, *_: object) -> None:
        try:
            with self._translate_errors():
                if self._last_pts >= 0:
                    self._container.mux(self._stream.encode(None))
                self._container.close()
        finally:
            with suppress(av.FFmpegError):
                self._container.close()

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except av.FFmpegError as error:
            raise DrowsydError(f"{self._path}: cannot be written: {error.strerror}") from error

    def _configure_encoder(self, height: int, width: int) -> None:
        codec = self._stream.codec_context
        # Chroma is subsampled 2x2, so some players require even dimensions.
        codec.width, codec.height = width + width % 2, height + height % 2
        codec.pix_fmt, codec.thread_count = "yuv420p", 1
        codec.gop_size = max(round(_KEY_FRAME_INTERVAL_S * self._rate_fps), 1)

    def write(self, t: float, image: np.ndarray) -> None:
        """Append a greyscale or BGR `image` with timestamp `t`, in seconds.

        The video starts at the first `t`. Images that arrive faster than `rate_fps` are dropped.
        """
        if self._start_t is None:
            self._start_t = t
            self._configure_encoder(*image.shape[:2])
        pts = round((t - self._start_t) * self._rate_fps)
        if pts <= self._last_pts:
            return
        pixel_format = "gray" if image.ndim == 2 else "bgr24"
        frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(image), format=pixel_format)
        frame.pts, frame.time_base = pts, 1 / self._rate_fps
        with self._translate_errors():
            self._container.mux(self._stream.encode(frame))
        self._last_pts = pts
