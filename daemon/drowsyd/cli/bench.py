"""drowsyd bench"""

import itertools
import json
from argparse import Namespace
from dataclasses import asdict

from drowsyd.config.schema import Config
from drowsyd.diagnostics.bench import BenchmarkResult, read_demo_frames, run_benchmark
from drowsyd.evaluation.tables import format_table
from drowsyd.media.video import VideoFile
from drowsyd.perception.model import load_model

_MAX_FRAME_COUNT = 3000  # enough for a stable 99th percentile


def _print_result(result: BenchmarkResult, rate_fps: int) -> None:
    print(
        f"Model {result.model} on {result.provider}; {result.frames} frames of {result.picture}, "
        f"{result.driver_seen} with a driver\n"
    )
    stages_ms = result.stages_ms | {"all": result.mean_ms, "99th percentile": result.p99_ms}
    print(
        format_table(
            [
                ("", "ms a frame"),
                *((name, f"{duration_ms:.2f}") for name, duration_ms in stages_ms.items()),
            ]
        )
    )
    max_fps = 1000 / result.mean_ms
    if max_fps >= rate_fps:
        conclusion = f"keeps {rate_fps} fps"
    else:
        conclusion = f"cannot keep {rate_fps} fps, only {max_fps:.0f}"
    print(
        f"\nThis board {conclusion}, capture aside. "
        f"{result.frames_per_cpu_second} frames per CPU-second, in {result.peak_memory_mb} MB."
    )


def main(arguments: Namespace, config: Config) -> int:
    clip_path = arguments.clip
    frames = VideoFile(clip_path, colour=True) if clip_path else read_demo_frames(config.camera)
    result = run_benchmark(itertools.islice(frames, _MAX_FRAME_COUNT), load_model(config), config)
    if arguments.json:
        print(json.dumps(asdict(result)))
    else:
        _print_result(result, config.camera.rate_fps)
    return 0
