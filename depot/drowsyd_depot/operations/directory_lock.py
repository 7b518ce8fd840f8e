"""Keeps two processes from running one depot."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager

from drowsyd.protocol.errors import DrowsydError
from drowsyd_depot.config import Config


@contextmanager
def lock_directory(config: Config) -> Iterator[None]:
    """A second server would take over the MQTT sessions and duplicate every notification."""
    with (config.directory / "lock").open("w") as lock_file:
        try:
            fcntl.flock(lock_file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError as error:
            raise DrowsydError(f"{config.directory}: a depot is already running here") from error
        yield
