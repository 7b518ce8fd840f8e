"""Decodes with PyAV: network streams, and the files that OpenCvReader does not support.

Importing this module adds 15 MB to the process, so import it lazily.
The Debian package uses the system's PyAV, so use only the API that version 8 provides.
"""

import logging
import warnings
from collections.abc import Generator, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import av
import numpy as np

from drowsyd.media.aspect_ratio import resample_to_square_pixels

# Older versions forward FFmpeg's messages to `logging`, and those can contain a camera's URL.
logging.getLogger("libav").setLevel(logging.CRITICAL + 1)
# The demuxer is unknown until the input is open, so some of the options never apply to it.
warnings.filterwarnings("ignore", "The demuxer did not use these options", module="drowsyd")

# Pixel formats whose first plane is the 8-bit luma image.
_PLANAR_FORMATS = {"gray", "nv12", "nv21"} | {
    f"{prefix}{subsampling}p"
    for prefix in ("yuv", "yuvj")
    for subsampling in (411, 420, 422, 440, 444)
}
_AVFMT_NOTIMESTAMPS = 0x80
# FFmpeg reports the "framerate" option as the rate of a stream that declares none. No camera
# records at this rate, so it serves as a sentinel.
_SENTINEL_FPS = 1000
# Before version 19, PyAV raises on metadata that is not UTF-8 unless it gets this argument.
# Version 19 has removed the argument, and the boards have older versions.
OPEN_ARGUMENTS: dict[str, Any] = (
    {"metadata_errors": "replace"} if int(av.__version__.split(".")[0]) < 19 else {}
)


def convert_frame(frame: av.VideoFrame, colour: bool) -> np.ndarray:
    """Return the luma plane if `colour` is false and `frame` has one; otherwise a BGR image."""
    if colour or frame.format.name not in _PLANAR_FORMATS:
        return frame.to_ndarray(format="bgr24")
    plane: Any = frame.planes[0]  # the type stub omits the buffer protocol
    padded_luma = np.frombuffer(plane, np.uint8, plane.line_size * frame.height)
    return padded_luma.reshape(frame.height, plane.line_size)[:, : frame.width].copy()


class PyAvReader:
    """The constructor raises ValueError if `path` has no video stream that FFmpeg supports."""

    def __init__(self, path: Path, colour: bool) -> None:
        self._colour = colour
        options = {"framerate": str(_SENTINEL_FPS), "pattern_type": "none"}
        try:
            self._container = av.open(f"file:{path}", container_options=options, **OPEN_ARGUMENTS)
        except av.FFmpegError as error:
            raise ValueError(error.strerror) from error
        streams, container_format = self._container.streams.video, self._container.format
        if not streams or streams[0].codec_context is None:
            self._container.close()
            raise ValueError("no video stream")
        stream, codec = streams[0], streams[0].codec_context
        self.width, self.height = codec.width, codec.height
        self.declared_frame_count = stream.frames
        self._sample_aspect_ratio = stream.sample_aspect_ratio
        # FFmpeg synthesizes the timestamps of a raw stream and of concatenated JPEG images.
        self._has_timestamps = not (
            container_format.flags & _AVFMT_NOTIMESTAMPS
            or container_format.name.endswith(("_pipe", "image2"))
        )
        rate = stream.guessed_rate if self._has_timestamps else codec.framerate
        self.rate_fps = float(rate) if rate and rate != _SENTINEL_FPS else None

    def _decode_frames(self) -> Iterator[av.VideoFrame]:
        for packet in self._container.demux(self._container.streams.video[0]):
            with suppress(av.FFmpegError):  # skip a corrupt packet
                yield from packet.decode()

    def decode_images(self) -> Generator[tuple[float | None, np.ndarray], None, None]:
        """Yield (timestamp in seconds or None, image) for each frame that can be decoded."""
        # A demuxer error ends the iteration. VideoFile then checks for truncation.
        with self._container, suppress(av.FFmpegError):
            for frame in self._decode_frames():
                image = convert_frame(frame, self._colour)
                image = resample_to_square_pixels(image, self._sample_aspect_ratio)
                if degrees := getattr(frame, "rotation", 0):  # added in PyAV 14.1
                    image = np.rot90(image, round(degrees / 90)).copy()
                yield (frame.time if self._has_timestamps else None), image
