"""Reads the file size that a video container declares, to detect a truncated file.

The frame count cannot be used for this, because dash cameras often overstate it in the header.
"""

from pathlib import Path

_MP4_BOX_TYPES = (b"ftyp", b"moov", b"mdat", b"moof", b"free", b"wide")
_MATROSKA_MAGIC, _MATROSKA_SEGMENT_ID = b"\x1a\x45\xdf\xa3", b"\x18\x53\x80\x67"


def read_declared_size(path: Path) -> int:
    """Return the size in bytes that an AVI, Matroska or MP4 file declares, or 0 if it has none."""
    with path.open("rb") as file:
        header = file.read(256)
        if header.startswith(b"RIFF"):
            size = int.from_bytes(header[4:8], "little")
            return 0 if size == 0xFFFFFFFF else size + 8
        if header.startswith(_MATROSKA_MAGIC):
            offset = header.find(_MATROSKA_SEGMENT_ID) + 4
            if header[offset : offset + 2] != b"\x01\x00":  # not a finalized 8-byte size field
                return 0
            return offset + 8 + int.from_bytes(header[offset + 1 : offset + 8], "big")
        end_offset, file_size = 0, path.stat().st_size
        while header[4:8] in _MP4_BOX_TYPES and (size := int.from_bytes(header[:4], "big")):
            end_offset += max(int.from_bytes(header[8:16], "big") if size == 1 else size, 8)
            file.seek(min(end_offset, file_size))
            header = file.read(16)
        return end_offset
