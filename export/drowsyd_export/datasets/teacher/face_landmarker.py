# /// script
# requires-python = ">=3.14"
# dependencies = ["mediapipe>=1.5", "opencv-python-headless>=5.1"]
#
# [tool.uv]
# # This build of OpenCV needs a display library, and installs the same cv2 package.
# exclude-dependencies = ["opencv-contrib-python"]
# ///
"""Detects the landmarks of each photo with MediaPipe's Face Landmarker.

Usage: face_landmarker.py face_landmarker.task PHOTOS.zip OUTPUT.npz

uv runs this script in a separate environment, because MediaPipe's requirements (OpenCV and
flatbuffers) conflict with drowsyd's.

OUTPUT.npz holds `landmarks`, 478 points in pixels for each member of PHOTOS.zip in order (NaN if
no face was detected), and `blazeface`, the TFLite model that initializes our face detector.
"""

import os
import sys
import zipfile

import cv2
import mediapipe
import numpy as np
from mediapipe.tasks.python.vision import FaceLandmarker


def write_landmarks(model_path: str, photos_path: str, output_path: str) -> None:
    with (
        FaceLandmarker.create_from_model_path(model_path) as landmarker,
        zipfile.ZipFile(photos_path) as archive,
    ):
        names = archive.namelist()
        landmarks = np.full((len(names), 478, 3), np.nan, np.float32)
        for index, name in enumerate(names):
            image = cv2.imdecode(np.frombuffer(archive.read(name), np.uint8), cv2.IMREAD_COLOR_RGB)
            if image is None:
                continue
            # The detector misses a face that fills the image, as in FairFace. Black padding
            # loses fewer faces than replicated edges do.
            padding = image.shape[0] // 3 if name.startswith("fairface") else 0
            image = np.pad(image, ((padding, padding), (padding, padding), (0, 0)))
            result = landmarker.detect(mediapipe.Image(mediapipe.ImageFormat.SRGB, image))
            if result.face_landmarks:
                height, width = image.shape[:2]
                points = np.array([(p.x, p.y, p.z) for p in result.face_landmarks[0]])
                landmarks[index] = points * (width, height, width) - (padding, padding, 0)
    with zipfile.ZipFile(model_path) as bundle:
        blazeface = np.frombuffer(bundle.read("face_detector.tflite"), np.uint8)
    np.savez(output_path, landmarks=landmarks, blazeface=blazeface)


if __name__ == "__main__":
    # MediaPipe uploads usage metrics through libcurl, and has no option to disable that. With an
    # unsupported proxy scheme, the request fails before it opens a socket.
    os.environ.update(https_proxy="disabled://", no_proxy="", NO_PROXY="")
    write_landmarks(*sys.argv[1:])
