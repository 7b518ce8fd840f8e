"""Opens the jaw of a photographed face."""

import cv2
import numpy as np

from drowsyd_export.datasets import mesh
from drowsyd_export.synthesis.drawing import (
    compute_gaussian,
    generate_smooth_noise,
    sample_uniform_or_zero,
    select_region,
)


class MouthRenderer:
    def __init__(self, points: np.ndarray, seed: int) -> None:
        rng = np.random.default_rng(seed)
        self.upper_lip, self.lower_lip = points[mesh.UPPER_LIP], points[mesh.LOWER_LIP]
        self.eye_span = mesh.compute_face_box(points).size / mesh.BOX_TO_EYE_SPAN_RATIO
        self.pucker, self.upper_lip_fraction = rng.uniform(-0.05, 0.5), rng.uniform(0.1, 0.35)
        self.roundness, self.interior_level = rng.uniform(0.4, 0.75), rng.uniform(0.03, 0.7)
        self.teeth_heights = (
            sample_uniform_or_zero(rng, 0.55, 0, 0.1),
            sample_uniform_or_zero(rng, 0.3, 0, 0.1),
        )  # upper, lower
        self.teeth_gain, self.tongue_level = rng.uniform(0.7, 1.4), rng.uniform(0, 0.6)
        self.texture = generate_smooth_noise(rng, int(rng.integers(8, 24)), 64) * rng.uniform(
            0.05, 0.3
        )
        if rng.random() < 0.3:  # A lamp beside the lens illuminates the tongue like the skin.
            self.interior_level, self.tongue_level = rng.uniform(0.45, 0.75), rng.uniform(0.1, 0.45)
        self.min_width = rng.uniform(0.12, 0.24)  # in profile, the teacher's lips are too short
        self.edge_px = rng.uniform(1.5, 5)
        self.tongue_position = rng.uniform(-0.1, 0.1), rng.uniform(0.55, 0.9)

    def render_opening(self, image: np.ndarray, gap: float) -> None:
        """Open the lips by an additional `gap`, relative to the distance between the outer eye
        corners.
        """
        eye_span, gap_px = self.eye_span, gap * self.eye_span
        left, right = self.upper_lip[:, 0].min(), self.upper_lip[:, 0].max()
        centre = np.array([(left + right) / 2, self.upper_lip[len(self.upper_lip) // 2, 1]])
        area, x, y = select_region(image, centre, 0.95 * eye_span, 0.35 * eye_span, 1.3 * eye_span)
        patch = image[area]
        # A yawn moves the corners of the mouth inward.
        contraction = (
            self.pucker
            * min(gap / 0.4, 1)
            * compute_gaussian(x, y, centre + np.array([0, gap_px / 2]), 0.55 * eye_span)
        )
        source_x = (x + (x - centre[0]) * contraction).astype("f4")
        # It also lowers the corners of a smile, which rounds the opening.
        corner_weight = compute_gaussian(
            np.abs(x - centre[0]),
            y,
            np.array([(right - left) / 2, centre[1] + gap_px / 4]),
            0.2 * eye_span,
        )
        y = (y - corner_weight * gap_px * self.pucker * 0.6).astype("f4")
        lip_line = np.interp(
            source_x,
            np.sort(self.upper_lip[:, 0]),
            (self.upper_lip[:, 1] + self.lower_lip[:, 1]) / 2,
        ).astype("f4")
        normalized_x = (source_x - float(centre[0])) / float(
            max((right - left) / 2, self.min_width * eye_span)
        )
        lip_profile = np.clip(1 - normalized_x**2, 0, 1) ** self.roundness
        jaw_profile = np.clip(1 - ((x - float(centre[0])) / (0.95 * eye_span)) ** 2, 0, 1)
        up, down = (
            gap_px * self.upper_lip_fraction * lip_profile,
            gap_px * (1 - self.upper_lip_fraction) * lip_profile,
        )
        jaw_weight = np.clip((y - lip_line - down) / (0.3 * eye_span), 0, 1)
        fall = down + (gap_px * (1 - self.upper_lip_fraction) * jaw_profile - down) * jaw_weight
        rise = (
            up
            * np.clip(1 - (lip_line - up - y) / (0.22 * eye_span), 0, 1)
            * np.clip((y - area[0].start) / 4, 0, 1)
        )
        source_y = np.where(
            y > lip_line, np.maximum(y - fall, lip_line), np.minimum(y + rise, lip_line)
        )
        warped = cv2.remap(
            patch,
            source_x - x[0, 0],
            (source_y - area[0].start).astype("f4"),
            cv2.INTER_LINEAR,
            borderMode=cv2.BORDER_REPLICATE,
        )
        # The original gap between the lips is overpainted too.
        original_gap = np.interp(
            source_x[0], np.sort(self.upper_lip[:, 0]), self.lower_lip[:, 1] - self.upper_lip[:, 1]
        )
        gap_margin = (original_gap * 0.25 * min(gap / 0.15, 1)).astype("f4")
        from_top, from_bottom = y - (lip_line - up - gap_margin), lip_line + down + gap_margin - y
        opening_mask = np.clip(
            np.minimum(from_top, from_bottom) / self.edge_px + 0.4, 0, 1
        ) * np.clip(lip_profile * 4, 0, 1)
        tongue = centre + np.array(
            [
                self.tongue_position[0] * eye_span,
                self.tongue_position[1] * gap_px * (1 - self.upper_lip_fraction),
            ]
        )
        interior = self.interior_level + self.tongue_level * compute_gaussian(
            x, y, tongue, 0.06 * eye_span + 0.3 * gap_px
        ) * min(gap / 0.3, 1)
        interior *= np.exp(cv2.resize(self.texture, interior.shape[::-1]))
        for depth, height in zip((from_top, from_bottom), self.teeth_heights, strict=True):
            if height:
                interior += (self.teeth_gain - interior) * np.clip(
                    height * eye_span * lip_profile - depth, 0, 1
                )
        skin_level = float(patch[: patch.shape[0] // 3].mean())
        image[area] = warped + (interior * skin_level - warped) * opening_mask * min(gap / 0.04, 1)
