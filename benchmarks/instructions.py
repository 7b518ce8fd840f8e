"""Guest instructions for each 640x480 frame on emulated ARM cores.

Usage: instructions.py [MODEL...]

It counts the loop except decoding, with the shipped model and then each MODEL. Run it after
`make rigs`, whose system and bundled libraries it uses. It needs cc and micromamba.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import scenes
from measurement import print_heading, print_row

from drowsyd import __version__
from drowsyd.media.video import DEMO_CLIP
from drowsyd.perception.model_directory import DEFAULT_MODEL_DIRECTORY

BENCHMARK_DIRECTORY = Path(__file__).absolute().parent
RIG_DIRECTORY = BENCHMARK_DIRECTORY.parent / "build" / "rigs"
# Skip the checks after acquisition, and then measure one full check interval of a stable track.
WARMUP_FRAME_COUNT, FRAME_COUNT = 75, 60
_GUEST_SCRIPT = f"""
import os, sys
sys.path[:0] = sys.argv[1].split(":")
from pathlib import Path
from drowsyd.core.process import configure_libraries, retain_freed_memory
configure_libraries()
retain_freed_memory(64)
from drowsyd.media.video import VideoFile
from drowsyd.config.loader import load_config
from drowsyd.perception.model import load_model
from drowsyd.monitor import replay_frames
frames = list(VideoFile(Path(sys.argv[2])))
for path in sys.argv[3:]:
    config = load_config(None, path)
    for count, step in enumerate(replay_frames(frames, load_model(config), config), 1):
        assert step.observation.head
        if count in ({WARMUP_FRAME_COUNT}, {WARMUP_FRAME_COUNT + FRAME_COUNT}):
            os.getppid()
"""


def _install_emulator() -> Path:
    """Use conda-forge's QEMU, because Debian's build does not support plugins."""
    if not (prefix := RIG_DIRECTORY / "qemu-plugins").exists():
        command = ["micromamba", "create", "-qy", "-c", "conda-forge", "-p", str(prefix)]
        subprocess.run([*command, "qemu-execve-aarch64=10.2.2"], check=True)
    return prefix / "bin/qemu-execve-aarch64"


def main(temp_directory: Path, models: list[Path]) -> None:
    package, root = (
        BENCHMARK_DIRECTORY.parent / f"dist/drowsyd_{__version__}_arm64.deb",
        RIG_DIRECTORY / "arm-trixie",
    )
    plugin, bundle_directory = temp_directory / "count.so", temp_directory / "usr/lib/drowsyd"
    subprocess.run(["dpkg", "-x", package, temp_directory], check=True)
    subprocess.run(
        ["cc", "-O2", "-shared", "-fPIC", "-o", plugin, BENCHMARK_DIRECTORY / "instructions.c"],
        check=True,
    )
    video = scenes.write_looped_video(
        scenes.read_images(DEMO_CLIP), WARMUP_FRAME_COUNT + FRAME_COUNT, temp_directory / "cab.avi"
    )
    python_path = (
        f"{BENCHMARK_DIRECTORY.parent}/daemon:"
        f"{bundle_directory}/python3.13:{bundle_directory}/common"
    )
    library_path = ":".join(
        f"{root}/usr/lib/aarch64-linux-gnu/{name}" for name in ("blas", "lapack")
    )
    print_heading("Core", *(model.name for model in models))
    for core in ("a53", "a76"):
        command = [_install_emulator(), "-cpu", f"cortex-{core}", "-plugin", plugin]
        command += ["-L", root, "-E", f"LD_LIBRARY_PATH={library_path}", root / "usr/bin/python3"]
        command += ["-Bc", _GUEST_SCRIPT, python_path, video, *models]
        counter_values = list(
            map(int, subprocess.check_output(list(map(str, command)), env={}).split())
        )
        counts = (
            end - start
            for start, end in zip(counter_values[::2], counter_values[1::2], strict=True)
        )
        print_row(
            f"Cortex-{core.upper()}", *(f"{count / FRAME_COUNT / 1e6:.1f} M" for count in counts)
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        main(Path(directory), [DEFAULT_MODEL_DIRECTORY, *map(Path, sys.argv[1:])])
