"""The state of the aiming page's four checks, and the actions of its buttons."""

import threading
import time
from collections.abc import Iterator
from contextlib import suppress

import msgspec

from drowsyd.commissioning.eye_closure_check import NOT_STARTED, EyeClosureCheck
from drowsyd.commissioning.seat_file import SeatFile
from drowsyd.config.schema import DriverSettings
from drowsyd.core.box import Box
from drowsyd.core.timers import Cooldown
from drowsyd.diagnostics import image_checks, seat
from drowsyd.diagnostics.check_result import CheckResult, Verdict, get_worst_verdict
from drowsyd.diagnostics.pipeline_client import PipelineClient
from drowsyd.diagnostics.speaker_faults import diagnose_speaker_fault
from drowsyd.protocol.errors import DrowsydError
from drowsyd.protocol.signals import SIGNAL_TYPES
from drowsyd.service.view import View

_FACE_SEARCH_INTERVAL_S = 1.0  # a full-frame search costs as much CPU time as 12 frames
_EYE_CHECK_POLL_INTERVAL_S = 0.15  # well below a person's reaction time to an alarm
_SOUND_NOT_PLAYED = CheckResult(
    "speaker", "todo", "the speaker has not been tested", "start the engine, and press the button"
)
_SOUND_PLAYED = CheckResult("speaker", "todo", "did you hear four beeps over the engine?")
_SOUND_AUDIBLE = CheckResult("speaker", "ok", "you heard the test sound")
_SOUND_INAUDIBLE = CheckResult(
    "speaker",
    "fail",
    "the device played the sound, but you did not hear it",
    "check the speaker's power and volume, raise the level in alsamixer, "
    "or set audio.device to another name from: aplay -L",
)
_SEAT_NOT_APPLIED = CheckResult(
    "seat",
    "todo",
    "the change is saved, but the device has not applied it yet",
    "it waits until no alarm sounds; if this message stays, see: journalctl -u drowsyd",
)
_SUMMARIES: dict[Verdict, str] = {
    "ok": "All four checks have passed. The device is ready.",
    "warn": "The device works, but read the warnings.",
    "todo": "Complete the four checks.",
    "fail": "The device is not ready.",
}


class CommissioningSession:
    """The server calls these methods concurrently, from one thread for each request."""

    def __init__(self, client: PipelineClient, seat_file: SeatFile) -> None:
        self._client, self._seat_file = client, seat_file
        self._action_lock = threading.Lock()
        self._search_cooldown, self._other_faces = Cooldown(_FACE_SEARCH_INTERVAL_S), list[Box]()
        self._run_id = ""
        self._pending_seat: DriverSettings | None = None
        self._sound_result = _SOUND_NOT_PLAYED
        self._eye_check: EyeClosureCheck | None = None

    def _refresh_view(self) -> View:
        """Return the current view. A restart or a speaker fault discards the test results."""
        view = self._client.get_view()
        if view.run_id != self._run_id or "speaker" in view.status.faults:
            self._sound_result = _SOUND_NOT_PLAYED
            if self._eye_check and self._eye_check.is_finished:
                self._eye_check = None
        if view.run_id != self._run_id:
            self._run_id, self._search_cooldown = view.run_id, Cooldown(_FACE_SEARCH_INTERVAL_S)
        if view.driver == self._pending_seat:
            self._pending_seat = None
        return view

    def revalidate_results(self) -> None:
        """Call this periodically, to detect a speaker fault while the page sends no requests."""
        if self._sound_result != _SOUND_NOT_PLAYED or self._eye_check:
            with suppress(DrowsydError):  # get_state reports an unreachable pipeline
                self._refresh_view()

    def select_seat(self, x: float, y: float) -> None:
        """Save and apply the seat of the face at (`x`, `y`), in fractions of the image size."""
        with self._action_lock:
            view = self._refresh_view()
            if view.picture is None:
                raise DrowsydError("there is no picture to choose the seat from")
            other_faces = seat.exclude_driver(view, self._client.detect_other_faces())
            face = seat.find_tapped_face(view.picture, other_faces, x, y)
            settings = seat.compute_seat_settings(view.picture, other_faces, face)
            self._apply_seat(self._seat_file.save(settings))

    def clear_seat(self) -> None:
        with self._action_lock:
            self._apply_seat(self._seat_file.remove())

    def _apply_seat(self, settings: DriverSettings) -> None:
        self._pending_seat = settings
        self._client.reload_config()

    def play_sound(self) -> None:
        self._refresh_view()
        if not self._client.play_test_sound():
            raise DrowsydError("the speaker has a fault, so the test sound was not played")
        self._sound_result = _SOUND_PLAYED

    def confirm_sound(self, was_audible: bool) -> None:
        if self._sound_result == _SOUND_NOT_PLAYED:
            raise DrowsydError("play the test sound first")
        self._sound_result = _SOUND_AUDIBLE if was_audible else _SOUND_INAUDIBLE

    def start_eye_check(self) -> None:
        with self._action_lock:
            view = self._refresh_view()
            if view.is_moving:
                raise DrowsydError("the vehicle is moving; park it for this test")
            if view.finds_faces and not self._is_eye_check_running():
                self._client.send_request("rehearse")
                check = self._eye_check = EyeClosureCheck(view.run_id)
                threading.Thread(target=self._run_eye_check, args=(check,), daemon=True).start()

    def _is_eye_check_running(self) -> bool:
        check = self._eye_check
        return bool(check and not check.is_finished)

    def _run_eye_check(self, check: EyeClosureCheck) -> None:
        """Poll independently of the page, because the phone may suspend it during the check."""
        start_time = time.monotonic()
        while not check.is_finished:
            time.sleep(_EYE_CHECK_POLL_INTERVAL_S)
            try:
                check.update_state(time.monotonic() - start_time, self._client.get_view())
            except DrowsydError as error:
                check.interrupt(str(error))
        # After a failure the alarm may still be active. Test mode must then run to its timeout,
        # so that the alarm is not stored as a real event.
        if check.check_result.result != "fail":
            with self._action_lock, suppress(DrowsydError):
                if not self._is_eye_check_running():
                    self._client.send_request("rehearse stop")

    def get_state(self) -> dict:
        """Return everything that the page displays, as JSON-compatible values."""
        try:
            view = self._refresh_view()
            if self._search_cooldown.try_acquire(time.monotonic()):
                self._other_faces = self._client.detect_other_faces()
        except DrowsydError as error:
            return {"service": self._client.is_service_running, "problem": str(error)}
        other_faces = seat.exclude_driver(view, self._other_faces)
        checks = {
            "picture": list(image_checks.check_image(view, other_faces)),
            "seat": [self._get_seat_result(view, other_faces)],
            "sound": [self._get_sound_result(view)],
            "eyes": [self._get_eye_result(view)],
        }
        verdicts = {
            name: get_worst_verdict(check_result.result for check_result in check_results)
            for name, check_results in checks.items()
        }
        notices = list(self._list_notices(view))
        verdict = get_worst_verdict([*verdicts.values(), *(notice.result for notice in notices)])
        signals = view.picture.signals if view.picture else {}
        return msgspec.to_builtins(
            msgspec.structs.asdict(view)
            | {
                "service": self._client.is_service_running,
                "other_faces": other_faces,
                "signal_ranges": {
                    name: (SIGNAL_TYPES[name].min_value, SIGNAL_TYPES[name].max_value)
                    for name in signals
                },
                "checks": checks,
                "verdicts": verdicts,
                "notices": notices,
                "summary": CheckResult("summary", verdict, _SUMMARIES[verdict]),
                "is_seat_selected": seat.is_seat_selected(view.driver),
                "is_sound_played": self._sound_result != _SOUND_NOT_PLAYED,
                "is_eye_check_running": self._is_eye_check_running(),
            }
        )

    def _get_seat_result(self, view: View, other_faces: list[Box]) -> CheckResult:
        if self._pending_seat:
            return _SEAT_NOT_APPLIED
        if view.picture is None:
            return CheckResult("seat", "todo", "the seat cannot be checked without a picture")
        return seat.check_seat(view, view.picture, other_faces)

    def _get_sound_result(self, view: View) -> CheckResult:
        fault = view.status.faults.get("speaker")
        return diagnose_speaker_fault(fault) if fault else self._sound_result

    def _get_eye_result(self, view: View) -> CheckResult:
        if not view.finds_faces:
            return CheckResult("shut eyes", "skip", "this model has no alarm for shut eyes")
        if "speaker" in view.status.faults:
            return CheckResult("shut eyes", "todo", "no alarm can be heard", "fix the sound first")
        check = self._eye_check
        return check.check_result if check else NOT_STARTED

    def _list_notices(self, view: View) -> Iterator[CheckResult]:
        """Yield the conditions outside the four checks that leave a driver unprotected."""
        if not self._client.is_service_running:
            yield CheckResult(
                "service",
                "fail",
                "the service is not running, so this page has opened the camera itself",
                "run sudo systemctl enable --now drowsyd, then repeat the two tests",
            )
        if view.status.trial:
            detail = "a silent trial is on: the tests here sound, but a driver hears nothing"
            yield CheckResult("trial", "warn", detail, "to end it, set audio.silent_trial = false")
        for component, fault in view.status.faults.items():
            if component not in ("camera", "speaker"):
                detail = f"{component} fault: {fault}"
                yield CheckResult(component, "fail", detail, "run sudo drowsyd doctor")
