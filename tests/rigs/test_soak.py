import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

from support.footage import DEMO, parse_json_lines, sample_images, write_video
from support.roots import run_command
from support.servers import require_program

FPS = 6
# Each cycle is 12 s of the demo, with one microsleep, and then 12 s of black frames.
CYCLE_COUNT = 12 * 3600 // 24


def measure_usage(pid):
    """Return the resident memory in MiB, the file descriptor count and the child process count."""
    directory = Path(f"/proc/{pid}")
    return (
        int((directory / "statm").read_text().split()[1]) / 256,
        len(list((directory / "fd").iterdir())),
        sum(len(path.read_text().split()) for path in directory.glob("task/*/children")),
    )


@pytest.mark.slow(duration_s=400)
def test_twelve_hour_replay_leaks_no_resources(tmp_path):
    images = sample_images(DEMO, 0, 12, FPS)
    images += [np.zeros_like(images[0])] * 12 * FPS
    cycle_path = write_video(tmp_path / "cycle.mp4", images, FPS)
    clip_path, output_path = tmp_path / "day.mp4", tmp_path / "events"
    run_command(
        *(require_program("ffmpeg"), "-nostdin", "-v", "error", "-stream_loop", CYCLE_COUNT - 1),
        *("-i", cycle_path, "-c", "copy", clip_path),
    )
    command, samples = [sys.executable, "-m", "drowsyd", "replay", "--json", clip_path], []
    with output_path.open("w") as output, subprocess.Popen(command, stdout=output) as process:
        while process.poll() is None:
            if output_path.stat().st_size > 2000:  # after the warm-up
                samples.append(measure_usage(process.pid))
            time.sleep(2)
    clip_path.unlink()
    memory_mib, descriptor_counts, child_counts = zip(*samples[:-1], strict=True)
    print(f"memory: {memory_mib[0]:.1f} MiB initially, {max(memory_mib):.1f} MiB at most")
    event_names = [event["event"] for event in parse_json_lines(output_path.read_text())]
    assert (process.returncode, event_names.count("microsleep")) == (0, CYCLE_COUNT)
    assert max(memory_mib) - memory_mib[0] < 5
    assert (max(descriptor_counts), max(child_counts)) == (descriptor_counts[0], 0)
