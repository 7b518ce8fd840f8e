"""The queue of clips to send, split into parts so that a clip never delays an event for long."""

import math
import sqlite3
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct

from drowsyd.protocol.files import replace_atomically
from drowsyd.protocol.messages import CLIP_PART_BYTES, MESSAGE_FORMAT, ClipPart

CLIP_DIRECTORY_NAME = "clips"
# Each clip that the broker has not acknowledged has a marker file with this suffix. A clip that
# was recorded while mqtt.send_clips was off has no marker, so it is never sent.
UNSENT_SUFFIX = ".unsent"


class _ClipTimes(Struct):
    """The content of a marker file."""

    alarm_s: float
    onset_s: float
    length_s: float


class ClipPartRecord(Struct, frozen=True):
    """A row of the store's table `clips`. The video itself stays in its file."""

    episode: str
    part: int
    parts: int
    alarm_s: float
    onset_s: float
    length_s: float


def mark_unsent(clip_path: Path, alarm_s: float, onset_s: float, length_s: float) -> None:
    times = _ClipTimes(round(alarm_s, 2), round(onset_s, 2), round(length_s, 2))
    with replace_atomically(clip_path.with_suffix(UNSENT_SUFFIX)) as temp_path:
        temp_path.write_bytes(msgspec.json.encode(times))


def update_clip_queue(connection: sqlite3.Connection, directory: Path) -> None:
    """Make the table `clips` match `directory`, and delete the markers of the sent clips."""
    is_sent = dict(connection.execute("SELECT episode, min(sent) FROM clips GROUP BY episode"))
    episodes = {path.stem for path in directory.glob("*.mp4")}
    for episode in is_sent.keys() - episodes:
        connection.execute("DELETE FROM clips WHERE episode = ?", (episode,))
    for marker_path in directory.glob(f"*{UNSENT_SUFFIX}"):
        # The clip may expire at any moment. A corrupt marker expires with it.
        with suppress(OSError, msgspec.DecodeError):
            if is_sent.get(episode := marker_path.stem):
                marker_path.unlink()
            elif episode in episodes and episode not in is_sent:
                times = msgspec.json.decode(marker_path.read_bytes(), type=_ClipTimes)
                size = marker_path.with_suffix(".mp4").stat().st_size
                part_count = math.ceil(size / CLIP_PART_BYTES)
                values = part_count, *msgspec.structs.astuple(times)
                connection.executemany(
                    "INSERT INTO clips (episode, part, parts, alarm_s, onset_s, length_s) "
                    "VALUES (?, ?, ?, ?, ?, ?)",
                    [(episode, part, *values) for part in range(part_count)],
                )


def read_clip_part(directory: Path, vehicle: str, record: ClipPartRecord) -> dict:
    """Return the content of the message for `record`. Raise OSError if the clip has expired."""
    with (directory / f"{record.episode}.mp4").open("rb") as clip:
        clip.seek(record.part * CLIP_PART_BYTES)
        data = clip.read(CLIP_PART_BYTES)
    fields = msgspec.structs.asdict(record)
    return msgspec.to_builtins(ClipPart(MESSAGE_FORMAT, vehicle, data=data, **fields))
