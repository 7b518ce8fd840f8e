"""Runs drowsyd on a video or a camera that your own program reads.

Usage: watch_video.py VIDEO
"""

import sys

import cv2

from drowsyd import Monitor

monitor = Monitor()
video = cv2.VideoCapture(sys.argv[1])
while (image := video.read()[1]) is not None:
    step = monitor.process(image, t=video.get(cv2.CAP_PROP_POS_MSEC) / 1000)
    for event in step.events:
        print(f"{event.t:.1f} s: {event.name}")
