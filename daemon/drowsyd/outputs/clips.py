"""Records a few seconds of video around each alarm, if clips.enabled is set."""

import math
import os
import time
from collections import deque
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

import cv2
import numpy as np

from drowsyd.core.step import Step
from drowsyd.outputs.base import BoundedQueue, Output, OutputContext
from drowsyd.outputs.clip_encoder import CLIP_RATE_FPS, ClipEncoder
from drowsyd.protocol.episodes import build_episode_id
from drowsyd.protocol.errors import format_error
from drowsyd.store import frame_spool
from drowsyd.store.clip_parts import CLIP_DIRECTORY_NAME
from drowsyd.store.frame_spool import COMPLETE_SUFFIX, RECORDING_SUFFIX, JpegFrame, SpoolHeader

_MAX_SIZE_PX = 640
_POLL_INTERVAL_S = 0.25
# Each write is synchronous. A power cut loses at most this much, plus the time of one write.
_WRITE_INTERVAL_S = 0.3
_MAX_QUEUED_FRAME_COUNT = 2 * CLIP_RATE_FPS  # covers a slow write to an SD card


@dataclass
class _Recording:
    path: Path
    header: SpoolHeader
    last_written_t: float = -math.inf


class ClipRecorder(Output):
    """It also runs with clips disabled if the clip directory exists, so that old clips expire."""

    name = "clips"

    @classmethod
    def is_enabled(cls, context: OutputContext) -> bool:
        directory = Path(context.config.storage.dir, CLIP_DIRECTORY_NAME)
        # Unlike Path.is_dir before Python 3.14, os.path.isdir does not raise PermissionError.
        return context.config.clips.enabled or os.path.isdir(directory)  # noqa: PTH112

    def __init__(self, context: OutputContext) -> None:
        super().__init__(context)
        self._settings, self._encoder = context.config.clips, ClipEncoder(context)
        self._directory = Path(context.config.storage.dir, CLIP_DIRECTORY_NAME)
        self._frames: BoundedQueue[tuple[float, np.ndarray | None]] = BoundedQueue(
            _MAX_QUEUED_FRAME_COUNT
        )
        self._recent_jpegs: deque[JpegFrame] = deque()
        self._recordings: deque[_Recording] = deque()
        self._last_frame_index, self._last_episode_number = -1, 0
        self._write_error: str | None = None
        if self._settings.enabled:  # the import is slow, so it must not wait for the first alarm
            import_module("drowsyd.media.writer")

    @property
    def fault(self) -> str | None:
        return super().fault or self._encoder.fault

    def start(self) -> None:
        self._encoder.start()
        super().start()

    def join(self, timeout_s: float) -> None:
        """The encoder stops last, so that it can still encode a short final recording."""
        deadline = time.monotonic() + timeout_s
        super().join(timeout_s)
        self._encoder.stop_before(deadline)

    def handle_step(self, step: Step) -> None:
        if not self._settings.enabled:
            return
        # Record one clip for each episode that the policy sounds, and none in a parked vehicle.
        for event in step.decision.audible:
            if event.episode and event.episode != self._last_episode_number:
                self._last_episode_number = event.episode
                onset_t = event.t - event.initial_duration_s
                episode_id = build_episode_id(self.context.run_id, event.episode)
                header = SpoolHeader(step.t, onset_t, self.context.config.mqtt.send_clips)
                path = self._directory / f"{episode_id}{RECORDING_SUFFIX}"
                self._recordings.append(_Recording(path, header))
        if (frame_index := int(step.t * CLIP_RATE_FPS)) != self._last_frame_index:
            self._last_frame_index = frame_index
            self._frames.put((step.t, step.frame.image))

    def _buffer_frame(self, t: float, image: np.ndarray | None) -> None:
        if image is not None:
            if (scale := _MAX_SIZE_PX / max(image.shape)) < 1:
                image = cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
            self._recent_jpegs.append((t, cv2.imencode(".jpg", image)[1].tobytes()))
        max_age_s = self._settings.before_s + _MAX_QUEUED_FRAME_COUNT / CLIP_RATE_FPS + 1
        while self._recent_jpegs and t - self._recent_jpegs[0][0] > max_age_s:
            self._recent_jpegs.popleft()

    def _write_new_frames(self, recording: _Recording, t: float) -> None:
        if not recording.path.exists():
            self._directory.mkdir(0o700, parents=True, exist_ok=True)
            frame_spool.create_spool(recording.path, recording.header)
        min_t = recording.header.alarm_t - self._settings.before_s
        # A busy worker takes several frames at once, and so may be past the end of the clip.
        max_t = recording.header.alarm_t + self._settings.after_s + 1 / CLIP_RATE_FPS
        frames = (frame for frame in self._recent_jpegs if frame[0] > recording.last_written_t)
        frames = (frame for frame in frames if min_t <= frame[0] <= max_t)
        frame_spool.append_frames(recording.path, frames)
        recording.last_written_t = t

    def _submit_spool(self, path: Path) -> None:
        path.rename(path.with_suffix(COMPLETE_SUFFIX))
        self._encoder.wakeup.set()

    def _update_recordings(self, t: float, is_last: bool) -> None:
        """A recording whose write fails ends there, and the frames before that become its clip."""
        for recording in list(self._recordings):
            is_complete = is_last or t >= recording.header.alarm_t + self._settings.after_s
            if is_complete or t - recording.last_written_t >= _WRITE_INTERVAL_S:
                try:
                    self._write_new_frames(recording, t)
                    self._write_error = None
                except OSError as error:
                    self._write_error, is_complete = format_error(error), True
            if is_complete:
                self._recordings.remove(recording)
                if recording.path.exists():
                    self._submit_spool(recording.path)

    def run_loop(self) -> None:
        active_paths = {recording.path for recording in list(self._recordings)}
        for path in set(self._directory.glob(f"*{RECORDING_SUFFIX}")) - active_paths:
            self._submit_spool(path)  # a power cut interrupted it
        t, is_last = -math.inf, False
        while not is_last:
            is_last = self.stop_event.is_set()
            for t, image in self._frames.drain(0 if is_last else _POLL_INTERVAL_S):
                self._buffer_frame(t, image)
            self._update_recordings(t, is_last)
            self.problem = self._write_error or self._encoder.problem
