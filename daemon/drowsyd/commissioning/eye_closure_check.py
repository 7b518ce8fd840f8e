"""The eye closure check. It expects open eyes, shut eyes, the alarm, and the end of the alarm.

The installer cannot see the page with shut eyes, so the server evaluates it and keeps the result.
"""

from drowsyd.diagnostics.check_result import CheckResult, Verdict
from drowsyd.service.view import ALARM_TEST_TIMEOUT_S, View

_ALARM_START_TIMEOUT_S = ALARM_TEST_TIMEOUT_S - 10  # leaves time for the alarm to end in test mode
_ALARM_STOP_TIMEOUT_S = 8.0  # enough to hear the alarm and open the eyes
_SIGNAL_THRESHOLD = 0.5  # above this probability, a signal is more likely true than not
_LIGHTING_FIX = "light the face evenly, mount the camera level with the eyes or a little lower"


def _build_result(verdict: Verdict, detail: str, fix: str = "") -> CheckResult:
    return CheckResult("shut eyes", verdict, detail, fix)


NOT_STARTED = _build_result(
    "todo", "the test has not been run", "sit in the seat, and press the button"
)


class EyeClosureCheck:
    """Call `update_state` with each new view until `is_finished` is true."""

    def __init__(self, run_id: str) -> None:
        self._run_id, self.is_finished = run_id, False
        self.check_result = _build_result("todo", "look at the road with your eyes open")
        self._was_face_seen = self._were_eyes_seen = self._were_eyes_open = False
        self._had_camera_dropout = self._had_nod_alarm = False
        self._max_eyes_shut = 0.0
        self._alarm_start_s: float | None = None

    def update_state(self, elapsed_s: float, view: View) -> None:
        is_alarm_active = view.status.state == "alarm"
        self._had_camera_dropout |= view.picture is None
        if view.run_id != self._run_id:
            self.interrupt("the device restarted")
        elif view.is_moving:
            self.interrupt("the vehicle moved")
        elif components := sorted(view.status.faults.keys() & {"camera", "speaker"}):
            self.interrupt(f"the {components[0]} failed")
        elif self._alarm_start_s is None:
            self._check_for_alarm(elapsed_s, view, is_alarm_active)
        elif not is_alarm_active and view.picture and view.picture.head:
            self._finish("ok", "the alarm sounded for shut eyes, and stopped when they opened")
        elif elapsed_s - self._alarm_start_s > _ALARM_STOP_TIMEOUT_S:
            fix = f"open your eyes when it sounds; if you did, {_LIGHTING_FIX}"
            self._fail("the alarm sounded, but open eyes did not stop it", fix)

    def interrupt(self, reason: str) -> None:
        self._finish("todo", f"the test was interrupted: {reason}", "run it again")

    def _check_for_alarm(self, elapsed_s: float, view: View, is_alarm_active: bool) -> None:
        signals = view.picture.signals if view.picture else {}
        self._was_face_seen |= bool(signals)
        if signals.get("eyes_visible", 0.0) > _SIGNAL_THRESHOLD:
            self._were_eyes_seen = True
            if self._were_eyes_open:
                self._max_eyes_shut = max(self._max_eyes_shut, signals["eyes_shut"])
            elif signals["eyes_shut"] < _SIGNAL_THRESHOLD and not is_alarm_active:
                self._were_eyes_open = True
                detail = "now shut your eyes until the alarm sounds"
                self.check_result = _build_result("todo", detail)
        event_names = {event.name for event in view.ongoing}
        self._had_nod_alarm |= is_alarm_active and "nod" in event_names
        if self._were_eyes_open and is_alarm_active and "microsleep" in event_names:
            self._alarm_start_s = elapsed_s
            self.check_result = _build_result("todo", "the alarm is sounding: open your eyes")
        elif elapsed_s > _ALARM_START_TIMEOUT_S:
            self._fail(*self._diagnose_missing_alarm())

    def _diagnose_missing_alarm(self) -> tuple[str, str]:
        """Return (detail, fix) for a check in which no microsleep alarm started."""
        if not self._was_face_seen:
            return "no driver was seen", "pass the checks of the picture and the seat first"
        if self._had_nod_alarm:
            fix = "keep your head upright while your eyes are shut"
            return "the alarm sounded for a nod, but not for shut eyes", fix
        if not self._were_eyes_seen:
            return "the eyes could not be seen", "take off sunglasses, or move the lamp"
        if not self._were_eyes_open:
            fix = f"begin with your eyes open; if you did, {_LIGHTING_FIX}"
            return "the eyes read as shut all the time", fix
        if self._max_eyes_shut < _SIGNAL_THRESHOLD:
            fix = f"shut them until it sounds; if you did, {_LIGHTING_FIX}"
            return "no alarm sounded, because the eyes never read as shut", fix
        fix = "keep them shut until it sounds; if you did, check [policy] and [thresholds]"
        return "no alarm sounded, because the eyes did not read as shut for long enough", fix

    def _fail(self, detail: str, fix: str) -> None:
        if self._had_camera_dropout:  # too short to be a camera fault, but it can hide a closure
            detail = "the camera's picture dropped out during the test"
            fix = "check the camera's cable, and run the test again"
        self._finish("fail", detail, fix)

    def _finish(self, verdict: Verdict, detail: str, fix: str = "") -> None:
        self.check_result, self.is_finished = _build_result(verdict, detail, fix), True
