"""Learns the direction in which this driver looks at the road, as this camera sees it."""

import math
import statistics
from collections import deque
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from drowsyd.core.timers import Cooldown

_SAMPLE_PERIOD_S = 0.5
# The first estimate needs half of these samples (10 s), and is provisional until it has them all.
_RECENT_SAMPLE_COUNT = 40
_ROAD_SAMPLE_COUNT = 240  # the estimate is then the median of the last two minutes on the road
_CLUSTER_DEG = 12.0  # looks at the road ahead stay this close together
# For a camera at most 40 degrees aside and 25 above, the road is within these, with a margin.
_MAX_YAW_DEG, _MIN_PITCH_DEG = 55.0, -30.0
# A direction that gets under this fraction of the looks is not the road. With this time constant
# that shows after two minutes.
_MIN_ROAD_FRACTION, _ROAD_MEMORY_S = 0.15, 60.0
# A lower direction may be a phone. It replaces the road only after this long with no look at the
# road, or after this many mirror checks that each ended in the lower direction.
_LOWER_TIMEOUT_S, _LOWER_GLANCE_COUNT = 660.0, 3
# The gaze of narrow or dim eyes varies by about this much while they are on the road, and then
# gets half the weight. That of clear eyes varies by 1 or 2 degrees.
_NOISY_GAZE_DEG = 7.0


class Gaze(NamedTuple):
    """Degrees, up and toward the image's right. The eyes' angles are None while they are unseen."""

    head_pitch: float
    head_yaw: float
    eye_pitch: float | None
    eye_yaw: float | None

    def compute_offset(self, origin: "Gaze", eye_yaw_weight: float = 1.0) -> tuple[float, float]:
        """Return the pitch and yaw of the line of sight, relative to that of `origin`."""
        pitch, yaw = self.head_pitch - origin.head_pitch, self.head_yaw - origin.head_yaw
        if self.eye_pitch is not None and origin.eye_pitch is not None:
            pitch += self.eye_pitch - origin.eye_pitch
        if self.eye_yaw is not None and origin.eye_yaw is not None:
            yaw += eye_yaw_weight * (self.eye_yaw - origin.eye_yaw)
        return pitch, yaw

    def is_near(self, other: "Gaze") -> bool:
        return math.hypot(*self.compute_offset(other)) < _CLUSTER_DEG


_AT_CAMERA = Gaze(0.0, 0.0, 0.0, 0.0)


def _compute_median(samples: Iterable[Gaze]) -> Gaze:
    columns = ([x for x in column if x is not None] for column in zip(*samples, strict=True))
    return Gaze._make(statistics.median(values) if values else None for values in columns)


def _find_cluster(samples: Sequence[Gaze], min_count: float) -> list[Gaze]:
    """Return the largest cluster, if it has `min_count` samples and can be the road."""
    if len(samples) < min_count:
        return []
    # Every fourth sample is enough to find a cluster, at a quarter of the cost.
    clusters = ([gaze for gaze in samples if gaze.is_near(centre)] for centre in samples[::4])
    cluster = max(clusters, key=len)
    pitch, yaw = _compute_median(cluster).compute_offset(_AT_CAMERA)
    is_plausible = pitch > _MIN_PITCH_DEG and abs(yaw) < _MAX_YAW_DEG
    return cluster if is_plausible and len(cluster) >= min_count else []


def _compute_eye_yaw_weight(samples: Iterable[Gaze]) -> float:
    yaws = [gaze.eye_yaw for gaze in samples if gaze.eye_yaw is not None] or [0.0]
    median_yaw = statistics.median(yaws)
    spread_deg = statistics.median(abs(yaw - median_yaw) for yaw in yaws)
    return max(1 / (1 + (spread_deg / _NOISY_GAZE_DEG) ** 2), 0.5)


class GazeCalibrator:
    def __init__(self) -> None:
        self.road: Gaze | None = None
        self.eye_yaw_weight = 1.0
        self._sampling, self._sample_count = Cooldown(_SAMPLE_PERIOD_S), 0
        self._recent_samples: deque[Gaze] = deque(maxlen=_RECENT_SAMPLE_COUNT)
        self._road_samples: deque[Gaze] = deque(maxlen=_ROAD_SAMPLE_COUNT)
        self._road_fraction = 1.0
        self._off_road_s, self._glance_count = 0.0, 0  # since the last look at the road

    def update_estimate(self, t: float, gaze: Gaze, has_glanced: bool) -> None:
        """Take a frame of a vehicle that is not stationary."""
        self._glance_count += has_glanced
        if self._off_road_s and self.road and gaze.is_near(self.road):  # also between samples
            self._off_road_s, self._glance_count = 0.0, 0
        if not self._sampling.try_acquire(t):
            return
        self._sample_count += 1
        self._recent_samples.append(gaze)
        if self.road:
            is_on_road = gaze.is_near(self.road)
            weight = _SAMPLE_PERIOD_S / _ROAD_MEMORY_S
            self._road_fraction += weight * (is_on_road - self._road_fraction)
            self._off_road_s += _SAMPLE_PERIOD_S
            if is_on_road:
                self._road_samples.append(gaze)
                self._off_road_s, self._glance_count = 0.0, 0
        if 2 * self._sample_count >= _RECENT_SAMPLE_COUNT and self._sample_count % 4 == 0:
            self.eye_yaw_weight = _compute_eye_yaw_weight(self._recent_samples)
            if cluster := self._find_better_cluster():
                self._road_samples = deque(cluster, _ROAD_SAMPLE_COUNT)
                self._road_fraction = 1.0
            if self._road_samples:
                self.road = _compute_median(self._road_samples)

    def _find_better_cluster(self) -> list[Gaze]:
        road, samples = self.road, list(self._recent_samples)
        # A low estimate may be a phone, so a higher cluster needs only a quarter of the samples.
        if road and road.compute_offset(_AT_CAMERA)[0] < -10:
            higher = [gaze for gaze in samples if gaze.compute_offset(road)[0] > _CLUSTER_DEG]
            if cluster := _find_cluster(higher, len(samples) / 4):
                return cluster
        is_refuted = (
            self._glance_count >= _LOWER_GLANCE_COUNT or self._off_road_s > _LOWER_TIMEOUT_S
        )
        is_confirmed = self._road_fraction > _MIN_ROAD_FRACTION and not is_refuted
        if road and self._sample_count > _RECENT_SAMPLE_COUNT and is_confirmed:
            return []
        cluster = _find_cluster(samples, len(samples) / 2)
        if not (road and cluster) or is_refuted:
            return cluster
        is_lower = _compute_median(cluster).compute_offset(road)[0] < -_CLUSTER_DEG / 2
        return [] if is_lower else cluster
