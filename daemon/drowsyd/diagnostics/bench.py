"""Measures the processing time of each pipeline stage on this board."""

import resource
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from drowsyd.config.schema import CameraSettings, Config
from drowsyd.core.frame import Frame
from drowsyd.core.step import Inputs
from drowsyd.media.video import DEMO_CLIP, VideoFile
from drowsyd.monitor import Monitor
from drowsyd.perception.model import Model

_MAX_PROCESSING_S = 20.0  # limits the run time on a slow board or a long clip
_STAGE_BY_FILE_STEM = {"finder": "face finder", "encoder": "encoder"}


@dataclass(frozen=True, kw_only=True)
class BenchmarkResult:
    """The output of `drowsyd bench --json`. Times are wall-clock, and exclude video decoding."""

    model: str
    provider: str
    picture: str  # the frame size, as WIDTHxHEIGHT
    frames: int
    driver_seen: int  # the number of frames in which the driver was detected
    stages_ms: dict[str, float]  # the mean time per frame of each stage
    mean_ms: float
    p99_ms: float
    frames_per_cpu_second: int
    peak_memory_mb: int


class _StageTimer:
    """Accumulates the time spent in selected methods of the unmodified pipeline."""

    def __init__(self) -> None:
        self.elapsed_s: dict[str, float] = {}

    def instrument_method(self, stage: str, instance: object, method_name: str) -> None:
        method = getattr(instance, method_name)
        self.elapsed_s[stage] = 0.0

        def call_timed(*arguments: Any) -> Any:
            start_time = time.perf_counter()
            result = method(*arguments)
            self.elapsed_s[stage] += time.perf_counter() - start_time
            return result

        setattr(instance, method_name, call_timed)


def read_demo_frames(camera: CameraSettings) -> Iterator[Frame]:
    """Yield the frames of the built-in clip, resized to the configured camera resolution."""
    for frame in VideoFile(DEMO_CLIP, colour=True):
        assert frame.image is not None
        yield Frame(frame.t, cv2.resize(frame.image, (camera.width_px, camera.height_px)))


def run_benchmark(frames: Iterable[Frame], model: Model, config: Config) -> BenchmarkResult:
    """This instruments `model` permanently, so do not pass an instance that is used elsewhere."""
    timer = _StageTimer()
    for session in model.sessions:
        stage = "3D network" if session is model.network else _STAGE_BY_FILE_STEM[session.path.stem]
        timer.instrument_method(stage, session, "run")
    monitor, inputs = Monitor(config, model), Inputs()
    timer.instrument_method("policy", monitor.policy, monitor.policy.step.__name__)

    frame_times_s, total_s, cpu_s, driver_frame_count = [], 0.0, 0.0, 0
    for frame in frames:
        cpu_start_time = time.process_time()
        step = monitor.process_frame(frame, inputs)
        cpu_s += time.process_time() - cpu_start_time
        frame_times_s.append(step.processing_s)
        total_s += step.processing_s
        if step.signals:
            driver_frame_count += 1
        if total_s > _MAX_PROCESSING_S:
            break

    assert frame.image is not None
    height, width = frame.image.shape[:2]
    frame_count = len(frame_times_s)
    stages_s = timer.elapsed_s | {"cropping and the rest": total_s - sum(timer.elapsed_s.values())}
    return BenchmarkResult(
        model=model.version,
        provider=model.network.provider,
        picture=f"{width}x{height}",
        frames=frame_count,
        driver_seen=driver_frame_count,
        stages_ms={
            stage: round(1000 * elapsed_s / frame_count, 3) for stage, elapsed_s in stages_s.items()
        },
        mean_ms=round(1000 * total_s / frame_count, 3),
        p99_ms=round(1000 * float(np.percentile(frame_times_s, 99)), 3),
        frames_per_cpu_second=round(frame_count / cpu_s),
        peak_memory_mb=round(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024),
    )
