"""Runs a frame source on a capture thread, and delivers only its newest frame."""

import threading
import time
from collections.abc import Generator, Iterable
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from weakref import WeakSet

from drowsyd.capture.camera import (
    is_camera,
    preload_camera_libraries,
    rotate_image,
    stream_camera_frames,
)
from drowsyd.capture.feedback import CameraFeedback
from drowsyd.config.camera import CameraSettings
from drowsyd.core.box import Box
from drowsyd.core.frame import Frame
from drowsyd.media.video import VideoFile

FrameGenerator = Generator[Frame, None, None]
_IDLE_INTERVAL_S = 0.5  # after this time without a frame, an empty frame advances the timers
_STALL_TIMEOUT_S = 3.0  # after this time without an image, the camera has a fault
_STARTUP_TIMEOUT_S = 8.0  # replaces _STALL_TIMEOUT_S until the first image
_HANG_TIMEOUT_S = 20.0  # longer than the read timeout of every backend
_STOP_TIMEOUT_S = 1.0  # how long the consumer waits for the camera to close
_HANDOVER_TIMEOUT_S = 6.0  # how long the next source waits for that; covers one read timeout

# Capture threads that have been told to stop and may still have their camera open.
_stopping_threads: WeakSet[threading.Thread] = WeakSet()


def _play_in_real_time(frames: Iterable[Frame], rotation_deg: int) -> FrameGenerator:
    """Yield each of `frames` when it is due, with timestamps from the monotonic clock."""
    start_time = None
    for frame in frames:
        assert frame.image is not None
        start_time = start_time or time.monotonic()
        time.sleep(max(start_time + frame.t - time.monotonic(), 0))
        yield Frame(start_time + frame.t, rotate_image(frame.image, rotation_deg))


def open_source(
    settings: CameraSettings, colour: bool, feedback: CameraFeedback | None = None
) -> FrameGenerator:
    """Return the frames of `settings.source`.

    An invalid video file raises SourceError immediately. A camera is opened on first iteration.
    """
    feedback = feedback or CameraFeedback()
    if is_camera(settings.source):
        preload_camera_libraries(settings)
        return stream_camera_frames(settings, colour, feedback)
    video = VideoFile(Path(settings.source), colour)
    suffix = " (assumed, because the file states no rate)" if video.is_rate_assumed else ""
    feedback.notes = {"device": settings.source, "mode": f"{video.rate_fps:.4g} fps{suffix}"}
    return _play_in_real_time(video, settings.rotation_deg)


class LiveSource:
    """Frames that the consumer does not read in time are dropped and counted, not queued.

    Frames dropped within `history_s` of the newest frame are attached as its `dropped_frames`.
    """

    def __init__(
        self, source: FrameGenerator, history_s: float = 0, feedback: CameraFeedback | None = None
    ) -> None:
        self.dropped_count = 0
        self.start_time = time.monotonic()  # the origin of the frame timestamps
        self._source, self._history_s = source, history_s
        self._feedback = feedback or CameraFeedback()
        self._condition = threading.Condition()
        self._last_frame_time = self.start_time
        self._pending_frame: Frame | None = None
        self._error: Exception | None = None
        self._is_stopped = False

    @classmethod
    def open(cls, settings: CameraSettings, colour: bool, history_s: float = 0) -> "LiveSource":
        """Create the source for `settings`. Capture starts when `stream_frames` is iterated."""
        feedback = CameraFeedback()
        return cls(open_source(settings, colour, feedback), history_s, feedback)

    def set_exposure_target(self, box: Box | None) -> None:
        """Set the position of the driver's face in the latest frame. This does not block."""
        self._feedback.face = box

    def get_notes(self) -> dict[str, str]:
        """Return the camera's `device` and `mode`, and `rate` while the frame rate is low."""
        return dict(self._feedback.notes)

    @property
    def is_hung(self) -> bool:
        """Whether the capture thread is blocked in a driver. Only a process restart recovers."""
        return time.monotonic() - self._last_frame_time > _HANG_TIMEOUT_S

    def _replace_pending_frame(self, frame: Frame) -> None:
        if previous_frame := self._pending_frame:
            self.dropped_count += 1
            history = (*previous_frame.dropped_frames, replace(previous_frame, dropped_frames=()))
            recent_frames = (
                dropped for dropped in history if frame.t - dropped.t < self._history_s
            )
            frame = replace(frame, dropped_frames=tuple(recent_frames))
        self._pending_frame = frame

    def _run_capture(self, previous_threads: list[threading.Thread]) -> None:
        try:
            for thread in previous_threads:  # after a reload, the same camera may still be open
                thread.join(_HANDOVER_TIMEOUT_S)
                _stopping_threads.discard(thread)
            with closing(self._source):
                for frame in self._source:
                    with self._condition:
                        if self._is_stopped:
                            return
                        self._last_frame_time = time.monotonic()
                        if frame.fault or frame.image is not None:  # otherwise it is a heartbeat
                            self._replace_pending_frame(frame)
                            self._condition.notify()
        except Exception as error:  # re-raised on the consumer's thread
            self._error = error
        finally:
            self._mark_stopped()

    def _mark_stopped(self) -> None:
        with self._condition:
            self._is_stopped = True
            self._condition.notify()

    def _wait_for_frame(self) -> Frame | None:
        with self._condition:
            self._condition.wait_for(
                lambda: self._pending_frame or self._is_stopped, _IDLE_INTERVAL_S
            )
            frame, self._pending_frame = self._pending_frame, None
            return frame

    def stream_frames(self) -> FrameGenerator:
        """Yield a frame at least every _IDLE_INTERVAL_S, even if the camera delivers no image."""
        self.start_time = self._last_frame_time = last_image_time = time.monotonic()
        timeout_s, t, fault = _STARTUP_TIMEOUT_S, 0.0, None
        thread = threading.Thread(
            target=self._run_capture, args=(list(_stopping_threads),), name="capture", daemon=True
        )
        thread.start()
        try:
            while (frame := self._wait_for_frame()) or not self._is_stopped or self._pending_frame:
                current_time = time.monotonic()
                if frame and frame.image is not None:
                    last_image_time, timeout_s, fault = current_time, _STALL_TIMEOUT_S, frame.fault
                elif frame:
                    fault = frame.fault
                elif current_time - last_image_time > timeout_s:
                    fault = fault or "the camera has stopped answering"
                t = max(t, (frame.t if frame else current_time) - self.start_time)
                dropped_frames = tuple(
                    Frame(dropped.t - self.start_time, dropped.image)
                    for dropped in (frame.dropped_frames if frame else ())
                )
                yield Frame(t, frame.image if frame else None, fault, dropped_frames)
        finally:
            self._mark_stopped()
            _stopping_threads.add(thread)
            thread.join(_STOP_TIMEOUT_S)
        if self._error:
            raise self._error
