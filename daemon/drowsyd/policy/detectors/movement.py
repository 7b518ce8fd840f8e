"""Detects voluntary movement of the head, the lids and the mouth.

It reads the head's rotation and never its position, which the shaking of the cab changes.
"""

from collections.abc import Mapping

from drowsyd.core.observation import HeadPose
from drowsyd.policy.filters import SETTLE_S

TURN_DEG = 20.0  # a mirror check turns the head further, and the road rocks a sleeper's less
NEAR_DEG = 8.0  # a resting head stays this close to one pose
_MAX_GLANCE_S = 4.0  # after this long, the new direction is a pose and no longer a glance
# Each pair is the movement that sleepers' signals show as noise, and the one that gives full
# activity. The head and the mouth are measured from their recent mean, and the lids from their
# recent minimum. They were fitted on the development footage.
_HEAD_RANGE_DEG = 1.8, 5.8
_LID_RANGE = 0.16, 0.23
_MOUTH_RANGE = 0.05, 0.25  # a mouth whose mean is beyond this range is a slack jaw, not speech
# A movement must also exceed this multiple of the signal's one-frame spikes, which grow in a
# shaking or dim image.
_NOISE_FACTOR = 4.3
_MAX_ACTIVITY = 1.5  # so that a strong movement keeps its full effect for half a second
_ACTIVITY_MEMORY_S = 1.3  # of the activity and of those means


def _scale_to_range(value: float, value_range: tuple[float, float]) -> float:
    return (value - value_range[0]) / (value_range[1] - value_range[0])


class SpikeFilter:
    """A median of three frames, which removes the spike from a spoke or a shadow."""

    def __init__(self, value: float) -> None:
        self._older = self._previous = value
        self.spike = 0.0  # how far the previous frame stood out from its neighbours

    def filter_value(self, value: float) -> float:
        older, previous = self._older, self._previous
        self._older, self._previous = previous, value
        low, high = (older, value) if older < value else (value, older)
        median = low if previous < low else high if previous > high else previous
        self.spike = abs(previous - median)
        return median


class ReturnDetector:
    """Detects a head that has left a pose by TURN_DEG, and has then settled in that pose again."""

    def __init__(self) -> None:
        self.is_away = False
        self._near_s = 0.0

    def update_state(self, dt: float, distance_deg: float) -> bool:
        """Return true at the one frame at which the head has settled."""
        self._near_s = self._near_s + dt if distance_deg < NEAR_DEG else 0.0
        has_returned = self.is_away and self._near_s >= SETTLE_S
        self.is_away = distance_deg >= TURN_DEG or (self.is_away and not has_returned)
        return has_returned


class MovementDetector:
    """A driver can fall asleep just after a movement, so activity is measured within a closure."""

    def __init__(self) -> None:
        self._glances = ReturnDetector()
        self._yaws, self._lids = SpikeFilter(0.0), SpikeFilter(0.0)
        self._has_started = self._was_closure = False
        self._mean_yaw = self._mean_pitch = self._mean_mouth = self._min_lid = 0.0
        self._yaw_noise = self._lid_noise = 0.0
        self._origin_yaw = self._origin_pitch = self._away_s = 0.0
        self.activity = 0.0  # 1 or more just after a voluntary movement, and 0 for a still driver
        self.has_glanced = False  # a turn aside and back ended at this frame

    def update_state(
        self, dt: float, head: HeadPose | None, signals: Mapping[str, float], is_closure: bool
    ) -> None:
        """`is_closure` says that evidence of a closure is accumulating."""
        self.has_glanced, weight = False, dt / (dt + _ACTIVITY_MEMORY_S)
        self.activity *= 1 - weight
        if head is None:
            return
        pitch = head.pitch_deg
        if not self._has_started:
            self._has_started, self._yaws = True, SpikeFilter(head.yaw_deg)
            self._origin_yaw, self._mean_pitch = head.yaw_deg, pitch
        yaw = self._yaws.filter_value(head.yaw_deg)
        self._yaw_noise += weight * (self._yaws.spike - self._yaw_noise)
        self._mean_pitch += weight * (pitch - self._mean_pitch)
        if is_closure:
            self._measure_activity(weight, yaw, signals)
        elif pitch - self._mean_pitch > TURN_DEG:  # a sleeper's head does not rise with open eyes
            self.activity = _MAX_ACTIVITY
        self._was_closure = is_closure
        self._update_glance(dt, yaw, pitch)

    def _measure_activity(self, weight: float, yaw: float, signals: Mapping[str, float]) -> None:
        lid, mouth = signals.get("lid_opening", 0.0), signals["yawning"]
        if not self._was_closure:
            self._mean_yaw, self._mean_mouth = yaw, mouth
            self._lids, self._min_lid = SpikeFilter(lid), lid
        lid = self._lids.filter_value(lid)
        self._lid_noise += weight * (self._lids.spike - self._lid_noise)
        self._mean_yaw += weight * (yaw - self._mean_yaw)
        self._mean_mouth += weight * (mouth - self._mean_mouth)
        self._min_lid = min(self._min_lid + weight * _LID_RANGE[1], lid)
        turn_deg = abs(yaw - self._mean_yaw) - _NOISE_FACTOR * self._yaw_noise
        lid_rise = lid - self._min_lid - _NOISE_FACTOR * self._lid_noise
        speech = abs(mouth - self._mean_mouth) if self._mean_mouth < _MOUTH_RANGE[1] else 0.0
        activity = max(
            _scale_to_range(turn_deg, _HEAD_RANGE_DEG),
            _scale_to_range(lid_rise, _LID_RANGE),
            _scale_to_range(speech, _MOUTH_RANGE),
        )
        self.activity = max(self.activity, min(activity, _MAX_ACTIVITY))

    def _update_glance(self, dt: float, yaw: float, pitch: float) -> None:
        glances, distance_deg = self._glances, abs(yaw - self._origin_yaw)
        if glances.is_away:
            self._away_s += dt
            # A falling head also swings aside and back, but it ends lower than it began.
            distance_deg = max(distance_deg, abs(pitch - self._origin_pitch))
            if self._away_s > _MAX_GLANCE_S:
                self._origin_yaw, glances.is_away, distance_deg = yaw, False, 0.0
        elif distance_deg < TURN_DEG:
            # The origin follows slowly, so that it is the centre of a rocking motion.
            self._origin_yaw += dt / _MAX_GLANCE_S * (yaw - self._origin_yaw)
            self._origin_pitch, self._away_s = self._mean_pitch, 0.0
            return
        self.has_glanced = glances.update_state(dt, distance_deg)
