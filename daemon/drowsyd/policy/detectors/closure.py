"""Grades how shut the eyes are in one frame, against this driver's open eyes.

The score is the log odds of `eyes_shut`, corrected by `lid_opening`. It is 0 at
`thresholds.eyes_shut`, so every limit in this module moves with that setting.
"""

import math
from collections import deque

from drowsyd.config.schema import Config
from drowsyd.core.timers import Cooldown
from drowsyd.policy.filters import compute_log_odds, compute_lower_limit

# A score this far from 0 is beyond doubt: 0.05 or 0.95 at the default threshold.
_CERTAIN_SCORE = 3.0
# Lids are at about this opening where the model is in doubt. Real closures read lower and lowered
# gazes higher, so each tenth under it adds a tenth of _LID_WEIGHT to the score.
_NEUTRAL_LID_OPENING, _LID_WEIGHT = 0.23, 2.0
_MAX_LID_CORRECTION = 0.35  # downward, because shut lids read as half open in poor light
# Other evidence of sleep lowers the open limit, because real closures dip. Wakefulness raises it,
# but never above the threshold itself.
_SUSPICION_WEIGHT, _WAKEFULNESS_WEIGHT = 1.65, 0.58
# A score this far over the open limit has the grade 1, and one this far under it has -1.
_SHUT_SPAN, _OPEN_SPAN = 0.85, 1.65
# The baseline covers about half a minute of blinks, and the limit lies this far above it.
_BASELINE_SAMPLE_COUNT, _BASELINE_MARGIN = 8, 0.45
_MAX_OPEN_LIMIT = 1.2  # above 0.77, this driver's open and shut eyes read too much alike
_BASELINE_TIMEOUT_S = 60.0  # an awake driver blinks or checks a mirror more often than this


class ClosureDetector:
    def __init__(self, config: Config) -> None:
        threshold = config.thresholds.eyes_shut
        self._offset = compute_log_odds(threshold)
        lower_limit = compute_lower_limit(threshold, config.thresholds.hysteresis)
        self._default_limit = compute_log_odds(lower_limit) - self._offset
        self._uses_baseline = config.policy.lid_baseline
        self._samples: deque[float] = deque(maxlen=_BASELINE_SAMPLE_COUNT)
        self._sampling = Cooldown(1.0)
        self._baseline_limit = self._expiry_t = -math.inf
        self.score = 0.0
        self.threshold = self._open_threshold = lower_limit  # the open limit as `eyes_shut`
        self.grade = 0.0  # from -1 for open eyes, through 0 at the open limit, to 1 for shut eyes
        self.doubt = 1.0  # falls to 0 for clearly shut eyes
        self.is_plainly_open, self.is_readable = False, True

    def update_state(
        self,
        t: float,
        eyes_shut: float,
        lid_opening: float | None,
        suspicion: float,
        wakefulness: float,
    ) -> None:
        """`suspicion` and `wakefulness` are the other evidence, where 1 is strong."""
        score = compute_log_odds(eyes_shut) - self._offset
        if lid_opening is not None:
            correction = _LID_WEIGHT * (_NEUTRAL_LID_OPENING - lid_opening)
            score += correction if correction > -_MAX_LID_CORRECTION else -_MAX_LID_CORRECTION
        self.score, self.is_plainly_open = score, score < -_CERTAIN_SCORE
        if self.is_plainly_open:
            self.grade, self.doubt, self.is_readable = -1.0, 1.0, True
            self.threshold = self._open_threshold
            if self._sampling.try_acquire(t):
                self.learn_baseline(t)
            return
        limit = min(self._default_limit + _WAKEFULNESS_WEIGHT * wakefulness, 0.0)
        if lid_opening is None:  # the correction is missing, so allow for the most it could add
            limit -= _MAX_LID_CORRECTION
        if self._uses_baseline:
            limit -= _SUSPICION_WEIGHT * suspicion
        if t < self._expiry_t:
            limit = max(limit, self._baseline_limit)
        self.is_readable = limit <= _MAX_OPEN_LIMIT or score < self._default_limit
        self.threshold = 1 / (1 + math.exp(-limit - self._offset))
        excess = score - limit
        self.grade = min(excess / _SHUT_SPAN, 1.0) if excess > 0 else max(excess / _OPEN_SPAN, -1.0)
        self.doubt = min(max(_CERTAIN_SCORE - score, 0.0), 1.0)

    def learn_baseline(self, t: float) -> None:
        """Take the current score as one of open eyes. Call this only on evidence of wakefulness.

        The limit follows the second highest sample, so that one wrong sample cannot raise it.
        """
        if self._uses_baseline:
            self._samples.append(self.score)
            self._baseline_limit = sorted((-math.inf, *self._samples))[-2] + _BASELINE_MARGIN
            self._expiry_t = t + _BASELINE_TIMEOUT_S
