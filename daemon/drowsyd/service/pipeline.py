"""The main loop: one camera, one model and the outputs, under one configuration."""

import time
from collections.abc import Generator, Sequence
from contextlib import ExitStack, closing

from drowsyd.capture.live import LiveSource
from drowsyd.config.loader import override_settings
from drowsyd.config.schema import Config
from drowsyd.core.frame import Frame
from drowsyd.core.step import Inputs, Step
from drowsyd.core.worker import Worker, run_workers
from drowsyd.monitor import Monitor
from drowsyd.outputs.base import Output, OutputContext
from drowsyd.outputs.registry import OUTPUT_TYPES
from drowsyd.outputs.sound.speaker import Speaker
from drowsyd.perception.window import SLOT_S
from drowsyd.policy.policy import Policy
from drowsyd.service.status import StatusTracker
from drowsyd.vehicle.can_bus import CanSpeedReader
from drowsyd.vehicle.gps import GpsdReader
from drowsyd.vehicle.motion import MotionState


class Pipeline:
    """The constructor validates the files that `config` names, and opens no device."""

    def __init__(
        self,
        config: Config,
        is_service: bool = False,
        sound_only: bool = False,
        camera_label: str = "",
    ) -> None:
        """If `sound_only` is true, create only the speaker output, and no GPS or CAN reader.

        `camera_label` replaces the name of the camera in the status and the log.
        """
        self.config, self.monitor = config, Monitor(config)
        model, motion = self.monitor.model, MotionState(config.speed)
        # A two-class model needs consecutive frames, as in the paper, even if it runs slowly.
        retention_s = model.slot_count * SLOT_S if model.reads_full_frames else 0
        self.source = LiveSource.open(config.camera, model.reads_full_frames, retention_s)
        self.status_tracker = StatusTracker(config, model, self.source, camera_label)
        self.context = OutputContext(
            config, lambda: self.status_tracker.status, motion, is_service=is_service
        )
        for output_type in [Speaker] if sound_only else OUTPUT_TYPES:
            if output_type.is_enabled(self.context):
                self.context.outputs[output_type.name] = output_type(self.context)
        self._alarm_test: tuple[Policy | None, float] = None, 0.0  # and its end time
        self._workers: list[Worker] = list(self.context.outputs.values())
        if config.gps.host and not sound_only:
            self._workers.append(GpsdReader(config.gps, motion))
        if config.can.channel and not sound_only:
            self._workers.append(CanSpeedReader(config.can, motion))

    @property
    def speaker(self) -> Speaker:
        speaker = self.context.outputs[Speaker.name]
        assert isinstance(speaker, Speaker)
        return speaker

    def run_steps(self, persistent_outputs: Sequence[Output] = ()) -> Generator[Step, None, None]:
        """Yield steps until closed or a video file ends. The caller runs `persistent_outputs`."""
        outputs = [*self.context.outputs.values(), *persistent_outputs]
        workers = [*self._workers, *persistent_outputs]
        alert_outputs = [output for output in outputs if output.alerts_driver]
        with ExitStack() as stack:
            stack.enter_context(run_workers(self._workers))
            frames = stack.enter_context(closing(self.source.stream_frames()))
            for output in persistent_outputs:
                stack.callback(output.handle_trip_end)
            for frame in frames:
                inputs = self._read_inputs(frame, workers)
                test_policy = self._get_test_policy(inputs)
                step = self.monitor.process_frame(frame, inputs, test_policy)
                for output in alert_outputs if test_policy else outputs:
                    try:
                        output.handle_step(step)
                    except Exception as error:  # a failed output must not affect the others
                        output.report_crash(error)
                head = step.observation.head
                self.source.set_exposure_target(head.box if head else None)
                self.status_tracker.handle_step(
                    step, self._workers, is_alarm_test=bool(test_policy)
                )
                yield step

    def start_alarm_test(self, timeout_s: float) -> None:
        """For `timeout_s`, sound alarms even if parked or in a silent trial, and record nothing."""
        settings = {"speed.quiet_below_kmh": 0, "audio.silent_trial": False}
        self._alarm_test = (
            Policy(override_settings(self.config, settings)),
            time.monotonic() + timeout_s,
        )

    def _get_test_policy(self, inputs: Inputs) -> Policy | None:
        """Return the policy of the active alarm test, unless the vehicle is known to move."""
        policy, end_time = self._alarm_test
        is_moving = self.config.speed.is_moving(inputs.speed_kmh)
        return policy if time.monotonic() < end_time and not is_moving else None

    def _read_inputs(self, frame: Frame, workers: Sequence[Worker]) -> Inputs:
        faults = {worker.name: fault for worker in workers if (fault := worker.fault)}
        if frame.fault:
            faults["camera"] = frame.fault
        return Inputs(self.context.motion.speed_kmh, self.context.button.consume_press(), faults)
