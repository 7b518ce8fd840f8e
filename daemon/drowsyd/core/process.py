"""Process-wide settings. The commands apply them, and the Python API does not."""

import ctypes
import os
from collections.abc import Iterator
from contextlib import contextmanager

_TRIM_THRESHOLD, _MMAP_MAX, _ARENA_MAX = -1, -4, -8  # options of glibc's mallopt
# Unless this is set, onnxruntime writes a device id and sends telemetry.
_TELEMETRY_VARIABLE = "ORT_DISABLE_TELEMETRY"


def configure_libraries() -> None:
    """Call this before numpy or OpenCV is imported: each reads its variables once, as it loads."""
    os.environ[_TELEMETRY_VARIABLE] = "1"
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    os.environ.setdefault("OPENCV_FOR_THREADS_NUM", "1")
    os.environ.setdefault("OPENCV_VIDEOIO_V4L_SELECT_TIMEOUT", "5")  # seconds, for a camera read
    # drowsyd reports invalid files itself. FFmpeg would log a line for every corrupt frame.
    os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")
    os.environ.setdefault("OPENCV_LOG_LEVEL", "SILENT")


@contextmanager
def disable_telemetry() -> Iterator[None]:
    """Disable telemetry while onnxruntime is imported, and then restore the environment."""
    previous_value = os.environ.get(_TELEMETRY_VARIABLE)
    os.environ[_TELEMETRY_VARIABLE] = "1"
    try:
        yield
    finally:
        if previous_value is None:
            del os.environ[_TELEMETRY_VARIABLE]
        else:
            os.environ[_TELEMETRY_VARIABLE] = previous_value


def retain_freed_memory(size_mb: int) -> None:
    """Make glibc keep up to `size_mb` of freed memory, which avoids page faults on each frame."""
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(_TRIM_THRESHOLD, size_mb * 2**20)
        mallopt(_MMAP_MAX, 0)
        mallopt(_ARENA_MAX, 1)
