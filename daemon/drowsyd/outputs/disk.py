"""Monitors the data directory without writing to it, which avoids wear on the SD card."""

import os
import shutil
from pathlib import Path

from drowsyd.outputs.base import Output, OutputContext

_MIN_FREE_MB = 10
_POLL_INTERVAL_S = 2.0


def find_disk_fault(directory: Path) -> str | None:
    try:
        free_mb = shutil.disk_usage(directory).free / 2**20
    except OSError as error:
        return f"{directory}: {error.strerror}"
    if not os.access(directory, os.W_OK):
        return f"{directory}: read-only"
    return (
        f"{directory}: the disk is full ({free_mb:.0f} MB free)" if free_mb < _MIN_FREE_MB else None
    )


class DiskMonitor(Output):
    """Runs on its own thread, because any file operation can block on a failing SD card."""

    name = "disk"
    is_essential = True

    @classmethod
    def is_enabled(cls, context: OutputContext) -> bool:
        return context.is_service

    def run_loop(self) -> None:
        while not self.stop_event.is_set():
            self.problem = find_disk_fault(Path(self.context.config.storage.dir))
            self.stop_event.wait(_POLL_INTERVAL_S)
