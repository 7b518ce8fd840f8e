"""The frames of a clip, appended to a file as they arrive, so that they survive a power cut."""

import os
import struct
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from drowsyd.protocol.files import replace_atomically

RECORDING_SUFFIX, COMPLETE_SUFFIX = ".recording", ".frames"
_MAGIC = b"drowsyd-frames-1"
_FILE_HEADER = struct.Struct(f"<{len(_MAGIC)}sdd?")
_FRAME_HEADER = struct.Struct("<dI")  # the trip time, and the size of the JPEG that follows
JpegFrame = tuple[float, bytes]


class SpoolHeader(NamedTuple):
    alarm_t: float
    onset_t: float
    is_sendable: bool  # mqtt.send_clips was on during the recording


def create_spool(path: Path, header: SpoolHeader) -> None:
    with replace_atomically(path) as temp_path:
        temp_path.write_bytes(_FILE_HEADER.pack(_MAGIC, *header))


def append_frames(path: Path, frames: Iterable[JpegFrame]) -> None:
    with path.open("ab") as file:
        file.writelines(_FRAME_HEADER.pack(t, len(jpeg)) + jpeg for t, jpeg in frames)
        file.flush()
        os.fsync(file.fileno())


def _parse_frames(content: bytes) -> Iterator[JpegFrame]:
    offset = _FILE_HEADER.size
    while offset + _FRAME_HEADER.size < len(content):
        t, size = _FRAME_HEADER.unpack_from(content, offset)
        start = offset + _FRAME_HEADER.size
        jpeg, offset = content[start : start + size], start + size
        if not jpeg.endswith(b"\xff\xd9"):  # the end-of-image marker
            return
        yield t, jpeg


def read_spool(path: Path) -> tuple[SpoolHeader, list[JpegFrame]] | None:
    """Return the frames before any truncated one, or None if the header is corrupt."""
    content = path.read_bytes()
    if len(content) < _FILE_HEADER.size or not content.startswith(_MAGIC):
        return None
    return SpoolHeader(*_FILE_HEADER.unpack_from(content)[1:]), list(_parse_frames(content))
