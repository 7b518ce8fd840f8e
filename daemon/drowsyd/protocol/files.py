"""Validation of user-supplied paths, and atomic file replacement."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from drowsyd.protocol.errors import DrowsydError

TEMP_SUFFIX = ".new"


def require_file(path: Path, error_type: type[DrowsydError]) -> int:
    """Return the size of `path`. Raise `error_type` unless it is a readable, non-empty file."""
    if path.exists() and not path.is_file():
        file_type = "a directory" if path.is_dir() else "a device or pipe"
        raise error_type(f"{path}: {file_type}, not a file")
    try:
        with path.open("rb") as file:
            size = file.seek(0, os.SEEK_END)
    except OSError as error:
        raise error_type(f"{path}: {error.strerror}") from error
    if not size:
        raise error_type(f"{path}: the file is empty")
    return size


def require_output_path(path: Path, suffix: str) -> None:
    """Reject a `path` that cannot be created, or that may be an input since it lacks `suffix`."""
    if path.suffix.lower() != suffix or path.is_dir() or not path.parent.is_dir():
        raise DrowsydError(f"{path}: name a {suffix} file in a directory that exists")


def read_text(path: Path, error_type: type[DrowsydError], max_size_mb: int) -> str:
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(max_size_mb * 2**20 + 1)
    except OSError as error:
        raise error_type(f"{path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise error_type(f"{path}: not UTF-8 text; save it as UTF-8") from error
    if len(text) > max_size_mb * 2**20:
        raise error_type(f"{path}: larger than the limit of {max_size_mb} MB")
    return text


def _sync_path(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def replace_atomically(path: Path, mode: int = 0o600, keep_suffix: bool = False) -> Iterator[Path]:
    """Yield an empty temporary file with `mode`, which replaces `path` if the block succeeds.

    After a power cut, `path` has either its old content or the complete new content. The temporary
    name ends in TEMP_SUFFIX, so that a reader that selects files by suffix ignores it. Set
    `keep_suffix` for a library that derives the file format from the name.
    """
    suffix = path.suffix if keep_suffix else TEMP_SUFFIX
    descriptor, temp_name = tempfile.mkstemp(suffix, ".drowsyd-", path.parent)
    os.close(descriptor)
    temp_path = Path(temp_name)
    try:
        temp_path.chmod(mode)
        yield temp_path
        _sync_path(temp_path)
        temp_path.replace(path)
    finally:
        temp_path.unlink(missing_ok=True)
    _sync_path(path.parent)
