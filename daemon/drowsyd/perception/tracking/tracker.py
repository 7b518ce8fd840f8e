"""Tracks the driver's face. The encoder corrects its own crop, so the detector rarely runs."""

import math
from dataclasses import dataclass, replace

import numpy as np

from drowsyd.core.box import Box
from drowsyd.core.observation import HeadPose
from drowsyd.perception.encoded_frame import EncodedFrame
from drowsyd.perception.onnx_session import OnnxSession
from drowsyd.perception.tracking.appearance import AppearanceChangeDetector
from drowsyd.perception.tracking.crop import crop_image, normalize_pixels
from drowsyd.perception.tracking.driver_selection import DriverSelector
from drowsyd.perception.tracking.driver_verification import DriverVerifier, has_box_jumped
from drowsyd.perception.tracking.face_detector import (
    detect_faces,
    estimate_orientation,
    get_full_view,
    score_face_crop,
)
from drowsyd.perception.tracking.scheduler import DetectionScheduler

_SWITCH_CHECK_COUNT = 3  # 1 s apart, so that a passenger who leans across is not selected
_MAX_FAILED_CHECK_COUNT = 3  # the detector often misses a real face once
_ORIENTATION_CHECK_COUNT = 3  # checks of the camera's orientation after a new driver is acquired
_ACQUISITION_CONFIDENCE = 0.9  # of the encoder, to start a track; thresholds.face continues it
# The encoder alone can converge on an ear or on clothing, so the detector has to confirm it.
_ACQUISITION_SCORE, _RETENTION_SCORE = 0.6, 0.5
_OCCLUDED_FACE_SCORE = 0.25  # low, so that a bowed or half-occluded face stays tracked
_CLEAR_FACE_SCORE = 0.85  # the top of a head or a head in profile scores up to about 0.8
# Limits of the x, y, log scale and roll corrections. The encoder was trained on few crops with
# larger offsets, so such a crop is extracted again.
_CONVERGED_OFFSETS = (0.07, 0.07, 0.12, 0.16)
_MAX_ITERATION_COUNT = 4  # crops of one face in one frame; two nearly always suffice
_BOWED_DEG, _RAISED_DEG = -32.0, -20.0  # the detector is reliable above _RAISED_DEG
_PROFILE_DEG = 45.0  # the encoder estimates a yaw of 45 to 60 degrees for a full profile
_PROFILE_HOLD_S = 1.0  # a few misread frames must not count as the end of a profile
_HEAD_CROP_SIZE_RATIO = 1.17  # to the reference size; a crop of the entire head reaches 1.3
_MIN_FACE_PX = 32  # an eye is then about 5 px wide


@dataclass(frozen=True, slots=True)
class _Detection:
    features: np.ndarray
    head: HeadPose
    confidence: float


def _are_aligned(box: Box, detected_box: Box) -> bool:
    x_offset, y_offset, log_scale, _ = box.compute_offset_to(detected_box)
    return math.hypot(x_offset, y_offset) < 0.3 and abs(log_scale) < 0.5


def _get_surrounding_view(face: Box, roll: float) -> Box:
    return Box(face.x, face.y, 2 * face.size, roll)


def _has_orientation(box: Box, orientation: float) -> bool:
    return abs(math.remainder(box.roll - orientation, math.tau)) < 1


class Tracker:
    def __init__(
        self,
        face_detector: OnnxSession,
        encoder: OnnxSession,
        region_fraction: tuple[float, ...],
        min_confidence: float,
    ) -> None:
        self._detector, self._encoder = face_detector, encoder
        self._region_fraction, self._min_confidence = region_fraction, min_confidence
        self._reset_state((0, 0))

    def _reset_state(self, image_shape: tuple[int, ...]) -> None:
        left, top, right, bottom = self._region_fraction
        height, width = self._image_shape = image_shape
        self._selector = DriverSelector(
            (left * width, top * height, right * width, bottom * height)
        )
        self._verifier = DriverVerifier(self._selector)
        self._appearance = AppearanceChangeDetector()
        self._scheduler = DetectionScheduler(self._selector)
        self._box: Box | None = None  # the driver's box in the previous frame
        self._was_bowed = self._was_in_profile = False  # when the driver was last detected
        self._profile_t = -math.inf
        self._orientation = 0.0  # the element of ORIENTATIONS at which faces were last detected
        self._challenger: Box | None = None  # a face that outranked the driver at the last check
        self._challenger_check_count = self._failed_check_count = 0
        self._pending_orientation_checks = 0

    def track_driver(
        self, t: float, image: np.ndarray, is_driver_asleep: bool = False
    ) -> EncodedFrame:
        """Return the driver's feature map and head pose, or neither if no driver is detected."""
        if image.shape[:2] != self._image_shape:
            self._reset_state(image.shape[:2])
        self._verifier.is_driver_asleep = is_driver_asleep
        detection = self._fit_face(image, self._box, self._min_confidence) if self._box else None
        if detection and not self._is_still_driver(t, image, detection):
            detection = None
        if detection is None and (self._box or self._scheduler.is_search_due(t)):
            detection = self._search_for_driver(t, image)
        elif detection and self._scheduler.is_check_due(t):
            detection = self._check_track(t, image, detection)
            is_unresolved = (
                self._pending_orientation_checks
                or self._failed_check_count
                or self._challenger_check_count
            )
            self._scheduler.record_check(t, is_stable=bool(detection) and not is_unresolved)
        self._box = detection.head.box if detection else None
        if detection is None:
            return EncodedFrame()
        head = detection.head
        self._was_bowed = head.pitch_deg <= (_RAISED_DEG if self._was_bowed else _BOWED_DEG)
        if abs(head.yaw_deg) > _PROFILE_DEG:
            self._profile_t = t
        self._was_in_profile = t - self._profile_t < _PROFILE_HOLD_S
        box, reference_box = head.box, self._selector.driver
        if self._was_in_profile and reference_box and not self._selector.is_seat_vacant(t):
            box = replace(box, size=reference_box.size)  # A profile's crop is often too large.
        self._selector.record_driver(t, box)
        self._verifier.record_driver(t, image, head.box)
        return EncodedFrame(detection.features, head)

    def _is_still_driver(self, t: float, image: np.ndarray, detection: _Detection) -> bool:
        """When the driver slumps, the crop may drift onto the seat or onto a face behind it."""
        box = detection.head.box
        if self._box and has_box_jumped(self._box, box):
            if not self._verifier.verify_face(t, image, box):
                return False
        elif not self._selector.may_be_driver(t, box):
            return False
        if self._may_be_head_crop(t, detection):
            min_score = _CLEAR_FACE_SCORE
        # The encoder may misread the top of a head that has bowed further as a raised face.
        elif self._was_bowed and detection.head.pitch_deg > _RAISED_DEG:
            min_score = _RETENTION_SCORE
        # The encoder is also confident on patterned clothing, which only the appearance reveals.
        elif detection.confidence < _ACQUISITION_CONFIDENCE or self._appearance.detect_change(
            t, image, box
        ):
            min_score = _OCCLUDED_FACE_SCORE
        else:
            return True
        score = score_face_crop(self._detector, image, box)
        if score > _RETENTION_SCORE:
            self._appearance.set_reference(image, box)
        return score > min_score

    def _may_be_head_crop(self, t: float, detection: _Detection) -> bool:
        """After the face has turned or bowed out of view, the crop may grow to the entire head.

        The encoder then misreads a profile as a bowed face, and a bowed head as a raised face.
        """
        head, reference_box = detection.head, self._selector.driver
        if reference_box is None or self._selector.is_seat_vacant(t):
            return False
        # The crop may shrink for a moment at the frame in which the pose is first misread.
        size = max(head.box.size, self._box.size if self._box else 0)
        if size < _HEAD_CROP_SIZE_RATIO * reference_box.size:
            return False
        has_turned_back = self._was_in_profile and abs(head.yaw_deg) <= _PROFILE_DEG
        has_risen = self._was_bowed and head.pitch_deg > _RAISED_DEG
        return has_turned_back or has_risen

    def _fit_face(self, image: np.ndarray, box: Box, min_confidence: float) -> _Detection | None:
        """Encode the crop at `box`, and apply the encoder's corrections until they converge."""
        for _ in range(_MAX_ITERATION_COUNT):
            crop = normalize_pixels(crop_image(image, box, self._encoder.input_shape[1] or 0))
            features, track = self._encoder.run(crop[None, ..., None], ["features", "track"])
            confidence, *offsets, pitch, yaw = track[0].tolist()
            if confidence < min_confidence / 4 or max(map(abs, offsets)) > 1:
                return None
            box = box.apply_offset(offsets)
            limits = zip(offsets, _CONVERGED_OFFSETS, strict=True)
            if all(abs(offset) < limit for offset, limit in limits):
                break
        is_usable = box.size >= _MIN_FACE_PX and self._selector.is_in_region(box)
        if confidence < min_confidence or not is_usable:
            return None
        head = HeadPose(box, math.degrees(pitch), math.degrees(yaw))
        return _Detection(features, head, confidence)

    def _verify_candidate(self, image: np.ndarray, candidate: Box) -> _Detection | None:
        """Return the face at `candidate`, a box from the detector, if the encoder confirms it.

        In a wide view, the detector's box for a bowed face or one with a fringe covers the entire
        head, and the encoder does not converge from there. A narrower view gives a better box.
        """
        if not self._selector.is_in_region(candidate):
            return None
        if detection := self._fit_face(image, candidate, _ACQUISITION_CONFIDENCE):
            return detection
        view = _get_surrounding_view(candidate, candidate.roll)
        face = next(filter(candidate.is_near, detect_faces(self._detector, image, view)), None)
        return self._fit_face(image, face, _ACQUISITION_CONFIDENCE) if face else None

    def _search_for_driver(self, t: float, image: np.ndarray) -> _Detection | None:
        selector, passengers = self._selector, list[Box]()
        for view in self._scheduler.get_search_views(t, self._orientation, bool(self._box)):
            faces = sorted(
                detect_faces(self._detector, image, view), key=selector.rank_face, reverse=True
            )
            for face in faces:
                if selector.is_passenger(t, face) and not any(map(face.is_near, passengers)):
                    selector.record_passenger(t, face)
                    passengers.append(face)
            candidates = [
                face
                for face in faces
                if selector.is_in_region(face) and self._verifier.is_candidate(t, face)
            ]
            for candidate in candidates[:2]:
                if detection := self._acquire_driver(t, image, candidate, view.roll):
                    return detection
        return None

    def _acquire_driver(
        self, t: float, image: np.ndarray, candidate: Box, view_orientation: float
    ) -> _Detection | None:
        """`view_orientation` is the roll of the view in which `candidate` was detected."""
        detection = self._verify_candidate(image, candidate)
        # A face that is lost and reacquired in every frame never reaches _check_track.
        is_orientation_check_due = self._box and self._pending_orientation_checks
        if detection and (view_orientation != self._orientation or is_orientation_check_due):
            self._pending_orientation_checks = max(self._pending_orientation_checks - 1, 0)
            detection = self._correct_orientation(image, detection)
        if detection is None or not self._verifier.verify_face(t, image, detection.head.box):
            return None
        may_be_head_crop = self._may_be_head_crop(t, detection)
        min_score = _CLEAR_FACE_SCORE if may_be_head_crop else _ACQUISITION_SCORE
        if score_face_crop(self._detector, image, detection.head.box) <= min_score:
            return None
        self._failed_check_count = 0
        self._appearance.set_reference(image, detection.head.box)
        if self._selector.is_seat_vacant(t):
            self._pending_orientation_checks = _ORIENTATION_CHECK_COUNT
        self._scheduler.record_acquisition(t)
        return detection

    def _correct_orientation(self, image: np.ndarray, detection: _Detection) -> _Detection | None:
        """Update the camera's orientation. Either network alone may accept an inverted face."""
        box = detection.head.box
        orientation = estimate_orientation(self._detector, image, box, self._orientation)
        if _has_orientation(box, orientation):
            self._orientation = orientation
            return detection
        # A box that converged on a rotated face has the wrong position and size, so detect again.
        faces = detect_faces(self._detector, image, Box(box.x, box.y, 3 * box.size, orientation))
        face = next(filter(box.is_near, faces), replace(box, roll=orientation))
        fallback = detection if _has_orientation(box, self._orientation) else None
        min_confidence = max(_ACQUISITION_CONFIDENCE, fallback.confidence if fallback else 0)
        if corrected := self._fit_face(image, face, min_confidence):
            self._orientation = orientation
        return corrected or fallback

    def _check_track(self, t: float, image: np.ndarray, detection: _Detection) -> _Detection | None:
        """Drop a false track, record the passengers, and switch to a face that ranks higher."""
        if self._pending_orientation_checks:
            self._pending_orientation_checks -= 1
            if (corrected := self._correct_orientation(image, detection)) is not detection:
                return corrected
        box = detection.head.box
        full_view = get_full_view(self._selector.bounds, self._orientation)
        faces = detect_faces(self._detector, image, full_view)
        is_confirmed = (
            any(
                score > _ACQUISITION_SCORE and _are_aligned(box, face)
                for face, score in faces.items()
            )
            or score_face_crop(self._detector, image, box) > _RETENTION_SCORE
        )
        self._failed_check_count = 0 if is_confirmed else self._failed_check_count + 1
        # If the crop is on an ear, one of `faces` is the driver's. Do not record it as a passenger.
        if self._failed_check_count:
            return detection if self._failed_check_count < _MAX_FAILED_CHECK_COUNT else None
        challengers = [
            passenger
            for passenger in self._detect_passengers(t, image, box, faces)
            if self._selector.outranks_driver(passenger.head.box)
        ]
        self._challenger = challengers[0].head.box if challengers else None
        self._challenger_check_count = self._challenger_check_count + 1 if challengers else 0
        if self._challenger_check_count < _SWITCH_CHECK_COUNT or self._verifier.is_switch_blocked:
            return detection
        self._selector.change_driver(t, challengers[0].head.box)
        self._verifier.reset_state()
        self._challenger, self._challenger_check_count = None, 0
        return challengers[0]

    def _detect_passengers(
        self, t: float, image: np.ndarray, driver_box: Box, faces: dict[Box, float]
    ) -> list[_Detection]:
        """Record all faces except the driver's as passengers. Return those that are trackable."""
        # The full view may miss a bowed face, so add a narrower one while the selection is unsure.
        if self._challenger:
            view = _get_surrounding_view(self._challenger, self._orientation)
            faces = detect_faces(self._detector, image, view) | faces
        elif self._selector.may_be_on_back_seat(driver_box):
            view = self._scheduler.get_next_tile(self._orientation)
            faces = faces | detect_faces(self._detector, image, view)
        known_boxes, detections = [driver_box], []
        for face, score in faces.items():
            if any(map(face.is_near, known_boxes)):
                continue
            detection = self._verify_candidate(image, face)
            if detection and not any(map(detection.head.box.is_near, known_boxes)):
                detections.append(detection)
                known_boxes.append(detection.head.box)
            elif not detection and score > _ACQUISITION_SCORE:
                known_boxes.append(face)
        for face in known_boxes[1:]:
            self._selector.record_passenger(t, face)
        return detections
