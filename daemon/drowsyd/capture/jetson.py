"""Captures from a Jetson CSI camera through `gst-launch-1.0`. PyPI's OpenCV lacks GStreamer."""

import os
import select
import shlex
import signal
import subprocess
import time

import numpy as np

from drowsyd.capture.device import CameraDevice
from drowsyd.config.camera import CameraSettings
from drowsyd.protocol.errors import SourceError

# exposuretimerange is in nanoseconds. Above 1/60 s, cab vibration blurs the eyelids.
_SOURCE_PIPELINE = (
    'nvarguscamerasrc exposuretimerange="34000 16666666"'
    " ! video/x-raw(memory:NVMM),width=1280,height=720,framerate={fps}/1 ! nvvidconv"
)
# On its first run, GStreamer loads every plugin to build its registry. If it is terminated before
# it saves the registry, the next run repeats the scan.
_FIRST_FRAME_TIMEOUT_S = 60.0
_FRAME_TIMEOUT_S = 3.0
_POLL_INTERVAL_S = 1.0
_SHUTDOWN_TIMEOUT_S = 3.0
_MAX_STDERR_BYTES = 300
_ROW_ALIGNMENT_PX = 32  # GStreamer pads rows whose width is not a multiple of this


class JetsonCamera(CameraDevice):
    def __init__(self, settings: CameraSettings) -> None:
        self._width = settings.width_px // _ROW_ALIGNMENT_PX * _ROW_ALIGNMENT_PX
        self._height = self._width * 9 // 16  # the aspect ratio of the sensor mode
        self.name, self.rate_fps = "the CSI camera, through Argus", settings.rate_fps
        self.mode = f"{self._width}x{self._height} at {settings.rate_fps} fps"
        self._deadline = time.monotonic() + _FIRST_FRAME_TIMEOUT_S
        self._frame_buffer, self._stderr_head = bytearray(), b""
        # Argus logs to stdout, so the frames use a separate pipe.
        self._read_fd, write_fd = os.pipe()
        source = _SOURCE_PIPELINE.format(fps=settings.rate_fps)
        caps = f"video/x-raw,format=I420,width={self._width},height={self._height}"
        pipeline = f"{source} ! {caps} ! fdsink fd={write_fd}"
        try:
            self._process = subprocess.Popen(
                ["gst-launch-1.0", "--quiet", *shlex.split(pipeline)],
                stdout=subprocess.DEVNULL,
                stderr=subprocess.PIPE,
                pass_fds=[write_fd],
            )
        except OSError as error:
            os.close(self._read_fd)
            raise SourceError("jetson-csi: install gstreamer1.0-tools") from error
        finally:
            os.close(write_fd)
        assert self._process.stderr
        self._stderr = self._process.stderr
        os.set_blocking(self._stderr.fileno(), False)

    def _read_pipe(self, max_bytes: int, timeout_s: float) -> bytes | None:
        """Return up to `max_bytes` bytes, b"" at end of file, or None after `timeout_s`."""
        is_ready = select.select([self._read_fd], [], [], max(timeout_s, 0))[0]
        chunk = os.read(self._read_fd, max_bytes) if is_ready else None
        # Drain stderr, so that GStreamer never blocks on it. Its first line names the cause.
        self._stderr_head = (self._stderr_head + (self._stderr.read() or b""))[:_MAX_STDERR_BYTES]
        return chunk

    def read(self) -> np.ndarray | None:
        pixel_count = self._width * self._height
        while remaining_bytes := pixel_count * 3 // 2 - len(self._frame_buffer):
            chunk = self._read_pipe(remaining_bytes, _POLL_INTERVAL_S)
            if chunk is None and time.monotonic() < self._deadline:
                return None
            if not chunk:
                stderr_text = self._stderr_head.decode(errors="replace").strip()
                reason = stderr_text.partition("\n")[0] or "the camera gives no frames"
                raise SourceError(f"jetson-csi: {reason}")
            self._frame_buffer += chunk
        planes, self._frame_buffer = self._frame_buffer, bytearray()
        self._deadline = time.monotonic() + _FRAME_TIMEOUT_S
        return np.frombuffer(planes, np.uint8, pixel_count).reshape(self._height, self._width)

    def close(self) -> None:
        """Shut GStreamer down gracefully, because a killed client can hang nvargus-daemon."""
        self._process.send_signal(signal.SIGINT)
        deadline = time.monotonic() + _SHUTDOWN_TIMEOUT_S
        # GStreamer cannot exit while it is blocked on a full pipe, so drain the pipe.
        while time.monotonic() < deadline and self._read_pipe(2**16, deadline - time.monotonic()):
            pass
        try:
            self._process.wait(max(deadline - time.monotonic(), 0))
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()
        os.close(self._read_fd)
        self._stderr.close()
