"""Times the commands of both packages on small and large inputs.

Usage: commands.py [TEXT]   runs the rows whose title contains TEXT
"""

import itertools
import random
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import cache
from pathlib import Path

import cv2
from measurement import DROWSYD_COMMAND, measure_process, print_heading, print_row

from drowsyd.media.video import DEMO_CLIP, VideoFile
from drowsyd.protocol.records import CoverageRecord, EventRecord
from drowsyd.store.event_store import EventStore

EXPORT_COMMAND = Path(sys.executable).with_name("drowsyd-export")
_START_TIME = 1_798_761_600  # 2027-01-01T00:00Z


def _write_video(output_path: Path, duration_s: float, size: tuple[int, int]) -> Path:
    writer = cv2.VideoWriter(str(output_path), cv2.VideoWriter.fourcc(*"mp4v"), 30, size)
    frames = itertools.cycle(VideoFile(DEMO_CLIP, colour=True))
    for frame in itertools.islice(frames, round(30 * duration_s)):
        assert frame.image is not None
        writer.write(cv2.resize(frame.image, size))
    writer.release()
    return output_path


@cache
def _write_clips(directory: Path, clip_count: int) -> Path:
    """Write `clip_count` clips of 1 s. Return the path of their labels."""
    video_bytes, rows = _write_video(directory / "source.mp4", 1, (640, 480)).read_bytes(), []
    for index in range(clip_count):
        (directory / f"{index}.mp4").write_bytes(video_bytes)
        rows.append(f"{index}.mp4,{index % 20},{'closure' if index % 3 else 'alert'},0,1\n")
    labels_path = directory / f"labels-{clip_count}.csv"
    labels_path.write_text("clip,person,kind,start_s,end_s\n" + "".join(rows), encoding="utf-8")
    return labels_path


@cache
def _write_signals(directory: Path, hours: float) -> Path:
    """Write the demo clip's signals at 30 fps, repeated for `hours`."""
    demo_signals_path, path = directory / "demo.csv", directory / f"{hours}.csv"
    measure_process(
        *DROWSYD_COMMAND,
        "replay",
        _write_video(directory / "demo.mp4", 12, (640, 480)),
        "--signals",
        demo_signals_path,
    )
    header, *rows = demo_signals_path.read_text(encoding="utf-8").splitlines(keepends=True)
    indexed_rows = zip(range(round(hours * 3600 * 30)), itertools.cycle(rows))
    with path.open("w", encoding="utf-8") as file:
        file.write(header)
        file.writelines(
            f"{index / 30:.4f},{line.partition(',')[2]}" for index, line in indexed_rows
        )
    return path


def _generate_trip(
    rng: random.Random, index: int, event_count: int
) -> Iterator[EventRecord | CoverageRecord]:
    """Yield the records of an 8-hour trip. Trips start 12 hours apart."""
    trip_id, start_time = f"{rng.getrandbits(64):016x}", _START_TIME + index * 43_200
    for t in range(0, 8 * 3600, 60):
        monitored_s, blind_s, stationary_s = (
            [60.0, 0.0, 0.0] if rng.random() < 0.9 else rng.choice([[0, 60, 0], [0, 0, 60]])
        )
        yield CoverageRecord(
            "truck-1", trip_id, t, start_time + t, True, monitored_s, blind_s, stationary_s
        )
    for event_t in sorted(rng.uniform(0, 8 * 3600) for _ in range(event_count)):
        event, event_id = rng.choice(["yawn", "yawn", "drowsy", "microsleep"]), rng.getrandbits(128)
        yield EventRecord(
            id=f"{event_id:032x}",
            vehicle="truck-1",
            trip=trip_id,
            boot=f"{index:036x}",
            uptime_s=event_t,
            time=start_time + event_t,
            clock_set=True,
            event=event,
            ended=True,
            silent=False,
            duration_s=1.5,
            peak_probability=0.9,
            model="0123456789ab",
            speed_kmh=80.0,
            latitude=51.5,
            longitude=-0.1,
            details="{}",
            episode=f"{event_id:032x}" if event == "microsleep" else None,
        )


@cache
def _write_store(directory: Path, trip_count: int, event_count: int) -> Path:
    rng, path = random.Random(0), directory / f"{trip_count}.db"
    with closing(EventStore(path, 512)) as store:
        for first_index in range(0, trip_count, 100):
            trip_indices = range(first_index, min(first_index + 100, trip_count))
            store.write_records(
                [
                    record
                    for index in trip_indices
                    for record in _generate_trip(rng, index, event_count)
                ]
            )
    return path


def _get_command_builders(directory: Path) -> dict[str, Callable[[], tuple]]:
    def build_replay_command(duration_s: float, *size: int) -> tuple:
        return (
            *DROWSYD_COMMAND,
            "replay",
            _write_video(directory / "trip.mp4", duration_s, (size[0], size[1])),
        )

    day_options, output_options = (
        ("--since", "2027-06-01", "--until", "2027-06-02"),
        ("--out", directory / "report.html"),
    )
    return {
        "`--help`": lambda: (*DROWSYD_COMMAND, "--help"),
        "`config check`": lambda: (*DROWSYD_COMMAND, "config", "check"),
        "`bench`": lambda: (*DROWSYD_COMMAND, "bench"),
        "`replay`, 10 s of 1080p": lambda: build_replay_command(10, 1920, 1080),
        "`replay`, 10 s of 4K": lambda: build_replay_command(10, 3840, 2160),
        "`replay`, an hour at 320x240": lambda: build_replay_command(3600, 320, 240),
        "`replay`, 100 one-second clips": lambda: (
            *DROWSYD_COMMAND,
            "replay",
            *sorted(_write_clips(directory, 100).parent.glob("[0-9]*.mp4")),
        ),
        "`replay`, a minute of signals": lambda: (
            *DROWSYD_COMMAND,
            "replay",
            _write_signals(directory, 1 / 60),
        ),
        "`replay`, ten hours of signals": lambda: (
            *DROWSYD_COMMAND,
            "replay",
            _write_signals(directory, 10),
        ),
        "`eval`, 10 clips": lambda: (*DROWSYD_COMMAND, "eval", _write_clips(directory, 10)),
        "`eval`, 1,000 clips": lambda: (*DROWSYD_COMMAND, "eval", _write_clips(directory, 1000)),
        "`events`, all of 100": lambda: (
            *DROWSYD_COMMAND,
            "events",
            _write_store(directory, 10, 10),
        ),
        "`events`, a day of a million": lambda: (
            *DROWSYD_COMMAND,
            "events",
            _write_store(directory, 1000, 1000),
            *day_options,
        ),
        "`events --csv`, a million": lambda: (
            *DROWSYD_COMMAND,
            "events",
            _write_store(directory, 1000, 1000),
            "--csv",
        ),
        "`report`, 100 events": lambda: (
            *DROWSYD_COMMAND,
            "report",
            _write_store(directory, 10, 10),
            *output_options,
        ),
        "`report`, a million events": lambda: (
            *DROWSYD_COMMAND,
            "report",
            _write_store(directory, 1000, 1000),
            *output_options,
        ),
        "`prepare`, 10 clips": lambda: (
            EXPORT_COMMAND,
            "prepare",
            _write_clips(directory, 10),
            directory / "few",
        ),
        "`prepare`, 1,000 clips": lambda: (
            EXPORT_COMMAND,
            "prepare",
            _write_clips(directory, 1000),
            directory / "many",
        ),
        "`finetune`, 10 clips": lambda: (
            EXPORT_COMMAND,
            "finetune",
            _write_clips(directory, 10),
            directory / "tuned",
            "--force",
        ),
    }


if __name__ == "__main__":
    print_heading("Command", "Wall time", "CPU time", "Peak memory")
    with tempfile.TemporaryDirectory() as temp_directory:
        for title, build_command in _get_command_builders(Path(temp_directory)).items():
            if "".join(sys.argv[1:]) in title:
                cost = measure_process(*build_command())
                print_row(
                    title,
                    f"{cost.wall_s:.2f} s",
                    f"{cost.cpu_s:.2f} s",
                    f"{cost.peak_memory_mb:.0f} MB",
                )
