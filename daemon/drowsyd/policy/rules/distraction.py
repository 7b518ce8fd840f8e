"""`distracted`: the eyes are off the road. It is a warning, not an alarm."""

import math

from drowsyd.config.schema import Config
from drowsyd.core.timers import EPSILON_S, ConditionTimer, SlidingWindowSum
from drowsyd.policy.detectors.gaze import Gaze, GazeCalibrator
from drowsyd.policy.detectors.movement import NEAR_DEG
from drowsyd.policy.detectors.presence import MAX_SCENE_CHANGE
from drowsyd.policy.driver_state import DriverState
from drowsyd.policy.event_log import EventLog
from drowsyd.policy.filters import SETTLE_S
from drowsyd.policy.rules.base import Rule

# How far from the road the line of sight must be. The road and its bends are within about 20
# degrees to each side, and the instruments are about 15 down.
_ASIDE_DEG, _DOWN_DEG, _UP_DEG = 25.0, 17.0, 30.0
_CONTINUE_FRACTION = 0.8  # of those limits keeps a look away going; half of it, for a lost face
_REPEAT_S = 5.0
# No junction needs a look this long. From then on it sounds at any speed, and twice as often.
_ESCALATION_S = 20.0


class DistractionRule(Rule):
    """Without the eyes' angles, from an older model or behind sunglasses, the head decides."""

    required_signals = ("eyes_shut", "eyes_visible")

    def __init__(self, config: Config) -> None:
        super().__init__(config)
        self._settings, self._calibrator = config.distraction, GazeCalibrator()
        # A look back that is shorter than SETTLE_S has not seen the road.
        self._away_timer, self._road_timer = ConditionTimer(SETTLE_S), ConditionTimer()
        self._away_total = SlidingWindowSum(self._settings.window_s)
        self._direction: str | None = None  # where the driver is looking, if away
        self._direction_s: dict[str, float] = {}  # the recent time in each direction
        self._gaze: Gaze | None = None  # the last that was seen
        self._gaze_t = self._chime_t = self._distracted_s = 0.0
        self._was_in_view = self._started_awake = False

    def update_events(self, state: DriverState, log: EventLog) -> None:
        if self._is_unchanged(state):
            return
        settings, dt, was_away = self._settings, state.dt, self._direction is not None
        self._update_direction(state, is_alarm=bool(log.alarm))
        if not (self._direction or self._direction_s or log.ongoing):
            return
        if not self._away_timer.is_running:
            # The eyes are lost from view a moment before the head is far enough away.
            self._started_awake = state.t - state.estimator.open_t < 1
        # A head that sank behind sunglasses is only an alarm. One that ducked is both.
        is_away = self._direction is not None and (self._started_awake or not log.alarm)
        if self._direction:
            decay = 1 - dt / _REPEAT_S
            self._direction_s = {name: s * decay for name, s in self._direction_s.items()}
            self._direction_s[self._direction] = self._direction_s.get(self._direction, 0) + dt
            self._distracted_s += dt * (not state.is_stationary)
        self._away_timer.update_state(dt, is_away)
        self._road_timer.update_state(dt, not is_away)
        total_s = self._away_total.add_sample(state.t, dt if is_away and was_away else 0)
        is_long_look = self._away_timer.has_reached(settings.away_s)
        if "distracted" in log.ongoing:
            self._continue_warning(state, log)
        elif is_long_look or (is_away and total_s + EPSILON_S >= settings.total_s):
            log.start_event(
                "distracted",
                duration_s=round(self._away_timer.elapsed_s, 2),
                direction=self._get_main_direction(),
                reason="long_look" if is_long_look else "many_glances",
            )
            self._chime_t = state.t
            self._update_mute(state, log)
        if self._road_timer.has_reached(settings.clear_s) and not self._away_timer.is_running:
            self._away_total.clear()
            self._direction_s, self._distracted_s = {}, 0.0

    def _is_unchanged(self, state: DriverState) -> bool:
        """A steady head that faces the road is checked ten times a second, to save time."""
        head, gaze = state.observation.head, self._gaze
        if self._direction_s or not (head and gaze) or state.t + EPSILON_S >= self._gaze_t + 0.1:
            return False
        change_deg = abs(head.pitch_deg - gaze.head_pitch) + abs(head.yaw_deg - gaze.head_yaw)
        return change_deg < NEAR_DEG and not state.estimator.movement.has_glanced

    def _get_main_direction(self) -> str | None:
        return max(self._direction_s, key=self._direction_s.__getitem__, default=None)

    def _continue_warning(self, state: DriverState, log: EventLog) -> None:
        self._away_total.clear()  # the same glances do not warn twice
        if not self._away_timer.is_running:
            log.end_event("distracted")
            return
        self._update_mute(state, log)
        interval_s = _REPEAT_S / 2 if self._distracted_s >= _ESCALATION_S else _REPEAT_S
        if self._direction and state.t + EPSILON_S >= self._chime_t + interval_s:
            self._chime_t = state.t
            log.repeat_chime("distracted")

    def _update_mute(self, state: DriverState, log: EventLog) -> None:
        settings, speed_kmh = self._settings, state.inputs.speed_kmh
        is_down = self._get_main_direction() == "down"
        is_escalated = self._distracted_s >= _ESCALATION_S
        min_kmh = settings.sound_from_kmh
        if not (is_down or is_escalated):
            min_kmh = max(min_kmh, settings.aside_from_kmh)
        if not settings.sound:
            log.muted["distracted"] = "sound_disabled"
        elif log.alarm:
            log.muted["distracted"] = "alarm"
        elif speed_kmh is None and not is_down:  # this may be a junction, or a parked vehicle
            log.muted["distracted"] = "unknown_speed"
        elif speed_kmh is not None and speed_kmh < min_kmh:
            log.muted["distracted"] = "low_speed"
        else:
            log.muted.pop("distracted", None)

    def _update_direction(self, state: DriverState, is_alarm: bool) -> None:
        head, estimator = state.observation.head, state.estimator
        was_in_view, self._was_in_view = self._was_in_view, head is not None
        if state.is_driver_uncertain and self._gaze:
            self._calibrator, self._gaze, self._direction = GazeCalibrator(), None, None
        if head is None:
            self._follow_lost_face(state, was_in_view)
            return
        # Lowered lids often read as shut for a moment, so only an alarm shows that it is no look.
        if estimator.are_eyes_shut and estimator.closure.score > 0:
            head_only = Gaze(head.pitch_deg, head.yaw_deg, None, None)
            if is_alarm and not self._classify_gaze(head_only, _CONTINUE_FRACTION):
                self._direction = None
            return
        signals = state.observation.signals if estimator.are_eyes_seen else {}
        self._gaze_t = state.t
        self._gaze = Gaze(
            head.pitch_deg, head.yaw_deg, signals.get("gaze_pitch_deg"), signals.get("gaze_yaw_deg")
        )
        if not state.is_stationary:
            self._calibrator.update_estimate(state.t, self._gaze, estimator.movement.has_glanced)
        fraction = _CONTINUE_FRACTION if self._away_timer.is_running else 1
        self._direction = self._classify_gaze(self._gaze, fraction)

    def _follow_lost_face(self, state: DriverState, was_in_view: bool) -> None:
        """A face that is lost continues to look where it was turning."""
        estimator = state.estimator
        is_undecided = self._direction in (None, "unknown") and not estimator.are_eyes_shut
        if not (is_undecided and self._gaze and self._calibrator.road):
            return
        # A turn can be too quick to see. A body that stays in place then shows that the head
        # moved, and not the camera.
        if state.observation.scene.get("body_change", 1.0) < MAX_SCENE_CHANGE:
            self._direction = "unknown"
        elif state.presence.unmonitored_reason != "seat_empty":
            self._direction = None
        if was_in_view and estimator.head_drop.is_down:
            self._direction = "down"
        elif was_in_view and estimator.head_drop.has_turned():
            direction = self._classify_gaze(self._gaze, _CONTINUE_FRACTION / 2)
            self._direction = direction or self._direction

    def _classify_gaze(self, gaze: Gaze, fraction: float) -> str | None:
        """Return the driver's own direction, if `gaze` is beyond `fraction` of the limits."""
        calibrator = self._calibrator
        if calibrator.road is None:
            return None
        pitch, yaw = gaze.compute_offset(calibrator.road, calibrator.eye_yaw_weight)
        aside, up, down = abs(yaw) / _ASIDE_DEG, pitch / _UP_DEG, -pitch / _DOWN_DEG
        if math.hypot(aside, max(up, down)) <= fraction:  # the road is an oval
            return None
        # A look that is far enough down is down, however far aside: a phone on the console.
        if down > min(aside, 1):
            return "down"
        return "up" if up > aside else "left" if yaw > 0 else "right"
