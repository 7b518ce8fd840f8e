"""Handles the control requests of `status`, `doctor` and `aim`. It may run on any thread.

| Request | Action | Response |
|---|---|---|
| `view` | | A `View` |
| `faces` | Searches the full image | Every face but the driver's, as `faces` |
| `sound` | Plays the test sound | The status |
| `rehearse`, `rehearse stop` | Starts or ends the alarm test | The status |
| `reload` | The same as SIGHUP | The status |
"""

import base64
import os
import signal
import time

import cv2
import msgspec
import numpy as np

from drowsyd.core.box import Box
from drowsyd.core.step import Step
from drowsyd.perception.model import Model
from drowsyd.perception.tracking.crop import convert_to_grey, crop_image, normalize_pixels
from drowsyd.perception.tracking.face_detector import (
    detect_faces,
    get_full_view,
    get_tile_views,
    score_face_crop,
)
from drowsyd.protocol.errors import ModelError
from drowsyd.service.pipeline import Pipeline
from drowsyd.service.view import ALARM_TEST_TIMEOUT_S, OngoingEvent, Preview, View

_PREVIEW_PX = 640
_JPEG_QUALITY = 70  # about 30 kB an image, which a phone can fetch several times a second
_SATURATED_LUMA = 233  # a camera's luma usually ends at 235
_INNER_FACE_OFFSET = (0, 0, -0.4, 0)  # the middle two thirds of the box, without hair or background
_METERING_PX = 64
_MIN_FACE_SCORE = 0.6  # the detector score at which the tracker accepts a face


def _build_preview(step: Step, start_time: float) -> Preview | None:
    image, head = step.frame.image, step.observation.head
    if image is None:
        return None
    height, width = image.shape[:2]
    scale = min(_PREVIEW_PX / max(height, width), 1)
    preview = cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    _, jpeg = cv2.imencode(".jpg", preview, [cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY])
    metering_image = (
        crop_image(image, head.box.apply_offset(_INNER_FACE_OFFSET), _METERING_PX)
        if head
        else convert_to_grey(preview)
    )
    return Preview(
        jpeg=base64.b64encode(jpeg.tobytes()).decode(),
        width=width,
        height=height,
        age_s=round(time.monotonic() - start_time - step.t, 3),
        brightness=round(float(metering_image.mean())),
        glare=round(float(np.mean(metering_image >= _SATURATED_LUMA)), 2),
        head=head,
        signals=dict(step.signals),
    )


def _build_view(pipeline: Pipeline) -> View:
    step = pipeline.status_tracker.latest_step
    events = step.decision.ongoing.values() if step else ()
    return View(
        status=pipeline.status_tracker.status,
        run_id=pipeline.context.run_id.hex,
        driver=pipeline.config.driver,
        finds_faces=not pipeline.monitor.model.is_two_class,
        is_moving=pipeline.config.speed.is_moving(pipeline.context.motion.speed_kmh),
        picture=_build_preview(step, pipeline.source.start_time) if step else None,
        ongoing=tuple(OngoingEvent(event.name, dict(event.details)) for event in events),
    )


def _is_face(model: Model, image: np.ndarray, box: Box) -> bool:
    """Require both networks to agree, because the detector alone can mistake a badge for a face."""
    face_detector, encoder = model.sessions[:2]
    pixels = normalize_pixels(crop_image(image, box, encoder.input_shape[1] or 0))
    encoder_score = encoder.run(pixels[None, ..., None], ["track"])[0][0, 0]
    return (
        encoder_score > _MIN_FACE_SCORE
        and score_face_crop(face_detector, image, box) > _MIN_FACE_SCORE
    )


def _detect_other_faces(pipeline: Pipeline) -> list[Box]:
    """Search the full image, because the tracker searches only the driver's region."""
    step, model = pipeline.status_tracker.latest_step, pipeline.monitor.model
    if step is None or step.frame.image is None or model.is_two_class:
        return []
    image, head, face_detector = step.frame.image, step.observation.head, model.sessions[0]
    bounds = (0, 0, image.shape[1], image.shape[0])
    driver_boxes, other_boxes = [head.box] if head else [], list[Box]()
    try:
        for search_region in (get_full_view(bounds), *get_tile_views(bounds, roll=0)):
            for face in detect_faces(face_detector, image, search_region):
                is_new = not any(map(face.is_near, driver_boxes + other_boxes))
                if is_new and _is_face(model, image, face):
                    other_boxes.append(face)
    except ModelError:  # the main loop gets the same error, and reports it as a fault
        return []
    return other_boxes


def handle_request(pipeline: Pipeline, request: str) -> dict:
    match request:
        case "view":
            return msgspec.to_builtins(_build_view(pipeline))
        case "faces":
            return {"faces": msgspec.to_builtins(_detect_other_faces(pipeline))}
        case "sound":
            pipeline.speaker.play_test_sound()
        case "rehearse":
            pipeline.start_alarm_test(ALARM_TEST_TIMEOUT_S)
        case "rehearse stop":
            pipeline.start_alarm_test(0)
        case "reload":
            os.kill(os.getpid(), signal.SIGHUP)
    return msgspec.to_builtins(pipeline.status_tracker.status)
