"""Weighs the evidence of sleep against the evidence of wakefulness, over seconds.

Evidence of sleep is counted in seconds of clearly shut eyes, or of a dropped head. Evidence of
wakefulness is a voluntary act. A pose, the passing of time and an unseen frame are neither.
"""

import math
from collections.abc import Mapping

from drowsyd.config.schema import Config
from drowsyd.core.observation import HeadPose
from drowsyd.core.timers import EPSILON_S, ConditionTimer, SlidingWindowSum
from drowsyd.policy.detectors.blinks import BlinkDetector
from drowsyd.policy.detectors.closure import ClosureDetector
from drowsyd.policy.detectors.head_drop import HeadDropDetector
from drowsyd.policy.detectors.movement import MovementDetector
from drowsyd.policy.detectors.yawns import YawnDetector
from drowsyd.policy.filters import HysteresisThreshold

_MAX_BLINK_S = 0.5  # eyes that were shut for longer than this, and are then lost, are still shut
_DRAIN_RATE = 1.6  # evidence removed by a second of open eyes; it balances 62% of shut eyes
# Full wakefulness cancels this fraction of doubtful evidence, which then alarms within 3 s.
_WAKEFULNESS_DISCOUNT = 0.65
# A complete blink adds this much wakefulness, which decays in about the interval between blinks.
_BLINK_WAKEFULNESS, _BLINK_MEMORY_S = 0.6, 4.0
# A closure in progress is this much evidence that doubtful frames belong to it. A sunk head is 1.
_CLOSURE_SUSPICION = 0.45
# Movement fades out in the last second of this time with no act and no plainly open eyes. A look
# down is shorter, and the road rocks a sleeper for longer.
_MAX_LOOK_S = 6.0
_FLICKER_S = 0.2  # narrow eyes in a poor image read as shut for this long, now and then
_NARROW_EXTRA_S = 0.6  # narrow or flickering eyes must stay open this much longer than awake_s
_MEMORY_S = 10.0  # of unseen eyes, or blinks that show through sunglasses would add up over hours
_AFTER_ACT_S = 2.0  # a driver counts as awake for this long after a yawn or a voluntary act
_ACT_WINDOW_S = 45.0  # holds two mirror checks of a calm driver


class SleepEstimator:
    """The state of one driver. A new driver gets a new estimator, and with it new baselines."""

    def __init__(self, config: Config) -> None:
        thresholds, policy = config.thresholds, config.policy
        self._settings = policy
        self._eyes_visible = HysteresisThreshold(thresholds.eyes_visible, thresholds.hysteresis)
        self._head_down = HysteresisThreshold(thresholds.head_down, thresholds.hysteresis)
        self.closure, self.blinks = ClosureDetector(config), BlinkDetector()
        self.movement, self.yawns = MovementDetector(), YawnDetector(config)
        self.head_drop = HeadDropDetector(policy.nod_drop_deg)
        self._open_timer, self._plainly_open_timer = ConditionTimer(_FLICKER_S), ConditionTimer()
        self._acts = SlidingWindowSum(_ACT_WINDOW_S)
        self._act_t = self._yawn_t = self._alert_t = -math.inf
        self._unseen_s = self._doubtful_s = self._blink_wakefulness = 0.0
        self._recurring_s, self._is_recurring = 0.0, False  # evidence that survives brief openings
        self._has_alarmed = self.are_eyes_seen = self.are_eyes_open = False
        self.are_eyes_shut = False  # seen shut, or presumed to be
        self.open_t = -math.inf  # when the eyes were last seen open
        self.rate = 0.0  # how fast the newest frame adds to the evidence of a closure
        self.closure_s = self.closure_start_t = 0.0
        self.nod_timer = ConditionTimer(_MAX_BLINK_S)
        self.is_drop_voluntary = False  # the head went down with plainly open eyes
        self.is_yawn_excused = False
        self.is_awake = False  # there is enough evidence of wakefulness to end an alarm

    @property
    def evidence(self) -> float:
        """The evidence of a closure, as a fraction of what raises `microsleep`."""
        if not (self.closure_s or self._recurring_s):
            return 0.0
        return max(self.closure_s, self._recurring_s / 2) / self._settings.microsleep_s

    def update_state(
        self,
        t: float,
        dt: float,
        signals: Mapping[str, float],
        head: HeadPose | None,
        is_pressed: bool,
    ) -> None:
        if self._recurring_s or self.closure_s or self.are_eyes_shut:
            self._accumulate_evidence(dt)
        if not self.closure_s:
            self.closure_start_t = t
        head_drop, was_down = self.head_drop, self.head_drop.is_down
        looks_down = self._head_down.update_state(signals.get("head_down", 0.0))
        head_drop.update_state(t, dt, head, looks_down)
        self.yawns.update_state(dt, signals.get("yawning", 0.0))
        self.movement.update_state(dt, head, signals, self.closure_s > 0)
        is_visible = self._eyes_visible.update_state(signals.get("eyes_visible", 0.0))
        self._weigh_eyes(t, dt, signals if is_visible else None)
        self._weigh_wakefulness(t, head, is_visible, is_pressed)

        is_down = head_drop.is_down
        if is_down and (self.are_eyes_open or not (was_down or self.nod_timer.is_running)):
            self.is_drop_voluntary = t - self._alert_t < _MAX_BLINK_S
        if is_down or self.nod_timer.is_running:
            self.nod_timer.update_state(dt, is_down and not self.are_eyes_open)
        # Behind sunglasses the first pose has to serve until the first act.
        is_resting = not is_down and (t - self._act_t < _AFTER_ACT_S or not head_drop.is_calibrated)
        if head and (self.are_eyes_open or (is_resting and not self.are_eyes_shut)):
            head_drop.learn_rest(t, head)

    def reset_evidence(self) -> None:
        self.closure_s, self._has_alarmed = 0.0, False
        self.nod_timer.reset()
        self._acts.clear()
        if not self.are_eyes_open:
            self.are_eyes_shut &= self.are_eyes_seen
            self.rate = self._recurring_s = 0.0

    def _accumulate_evidence(self, dt: float) -> None:
        """The time since the previous frame belongs to that frame."""
        microsleep_s, added_s = self._settings.microsleep_s, self.rate * dt
        self.closure_s = max(self.closure_s + added_s, 0.0)
        self._recurring_s = min(max(self._recurring_s + added_s, 0.0), 2 * microsleep_s)
        self._has_alarmed = self.closure_s >= (EPSILON_S if self._has_alarmed else microsleep_s)
        self._is_recurring |= self.closure_s < microsleep_s <= self._recurring_s / 2

    def _weigh_eyes(self, t: float, dt: float, signals: Mapping[str, float] | None) -> None:
        """Set `rate` and the state of the eyes. `signals` is None while they are unseen."""
        closure, blinks = self.closure, self.blinks
        self._blink_wakefulness *= 1 - dt / _BLINK_MEMORY_S
        if not signals:
            blinks.update_state(dt, None, 0.0)
            self._weigh_unseen_eyes(t, dt)
            return
        eyes_shut, lid_opening = signals["eyes_shut"], signals.get("lid_opening")
        blinks.update_state(dt, eyes_shut, 1.0 if lid_opening is None else lid_opening)
        self._doubtful_s = 0.0 if closure.is_plainly_open else self._doubtful_s + dt
        wakefulness = self.movement.activity + self._blink_wakefulness
        if self._doubtful_s:
            wakefulness = max(min(wakefulness, 1.0, _MAX_LOOK_S - self._doubtful_s), 0.0)
        elif wakefulness > 1:
            wakefulness = 1.0
        suspicion = self.head_drop.sink
        if self.closure_s and not self._has_alarmed:  # it never keeps an alarm going
            suspicion += _CLOSURE_SUSPICION * min(self.closure_s / _MAX_BLINK_S, 1.0)
        closure.update_state(t, eyes_shut, lid_opening, suspicion, wakefulness)
        if not closure.is_readable:
            self._weigh_unseen_eyes(t, dt)
            return
        self._unseen_s, self.are_eyes_seen = 0.0, True
        self.are_eyes_open, self.are_eyes_shut = closure.grade <= 0, closure.grade > 0
        self._open_timer.update_state(dt, self.are_eyes_open)
        if self.are_eyes_shut and not self._has_alarmed:  # only an alarm tolerates flicker
            self._open_timer.reset()
        self._plainly_open_timer.update_state(dt, closure.is_plainly_open)
        # A yawn starts from open eyes. Without them, an open mouth is a sleeper's.
        is_yawning = self.yawns.is_yawning and t - self.open_t < _MEMORY_S
        if (is_yawning or self.yawns.yawn_s) and self.yawns.is_confirmed:
            self._yawn_t = t
        self.is_yawn_excused = is_yawning or t - self._yawn_t < _AFTER_ACT_S
        if self.are_eyes_open:
            self.open_t, self.rate = t, _DRAIN_RATE * closure.grade
        elif self.is_yawn_excused:  # clearly shut eyes still alarm, after sleep_s
            self.rate = (closure.doubt < 1) * self._settings.microsleep_s / self._settings.sleep_s
        else:
            self.rate = closure.grade * (1 - _WAKEFULNESS_DISCOUNT * wakefulness * closure.doubt)

    def _weigh_unseen_eyes(self, t: float, dt: float) -> None:
        if self.are_eyes_seen:
            # The fall of the head that hides the eyes may itself have discounted the evidence.
            has_lasted = self.closure.score > 0 and t - self.closure_start_t > 2 * _MAX_BLINK_S
            is_past_blink = has_lasted or self.closure_s + EPSILON_S >= _MAX_BLINK_S
            self.are_eyes_shut = is_past_blink and not self.closure.is_plainly_open
        self.are_eyes_seen = self.are_eyes_open = False
        self.rate = max(self.rate, 0.0) * self.are_eyes_shut  # a brief gap changes nothing
        self._unseen_s += dt
        if self._unseen_s > _MAX_BLINK_S:
            self.rate = float(self.are_eyes_shut)
            self._open_timer.reset()
            self._plainly_open_timer.reset()
        if self._unseen_s > _MEMORY_S and not self.are_eyes_shut:
            self.closure_s = self._recurring_s = 0.0

    def _weigh_wakefulness(
        self, t: float, head: HeadPose | None, is_visible: bool, is_pressed: bool
    ) -> None:
        """Set `is_awake`, and teach the lid baseline next to each voluntary act."""
        awake_s, head_drop, was_awake = self._settings.awake_s, self.head_drop, self.is_awake
        is_plainly_open = self._plainly_open_timer.has_reached(awake_s)
        is_steadily_open = self._open_timer.has_reached(awake_s + _NARROW_EXTRA_S)
        if is_steadily_open:
            self._recurring_s, self._is_recurring = 0.0, False
            if is_plainly_open and self.are_eyes_open:
                self._alert_t, self._yawn_t = t, -math.inf
        is_open = is_steadily_open or (is_plainly_open and not self._is_recurring)
        # A hanging head also swings in bends, so one glance is not enough after a known drop.
        is_hanging = head_drop.is_down and head_drop.is_calibrated
        has_returned = head_drop.has_returned or (self.movement.has_glanced and not is_hanging)
        self.is_awake = is_open and self.are_eyes_open if self.are_eyes_seen else has_returned

        has_acted = self.blinks.is_complete or self.movement.has_glanced
        if has_acted or has_returned:
            self._act_t, self._doubtful_s = t, 0.0
        if has_acted and is_visible and not self.blinks.is_in_dip:
            self.closure.learn_baseline(t)
        if self.blinks.is_complete:
            self._blink_wakefulness += _BLINK_WAKEFULNESS
            self.closure_s = 0.0
        # A slumped driver can fall on the button, so a press never outweighs clearly shut eyes.
        if has_acted or (is_pressed and not (is_visible and self.closure.doubt < 1)):
            # Repeated evidence is two blinks or glances, or three presses.
            self.is_awake |= self._acts.add_sample(t, 3 if has_acted else 2) >= 6
            if self.is_awake and head_drop.is_down and not self.are_eyes_open:
                head_drop.replace_rest(head)
        if self.is_awake and (has_acted or is_pressed or not was_awake):
            self.reset_evidence()
