"""Enumerates and classifies /dev/video nodes. A Pi has 12 or more that are not cameras.

The constants and struct layouts are from linux/videodev2.h.
"""

import fcntl
import itertools
import os
import struct
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

DEVICE_DIRECTORY = Path("/dev")

_VIDIOC_QUERYCAP, _VIDIOC_ENUM_FMT = 0x80685600, 0xC0405602
# v4l2_capability: driver, card, bus_info, version, capabilities, device_caps
_CAPABILITY = struct.Struct("16s32s32sIII12x")
# v4l2_fmtdesc: index, type, flags, description, pixelformat
_FMTDESC = struct.Struct("III32s4s16x")
_BUF_TYPE_VIDEO_CAPTURE = 1
_CAP_VIDEO_CAPTURE = 0x1
_CAP_VIDEO_M2M = 0x8000  # a codec or a scaler
_CAP_IO_MC = 0x20000000  # delivers no frames until libcamera has configured the pipeline

# The pixel formats that OpenCV can convert, excluding raw Bayer formats.
_SUPPORTED_FORMATS = {b"YUYV", b"UYVY", b"GREY", b"YU12", b"YV12", b"NV12", b"NV21", b"411P"}
_SUPPORTED_FORMATS |= {b"MJPG", b"JPEG", b"BGR3", b"RGB3", b"Y10 ", b"Y16 "}
# The image signal processors. The Pi 4's has nodes that report as cameras but deliver no frames.
_PI4_ISP_DRIVER, _PI5_ISP_DRIVER = "bcm2835-isp", "pispbe"
# The CSI-2 receivers. They have nodes only if a sensor is configured.
_PI_CSI_DRIVERS = ("unicam", "rp1-cfe")


@dataclass(frozen=True)
class VideoNode:
    path: Path
    driver: str
    card: str
    capabilities: int
    formats: frozenset[bytes]

    @property
    def is_pi_sensor(self) -> bool:
        return self.driver.startswith(_PI_CSI_DRIVERS)

    @property
    def is_pi5_isp(self) -> bool:
        return self.driver == _PI5_ISP_DRIVER

    @property
    def is_jetson_sensor(self) -> bool:
        """Whether this is a Tegra sensor with only raw Bayer formats, which requires Argus."""
        return self.driver.startswith("tegra") and bool(self.formats) and not self.is_camera

    @property
    def is_camera(self) -> bool:
        """Whether the node delivers processed images without an ISP, as a USB camera does."""
        flags = self.capabilities & (_CAP_VIDEO_CAPTURE | _CAP_VIDEO_M2M | _CAP_IO_MC)
        is_supported = not self.formats.isdisjoint(_SUPPORTED_FORMATS)
        return flags == _CAP_VIDEO_CAPTURE and self.driver != _PI4_ISP_DRIVER and is_supported


@contextmanager
def open_node(path: Path) -> Iterator[int]:
    """Yield a file descriptor for queries and controls. An active capture is not affected."""
    descriptor = os.open(path, os.O_RDWR | os.O_NONBLOCK)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def _decode_c_string(field: bytes) -> str:
    return field.partition(b"\0")[0].decode(errors="replace")


def _enumerate_formats(descriptor: int) -> Iterator[bytes]:
    with suppress(OSError):  # the driver returns EINVAL after the last format
        for index in itertools.count():
            request = _FMTDESC.pack(index, _BUF_TYPE_VIDEO_CAPTURE, 0, b"", b"")
            yield _FMTDESC.unpack(fcntl.ioctl(descriptor, _VIDIOC_ENUM_FMT, request))[-1]


def query_node(path: Path) -> VideoNode:
    """Describe the node at `path`. Raise OSError if it cannot be opened or is not a V4L2 node."""
    with open_node(path) as descriptor:
        response = fcntl.ioctl(descriptor, _VIDIOC_QUERYCAP, bytes(_CAPABILITY.size))
        driver, card, *_, capabilities = _CAPABILITY.unpack(response)
        formats = frozenset(_enumerate_formats(descriptor))
    return VideoNode(path, _decode_c_string(driver), _decode_c_string(card), capabilities, formats)


def list_node_paths() -> list[Path]:
    """Return one path for each node: the stable by-id links first, then the remaining nodes."""
    stable_paths = sorted((DEVICE_DIRECTORY / "v4l/by-id").glob("*-index0"))
    numbered_paths = sorted(
        DEVICE_DIRECTORY.glob("video[0-9]*"), key=lambda path: (len(path.name), path)
    )
    link_targets = {path.resolve() for path in stable_paths}
    return stable_paths + [path for path in numbered_paths if path not in link_targets]


def list_nodes() -> list[VideoNode]:
    """Return the accessible nodes. Raise PermissionError if access to all of them is denied."""
    nodes, permission_error = [], None
    for path in list_node_paths():
        try:
            nodes.append(query_node(path))
        except PermissionError as error:
            permission_error = error
        except OSError:  # disconnected since it was listed
            continue
    if permission_error and not nodes:
        raise permission_error
    return nodes
