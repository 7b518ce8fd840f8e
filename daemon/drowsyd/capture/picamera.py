"""Captures from a Raspberry Pi camera through picamera2."""

import gc
import os
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from drowsyd.capture import v4l2_nodes
from drowsyd.capture.device import CameraDevice
from drowsyd.config.camera import CameraSettings
from drowsyd.protocol.errors import SourceError

# libcamera's tuning files are here, in one subdirectory for each image signal processor (ISP).
TUNING_DIRECTORIES = [
    Path("/usr/local/share/libcamera/ipa/rpi"),
    Path("/usr/share/libcamera/ipa/rpi"),
]
_TUNING_VARIABLE = "LIBCAMERA_RPI_TUNING_FILE"
_PIPELINE_CONFIG_VARIABLE = "LIBCAMERA_RPI_CONFIG_FILE"
_READ_TIMEOUT_S = 3.0  # by default, picamera2 waits indefinitely
_MIN_FULL_VIEW_FRACTION = 0.9  # of the sensor area; some binned modes crop a few edge rows
_MAX_COMPENSATION_STOPS = 4.0  # beyond this, libcamera clamps the target brightness


@contextmanager
def _translate_errors() -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise SourceError(f"picamera: install python3-picamera2 ({error})") from error
    except Exception as error:  # picamera2 and libcamera have no common exception type
        raise SourceError(f"picamera: {str(error) or 'the camera gives no frames'}") from error


def _import_picamera2() -> Any:
    # At its default level, libcamera logs about 12 lines for each attempt to open a camera.
    os.environ.setdefault("LIBCAMERA_LOG_LEVELS", "*:WARN")
    return import_module("picamera2")


def preload_picamera2() -> None:
    with suppress(Exception):  # PiCamera repeats the import, and reports a failure as a fault
        _import_picamera2()


def _restart_camera_manager(picamera2: Any) -> None:
    """Make libcamera reread its environment variables, which it does only when it starts."""
    gc.collect()  # any reference to a camera keeps the old manager alive
    picamera2.Picamera2._cm.reset()


def _correct_platform(picamera2: Any) -> None:
    """Switch picamera2 to the Pi 5 platform (PISP) if it was detected as VC4.

    picamera2 detects the platform once, on import. It defaults to VC4 if udev has not yet made
    the video nodes accessible, and then selects VC4 configuration files, which libcamera rejects.
    """
    pisp = picamera2.Platform.PISP
    if picamera2.get_platform() == pisp:
        return
    if not any(node.is_pi5_isp for node in v4l2_nodes.list_nodes()):
        return
    picamera2.platform._platform = picamera2.Picamera2.platform = pisp
    if config_path := os.environ.get(_PIPELINE_CONFIG_VARIABLE):
        os.environ[_PIPELINE_CONFIG_VARIABLE] = config_path.replace("/rpi/vc4/", "/rpi/pisp/")
    _restart_camera_manager(picamera2)


def _find_tuning_file(picamera2: Any, name: str) -> str | None:
    """Return the path for `camera.tuning_file`. Each platform has its own file of each `name`."""
    if not name:
        return None
    platform_name = picamera2.get_platform().name.lower()
    directories = [directory / platform_name for directory in TUNING_DIRECTORIES]
    for directory in directories:
        if (directory / name).is_file():  # an absolute `name` replaces `directory`
            return str(directory / name)
    raise FileNotFoundError(f"camera.tuning_file {name} is not in {directories[-1]}")


def _apply_tuning_file(picamera2: Any, path: str | None) -> None:
    if os.environ.get(_TUNING_VARIABLE, "") != (path or ""):
        os.environ[_TUNING_VARIABLE] = path or ""
        _restart_camera_manager(picamera2)


def _find_csi_camera_index(picamera2: Any) -> int:
    """Return the index into global_camera_info(), which can differ from the entry's "Num"."""
    import libcamera

    for index, info in enumerate(picamera2.Picamera2.global_camera_info()):
        # libcamera also lists USB cameras, but cannot deliver their luma plane.
        if "/usb" not in info["Id"]:
            # picamera2 leaks a file descriptor whenever acquire() fails, so test that first.
            camera = libcamera.CameraManager.singleton().cameras[info["Num"]]
            try:
                camera.acquire()
            except RuntimeError as error:
                raise RuntimeError("the camera is in use by another program") from error
            camera.release()
            return index
    raise RuntimeError("libcamera finds no camera; check the ribbon and camera.tuning_file")


def _select_full_view_mode(modes: list[dict[str, Any]], settings: CameraSettings) -> dict[str, Any]:
    """Select an uncropped sensor mode. By default, picamera2 selects by size and may crop."""

    def get_crop_area(mode: dict[str, Any]) -> int:
        _, _, width, height = mode["crop_limits"]
        return width * height

    def rank_mode(mode: dict[str, Any]) -> tuple[float, ...]:
        """Prefer rate_fps, then twice width_px (downscaling reduces noise), then fewer pixels."""
        width, height = mode["size"]
        rate_fps = min(mode["fps"], settings.rate_fps)
        return rate_fps, min(width, 2 * settings.width_px), -width * height, mode["bit_depth"]

    min_area = _MIN_FULL_VIEW_FRACTION * max(map(get_crop_area, modes))
    return max((mode for mode in modes if get_crop_area(mode) >= min_area), key=rank_mode)


class PiCamera(CameraDevice):
    rate_fps: float

    def __init__(self, settings: CameraSettings) -> None:
        self._compensation_stops = 0.0
        with _translate_errors(), ExitStack() as cleanup:
            picamera2 = _import_picamera2()
            from picamera2.allocators import DmaAllocator

            _correct_platform(picamera2)
            # Pass the tuning as a path. For a dict, picamera2 needs a writable /tmp.
            tuning_path = _find_tuning_file(picamera2, settings.tuning_file)
            _apply_tuning_file(picamera2, tuning_path)
            # If picamera2 fails to create its default allocator, it never releases the camera.
            self._camera = picamera2.Picamera2(
                _find_csi_camera_index(picamera2), tuning=tuning_path, allocator=DmaAllocator()
            )
            cleanup.enter_context(closing(self._camera))
            self._start_capture(settings)
            cleanup.pop_all()
        model = self._camera.camera_properties["Model"]
        tuning_suffix = f", tuned by {tuning_path}" if tuning_path else ""
        self.name = f"{model} on the ribbon connector{tuning_suffix}"

    def _start_capture(self, settings: CameraSettings) -> None:
        from libcamera import controls

        camera = self._camera
        mode = _select_full_view_mode(camera.sensor_modes, settings)
        self.rate_fps = min(mode["fps"], settings.rate_fps)
        control_values = {
            "FrameRate": self.rate_fps,  # fixed, so that it does not drop in low light
            "AeExposureMode": controls.AeExposureModeEnum.Short,  # raises gain before exposure time
        }
        if "LensPosition" in camera.camera_controls:  # in dioptres; the default is 1 (1 m)
            control_values |= {
                "AfMode": controls.AfModeEnum.Manual,
                "LensPosition": 100 / settings.focus_cm,
            }
        configuration = camera.create_video_configuration(
            main={"size": (settings.width_px, settings.height_px), "format": "YUV420"},
            raw=None,
            sensor={"output_size": mode["size"], "bit_depth": mode["bit_depth"]},
            controls=control_values,
        )
        camera.start(configuration)
        self._width, self._height = camera.camera_config["main"]["size"]
        self.mode = "{}x{} at {:.3g} fps, from the sensor's full-view {}x{} mode".format(
            self._width, self._height, self.rate_fps, *mode["size"]
        )

    def read(self) -> np.ndarray:
        with _translate_errors():
            job = self._camera.capture_array("main", wait=False)
            planes = self._camera.wait(job, timeout=_READ_TIMEOUT_S)
        return planes[: self._height, : self._width]  # the luma plane without row padding

    def shift_exposure(self, stops: float) -> None:
        """Change the exposure compensation by `stops`. Auto exposure stays enabled."""
        self._compensation_stops = min(
            max(self._compensation_stops + stops, -_MAX_COMPENSATION_STOPS), _MAX_COMPENSATION_STOPS
        )
        with _translate_errors():
            self._camera.set_controls({"ExposureValue": self._compensation_stops})

    def reset_exposure(self) -> None:
        if self._compensation_stops:
            self.shift_exposure(-self._compensation_stops)

    def close(self) -> None:
        with _translate_errors():
            self._camera.close()
