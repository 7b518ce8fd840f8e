"""FaceExposureController, on a simulated camera."""

import numpy as np
import pytest

from drowsyd.capture.exposure import FaceExposureController
from drowsyd.core.box import Box
from support.boards import scenes


def simulate_face_levels(camera, detect_face=lambda t, level: scenes.FACE, rate_fps=30):
    """Return the face's grey level in each frame of 12 s. `detect_face` replaces the tracker."""
    controller, levels = FaceExposureController(camera, 0), []
    for index in range(12 * rate_fps):
        image, t = camera.read(), index / rate_fps
        levels.append(scenes.get_face_level(image))
        controller.update_exposure(t, image, detect_face(t, levels[-1]))
    return np.array(levels)


@pytest.mark.parametrize("scene", [scenes.BRIGHT_WINDOW, scenes.LAMP_AT_NIGHT])
@pytest.mark.parametrize(("rate_fps", "settling_s"), [(30, 2), (10, 4)])
def test_wrong_exposure_converges_without_oscillation(scene, rate_fps, settling_s):
    levels = simulate_face_levels(scenes.SimulatedCamera(scene), rate_fps=rate_fps)
    settled_levels = levels[settling_s * rate_fps :]
    assert 55 <= settled_levels.min() == settled_levels.max() <= 200


@pytest.mark.parametrize(
    "scene", [scenes.create_scene(70, 160), scenes.create_scene(190, 30), scenes.DARK_CAB]
)
def test_well_exposed_face_and_dark_cab_keep_auto_exposure(scene):
    assert np.ptp(simulate_face_levels(scenes.SimulatedCamera(scene))) == 0


def test_correction_continues_after_underexposure_loses_the_face():
    def detect_face(t, level):
        return scenes.FACE if t < 0.1 or level >= 50 else None

    levels = simulate_face_levels(scenes.SimulatedCamera(scenes.BRIGHT_WINDOW), detect_face)
    assert levels[3 * 30 :].min() >= 55


def test_correction_alternates_with_auto_exposure_while_no_face_is_detected():
    levels = simulate_face_levels(
        scenes.SimulatedCamera(scenes.BRIGHT_WINDOW), lambda t, _: scenes.FACE if t == 0 else None
    )
    assert list(levels[[int(30 * t) for t in (2.9, 5.9, 8.9, 11.9)]]) == [64, 25, 64, 25]


def test_face_outside_the_image_is_metered_at_the_border():
    camera = scenes.SimulatedCamera(scenes.create_scene(120, 120))
    assert np.ptp(simulate_face_levels(camera, lambda *_: Box(-90, 900, 100))) == 0
