"""Checks the camera image. `doctor` prints the results, and `aim` displays them."""

from collections.abc import Iterator, Sequence

from drowsyd.config.camera_url import is_url
from drowsyd.core.box import Box
from drowsyd.core.observation import HeadPose
from drowsyd.core.status import Status
from drowsyd.diagnostics import seat
from drowsyd.diagnostics.check_result import CheckResult, Verdict
from drowsyd.service.view import Preview, View

MIN_FPS = 6  # the minimum of camera.rate_fps
_RECOMMENDED_FPS = 14  # a camera set to 15 fps measures slightly less
_MIN_FACE_PX, _RECOMMENDED_FACE_PX = 70, 110  # an eye is then about 11 and 17 px wide
_MAX_FACE_FRACTION = 0.75  # of the image's shorter side
_MIN_BRIGHTNESS = 50  # of 255; just below the level at which the exposure controller brightens
_MAX_GLARE_FRACTION = 0.25  # of the face's pixels
# Limits for the face centre, as fractions of the image. They leave a margin for leaning sideways,
# and a larger margin below for a nod.
_MIN_X, _MAX_X, _MIN_Y, _MAX_Y = 0.25, 0.75, 0.22, 0.65
_MAX_YAW_DEG, _MAX_PITCH_DEG = 40, 25  # beyond these, the nose or the brow occludes an eye
_MIN_EYES_VISIBLE = 0.5  # below this probability, the eyes are more likely occluded than not
_LOCAL_CAMERA_FIX = "check the cable, and set camera.source to a name from: ls /dev/v4l/by-id"
_NETWORK_CAMERA_FIX = "check the camera's power and network cable, and the URL in camera.source"
# (detail, fix) for each value of Status.blind_reason that the other checks do not detect.
_UNMONITORED_MESSAGES = {
    "lens_covered": ("the lens is covered", "remove the cover or its film, and clean the lens"),
    "still_picture": (
        "the face does not move, like a photograph",
        "have a person sit in the seat, and remove pictures of faces from the view",
    ),
}


def diagnose_camera_fault(status: Status) -> CheckResult:
    detail = status.faults.get("camera", "the camera gives no picture")
    fix = _NETWORK_CAMERA_FIX if is_url(status.camera) else _LOCAL_CAMERA_FIX
    return CheckResult("camera", "fail", detail, fix)


def _check_frame_rate(status: Status) -> CheckResult:
    rate_fps, rate_warning = status.rate_fps, status.camera_notes.get("rate")
    if status.frames < 2:
        return CheckResult("frame rate", "todo", "measuring the frame rate")
    if rate_fps >= _RECOMMENDED_FPS and not rate_warning:
        return CheckResult("frame rate", "ok", f"{rate_fps:.0f} frames a second")
    return CheckResult(
        "frame rate",
        "warn" if round(rate_fps) >= MIN_FPS else "fail",
        rate_warning or f"only {rate_fps:.0f} frames a second",
        "add light, since cameras slow down in the dark; lower camera.width_px and height_px",
    )


def _check_exposure(preview: Preview) -> CheckResult:
    subject = "face" if preview.head else "picture"
    level_text = f"brightness {preview.brightness} of 255"
    if preview.brightness < _MIN_BRIGHTNESS:
        fix = "uncover the lens, add an infrared lamp, or set camera.tuning_file for a NoIR camera"
        return CheckResult("exposure", "warn", f"the {subject} is too dark ({level_text})", fix)
    if preview.glare > _MAX_GLARE_FRACTION:
        detail = f"there is glare: {preview.glare:.0%} of the {subject} is pure white"
        fix = "dim the lamp or move it back, and keep the windows out of the picture"
        return CheckResult("exposure", "warn", detail, fix)
    return CheckResult("exposure", "ok", f"the {subject} is well lit ({level_text})")


def _check_face_size(preview: Preview, face: Box) -> CheckResult:
    size_text = f"{face.size:.0f} px across"
    if face.size < _RECOMMENDED_FACE_PX:
        verdict: Verdict = "fail" if face.size < _MIN_FACE_PX else "warn"
        fix = f"move the camera closer or raise its resolution, to reach {_RECOMMENDED_FACE_PX} px"
        return CheckResult("face size", verdict, f"the face is too small ({size_text})", fix)
    if face.size > _MAX_FACE_FRACTION * min(preview.width, preview.height):
        fix = "move the camera back, so that a nod stays in view"
        return CheckResult("face size", "warn", f"the face is too large ({size_text})", fix)
    return CheckResult("face size", "ok", f"the face is {size_text}")


def _find_aim_problem(preview: Preview, head: HeadPose) -> tuple[str, str] | None:
    """Return (detail, fix) for the first violated limit, or None."""
    x, y = head.box.x / preview.width, head.box.y / preview.height
    if turn_count := seat.count_quarter_turns(head.box):
        return "the picture is not upright", f"add {90 * turn_count} to camera.rotation_deg"
    if x < _MIN_X:
        return "the face is near the picture's left edge", "turn the camera to its left"
    if x > _MAX_X:
        return "the face is near the picture's right edge", "turn the camera to its right"
    if y < _MIN_Y:
        return "the face is near the top", "tilt the camera up"
    if y > _MAX_Y:
        return "the face is low, so a nod would leave the picture", "tilt the camera down"
    if abs(head.yaw_deg) > _MAX_YAW_DEG:
        return "the face is seen from the side", "mount the camera nearer the line of sight"
    if head.pitch_deg < -_MAX_PITCH_DEG:
        return "the face is seen from above", "mount the camera lower"
    if preview.signals["eyes_visible"] < _MIN_EYES_VISIBLE:
        return "the eyes cannot be seen", "take off sunglasses, or move the lamp's reflection"
    return None


def _check_face(view: View, preview: Preview, other_faces: Sequence[Box]) -> Iterator[CheckResult]:
    if head := preview.head:
        yield _check_face_size(preview, head.box)
        if problem := _find_aim_problem(preview, head):
            yield CheckResult("aim", "warn", *problem)
        else:
            yield CheckResult("aim", "ok", "the face is well placed")
    elif other_faces:
        if any(seat.is_in_region(face, preview, view.driver) for face in other_faces):
            fix = f"look at the road; {seat.RESTART_TRACKING_FIX}"
        else:
            fix = "choose the seat, and have the driver look at the road"
        yield CheckResult("face size", "warn", "a face is in view, but it is not watched", fix)
    else:
        fix = "sit in the driver's seat, and point the camera at it"
        yield CheckResult("face size", "warn", "no face is in view", fix)


def check_image(view: View, other_faces: Sequence[Box]) -> Iterator[CheckResult]:
    status, preview = view.status, view.picture
    if preview is None:
        if "camera" in status.faults:
            yield diagnose_camera_fault(status)
        else:
            yield CheckResult("camera", "todo", "waiting for a picture from the camera")
        return
    camera_name = status.camera_notes.get("device", status.camera)
    mode = status.camera_notes.get("mode", f"{preview.width}x{preview.height}")
    yield CheckResult("camera", "ok", f"the camera is {camera_name}, {mode}")
    yield _check_frame_rate(status)
    yield _check_exposure(preview)
    if status.blind_reason in _UNMONITORED_MESSAGES:
        yield CheckResult("view", "fail", *_UNMONITORED_MESSAGES[status.blind_reason])
    if view.finds_faces:
        yield from _check_face(view, preview, other_faces)
    else:
        yield CheckResult("face size", "skip", "this model reads whole frames")
