"""Collects what is known of the driver and the vehicle at the newest frame, for the rules."""

from drowsyd.config.schema import Config
from drowsyd.core.observation import Observation
from drowsyd.core.step import Inputs
from drowsyd.policy.detectors.presence import ABSENCE_S, PresenceDetector
from drowsyd.policy.estimator import SleepEstimator

_MAX_STEP_S = 0.5  # what happened in a longer gap between frames is not known
# After an absence of this length the face may be another driver's. The shorter time applies to a
# vehicle that is known to have stood, where drivers can swap seats.
_NEW_DRIVER_S, _NEW_DRIVER_STATIONARY_S = 30.0, 5.0
_MIN_PRESS_INTERVAL_S = 1.0  # a faster series of presses is one press, or a faulty wire


class DriverState:
    def __init__(self, config: Config) -> None:
        self._config = config
        self._has_started = self.is_driver_uncertain = False
        self._press_t = -_MIN_PRESS_INTERVAL_S
        self.t = self.dt = 0.0
        self.observation, self.inputs = Observation(0.0), Inputs()
        self.estimator, self.presence = SleepEstimator(config), PresenceDetector()
        self.out_of_view_s = 0.0
        self.is_new_driver = False  # true for one frame; all baselines have been reset
        self.is_stationary = self.is_moving = False  # at an unknown speed, both are false

    def update_state(self, observation: Observation, inputs: Inputs, is_alarm: bool) -> None:
        """`is_alarm` keeps the baselines: a driver who slumped out of view is the same driver."""
        t, signals = observation.t, observation.signals
        dt = t - self.t if self._has_started else 0.0
        if not 0 <= dt <= _MAX_STEP_S:
            dt = _MAX_STEP_S if dt > 0 else 0.0
        if inputs.speed_kmh != self.inputs.speed_kmh:
            self.is_stationary = self._config.speed.is_stationary(inputs.speed_kmh)
            self.is_moving = self._config.speed.is_moving(inputs.speed_kmh)
        self._has_started, self.t, self.dt = True, t, dt
        self.observation, self.inputs = observation, inputs
        self.is_new_driver = False
        if not signals:
            self.out_of_view_s += dt
            limit_s = _NEW_DRIVER_STATIONARY_S if self.is_stationary else _NEW_DRIVER_S
            self.is_driver_uncertain |= self.out_of_view_s > limit_s
        elif self.out_of_view_s:
            if self.is_driver_uncertain and not is_alarm:
                self.estimator, self.is_new_driver = SleepEstimator(self._config), True
            elif self.out_of_view_s > ABSENCE_S and not is_alarm:
                self.estimator.head_drop.recalibrate_rest()
            self.out_of_view_s, self.is_driver_uncertain = 0.0, False
        is_pressed = inputs.pressed and t - self._press_t >= _MIN_PRESS_INTERVAL_S
        if inputs.pressed:
            self._press_t = t
        estimator = self.estimator
        estimator.update_state(t, dt, signals, observation.head, is_pressed)
        are_eyes_seen, has_blinked = estimator.are_eyes_seen, estimator.blinks.is_complete
        self.presence.update_state(
            dt, observation, inputs.faults, are_eyes_seen, self.is_moving, has_blinked
        )
