"""V4L2 capture with the package's OpenCV. Runs after drive.py, which creates the cameras."""

import os
import subprocess
import time

import numpy as np

from .cab import IMAGES, encode_frame, open_loopback_camera

PIXEL_FORMATS = dict(enumerate(("YUYV", "UYVY", "GREY", "YU12", "NV12", "MJPG"), 8))
READ_LUMA_SCRIPT = """
import sys
sys.path[:0] = ["/usr/lib/drowsyd/python3.%d" % sys.version_info.minor, "/usr/lib/drowsyd/common"]
from pathlib import Path
import cv2
import numpy as np
from drowsyd.capture.v4l2 import V4l2Camera
from drowsyd.config.camera import CameraSettings
print("OpenCV", cv2.__version__)
for device_path in map(Path, sys.argv[1:]):
    np.save("/tmp/" + device_path.name, V4l2Camera(device_path, CameraSettings(), False).read())
"""


def test_v4l2_camera_reads_luma_of_each_pixel_format():
    expected_luma = IMAGES["awake"]
    formats = {f"/dev/video{index}": name for index, name in PIXEL_FORMATS.items()}
    frames = {
        open_loopback_camera(device_path, pixel_format): encode_frame(expected_luma, pixel_format)
        for device_path, pixel_format in formats.items()
    }

    def write_frames():
        for descriptor, frame in frames.items():
            os.write(descriptor, frame)

    write_frames()
    reader = subprocess.Popen(["python3", "-c", READ_LUMA_SCRIPT, *formats])
    while reader.poll() is None:
        write_frames()
        time.sleep(0.3)
    for index, pixel_format in PIXEL_FORMATS.items():
        error = np.abs(np.load(f"/tmp/video{index}.npy").astype(int) - expected_luma)
        assert error.mean() <= (2 if pixel_format == "MJPG" else 0), pixel_format
