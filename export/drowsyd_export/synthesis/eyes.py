"""Animates the lids of a photographed eye, and simulates its appearance in infrared."""

import cv2
import numpy as np

from drowsyd_export.datasets import mesh
from drowsyd_export.synthesis.drawing import (
    Rng,
    compute_gaussian,
    compute_ramp,
    sample_image,
    sample_uniform_or_zero,
    select_region,
)


class EyeRenderer:
    """Renders one eye in a grey float image. Equal `seed` values give both eyes the same style."""

    def __init__(self, image: np.ndarray, points: np.ndarray, side: int, seed: int) -> None:
        rng = np.random.default_rng(seed)
        upper, lower = points[mesh.UPPER_LIDS[side]], points[mesh.LOWER_LIDS[side]]
        self.side = side
        self.corners = upper[[0, -1], :2]
        self.width = width = max(float(np.linalg.norm(upper[0] - upper[-1])), 8.0)
        self.centre = (upper[:, :2].mean(0) + lower[:, :2].mean(0)) / 2
        self.iris = points[mesh.IRISES[side], :2]
        self.area, self.x, self.y = select_region(
            image, self.centre, 0.85 * width, 0.75 * width, 0.6 * width
        )
        self.patch = image[self.area].copy()
        x = self.x[0]
        self.top = np.interp(x, np.sort(upper[:, 0]), upper[:, 1]).astype("f4")
        self.bottom = np.maximum(
            np.interp(x, np.sort(lower[:, 0]), lower[:, 1]).astype("f4"), self.top
        )
        normalized_x = (x - self.corners[:, 0].mean()) / max(
            abs(np.diff(self.corners[:, 0])[0]) / 2, 2
        )
        self.lid_profile = np.clip(1 - (normalized_x / 1.15) ** 2, 0, 1).astype("f4")
        self.opening = float((self.bottom - self.top).max()) / width
        # The teacher's outline runs a little inside the real one.
        self.margin = self.lid_profile**0.5 * width * rng.uniform(0.03, 0.07)
        self.lash_margin = width * rng.uniform(0.0, 0.06)
        self.fold_height = width * rng.uniform(0.2, 0.36)
        # Height at which shut lids meet: 0 is the top of the eye, and 1 is the bottom.
        self.closure_line = rng.uniform(0.62, 1.2)
        self.line_darkness, self.line_width = (
            rng.uniform(0.05, 0.65),
            width * rng.uniform(0.025, 0.09),
        )
        self.lid_smoothing, self.lid_gain = rng.uniform(0, 1.2), rng.uniform(0.55, 1.35)
        # Lowered lashes form a dark crescent on the cheek, which resembles a narrow eye.
        self.lash_length = width * sample_uniform_or_zero(rng, 0.5, 0.06, 0.32)
        strands = np.interp(normalized_x, np.linspace(-1.8, 1.8, 24), rng.normal(0, 0.15, 24))
        outward = normalized_x * (2 * side - 1) * rng.uniform(0, 0.35)
        self.lash_shape = (self.lid_profile**0.6 * np.maximum(1 + strands + outward, 0)).astype(
            "f4"
        )
        self.lash_darkness = rng.uniform(0.35, 0.88)
        # There are few eye source images, so each is varied to prevent overfitting.
        self.source_height_scale, self.source_gamma = np.exp(rng.normal(0, (0.13, 0.3))).tolist()
        self.slit_darkness = 0.0
        skin_mask = (self.y < self.top - 0.15 * width) | (self.y > self.bottom + 0.1 * width)
        self.skin_level = float(self.patch[skin_mask].mean() * 1.05) if skin_mask.any() else 0.4

    def _compute_opening_mask(self, top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
        return np.clip(np.minimum(self.y - top, bottom - self.y) + 0.5, 0, 1) * (
            self.lid_profile > 0.25
        )

    def shift_iris(self, shift: float) -> None:
        """Slide the iris to the right between the lids, by `shift` eye widths."""
        columns = self.x - self.x[0, 0] - shift * self.width * self.lid_profile**0.5
        positions = np.dstack(np.broadcast_arrays(columns, self.y - self.y[0, 0])).astype("f4")
        shifted = sample_image(self.patch, positions)
        self.patch += (shifted - self.patch) * self._compute_opening_mask(
            self.top, self.bottom + 0.5
        )
        self.iris = self.iris + np.array([shift * self.width, 0], "f4")

    def convert_to_infrared(self, seed: int, is_open: bool) -> None:
        """Simulate a pale iris, a grey sclera, faint lashes, and a dark or bright pupil."""
        rng, self.lash_length = np.random.default_rng(seed), 0
        # Nearly shut lids cast a shadow on the eye.
        self.slit_darkness = rng.uniform(0, 0.8)
        if is_open:
            strength = min(rng.uniform(0.2, 1.2), 1)
            radius = np.hypot(self.x - self.iris[0], self.y - self.iris[1]) / self.width
            iris = np.clip((0.21 - radius) * self.width + 0.5, 0, 1)
            pupil = np.clip((rng.uniform(0.06, 0.13) - radius) * self.width + 0.5, 0, 1)
            white, grey = rng.uniform(0.65, 1.05), rng.uniform(0.4, 0.85)
            centre = rng.uniform(0.1, 0.5) if rng.random() < 0.8 else rng.uniform(0.8, 1.6)
            eyeball = self.skin_level * (white + (grey - white) * iris + (centre - grey) * pupil)
            mask = self._compute_opening_mask(self.top + 0.5, self.bottom) * strength
            self.patch += (eyeball - self.patch) * mask

    def render_lids(
        self, image: np.ndarray, closure: float, squint: float, glint: tuple | None
    ) -> None:
        """Draw the lids at `closure` (0 to 1). `squint` is the fraction due to the lower lid."""
        top, bottom = self.top - self.margin, self.bottom + 0.4 * self.margin
        closure_y = top + (bottom - top) * self.closure_line * (1 - 0.6 * squint)
        new_top, new_bottom = (
            top + (closure_y - top) * closure,
            bottom + (closure_y - bottom) * closure,
        )
        patch, y = self.patch, self.y
        if closure:
            drop, lashes = new_top - top, new_top - self.lash_margin
            above = np.clip(
                (y - top + self.fold_height) / np.maximum(lashes - top + self.fold_height, 1), 0, 1
            )
            below = np.clip(1 - (y - new_bottom) / (0.4 * self.width), 0, 1)
            # The eyeball is covered rather than warped, except that the iris follows a lowered
            # gaze.
            eyeball = y - drop * 0.45 * (1 - squint)
            source = np.where(y >= new_bottom, y + (bottom - new_bottom) * below, eyeball)
            source = np.where(y <= new_top, y - drop * above, source) - y[0, 0]
            columns = np.broadcast_to(self.x - self.x[0, 0], patch.shape)
            patch = cv2.remap(
                patch,
                np.ascontiguousarray(columns),
                source.astype("f4"),
                cv2.INTER_LINEAR,
                borderMode=cv2.BORDER_REPLICATE,
            )
            # A lowered lid unfolds: its crease fades, and it reflects more light.
            lid = above * np.clip((lashes - y) / 1.5, 0, 1) * self.lid_profile
            smooth_lid = (cv2.blur(patch, (7, 5)) + self.skin_level * self.lid_gain) / 2
            patch += (smooth_lid - patch) * np.clip(
                2 * lid * self.lid_smoothing * max(closure, 0), 0, 1
            )
            if self.slit_darkness:
                patch *= 1 - self._compute_opening_mask(
                    new_top, new_bottom
                ) * self.slit_darkness * max(closure, 0)
            line = np.exp(-(((y - new_top) / self.line_width) ** 2)) * self.lid_profile**0.5
            patch *= 1 - line * self.line_darkness * max(closure, 0)
            if self.lash_length and (lash_visibility := compute_ramp(closure, 0.4, 1)):
                length = self.lash_length * lash_visibility * self.lash_shape + 0.01
                crescent = np.clip(y - new_top + 1.5, 0, 1) * np.clip(
                    1.6 * (1 - (y - new_top) / length), 0, 1
                )
                patch *= 1 - crescent * self.lash_darkness * lash_visibility * np.minimum(
                    3 * self.lid_profile, 1
                )
        if glint:
            right, down, radius, intensity = glint
            light = compute_gaussian(
                self.x, y, self.iris + self.width * np.array([right, down]), radius
            )
            patch = patch + intensity * light * self._compute_opening_mask(
                new_top + 1, new_bottom - 0.5
            )
        image[self.area] = patch

    def blend_source_eye(
        self, image: np.ndarray, source_image: np.ndarray, points: np.ndarray, opacity: float
    ) -> None:
        """Blend in another person's eye, matched in position and brightness."""
        source_corners = points[mesh.UPPER_LIDS[self.side]][[0, -1], :2]
        source_span, target_span = (
            np.diff(source_corners, axis=0)[0],
            np.diff(self.corners, axis=0)[0],
        )
        height = (
            np.linalg.norm(np.diff(points[mesh.OUTER_CORNERS], axis=0))
            * 0.3
            / self.width
            * self.source_height_scale
        )
        normalized_x = (self.x - self.corners[0, 0]) / max(target_span[0], 4)
        down = (self.y - self.corners[0, 1] - normalized_x * target_span[1]) * height
        x = np.broadcast_to(
            source_corners[0, 0] + normalized_x * source_span[0], down.shape
        ).astype("f4")
        y = (source_corners[0, 1] + normalized_x * source_span[1] + down).astype("f4")
        eye = cv2.remap(source_image, x, y, cv2.INTER_LINEAR).astype("f4") / 255 + 0.02
        eye **= self.source_gamma
        radius = np.hypot(
            (normalized_x - 0.5) / 0.8,
            (self.y - self.centre[1] + 0.05 * self.width) / (0.52 * self.width),
        )
        mask = np.clip((1 - radius) / 0.35, 0, 1)
        ring, patch = mask * (1 - mask), image[self.area]
        gain = (patch * ring).sum() / ((eye * ring).sum() + 1e-6)
        patch += (eye * gain - patch) * mask * opacity

    def scale_lid_brightness(self, image: np.ndarray, closure: float, amount: float) -> None:
        """Brighten or darken the upper lid, down to its lashes."""
        edge = (
            self.top - self.margin + (self.bottom - self.top) * self.closure_line * max(closure, 0)
        )
        height = 0.1 * self.width * (1 + max(closure, 0))
        lid = np.clip(1 - ((edge - 1 - height - self.y) / height) ** 2, 0, 1)
        # A raised lid is folded, and so less illuminated.
        amount *= max(closure, 0.2) if amount > 0 else 1
        image[self.area] *= 1 + amount * lid * self.lid_profile ** (3 if amount > 0 else 0.5)

    def add_socket_shadow(self, image: np.ndarray, amount: float) -> None:
        """Darken the eye socket, as under overhead lighting."""
        above = self.centre - (0, 0.18 * self.width)
        falloff = compute_gaussian(self.x, self.y * 1.6, above * (1, 1.6), 0.6 * self.width)
        image[self.area] *= 1 - np.clip(1.4 * falloff - 0.25, 0, 1) * amount

    def reduce_contrast(self, image: np.ndarray, amount: float) -> None:
        """Lower the eye's contrast with the skin around it."""
        falloff = compute_gaussian(self.x, self.y * 1.5, self.centre * (1, 1.5), 0.62 * self.width)
        patch = image[self.area]
        patch += (
            np.maximum(self.skin_level - patch, 0) * np.clip(1.6 * falloff - 0.25, 0, 1) * amount
        )


def sample_glint(rng: Rng) -> tuple[float, float, float, float]:
    return rng.normal(0, 0.06), rng.normal(0.02, 0.04), rng.uniform(0.6, 1.3), rng.uniform(0.2, 1.2)
