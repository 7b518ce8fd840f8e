"""CPU time per frame, peak memory and start-up of `drowsyd replay` and of the peer.

Usage: cost.py CLIP...

The first clip also gives a scene with nobody and one with two people. Start-up is excluded by
subtracting a run over one frame. The programs alternate, and the lowest cost of each is reported.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import scenes
from measurement import DROWSYD_COMMAND, get_minimum_cost, measure_process, print_heading, print_row
from uv import find_uv_bin

FRAME_COUNT, RUN_COUNT = 1200, 3
PEER_SCRIPT = Path(__file__).with_name("peer.py")


def _install_peer() -> str:
    """Return the Python interpreter of the peer's environment."""
    subprocess.run([find_uv_bin(), "sync", "--frozen", "--script", PEER_SCRIPT], check=True)
    command = [find_uv_bin(), "python", "find", "--script", str(PEER_SCRIPT)]
    return subprocess.check_output(command, text=True).strip()


def main(clips: list[Path]) -> None:
    programs = (_install_peer(), PEER_SCRIPT), (*DROWSYD_COMMAND, "replay")
    videos = {clip.name: scenes.read_images(clip) for clip in clips}
    first_images = videos[clips[0].name]
    videos |= {
        "Nobody": scenes.remove_people(first_images),
        "Two people": scenes.add_second_person(first_images),
    }
    print_heading("Scene", "Peer", "drowsyd", "Frames per CPU-second", "Peak memory", "Start-up")
    with tempfile.TemporaryDirectory() as temp_directory:
        for title, images in videos.items():
            paths = [
                scenes.write_looped_video(
                    images, frame_count + 1, Path(temp_directory, f"{frame_count}.avi")
                )
                for frame_count in (0, FRAME_COUNT)
            ]
            runs = [
                [measure_process(*program, path) for program in programs for path in paths]
                for _ in range(RUN_COUNT)
            ]
            peer_startup, peer, daemon_startup, daemon = map(
                get_minimum_cost, zip(*runs, strict=True)
            )
            peer_ms = 1000 * (peer.cpu_s - peer_startup.cpu_s) / FRAME_COUNT
            daemon_ms = 1000 * (daemon.cpu_s - daemon_startup.cpu_s) / FRAME_COUNT
            print_row(
                title,
                f"{peer_ms:.2f} ms, {peer.peak_memory_mb:.0f} MB",
                f"{daemon_ms:.2f} ms, {daemon.peak_memory_mb:.0f} MB",
                f"{peer_ms / daemon_ms:.1f} times",
                f"{daemon.peak_memory_mb / peer.peak_memory_mb:.2f}",
                f"{daemon_startup.wall_s / peer_startup.wall_s:.2f}",
            )
        short_cost, long_cost = (
            measure_process(
                *programs[1], scenes.write_looped_video(first_images, frame_count, paths[1])
            )
            for frame_count in (FRAME_COUNT, 10 * FRAME_COUNT)
        )
        print(
            f"\nPeak: {short_cost.peak_memory_mb:.1f} MB; "
            f"ten times as long, {long_cost.peak_memory_mb:.1f} MB"
        )


if __name__ == "__main__":
    main(list(map(Path, sys.argv[1:])))
