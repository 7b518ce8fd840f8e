"""Logs the signals of each frame, so that an incident can be replayed without images."""

import itertools
import time
from contextlib import suppress
from pathlib import Path
from typing import TextIO

from drowsyd.core.step import Step
from drowsyd.outputs.base import BoundedQueue, Output, OutputContext
from drowsyd.store.signals_file import SignalsWriter, build_signals_row

SIGNAL_LOG_DIRECTORY_NAME = "signals"
_FILE_COUNT = 10  # rotation then deletes a tenth of the log at a time
_FLUSH_INTERVAL_S = 2.0  # limits wear on the SD card; a power cut loses at most this much
_MAX_QUEUED_ROW_COUNT = 10_000  # over five minutes at 30 fps, in case the SD card stalls


def _delete_if_empty(path: Path) -> bool:
    """Return whether `path` is now absent."""
    with suppress(FileNotFoundError):
        if path.stat().st_size:
            return False
        path.unlink()
    return True


class SignalLogger(Output):
    name = "signals"

    @classmethod
    def is_enabled(cls, context: OutputContext) -> bool:
        return context.config.signal_log.enabled

    def __init__(self, context: OutputContext) -> None:
        super().__init__(context)
        self._directory = Path(context.config.storage.dir, SIGNAL_LOG_DIRECTORY_NAME)
        self._max_file_bytes = context.config.signal_log.max_mb * 2**20 / _FILE_COUNT
        self._rows: BoundedQueue[list[object]] = BoundedQueue(_MAX_QUEUED_ROW_COUNT)

    def handle_step(self, step: Step) -> None:
        self._rows.put(build_signals_row(step))

    def run_loop(self) -> None:
        is_stopped = False
        while not is_stopped:
            path = self._rotate_files()
            try:
                with path.open("x", encoding="utf-8", newline="") as file:
                    is_stopped = self._write_rows(file)
            finally:
                _delete_if_empty(path)  # otherwise a full disk leaves a file at each retry

    def _write_rows(self, file: TextIO) -> bool:
        """Write until `file` is full. Return True if the logger was stopped before that."""
        writer = SignalsWriter(file)
        while True:
            is_last = self.stop_event.is_set()
            for row in self._rows.drain():
                writer.write_row(row)
                if writer.character_count >= self._max_file_bytes:
                    return False
            file.flush()
            self.problem = None
            if is_last:
                return True
            self.stop_event.wait(_FLUSH_INTERVAL_S)

    def _rotate_files(self) -> Path:
        """Delete the oldest files until another fits, and return its path.

        Files are ordered by their sequence number, because the clock may be wrong.
        """
        self._directory.mkdir(0o750, parents=True, exist_ok=True)
        paths = self._directory.glob(f"{'[0-9]' * 8}-*.csv")
        newest_first = sorted(itertools.filterfalse(_delete_if_empty, paths), reverse=True)
        cumulative_sizes = list(itertools.accumulate(path.stat().st_size for path in newest_first))
        for path, total_bytes in zip(newest_first, cumulative_sizes, strict=True):
            # A file exceeds its limit by up to one row, so reserve another tenth of a file.
            if total_bytes > (_FILE_COUNT - 1.1) * self._max_file_bytes:
                path.unlink()
        sequence_number = int(newest_first[0].name[:8]) + 1 if newest_first else 1
        timestamp = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())
        return self._directory / f"{sequence_number:08}-{timestamp}.csv"
