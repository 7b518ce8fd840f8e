"""The default model's behaviour on real and synthetic footage."""

import cv2
import numpy as np
import pytest
from pytest import approx

from drowsyd.protocol.events import ALARM_TYPES
from support.footage import (
    CLIPS,
    DEMO,
    get_awake_image,
    get_event_names,
    needs_data,
    parse_json_lines,
    replay_images,
    sample_images,
    write_video,
)
from support.scripted_trips import build_config


def get_event_reasons(steps):
    return [(event.name, event.details.get("reason")) for step in steps for event in step.events]


def darken_image(image):
    noise = np.random.default_rng(int(image.sum())).normal(0, 1.5, image.shape)
    return (image * 0.15 + noise).clip(0, 255).astype(np.uint8)


def resize_to_4k(image):
    padding_px = (image.shape[0] * 16 // 9 - image.shape[1]) // 2
    return cv2.resize(
        cv2.copyMakeBorder(image, 0, 0, padding_px, padding_px, cv2.BORDER_CONSTANT), (3840, 2160)
    )


VARIANTS = {
    "6 fps": (6, np.copy),
    "60 fps": (60, np.copy),
    "mirrored": (20, lambda image: cv2.flip(image, 1)),
    "grey": (20, lambda image: cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)),
    "dim": (20, darken_image),
    "4K": (10, resize_to_4k),
}


@needs_data
@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize(("clip", "shut_at_s"), [("inc1-02.mp4", 4.3), ("rg5-01.mp4", 2.3)])
@pytest.mark.slow(duration_s=1)
def test_closure_raises_alarm_in_every_video_variant(drowsyd, tmp_path, clip, shut_at_s, variant):
    fps, transform = VARIANTS[variant]
    images = map(transform, sample_images(CLIPS / clip, shut_at_s - 2, shut_at_s + 2.5, fps))
    events = parse_json_lines(
        drowsyd("replay", "--json", write_video(tmp_path / "a.mp4", images, fps))[1]
    )
    assert events[0]["event"] in ALARM_TYPES
    assert events[0]["t"] == approx(3.2, abs=0.8)


@pytest.mark.parametrize("level", [0, 12, 128, 255])
def test_covered_lens_raises_notice_and_no_alarm(model, level):
    noise = np.random.default_rng(level).normal(level, 3, (110, 240, 320, 3))
    images = [get_awake_image()] * 10 + list(noise.clip(0, 255).astype(np.uint8))
    assert get_event_reasons(replay_images(images, model)) == [
        ("driver_not_visible", "lens_covered")
    ]


def render_cab(has_face=True, pan_px=0):
    """Render the demo clip's driver against a background of random rectangles."""
    blocks = np.random.default_rng(0).integers(40, 200, (9, 18), np.uint8)
    cab = cv2.resize(blocks, (1400, 480), interpolation=cv2.INTER_NEAREST)
    if has_face:
        cab[120:, 200:680] = cv2.resize(
            cv2.cvtColor(get_awake_image(), cv2.COLOR_BGR2GRAY), (480, 360)
        )
    return cab[:, pan_px : pan_px + 640].copy()


@pytest.mark.parametrize(
    ("cab_options", "reason"),
    [({"has_face": False}, "seat_empty"), ({"pan_px": 730}, "camera_moved")],
)
def test_notice_distinguishes_empty_seat_from_moved_camera(model, cab_options, reason):
    steps = replay_images([render_cab()] * 15 + [render_cab(**cab_options)] * 55, model, fps=5)
    assert get_event_reasons(steps) == [("driver_not_visible", reason)]


def test_face_far_from_commissioned_seat_reports_camera_moved(model):
    head = replay_images([render_cab()], model)[0].observation.head
    seat_fraction = [head.box.x / 640, head.box.y / 480, head.box.size / 640]
    for seat, expected in (
        (seat_fraction, []),
        ([0.1, *seat_fraction[1:]], [("driver_not_visible", "camera_moved")]),
    ):
        config = build_config(driver__seat_fraction=seat)
        assert get_event_reasons(replay_images([render_cab()] * 90, model, 2, config)) == expected


@pytest.mark.slow
def test_vibrating_photo_is_detected_within_three_minutes(model):
    rng, photo = np.random.default_rng(0), cv2.cvtColor(get_awake_image(), cv2.COLOR_BGR2GRAY)
    noise = rng.normal(0, 4, (9, *photo.shape))
    images = (
        (np.roll(photo, rng.integers(-6, 7, 2), (0, 1)) + noise[index % 9])
        .clip(0, 255)
        .astype("u1")
        for index in range(180 * 5)
    )
    steps = replay_images(images, model, fps=5)
    assert get_event_reasons(steps) == [("driver_not_visible", "still_picture")]
    assert steps[-1].classify_coverage(0.2) == "blind"


@needs_data
@pytest.mark.parametrize("clip", ["lai_a-02.avi", "lai_a-13.avi", "lai_a-21.avi", "lai_a-34.avi"])
def test_empty_seat_raises_notice_and_no_alarm(model, clip):
    images = sample_images(CLIPS / clip, 0, 3, 10)
    torso_images = [cv2.resize(image[640:], image.shape[1::-1]) for image in images]
    assert get_event_names(replay_images(images[:5] + torso_images * 4, model)) == [
        "driver_not_visible"
    ]


@needs_data
@pytest.mark.parametrize("clip", ["lai_a-01.avi", "lai_a-03.avi", "lai_a-09.avi", "lai_a-16.avi"])
def test_tracker_rejects_patterned_clothing(model, clip):
    clothing_images = [image[560:] for image in sample_images(CLIPS / clip, 0, 3, 5)]
    assert not any(step.observation.head for step in replay_images(clothing_images, model, 5))


def test_replay_is_deterministic_and_resets_state_for_each_file(drowsyd):
    events = parse_json_lines(drowsyd("replay", "--json", DEMO, DEMO)[1])
    assert [(event["source"], event["event"]) for event in events[:2]] == [
        (str(DEMO), "yawn"),
        (str(DEMO), "microsleep"),
    ]
    assert events[:2] == events[2:]
