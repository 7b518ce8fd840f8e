"""A fake of the kernel's V4L2 interface, for real OpenCV. It requires ioctl_hook.c in LD_PRELOAD.

Each node is a regular file, which also backs its mmap buffers. The constants and struct layouts
come from the videodev2 package, so they independently check those in the daemon.
"""

import ctypes
import errno
import os
import time
from pathlib import Path

import cv2
import numpy as np
import videodev2 as v4l2

# device_caps values, as `v4l2-ctl --info` prints them on real boards.
CAPTURE_CAPS, OUTPUT_CAPS, METADATA_CAPS = 0x04200001, 0x04200002, 0x04A00000
CODEC_CAPS, MEDIA_CONTROLLER_CAPS, MULTI_PLANE_CAPS = 0x04204000, 0x24A00001, 0x04201000
_BUFFER_BYTES = 2**22
_STRUCTURES = {
    "QUERYCAP": v4l2.v4l2_capability,
    "ENUM_FMT": v4l2.v4l2_fmtdesc,
    **dict.fromkeys(("G_FMT", "S_FMT"), v4l2.v4l2_format),
    **dict.fromkeys(("G_PARM", "S_PARM"), v4l2.v4l2_streamparm),
    **dict.fromkeys(("G_CTRL", "S_CTRL"), v4l2.v4l2_control),
    "QUERYCTRL": v4l2.v4l2_queryctrl,
    **dict.fromkeys(("QUERYBUF", "QBUF", "DQBUF"), v4l2.v4l2_buffer),
    **dict.fromkeys(("REQBUFS", "STREAMON", "STREAMOFF"), ctypes.c_int),
}
_REQUESTS = {getattr(v4l2, f"VIDIOC_{name}") & 0xFFFFFFFF: name for name in _STRUCTURES}


def _encode_fourcc(fourcc):
    return int.from_bytes(fourcc.encode(), "little")


class FakeNode:
    """A node that supports queries but not capture. Each ioctl calls the method of its name."""

    def __init__(self, driver, capabilities, formats=()):
        self.driver, self.capabilities, self.formats = driver, capabilities, formats
        self.received_requests = set()

    def querycap(self, argument):
        for text in (argument.driver, argument.card):
            ctypes.memmove(text, self.driver.encode(), len(self.driver))
        argument.capabilities, argument.device_caps = self.capabilities | 2**31, self.capabilities

    def enum_fmt(self, argument):
        if argument.index >= len(self.formats):
            raise OSError(errno.EINVAL, "")
        argument.pixelformat = _encode_fourcc(self.formats[argument.index])


class FakeWebcam(FakeNode):
    """A USB 2 camera, with the controls and defaults of a Logitech C270."""

    _MAX_FPS_BY_MODE = {  # noqa: RUF012
        ("YUYV", 640, 480): 30,
        ("YUYV", 1280, 720): 10,
        ("MJPG", 640, 480): 30,
        ("MJPG", 1280, 720): 30,
    }

    def __init__(self):
        super().__init__("uvcvideo", CAPTURE_CAPS, ("YUYV", "MJPG"))
        self.mode, self.rate_fps, self.is_dark, self.frame_count = ("YUYV", 640, 480), 30, False, 0
        self.scene = lambda size, stops: np.full(size[::-1], 120, np.uint8)
        self.auto_exposure_time = 20
        self.controls = {
            v4l2.V4L2_CID_EXPOSURE_AUTO: v4l2.V4L2_EXPOSURE_APERTURE_PRIORITY,
            v4l2.V4L2_CID_EXPOSURE_ABSOLUTE: self.auto_exposure_time,
            v4l2.V4L2_CID_EXPOSURE_AUTO_PRIORITY: 1,
        }

    @property
    def is_manual(self):
        return self.controls.get(v4l2.V4L2_CID_EXPOSURE_AUTO) == v4l2.V4L2_EXPOSURE_MANUAL

    @property
    def exposure_time(self):
        manual_time = self.controls.get(v4l2.V4L2_CID_EXPOSURE_ABSOLUTE)
        return manual_time if self.is_manual else self.auto_exposure_time

    def g_fmt(self, argument):
        fourcc, argument.fmt.pix.width, argument.fmt.pix.height = self.mode
        argument.fmt.pix.pixelformat, argument.fmt.pix.sizeimage = (
            _encode_fourcc(fourcc),
            _BUFFER_BYTES,
        )

    def s_fmt(self, argument):
        fourcc = "MJPG" if argument.fmt.pix.pixelformat == _encode_fourcc("MJPG") else "YUYV"
        self.mode = (fourcc, *((1280, 720) if argument.fmt.pix.width > 960 else (640, 480)))
        self.rate_fps = self._MAX_FPS_BY_MODE[self.mode]
        self.g_fmt(argument)

    def g_parm(self, argument):
        interval = argument.parm.capture.timeperframe
        interval.numerator, interval.denominator = 1, self.rate_fps

    def s_parm(self, argument):
        self.rate_fps = min(
            argument.parm.capture.timeperframe.denominator, self._MAX_FPS_BY_MODE[self.mode]
        )
        self.g_parm(argument)

    def queryctrl(self, argument):
        if argument.id not in self.controls:
            raise OSError(errno.EINVAL, "")
        argument.minimum, argument.maximum = 1, 10_000

    def g_ctrl(self, argument):
        self.queryctrl(v4l2.v4l2_queryctrl(argument.id))
        argument.value = self.controls[argument.id]

    def s_ctrl(self, argument):
        self.queryctrl(v4l2.v4l2_queryctrl(argument.id))
        if argument.id == v4l2.V4L2_CID_EXPOSURE_ABSOLUTE and not self.is_manual:
            raise OSError(errno.EACCES, "")
        self.controls[argument.id] = argument.value

    def querybuf(self, argument):
        argument.length, argument.m.offset = _BUFFER_BYTES, argument.index * _BUFFER_BYTES

    def dqbuf(self, argument):
        has_dynamic_rate = self.controls.get(v4l2.V4L2_CID_EXPOSURE_AUTO_PRIORITY, 1)
        time.sleep(1 / (7.5 if self.is_dark and has_dynamic_rate else self.rate_fps))
        fourcc, *size = self.mode
        luma = self.scene(size, np.log2(self.exposure_time / self.auto_exposure_time)).copy()
        self.frame_count += 1
        luma[:8, :8] ^= self.frame_count % 2 * 8  # sensor noise
        is_jpeg = fourcc == "MJPG"
        frame = cv2.imencode(".jpg", luma)[1] if is_jpeg else np.dstack([luma, luma * 0 + 128])
        with self.path.open("r+b") as file:
            argument.index, argument.bytesused = 0, file.write(frame.tobytes())
        self.querybuf(argument)

    def qbuf(self, argument):
        pass

    reqbufs = streamon = streamoff = qbuf


def create_pi4_nodes():
    """Return the nodes of a Pi 4 without a camera, by node number."""
    nodes = {number: FakeNode("bcm2835-codec", CODEC_CAPS) for number in (10, 11, 12, 18, 31)}
    nodes |= {number: FakeNode("bcm2835-isp", OUTPUT_CAPS) for number in (13, 20)}
    nodes |= {
        number: FakeNode("bcm2835-isp", CAPTURE_CAPS, ("YUYV", "YU12"))
        for number in (14, 15, 21, 22)
    }
    nodes |= {number: FakeNode("bcm2835-isp", METADATA_CAPS) for number in (16, 23)}
    return nodes | {19: FakeNode("rpivid", CODEC_CAPS)}


def create_pi5_nodes():
    """Return the nodes of a Pi 5 without a camera, by node number."""
    nodes = {number: FakeNode("pispbe", MULTI_PLANE_CAPS) for number in range(20, 36)}
    return nodes | {19: FakeNode("rpivid", CODEC_CAPS)}


class FakeKernel:
    def __init__(self, directory):
        self._directory, self._nodes = directory, {}
        callback_type = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_int, ctypes.c_uint, ctypes.c_void_p)
        self._hook = callback_type(self._handle_ioctl)
        hook_pointer = ctypes.c_void_p.in_dll(ctypes.CDLL(os.environ["LD_PRELOAD"]), "v4l2_hook")
        hook_pointer.value = ctypes.cast(self._hook, ctypes.c_void_p).value

    def add_nodes(self, nodes):
        for number, node in nodes.items():
            node.path = self._directory / f"video{number}"
            self._nodes[node.path] = node
            with node.path.open("wb") as file:
                file.truncate(8 * _BUFFER_BYTES)

    def remove_node(self, node):
        self._nodes.pop(node.path).path.unlink()

    def _handle_ioctl(self, descriptor, request, argument):
        if not (node := self._nodes.get(Path(f"/proc/self/fd/{descriptor}").readlink())):
            return errno.ENODEV
        name = _REQUESTS.get(request, "unknown")
        node.received_requests.add(name)
        if not hasattr(node, name.lower()):
            return errno.ENOTTY
        try:
            getattr(node, name.lower())(_STRUCTURES[name].from_address(argument))
        except OSError as error:
            return error.errno
        return 0
