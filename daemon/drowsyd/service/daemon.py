"""Runs a pipeline, and replaces it when the configuration is reloaded."""

import logging
import signal
import sys
from collections.abc import Callable
from contextlib import closing, suppress

from drowsyd.core.timers import Cooldown
from drowsyd.core.worker import run_workers
from drowsyd.outputs.base import Output
from drowsyd.outputs.journal import JournalOutput
from drowsyd.protocol.errors import DrowsydError
from drowsyd.protocol.events import Sound
from drowsyd.service import systemd
from drowsyd.service.control_server import ControlServer
from drowsyd.service.pipeline import Pipeline
from drowsyd.service.requests import handle_request
from drowsyd.service.status_log import StatusLogger

log = logging.getLogger(__name__)
_WATCHDOG_INTERVAL_S = 0.5
_THREAD_SWITCH_INTERVAL_S = 0.001  # the maximum time that a busy output holds the GIL


class Daemon:
    def __init__(
        self, create_pipeline: Callable[[], Pipeline], as_json: bool, has_socket: bool = True
    ) -> None:
        """`create_pipeline` is called now, and again at each reload."""
        self._create_pipeline, self._is_reload_requested = create_pipeline, False
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        signal.signal(signal.SIGHUP, self._request_reload)
        # The CLI blocks SIGHUP at startup, because without a handler it terminates the process.
        signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGHUP})
        self._pipeline = create_pipeline()
        self._status_logger = StatusLogger()
        self._persistent_outputs: list[Output] = [JournalOutput(self._pipeline.context, as_json)]
        if has_socket:
            server = ControlServer(
                self._pipeline.context, lambda request: handle_request(self._pipeline, request)
            )
            self._persistent_outputs.append(server)
        sys.setswitchinterval(_THREAD_SWITCH_INTERVAL_S)

    def _request_reload(self, *_: object) -> None:
        self._is_reload_requested = True

    def run(self) -> None:
        """Run until SIGTERM or SIGINT arrives, or until a video file source ends."""
        with run_workers(self._persistent_outputs):
            with suppress(KeyboardInterrupt):
                while next_pipeline := self._run_pipeline(self._pipeline):
                    self._pipeline = next_pipeline
            frame_count = self._pipeline.status_tracker.frame_count
            dropped_count = self._pipeline.source.dropped_count
            log.info("stopped after %d frames, %d dropped", frame_count, dropped_count)

    def _run_pipeline(self, pipeline: Pipeline) -> Pipeline | None:
        """Run `pipeline`. Return its replacement after a reload, or None if its source ends."""
        self._activate_pipeline(pipeline)
        watchdog_cooldown = Cooldown(_WATCHDOG_INTERVAL_S)
        with closing(pipeline.run_steps(self._persistent_outputs)) as steps:
            for step in steps:
                if watchdog_cooldown.try_acquire(step.t) and not pipeline.source.is_hung:
                    self._status_logger.log_changes(pipeline.status_tracker.status)
                    if pipeline.context.is_service:
                        systemd.notify_watchdog(pipeline.status_tracker.status)
                # A reload starts a new trip, so it waits until no alarm is sounding.
                may_reload = self._is_reload_requested and not step.decision.alarm
                if may_reload and (next_pipeline := self._reload_pipeline()):
                    return next_pipeline
        return None

    def _activate_pipeline(self, pipeline: Pipeline) -> None:
        for output in self._persistent_outputs:
            output.context = pipeline.context
        status = pipeline.status_tracker.status
        log.info("watching %s with model %s", status.camera, status.model)
        if status.trial:
            log.warning("audio.silent_trial is on: events are recorded, but nothing sounds")
        if pipeline.context.is_service:
            systemd.write_stop_hook_files(pipeline.config, pipeline.speaker.sounds[Sound.FAULT])
            systemd.notify_ready()

    def _reload_pipeline(self) -> Pipeline | None:
        self._is_reload_requested = False
        try:
            pipeline = self._create_pipeline()
        except Exception as error:  # no invalid file may terminate a running daemon
            exc_info = None if isinstance(error, DrowsydError) else error
            log.error("reload refused, keeping the old configuration: %s", error, exc_info=exc_info)
            return None
        log.info("reloaded the configuration")
        return pipeline
