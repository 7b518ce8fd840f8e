"""The interface that each camera backend implements."""

import numpy as np


class CameraDevice:
    """The constructor opens the camera, or raises SourceError."""

    name: str  # identifies the camera; never contains a password
    mode: str  # the negotiated resolution, frame rate and pixel format, for display
    rate_fps: float | None = None  # the negotiated frame rate, if the camera reports one

    def read(self) -> np.ndarray | None:
        """Return the next image, or None if none is ready. Raise SourceError if capture has failed.

        This must return within a few seconds, or the watchdog treats the thread as hung.
        """
        raise NotImplementedError

    def shift_exposure(self, stops: float) -> None:
        """Multiply the exposure by 2 ** `stops`, within the camera's limits."""

    def reset_exposure(self) -> None:
        """Restore the camera's automatic exposure."""

    def close(self) -> None:
        raise NotImplementedError
