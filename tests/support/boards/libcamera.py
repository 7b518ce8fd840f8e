"""A stub of libcamera's Python module, on which the real_ioctl picamera2 runs.

Its behaviour follows libcamera 0.4.0, in the source files named below. The sensor modes are those
that `rpicam-hello --list-cameras` prints. Tests configure `board`, and assert on `board.starts`.
"""

import ctypes
import enum
import fcntl
import itertools
import json
import mmap
import os
import sys
import threading
import time
import weakref
from collections import deque
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

import numpy as np

# Each mode is (pixel format, output size, maximum fps, crop rectangle on the sensor).
_IMX219_MODES = [
    ((640, 480), 206.65, (1000, 752, 1280, 960)),
    ((1640, 1232), 41.85, (0, 0, 3280, 2464)),
    ((1920, 1080), 47.57, (680, 692, 1920, 1080)),
    ((3280, 2464), 21.19, (0, 0, 3280, 2464)),
]
SENSOR_MODES = {
    "imx219": [
        (pixel_format, *mode)
        for pixel_format in ("SRGGB10_CSI2P", "SRGGB8")
        for mode in _IMX219_MODES
    ],
    "imx708": [
        ("SRGGB10_CSI2P", (1536, 864), 120.13, (768, 432, 3072, 1728)),
        ("SRGGB10_CSI2P", (2304, 1296), 56.03, (0, 0, 4608, 2592)),
        ("SRGGB10_CSI2P", (4608, 2592), 14.35, (0, 0, 4608, 2592)),
    ],
    "ov5647": [
        ("SGBRG10_CSI2P", (640, 480), 58.92, (16, 0, 2560, 1920)),
        ("SGBRG10_CSI2P", (1296, 972), 43.25, (0, 0, 2592, 1944)),
        ("SGBRG10_CSI2P", (1920, 1080), 30.62, (348, 434, 1928, 1080)),
        ("SGBRG10_CSI2P", (2592, 1944), 15.63, (0, 0, 2592, 1944)),
    ],
    "imx477": [
        ("SRGGB10_CSI2P", (1332, 990), 120.05, (696, 528, 2664, 1980)),
        ("SRGGB12_CSI2P", (2028, 1080), 50.03, (0, 440, 4056, 2160)),
        ("SRGGB12_CSI2P", (2028, 1520), 40.01, (0, 0, 4056, 3040)),
        ("SRGGB12_CSI2P", (4056, 3040), 10.0, (0, 0, 4056, 3040)),
    ],
}


class Board:
    def __init__(self):
        self.attached_models = ["imx219"]  # sensor names or "webcam", in enumeration order
        self.scene = lambda size, stops: np.full(size[::-1], 120, np.uint8)
        self.is_dead = lambda: False  # if true, no frames arrive, as with a disconnected cable
        self.is_busy = False  # another process has acquired the camera
        self.stop_delay_s = 0  # the duration of Camera.stop()
        self.starts = []  # the model, the tuning, the mode and the controls of each start


board = Board()


def _create_enum(names):
    return enum.IntEnum("Names", names, start=0)


StreamRole = _create_enum("Raw StillCapture VideoRecording Viewfinder")
ControlType = _create_enum("Integer32 Integer64 Float Rectangle Size")
Orientation = _create_enum(
    [f"Rotate{deg}{flip}" for deg in (0, 90, 180, 270) for flip in ("", "Mirror")]
)
PixelFormat, SensorConfiguration = str, SimpleNamespace
FrameMetadata = SimpleNamespace(Status=_create_enum("Success Error"))
_libcamera = sys.modules[__name__]


@dataclass
class Size:
    width: int
    height: int


@dataclass
class Rectangle:
    x: int
    y: int
    width: int
    height: int


class Transform:
    def __init__(self, other=None, hflip=0, vflip=0, transpose=0):
        self.hflip, self.vflip, self.transpose = hflip, vflip, transpose
        vars(self).update(vars(other) if other else {})

    def __str__(self):
        return str(vars(self))


class ColorSpace:
    YcbcrEncoding, Range = _create_enum("Null Rec601"), _create_enum("Full Limited")

    def __init__(self, other):
        name = getattr(other, "primaries", other)
        self.primaries = self.transferFunction = self.ycbcrEncoding = self.range = name

    def __str__(self):
        return self.primaries


for _name in ("Raw", "Sycc", "Smpte170m", "Rec709"):
    setattr(ColorSpace, _name, staticmethod(lambda name=_name: ColorSpace(name)))


@dataclass(frozen=True)
class ControlId:
    name: str
    type: ControlType = ControlType.Integer32


controls = SimpleNamespace(
    AeExposureModeEnum=_create_enum("Normal Short Long Custom"),
    AfModeEnum=_create_enum("Manual Auto Continuous"),
    draft=SimpleNamespace(NoiseReductionModeEnum=_create_enum("Off Fast HighQuality Minimal")),
    ExposureTime=ControlId("ExposureTime"),
    AnalogueGain=ControlId("AnalogueGain", ControlType.Float),
)


def _define_control(name, type_name, minimum, maximum, default=None):
    return {
        ControlId(name, ControlType[type_name]): SimpleNamespace(
            min=minimum, max=maximum, default=default
        )
    }


class FrameBuffer:
    Plane = SimpleNamespace

    def __init__(self, planes):
        self.planes = planes
        self.metadata = SimpleNamespace(status=FrameMetadata.Status.Success)


class Request:
    Status = _create_enum("Pending Complete Cancelled")

    def __init__(self, cookie):
        self.cookie, self.buffers, self.metadata = cookie, {}, {}
        self.reuse()

    def reuse(self):
        self.status, self.controls = Request.Status.Pending, {}

    def add_buffer(self, stream, buffer):
        self.buffers[stream] = buffer

    def set_control(self, control, value):
        self.controls[control.name] = value


class CameraConfiguration(list):
    Status = _create_enum("Valid Adjusted Invalid")
    sensor_config = None
    at = list.__getitem__

    def validate(self):
        for stream in self:
            bytes_per_pixel = 4 if stream.pixel_format == "XBGR8888" else 1
            stream.stride = -(-stream.size.width * bytes_per_pixel // 64) * 64  # rows are padded
            rows = stream.size.height * (1.5 if stream.pixel_format == "YUV420" else 1)
            stream.frame_size = int(stream.stride * rows)
        return self.Status.Valid


class _Sensor:
    """The state of one camera. The manager owns it."""

    def __init__(self, model, number, tuning):
        self.model, self.tuning, self.is_acquired = model, tuning, False
        bus = "usb@7e980000-1:1.0-046d:0825" if model == "webcam" else f"i2c@{number}/{model}@10"
        self.id = f"/base/soc/{bus}"


class Camera:
    """Holds a reference to its manager, as in py_camera_manager.cpp."""

    def __init__(self, manager, sensor):
        self._manager, self._sensor, self.id = manager, sensor, sensor.id
        self._modes = SENSOR_MODES.get(sensor.model, [])
        self._mode, self._queued_requests, self._thread = None, deque(), None
        self.properties = {ControlId("Model"): sensor.model}
        if self._modes:
            self.properties[ControlId("ColorFilterArrangement")] = 0

    def __eq__(self, other):
        return self.id == other.id

    @property
    def controls(self):
        """From ipa_base.cpp. The limits depend on the mode, and only some lenses are motorized."""
        _, _, fps, crop = self._mode or self._modes[-1]
        control_limits = _define_control("FrameDurationLimits", "Integer64", int(1e6 / fps), 10**6)
        control_limits |= _define_control(
            "ScalerCrop", "Rectangle", Rectangle(0, 0, 64, 64), Rectangle(*crop)
        )
        control_limits |= _define_control("ExposureTime", "Integer32", 75, 66666)
        control_limits |= _define_control("ExposureValue", "Float", -8.0, 8.0, 0.0)
        control_limits |= _define_control("AeExposureMode", "Integer32", 0, 3, 0)
        control_limits |= _define_control("NoiseReductionMode", "Integer32", 0, 4, 0)
        if self._sensor.model == "imx708":
            control_limits |= _define_control("AfMode", "Integer32", 0, 2, 0)
            control_limits |= _define_control("LensPosition", "Float", 0.0, 32.0, 1.0)
        return control_limits

    def acquire(self):
        if self._sensor.is_acquired or board.is_busy:
            raise RuntimeError("Failed to acquire camera: Device or resource busy")
        self._sensor.is_acquired = True

    def release(self):
        self._sensor.is_acquired = False

    def generate_configuration(self, roles):
        formats = SimpleNamespace(
            pixel_formats=list(dict.fromkeys(mode[0] for mode in self._modes)),
            sizes=lambda pixel_format: [
                Size(*mode[1]) for mode in self._modes if mode[0] == pixel_format
            ],
        )
        streams = (SimpleNamespace(formats=formats, stream=object()) for _ in roles)
        return CameraConfiguration(streams)

    def configure(self, configuration):
        sensor_config = configuration.sensor_config
        self._main = configuration.at(0)
        self._mode = next(
            mode
            for mode in self._modes
            if Size(*mode[1]) == sensor_config.output_size
            and str(sensor_config.bit_depth) in mode[0][:7]
        )

    def create_request(self, cookie):
        return Request(cookie)

    def queue_request(self, request):
        self._queued_requests.append(request)

    def start(self, control_values):
        start_record = SimpleNamespace(
            model=self._sensor.model,
            tuning=self._sensor.tuning,
            mode=self._mode,
            controls={control.name: value for control, value in control_values.items()},
        )
        board.starts.append(start_record)
        self._stop_event = threading.Event()
        self._thread = threading.Thread(
            target=self._produce_frames, args=(start_record.controls,), daemon=True
        )
        self._thread.start()

    def _produce_frames(self, control_values):
        size, stride = (self._main.size.width, self._main.size.height), self._main.stride
        for frame_index in itertools.count():
            if self._stop_event.wait(control_values["FrameDurationLimits"][0] / 1e6):
                return
            if board.is_dead() or not self._queued_requests:
                continue
            request = self._queued_requests.popleft()
            control_values.update(request.controls)  # a control value persists until it is changed
            luma = np.zeros((size[1], stride), np.uint8)
            luma[:, : size[0]] = board.scene(size, control_values.get("ExposureValue", 0))
            luma[0, 0] ^= frame_index % 2  # sensor noise
            with mmap.mmap(request.buffers[self._main.stream].planes[0].fd, luma.size) as memory:
                memory[:] = luma.tobytes()
            request.status = Request.Status.Complete
            self._manager.complete_request(request)

    def stop(self):
        self._stop_event.set()
        self._thread.join()
        self._queued_requests.clear()
        time.sleep(board.stop_delay_s)


class CameraManager:
    """A weakly referenced singleton (py_main.cpp) that reads the tuning file on construction."""

    _instance_ref = staticmethod(lambda: None)

    @classmethod
    def singleton(cls):
        manager = cls._instance_ref() or cls()
        cls._instance_ref = weakref.ref(manager)
        return manager

    def __init__(self):
        # From pipeline_base.cpp: a sensor whose tuning fails to load is not listed.
        path = os.environ.get("LIBCAMERA_RPI_TUNING_FILE")
        try:
            tuning = json.loads(Path(path).read_text()) if path else None
            models = board.attached_models
        except (OSError, ValueError):
            tuning, models = None, [model for model in board.attached_models if model == "webcam"]
        self._sensors = [_Sensor(model, number, tuning) for number, model in enumerate(models)]
        self._ready_requests, self.event_fd = deque(), os.eventfd(0, os.EFD_NONBLOCK)
        weakref.finalize(self, os.close, self.event_fd)

    @property
    def cameras(self):
        return [Camera(self, sensor) for sensor in self._sensors]

    def complete_request(self, request):
        self._ready_requests.append(request)
        os.eventfd_write(self.event_fd, 1)

    def get_ready_requests(self):
        try:
            os.eventfd_read(self.event_fd)
        except BlockingIOError:
            return []
        return [self._ready_requests.popleft() for _ in range(len(self._ready_requests))]


def emulate_dma_heap(patch=setattr):
    """Back picamera2's DMA allocator with anonymous memory, for a kernel without a DMA heap."""
    from picamera2 import dma_heap

    def handle_dma_ioctl(descriptor, request, argument):
        if request == dma_heap.DMA_HEAP_IOCTL_ALLOC:
            argument.fd = ctypes.CDLL(None).memfd_create(b"frame", 0)  # os lacks it in some builds
            os.ftruncate(argument.fd, argument.len)
        return 0

    def dispatch_ioctl(descriptor, request, *arguments, real_ioctl=fcntl.ioctl):
        is_dma = request >> 8 & 0xFF in b"Hb"
        return (handle_dma_ioctl if is_dma else real_ioctl)(descriptor, request, *arguments)

    patch(dma_heap, "heapNames", [os.devnull])
    patch(fcntl, "ioctl", dispatch_ioctl)
