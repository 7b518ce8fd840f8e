"""Encodes the spooled frames of each clip, and deletes old clips."""

import math
import os
import threading
import time
from contextlib import suppress
from pathlib import Path

import cv2
import numpy as np

from drowsyd.config.schema import ClipSettings
from drowsyd.core.worker import Worker
from drowsyd.outputs.base import OutputContext
from drowsyd.protocol.errors import DrowsydError, format_error
from drowsyd.protocol.files import TEMP_SUFFIX, replace_atomically
from drowsyd.store.clip_parts import CLIP_DIRECTORY_NAME, UNSENT_SUFFIX, mark_unsent
from drowsyd.store.clock import Clock
from drowsyd.store.file_age import CREATION_SUFFIX, measure_age_s, save_creation_time
from drowsyd.store.frame_spool import COMPLETE_SUFFIX, read_spool

CLIP_RATE_FPS = 10
_PRUNE_INTERVAL_S = 600.0
_RETRY_INTERVAL_S = 30.0  # after a failure, such as a full disk
_ABORT_DURATION_S = 0.3  # the time to finish one frame and delete the temporary file


def _is_unsent(path: Path) -> bool:
    return path.suffix == COMPLETE_SUFFIX or path.with_suffix(UNSENT_SUFFIX).exists()


def prune_clips(
    directory: Path, settings: ClipSettings, clock_is_set: bool, keeps_unsent: bool = False
) -> None:
    """Enforce the size and age limits. The size limit deletes the sent clips first.

    If `keeps_unsent` is true, the age limit does not apply to unsent clips.
    """
    suffixes = ".mp4", COMPLETE_SUFFIX, TEMP_SUFFIX
    clips = [
        (not _is_unsent(path), measure_age_s(path, clock_is_set), path)
        for path in directory.glob("*")
        if path.suffix in suffixes
    ]
    remaining_bytes = settings.max_mb * 2**20
    for is_sent, age_s, path in sorted(clips):
        is_expired = age_s > settings.keep_days * 86400 and (is_sent or not keeps_unsent)
        remaining_bytes -= 0 if is_expired else path.stat().st_size
        if is_expired or remaining_bytes < 0:
            path.unlink()
    for path in list(directory.glob("*")):
        is_metadata = path.suffix in (UNSENT_SUFFIX, CREATION_SUFFIX)
        if is_metadata and not path.with_suffix(".mp4").exists():
            path.unlink(missing_ok=True)


class ClipEncoder(Worker):
    """Runs at low priority. Its input is on the disk, so it can be stopped at any time."""

    name = "clip encoder"

    def __init__(self, context: OutputContext) -> None:
        super().__init__()
        self.wakeup = threading.Event()
        self._context, self._clock = context, Clock()
        self._directory = Path(context.config.storage.dir, CLIP_DIRECTORY_NAME)
        self._start_time, self._deadline = time.monotonic(), math.inf

    def stop_before(self, deadline: float) -> None:
        """Wait for the thread. A clip that cannot be finished is encoded after the next start."""
        self._deadline = deadline - _ABORT_DURATION_S
        self.stop()
        self.wakeup.set()
        self.join(deadline - time.monotonic())

    def _is_clock_set(self) -> bool:
        return self._clock.is_set(self._context.motion.fix)

    def _encode_clip(self, spool_path: Path, clip_path: Path) -> None:
        """Raise TimeoutError if the shutdown deadline passes."""
        from drowsyd.media.writer import VideoWriter

        if not (spool := read_spool(spool_path)) or not spool[1]:
            return
        header, frames = spool
        with replace_atomically(clip_path, mode=0o600) as temp_path:
            with VideoWriter(temp_path, CLIP_RATE_FPS) as writer:
                for t, jpeg in frames:
                    if time.monotonic() > self._deadline:
                        raise TimeoutError
                    image = cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_COLOR)
                    if image is not None:
                        writer.write(t, image)
            if header.is_sendable:
                start_t, end_t = frames[0][0], frames[-1][0] + 1 / CLIP_RATE_FPS
                times = header.alarm_t - start_t, header.onset_t - start_t, end_t - start_t
                mark_unsent(clip_path, *times)

    def _encode_spools(self) -> None:
        for spool_path in list(self._directory.glob(f"*{COMPLETE_SUFFIX}")):
            if not (clip_path := spool_path.with_suffix(".mp4")).exists():
                self._encode_clip(spool_path, clip_path)
            if clip_path.exists():
                save_creation_time(clip_path, self._is_clock_set())
            spool_path.unlink()

    def _prune_clips(self) -> None:
        # After a long stop, an expired clip that is unsent gets one interval in which to be sent.
        keeps_unsent = time.monotonic() - self._start_time < _PRUNE_INTERVAL_S
        settings = self._context.config.clips
        with suppress(FileNotFoundError):  # the recorder has just renamed a temporary file
            prune_clips(self._directory, settings, self._is_clock_set(), keeps_unsent)

    def run_loop(self) -> None:
        os.nice(10)  # on Linux this affects only the calling thread
        while True:
            self.wakeup.clear()
            is_last = self.stop_event.is_set()
            try:
                self._encode_spools()
                self.problem = None
            except (OSError, DrowsydError) as error:
                self.problem = format_error(error)
            self._prune_clips()
            if is_last:
                return
            self.wakeup.wait(_RETRY_INTERVAL_S if self.problem else _PRUNE_INTERVAL_S)
