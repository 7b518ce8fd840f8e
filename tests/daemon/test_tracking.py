import cv2
import numpy as np
import pytest
from pytest import approx

from drowsyd.config.schema import Config, DriverSettings
from drowsyd.core.box import Box
from drowsyd.perception.model import SignalExtractor
from drowsyd.perception.onnx_session import OnnxSession
from drowsyd.perception.tracking import tracker
from drowsyd.perception.tracking.crop import crop_image
from drowsyd.perception.tracking.driver_selection import DriverSelector
from support.footage import (
    CLIPS,
    get_asleep_image,
    get_awake_image,
    get_event_names,
    needs_data,
    replay_images,
    sample_images,
)

AWAKE, ASLEEP = (get_image()[:, 70:250] for get_image in (get_awake_image, get_asleep_image))


def render_cab(*people, size=(480, 800)):
    """Each of `people` is (face_image, centre_x, scale)."""
    image = np.full((*size, 3), 90, np.uint8)
    for face_image, x, scale in people:
        face_image = cv2.resize(face_image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
        height, width = face_image.shape[:2]
        top, left = (size[0] - height) // 2, x - width // 2
        image[top : top + height, left : left + width] = face_image
    return image


def get_tracked_x(steps):
    return [step.observation.head and round(step.observation.head.box.x, -2) for step in steps]


def test_compute_offset_to_inverts_apply_offset():
    source, target = Box(100, 80, 50, 0.4), Box(120, 70, 65, -0.1)
    moved = source.apply_offset(source.compute_offset_to(target))
    assert (moved.x, moved.y, moved.size, moved.roll) == approx((120, 70, 65, -0.1))


@pytest.mark.parametrize("size", [60, 300, 1100])
def test_crop_is_centred_and_rotated_at_any_scale(size):
    image, box = np.zeros((1500, 1500), np.uint8), Box(700, 801, size, 0.5)
    marker = box.apply_offset((0.25, 0, 0, 0))
    cv2.circle(image, (round(marker.x * 16), round(marker.y * 16)), size, 255, -1, cv2.LINE_AA, 4)
    moments = cv2.moments(crop_image(image, box, 128))
    assert (moments["m10"] / moments["m00"], moments["m01"] / moments["m00"]) == approx(
        (95.5, 63.5), abs=0.5
    )


def test_only_the_driver_raises_alarms(model):
    assert (
        get_event_names(
            replay_images([render_cab((AWAKE, 300, 1.6), (ASLEEP, 600, 1.3))] * 60, model)
        )
        == []
    )
    assert get_event_names(
        replay_images([render_cab((ASLEEP, 300, 1.6), (AWAKE, 600, 1.3))] * 20, model)
    ) == ["microsleep"]


def test_passenger_leaning_toward_lens_is_not_tracked(model):
    images = [render_cab((AWAKE, 300, 1.2))] * 10 + [
        render_cab((AWAKE, 300, 1.2), (ASLEEP, 600, 1.9))
    ] * 60
    assert set(get_tracked_x(replay_images(images, model))) == {300}


def test_passenger_does_not_replace_slumped_driver(model):
    passenger = (AWAKE, 600, 1.5)
    steps = replay_images(
        [render_cab((ASLEEP, 300, 1.6), passenger)] * 20 + [render_cab(passenger)] * 100, model
    )
    assert set(get_tracked_x(steps[20:])) == {None}
    assert steps[-1].decision.alarm


@pytest.mark.parametrize("leaning_passenger", [(AWAKE, 520, 1.9), (AWAKE, 450, 1.7)])
def test_passenger_leaning_to_centre_does_not_replace_driver(model, leaning_passenger):
    initial_images = [render_cab((ASLEEP, 220, 1.5), (AWAKE, 600, 1.3))] * 20
    steps = replay_images(initial_images + [render_cab(leaning_passenger)] * 400, model)
    assert set(get_tracked_x(steps[:20])) == {200}
    assert set(get_tracked_x(steps[20:])) == {None}


def test_rear_passenger_behind_slumped_driver_is_not_tracked(model):
    steps = replay_images(
        [render_cab((ASLEEP, 400, 1.9))] * 20 + [render_cab((AWAKE, 430, 0.8))] * 50, model
    )
    assert set(get_tracked_x(steps[25:])) == {None}


def test_off_centre_driver_replaces_central_rear_passenger(model):
    rear_passenger = (AWAKE, 400, 0.8)
    tracked_x = get_tracked_x(
        replay_images(
            [render_cab(rear_passenger)] * 20
            + [render_cab(rear_passenger, (AWAKE, 630, 1.7))] * 60,
            model,
        )
    )
    assert (tracked_x[19], tracked_x[-1]) == (400, 600)


@needs_data
def test_bowed_driver_outranks_clearly_visible_rear_passenger(model):
    images = sample_images(CLIPS.parent / "cab" / "p004-01.mp4", 0, 6, 10)
    tracked_x = get_tracked_x(replay_images(images, model))
    assert tracked_x.count(600) + tracked_x.count(700) >= 55  # the passenger is at 300
    assert 300 not in tracked_x


@needs_data
def test_top_of_dropped_head_is_not_tracked_as_raised_face(model):
    images = sample_images(CLIPS / "rg8-01.mp4", 0, 4.6, 15)
    assert "nod" in get_event_names(replay_images(images[:15] * 5 + images, model, 15))


def test_briefly_enlarged_crop_does_not_reclassify_driver():
    selector, face = DriverSelector((0, 0, 640, 480)), Box(320, 200, 150)
    for index in range(30):
        selector.record_driver(
            index / 10, face if index < 15 else Box(330, 220, 150 + 12 * (index - 15))
        )
    assert selector.may_be_driver(3.1, face)


@needs_data
def test_look_over_shoulder_raises_no_nod_and_driver_is_reacquired(model):
    turn_images = sample_images(CLIPS / "lai_a-23.avi", 0, 5, 15)[::-1]
    steps = replay_images(turn_images + turn_images[::-1], model, 15)
    assert "nod" not in get_event_names(steps)
    assert all(step.observation.head for step in steps[-15:])


def test_driver_who_enters_after_passenger_is_selected(model):
    passenger = (AWAKE, 700, 1.1)
    tracked_x = get_tracked_x(
        replay_images(
            [render_cab(passenger)] * 20 + [render_cab(passenger, (AWAKE, 400, 1.6))] * 50, model
        )
    )
    assert (tracked_x[19], tracked_x[-1]) == (700, 400)


def test_region_fraction_selects_the_seat(model):
    images, config = (
        [render_cab((AWAKE, 300, 1.7), (ASLEEP, 600, 1.2))] * 15,
        Config(driver=DriverSettings((0.6, 0, 1, 1))),
    )
    assert get_event_names(replay_images(images, model, config=config)) == ["microsleep"]


def test_small_face_in_wide_image_is_acquired_within_five_frames(model):
    assert (
        get_tracked_x(replay_images([render_cab((AWAKE, 1000, 0.9), size=(720, 1280))] * 5, model))[
            -1
        ]
        == 1000
    )


@pytest.mark.parametrize("quarter_turn_count", [1, 2, 3])
def test_rotated_camera_raises_alarm(model, quarter_turn_count):
    images = [
        np.rot90(get_image(), quarter_turn_count).copy()
        for get_image in (get_awake_image, get_asleep_image)
    ]
    assert get_event_names(replay_images([images[0]] * 20 + [images[1]] * 15, model)) == [
        "microsleep"
    ]


@needs_data
@pytest.mark.parametrize("clip", ["lai_a-22.avi", "lai_a-26.avi", "lai_a-36.avi", "grid_s2-01.mpg"])
def test_difficult_face_is_never_tracked_upside_down(model, clip):
    heads = [
        step.observation.head
        for step in replay_images(sample_images(CLIPS / clip, 0, 4, 10), model)
    ]
    assert max(abs(head.box.roll) for head in heads if head) < 1


def test_detector_alone_cannot_change_orientation(model, monkeypatch):
    monkeypatch.setattr(tracker, "estimate_orientation", lambda *_: np.pi)
    steps = replay_images([get_awake_image()] * 40 + [get_asleep_image()] * 15, model)
    assert max(abs(step.observation.head.box.roll) for step in steps) < 0.3
    assert get_event_names(steps) == ["microsleep"]


@pytest.fixture
def session_runs(monkeypatch):
    """The file stem of each OnnxSession.run call."""
    stems, original_run = [], OnnxSession.run
    monkeypatch.setattr(
        OnnxSession,
        "run",
        lambda session, *arguments: (
            stems.append(session.path.stem) or original_run(session, *arguments)
        ),
    )
    return stems


def test_stable_track_runs_detector_every_two_seconds_and_encoder_every_frame(model, session_runs):
    extractor = SignalExtractor(model, Config())
    for index in range(150):
        if index == 50:
            session_runs.clear()
        extractor.extract_signals(index / 10, get_awake_image())
    assert [session_runs.count(stem) for stem in ("finder", "encoder", "temporal")] == [5, 100, 100]


def test_search_runs_detector_at_most_twice_per_frame(model, session_runs):
    extractor = SignalExtractor(model, Config())
    for index in range(30):
        session_runs.clear()
        extractor.extract_signals(index / 10, render_cab())
        assert session_runs.count("finder") <= 2


def draw_checked_shirt(image, seed):
    """Multiply the lower half of the grey `image` by a random check pattern."""
    rng, (y, x) = np.random.default_rng(seed), np.indices(image.shape)
    period_px, angle, contrast = rng.uniform((14, -0.4, 0.3), (70, 0.4, 0.75))
    gain = np.ones(image.shape, np.float32)
    for axis in (x * np.cos(angle) + y * np.sin(angle), y * np.cos(angle) - x * np.sin(angle)):
        gain[(axis / period_px % 1 < 0.4) & (y > len(image) / 2)] *= 1 - contrast
    return (image * cv2.GaussianBlur(gain, (0, 0), 1.2)).astype(np.uint8)


@needs_data
@pytest.mark.parametrize("seed", [16, 22, 24, 26, 33])  # patterns that the encoder accepts
def test_crop_that_moves_onto_checked_shirt_is_dropped_at_once(model, seed):
    (image,) = sample_images(CLIPS / "lai_a-23.avi", 4, 4.1, 10)
    image = cv2.resize(cv2.cvtColor(image, cv2.COLOR_BGR2GRAY), (480, 640))
    seated = draw_checked_shirt(image, seed)
    # The head leaves the top of the frame, and the shirt moves to where the face was.
    raised = cv2.copyMakeBorder(seated[260:], 0, 260, 0, 0, cv2.BORDER_REFLECT)
    steps = replay_images([seated] * 50 + [raised] * 50, model)
    assert all(step.observation.head for step in steps[:50])
    assert sum(bool(step.observation.head) for step in steps[50:]) <= 3
