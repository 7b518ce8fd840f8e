"""No other face replaces a driver who fell asleep or ducked, and the driver is reacquired."""

import itertools
from functools import cache

import cv2
import numpy as np
import pytest

from drowsyd.protocol.events import ALARM_TYPES
from support.footage import CLIPS, get_event_names, needs_data, replay_images, sample_images

pytestmark = needs_data

FPS = 8
CAB_SHAPE = (400, 560)
# For each person: the clip, and the start and end of a span with open eyes and of one with shut.
PEOPLE = {
    "driver": ("rg5-01.mp4", (0, 1.8), (2.6, 4.9)),
    "sleeper": ("inc1-02.mp4", (0, 3.8), (4.6, 8.4)),
    "talker": ("grid_lbax4n-01.mpg", (0, 2.8), None),
}


@cache
def load_person(name, is_asleep, height):
    clip_name, awake_span, asleep_span = PEOPLE[name]
    images = sample_images(CLIPS / clip_name, *(asleep_span if is_asleep else awake_span), FPS)
    size = (round(height * images[0].shape[1] / images[0].shape[0]), height)
    images = [cv2.cvtColor(image, cv2.COLOR_BGR2GRAY) for image in images]
    images = [cv2.resize(image, size, interpolation=cv2.INTER_AREA) for image in images]
    return images + images[::-1]


def create_layer(name, is_asleep=False, scale=1.0, x=0, drop=(0, 0)):
    """`drop` is the layer's downward offset at the start and end of a scene, in cab heights."""
    return load_person(name, is_asleep, round(scale * CAB_SHAPE[0])), x, drop


def render_scene(duration_s, *layers):
    """Draw `layers` back to front, each centred and then shifted right by its `x`."""
    frame_count = round(duration_s * FPS)
    for index in range(frame_count):
        cab = np.full(CAB_SHAPE, 70, np.uint8)
        for images, x, drop in layers:
            image = images[index % len(images)]
            left = (CAB_SHAPE[1] - image.shape[1]) // 2 + x
            top = CAB_SHAPE[0] * np.interp(index + 1, (0, frame_count), drop)
            shift = np.float32([[1, 0, left], [0, 1, round(top)]])
            cv2.warpAffine(image, shift, CAB_SHAPE[::-1], cab, borderMode=cv2.BORDER_TRANSPARENT)
        yield cab


def replay_scenes(model, *scenes):
    """Return the steps of each scene, all from one trip."""
    scenes = [list(scene) for scene in scenes]
    steps = iter(replay_images(itertools.chain(*scenes), model, FPS))
    return [list(itertools.islice(steps, len(scene))) for scene in scenes]


def render_slump(*background):
    """The driver is awake, falls asleep, and slides out of the bottom of the frame."""
    yield from render_scene(4, *background, create_layer("driver"))
    yield from render_scene(4, *background, create_layer("driver", is_asleep=True))
    yield from render_scene(1, *background, create_layer("driver", is_asleep=True, drop=(0, 1)))


def get_tracked_times(steps):
    return [step.t - steps[0].t for step in steps if step.observation.head]


@pytest.mark.parametrize(
    ("name", "scale"), [("talker", 0.4), ("talker", 0.6), ("talker", 0.9), ("driver", 0.6)]
)
def test_uncovered_passenger_does_not_end_alarm(model, name, scale):
    passenger = create_layer(name, scale=scale)
    _, steps = replay_scenes(model, render_slump(passenger), render_scene(35, passenger))
    assert get_tracked_times(steps) == []
    assert all(step.decision.alarm for step in steps)


def test_face_on_phone_screen_does_not_end_alarm_after_seat_is_vacant(model):
    phone = create_layer("talker", scale=0.4, x=60, drop=(0.2, 0.2))
    *_, steps = replay_scenes(model, render_slump(), render_scene(32), render_scene(20, phone))
    assert get_tracked_times(steps) == []
    assert all(step.decision.alarm for step in steps)


def test_larger_central_face_does_not_replace_visible_sleeper(model):
    passenger = create_layer("talker", scale=0.8, x=90)
    awake, asleep = (
        create_layer("driver", is_asleep, scale=0.6, x=-190, drop=(0.2, 0.2))
        for is_asleep in (False, True)
    )
    *_, steps = replay_scenes(
        model, render_scene(4, awake), render_scene(2, asleep), render_scene(8, passenger, asleep)
    )
    assert all(step.observation.head.box.x < 150 for step in steps)
    assert steps[-1].decision.alarm


@pytest.mark.parametrize(("x", "scale"), [(0, 1), (-90, 1), (80, 0.8), (40, 1.25)])
@pytest.mark.parametrize("passenger_scale", [0.4, 0.75])
def test_driver_who_sits_up_is_reacquired_at_once(model, passenger_scale, x, scale):
    passenger = create_layer("talker", scale=passenger_scale)
    *_, steps = replay_scenes(
        model,
        render_slump(passenger),
        render_scene(4, passenger),
        render_scene(3, passenger, create_layer("driver", scale=scale, x=x)),
    )
    assert get_tracked_times(steps)[0] <= 0.25
    assert steps[-1].decision.alarm is None


@pytest.mark.parametrize("scale", [0.4, 0.6, 0.9])
def test_ducking_driver_who_uncovers_sleeping_passenger_raises_no_alarm(model, scale):
    passenger, driver = create_layer("sleeper", is_asleep=True, scale=scale), create_layer("driver")
    *earlier_scenes, steps = replay_scenes(
        model,
        render_scene(5, passenger, driver),
        render_scene(1, passenger, create_layer("driver", drop=(0, 1))),
        render_scene(35, passenger),
        render_scene(2, passenger, driver),
    )
    assert not ALARM_TYPES.keys() & get_event_names(itertools.chain(*earlier_scenes, steps))
    assert get_tracked_times(steps)[0] <= 0.25


def test_new_driver_in_front_of_uncovered_passenger_is_monitored(model):
    passenger = create_layer("talker", scale=0.5)
    *_, awake_steps, asleep_steps = replay_scenes(
        model,
        render_scene(5, passenger, create_layer("driver")),
        render_scene(1, passenger, create_layer("driver", drop=(0, 1))),
        render_scene(6, passenger),
        render_scene(4, passenger, create_layer("sleeper", scale=1.1)),
        render_scene(3, passenger, create_layer("sleeper", is_asleep=True, scale=1.1)),
    )
    assert get_tracked_times(awake_steps)[0] <= 0.25
    assert "microsleep" in get_event_names(asleep_steps)


def test_new_driver_ends_alarm_of_absent_sleeper_after_delay(model):
    *_, steps = replay_scenes(
        model, render_slump(), render_scene(8), render_scene(19, create_layer("talker", scale=0.8))
    )
    assert 15 <= get_tracked_times(steps)[0] < 16
    assert steps[-1].decision.alarm is None


def test_driver_replaces_passenger_who_was_only_ever_seen_asleep(model):
    passenger = create_layer("driver", is_asleep=True, scale=0.6, x=-190, drop=(0.2, 0.2))
    driver = create_layer("talker", scale=0.8, x=90)
    _, steps = replay_scenes(model, render_scene(4, passenger), render_scene(9, driver, passenger))
    assert steps[-1].observation.head.box.x > 280
    assert steps[-1].decision.alarm is None
