# /// script
# requires-python = ">=3.10,<3.13"
# dependencies = ["mediapipe==0.10.21", "opencv-python-headless==4.11.0.86"]
#
# [tool.uv]
# # Face Mesh needs neither JAX nor an OpenCV that draws windows.
# exclude-dependencies = ["jax", "jaxlib", "opencv-contrib-python"]
# ///
"""The open detector that drowsyd is measured against: Face Mesh and the eye aspect ratio.

Usage: uv run --frozen --script peer.py CLIP

Prints the time of each alarm. Later MediaPipe releases have no Face Mesh, so this script has its
own environment.
"""

import math
import sys

import cv2
import mediapipe

EYE_LANDMARKS = ((33, 160, 158, 133, 153, 144), (362, 385, 387, 263, 373, 380))
SHUT_RATIO, ALARM_S = 0.2, 1.0


def main(clip: str) -> None:
    mesh = mediapipe.solutions.face_mesh.FaceMesh(refine_landmarks=True)
    capture, last_open_t, has_alarmed = cv2.VideoCapture(clip), 0.0, False
    while (image := capture.read()[1]) is not None:
        t, (height, width) = capture.get(cv2.CAP_PROP_POS_MSEC) / 1000, image.shape[:2]
        faces = mesh.process(cv2.cvtColor(image, cv2.COLOR_BGR2RGB)).multi_face_landmarks
        ratio = 0.0 if faces else 1.0
        for eye in EYE_LANDMARKS if faces else ():
            a, b, c, d, e, f = (
                (landmark.x * width, landmark.y * height)
                for landmark in map(faces[0].landmark.__getitem__, eye)
            )
            ratio += (math.dist(b, f) + math.dist(c, e)) / math.dist(a, d) / 4
        if ratio >= SHUT_RATIO:
            last_open_t, has_alarmed = t, False
        elif t - last_open_t >= ALARM_S and not has_alarmed:
            has_alarmed = True
            print(f"{t:.2f}")


if __name__ == "__main__":
    main(sys.argv[1])
