"""Sends requests to the service's pipeline or, while the service is stopped, to a local one."""

import threading
import time
from collections.abc import Callable
from contextlib import closing

import msgspec

from drowsyd.config.schema import Config
from drowsyd.core.box import Box
from drowsyd.core.worker import Worker
from drowsyd.protocol.errors import DrowsydError, format_error
from drowsyd.service import control
from drowsyd.service.view import View

_POLL_INTERVAL_S = 0.2  # the service retries its camera every second, so at most one retry fails
_RESTART_GRACE_S = 5.0  # a restarting service is back within this time, and needs the camera
_CLOSE_TIMEOUT_S = 2.0


class _LocalPipeline:
    """A pipeline in this process. It plays sounds, but stores and publishes nothing."""

    def __init__(self, config: Config) -> None:
        # Imported lazily, so that `doctor` still runs on a board where a library fails to load.
        from drowsyd.service.pipeline import Pipeline
        from drowsyd.service.requests import handle_request

        self._pipeline, self._handle_request = Pipeline(config, sound_only=True), handle_request
        self._stop_event, self._end_reason = threading.Event(), ""
        self._thread = threading.Thread(target=self._run_loop, name="pipeline", daemon=True)
        self._thread.start()

    def _run_loop(self) -> None:
        try:
            with closing(self._pipeline.run_steps()) as steps:
                for _ in steps:
                    if self._stop_event.is_set():
                        return
            self._end_reason = "the video file in camera.source has ended"
        except Exception as error:  # reported by the next send_request
            self._end_reason = format_error(error)

    def send_request(self, request: str) -> dict:
        if self._end_reason:
            raise DrowsydError(self._end_reason)
        return self._handle_request(self._pipeline, request)

    def close(self) -> None:
        self._stop_event.set()
        self._thread.join(_CLOSE_TIMEOUT_S)


class PipelineClient(Worker):
    """A context manager. It closes its local pipeline whenever the service starts."""

    name = "pipeline-client"

    def __init__(self, load_config: Callable[[], Config]) -> None:
        super().__init__()
        self._load_config, self._config = load_config, load_config()
        self._local_pipeline: _LocalPipeline | None = None
        self._lock = threading.RLock()  # held while the local pipeline is opened or closed
        self._service_last_seen_time = time.monotonic()
        self.is_service_running = control.is_running(self._config)

    def __enter__(self) -> "PipelineClient":
        if not self.is_service_running:
            self._open_local_pipeline()
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
        self._close_local_pipeline()

    def run_loop(self) -> None:
        while not self.stop_event.wait(_POLL_INTERVAL_S):
            try:
                self.is_service_running = control.is_running(self._config)
            except DrowsydError:  # the service exists, but does not respond
                self.is_service_running = True
            if self.is_service_running:
                self._service_last_seen_time, self.problem = time.monotonic(), None
                self._close_local_pipeline()
            elif time.monotonic() - self._service_last_seen_time > _RESTART_GRACE_S:
                self._open_local_pipeline()

    def _open_local_pipeline(self) -> None:
        with self._lock:
            if not (self._local_pipeline or self.stop_event.is_set()):
                self._local_pipeline, self.problem = _LocalPipeline(self._load_config()), None

    def _close_local_pipeline(self) -> None:
        with self._lock:
            local_pipeline, self._local_pipeline = self._local_pipeline, None
            if local_pipeline:
                local_pipeline.close()

    def send_request(self, request: str) -> dict:
        if local_pipeline := self._local_pipeline:
            return local_pipeline.send_request(request)
        try:
            return control.send_request(self._config, request)
        except control.NotRunningError as error:
            raise DrowsydError(
                self.problem or "the service is not running; the camera opens in a few seconds"
            ) from error

    def get_view(self) -> View:
        return msgspec.convert(self.send_request("view"), View)

    def detect_other_faces(self) -> list[Box]:
        return msgspec.convert(self.send_request("faces")["faces"], list[Box])

    def play_test_sound(self) -> bool:
        """Return False without playing if the speaker has a fault: the sound would play later."""
        if "speaker" in self.get_view().status.faults:
            return False
        self.send_request("sound")
        return True

    def reload_config(self) -> None:
        """Make the active pipeline reload the configuration files."""
        with self._lock:
            if self._local_pipeline:
                self._close_local_pipeline()
                self._open_local_pipeline()
                return
        self.send_request("reload")
