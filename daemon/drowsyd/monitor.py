"""The pipeline from an image to a decision. Every command and the Python API use it."""

import math
import time
from collections.abc import Iterable, Iterator

import numpy as np
from msgspec.structs import replace

from drowsyd.config.schema import Config
from drowsyd.core.frame import Frame
from drowsyd.core.observation import Observation
from drowsyd.core.step import Inputs, Step
from drowsyd.perception.model import Model, SignalExtractor, load_model
from drowsyd.perception.scene import SceneAnalyzer
from drowsyd.policy.policy import Policy
from drowsyd.protocol.errors import ModelError


class Monitor:
    """Monitors one trip. It opens no device, starts no thread and plays no sound."""

    def __init__(self, config: Config | None = None, model: Model | None = None) -> None:
        """Monitors can share a `model`. If it is None, `config.model.path` is loaded."""
        config = config or Config()
        self.model = model or load_model(config)
        self.policy = Policy(config)
        self._signal_extractor = SignalExtractor(self.model, config)
        self._scene_analyzer = SceneAnalyzer(config.driver.seat_fraction)
        self._previous_t = -math.inf
        self._is_driver_asleep = False

    def process_frame(self, frame: Frame, inputs: Inputs, policy: Policy | None = None) -> Step:
        """Run one iteration of the loop. If `policy` is given, it runs instead of `self.policy`."""
        start_time = time.perf_counter()
        try:
            observation = self._signal_extractor.extract_signals(
                frame.t, frame.image, frame.dropped_frames, self._is_driver_asleep
            )
        except ModelError as error:  # Report a fault, and retry with the next frame.
            observation = Observation(frame.t)
            inputs = replace(inputs, faults={**inputs.faults, "model": str(error)})
        scene = self._scene_analyzer.analyze_frame(frame, observation)
        observation = observation.round_values(scene)
        decision = (policy or self.policy).step(observation, inputs)
        self._is_driver_asleep = decision.is_driver_asleep
        return Step(frame, observation, inputs, decision, time.perf_counter() - start_time)

    def process(
        self,
        image: np.ndarray | None,
        t: float,
        speed_kmh: float | None = None,
        pressed: bool = False,
    ) -> Step:
        """Analyze a grey or BGR uint8 `image`, captured at `t` seconds on a monotonic clock.

        Pass `image=None` while the camera delivers no frames, so that the timers keep running.
        """
        if image is not None:
            _validate_image(image)
        if not math.isfinite(t) or t < self._previous_t:
            raise ValueError(f"t is {t}; it must be a finite number of seconds and not decrease")
        if speed_kmh is not None and not 0 <= speed_kmh < math.inf:
            raise ValueError(f"speed_kmh is {speed_kmh}; it must be 0 or more, or None if unknown")
        self._previous_t = t
        return self.process_frame(Frame(float(t), image), Inputs(speed_kmh, pressed))


def _validate_image(image: np.ndarray) -> None:
    if not isinstance(image, np.ndarray):
        raise TypeError(f"image is a {type(image).__name__}; it must be a numpy array")
    is_grey_or_bgr = image.ndim == 2 or image.shape[2:] == (3,)
    if image.dtype != np.uint8 or not is_grey_or_bgr or not image.size:
        raise ValueError(
            f"image is {image.dtype} of shape {image.shape}; it must be uint8, "
            "of shape (height, width) for grey or (height, width, 3) for BGR"
        )


def replay_frames(frames: Iterable[Frame], model: Model, config: Config) -> Iterator[Step]:
    """Process a recorded trip. Unlike in the live loop, a model failure raises ModelError."""
    monitor, default_inputs = Monitor(config, model), Inputs()
    for frame in frames:
        step = monitor.process_frame(frame, default_inputs)
        if error_message := step.inputs.faults.get("model"):
            raise ModelError(f"{error_message}, {frame.t:.2f} s into the clip")
        yield step
