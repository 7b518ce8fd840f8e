"""Simulated cab scenes with difficult lighting, and a camera that renders them."""

import numpy as np

from drowsyd.capture.device import CameraDevice
from drowsyd.core.box import Box

FACE = Box(480, 240, 160)  # in a 640x480 image; off-centre, so that centre metering misses it


def create_scene(face_level, background_level):
    """Return a function that renders the scene at an offset of `stops` from auto exposure."""

    def render_scene(size, stops):
        levels = np.clip(np.array([background_level, face_level]) * 2 ** (stops / 2.2), 0, 255)
        image = np.full(size[::-1], levels[0], np.uint8)
        image[160:320, 400:560] = levels[1]
        return image

    return render_scene


def get_face_level(image):
    return int(image[240, 480])


BRIGHT_WINDOW = create_scene(25, 150)
LAMP_AT_NIGHT = create_scene(400, 20)
DARK_CAB = create_scene(25, 20)


class SimulatedCamera(CameraDevice):
    """As in a real camera, an exposure change takes effect after four frames."""

    name = mode = "simulated"

    def __init__(self, scene):
        self._scene, self._stops, self._pending_stops = scene, 0.0, [0.0] * 4

    def read(self):
        self._pending_stops.append(self._stops)
        return self._scene((640, 480), self._pending_stops.pop(0))

    def shift_exposure(self, stops):
        self._stops = min(max(self._stops + stops, -4), 4)

    def reset_exposure(self):
        self._stops = 0.0

    def close(self):
        pass
