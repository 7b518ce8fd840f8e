"""Observes a pipeline for a few seconds, and runs the checks of `drowsyd doctor`."""

import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import msgspec

from drowsyd.config.schema import Config
from drowsyd.core.box import Box
from drowsyd.core.status import Status
from drowsyd.diagnostics import board_checks, image_checks, seat
from drowsyd.diagnostics.check_result import CheckResult
from drowsyd.diagnostics.pipeline_client import PipelineClient
from drowsyd.diagnostics.speaker_faults import diagnose_speaker_fault
from drowsyd.protocol.errors import DrowsydError
from drowsyd.service.view import View

_MIN_OBSERVATION_S = 3.0  # enough to play the test sound and to measure the frame rate
_OBSERVATION_TIMEOUT_S = 12.0  # a camera may need 8 s to deliver its first frame
_POLL_INTERVAL_S = 0.3
_FULL_RATE_FPS = 30
_FAULTS_WITH_OWN_CHECK = ("camera", "speaker", "model", "disk")


def _observe_pipeline(client: PipelineClient) -> View:
    """Return the final view, with the last preview in which the driver was detected."""
    start_time, driver_preview = time.monotonic(), None
    while True:
        view, elapsed_s = client.get_view(), time.monotonic() - start_time
        if view.picture and view.picture.head:
            driver_preview = view.picture
        has_started = (view.picture and view.status.rate_fps) or "camera" in view.status.faults
        if elapsed_s > (_MIN_OBSERVATION_S if has_started else _OBSERVATION_TIMEOUT_S):
            return msgspec.structs.replace(
                view, picture=view.picture and (driver_preview or view.picture)
            )
        time.sleep(_POLL_INTERVAL_S)


def _check_model_speed(status: Status) -> CheckResult:
    if fault := status.faults.get("model"):
        fix = "unset model.path to use the built-in model"
        return CheckResult("model speed", "fail", fault, fix)
    if status.work_ms is None:
        return CheckResult("model speed", "skip", "no frames to time")
    detail = f"{status.work_ms:g} ms a frame on {status.provider}"
    if status.work_ms < 1000 / _FULL_RATE_FPS:
        return CheckResult("model speed", "ok", detail)
    is_usable = status.work_ms < 1000 / image_checks.MIN_FPS
    fix = "stop other busy programs, check heat and power, or raise model.threads"
    return CheckResult("model speed", "warn" if is_usable else "fail", detail, fix)


def _check_view(view: View, other_faces: list[Box]) -> Iterator[CheckResult]:
    status = view.status
    if view.picture:
        yield from image_checks.check_image(view, other_faces)
        seat_result = seat.check_seat(view, view.picture, other_faces)
        if seat_result.fix:
            seat_result = replace(seat_result, fix=f"with sudo drowsyd aim: {seat_result.fix}")
        yield replace(seat_result, result="warn") if seat_result.result == "todo" else seat_result
    else:
        yield image_checks.diagnose_camera_fault(status)
    if fault := status.faults.get("speaker"):
        yield diagnose_speaker_fault(fault)
    else:
        detail = f"{status.speaker} played the test sound; did you hear it?"
        yield CheckResult("speaker", "ok", detail)
    if status.underruns:
        detail = f"the sound has had {status.underruns} gaps since the start"
        yield CheckResult("sound gaps", "warn", detail, "stop other busy programs")
    if status.trial:
        fix = "to end it, set audio.silent_trial = false"
        yield CheckResult("silent trial", "warn", "it is on, so a driver hears nothing", fix)
    yield _check_model_speed(status)
    for connection_name, problem in status.links.items():
        if problem:
            fix = "correct this in the configuration or the wiring; alarms sound without it"
            yield CheckResult(connection_name, "warn", problem, fix)
        else:
            yield CheckResult(connection_name, "ok", "working")
    for component, fault in status.faults.items():
        if component not in _FAULTS_WITH_OWN_CHECK:
            yield CheckResult(f"{component} fault", "fail", fault, "see: journalctl -u drowsyd")


class DiagnosticRun:
    """After `run_checks` is exhausted, `status` is the pipeline's, or None if it is unreachable."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self.status: Status | None = None

    def run_checks(self) -> Iterator[CheckResult]:
        try:
            yield from self._check_pipeline()
        except (DrowsydError, ImportError) as error:
            yield CheckResult("unit", "fail", str(error), "correct this, then run doctor again")
        yield board_checks.check_temperature()
        yield board_checks.check_power_supply()
        disk_fault = self.status.faults.get("disk") if self.status else None
        yield board_checks.check_disk(Path(self._config.storage.dir), disk_fault)

    def _check_pipeline(self) -> Iterator[CheckResult]:
        client = PipelineClient(lambda: self._config)
        if client.is_service_running:
            yield CheckResult("service", "ok", "running")
        else:
            fix = "sudo systemctl enable --now drowsyd"
            yield CheckResult("service", "warn", "not running", fix)
        with client:
            was_sound_played = client.play_test_sound()
            view = _observe_pipeline(client)
            if not was_sound_played and "speaker" not in view.status.faults:  # it has recovered
                client.play_test_sound()
            other_faces = seat.exclude_driver(view, client.detect_other_faces())
        self.status = view.status
        yield from _check_view(view, other_faces)
