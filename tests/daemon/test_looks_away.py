"""`distracted` on real footage: each labelled look away, after the same person has looked ahead."""

import itertools

import cv2
import pytest

from drowsyd.evaluation.labels import read_labels
from support.footage import DATA, needs_data, read_frames, replay_images, sample_images

RATE_FPS, LEAD_IN_S = 10, 25


def loop_images(images, duration_s):
    cycle = itertools.cycle([*images, *reversed(images)])
    return list(itertools.islice(cycle, round(duration_s * RATE_FPS)))


def get_forward_gaze_images(clip, away_paths):
    """Return the clip's prefix or, if it starts with a turned head, the person's alert clips."""
    if (start_s := clip.spans[0].start_s) > 0.5:
        return sample_images(clip.path, 0, start_s - 0.3, RATE_FPS)
    return [
        image
        for other in read_labels(clip.path.parent / "labels.csv")
        if (other.person, other.eyewear, other.spans) == (clip.person, clip.eyewear, [])
        and other.path not in away_paths
        for image in sample_images(other.path, 0, read_frames(other.path)[-1].t, RATE_FPS)
    ]


def get_warning_times(images, model):
    resized_images = [
        cv2.resize(image, (640, 640 * len(images[0]) // images[0].shape[1])) for image in images
    ]
    events = [
        event for step in replay_images(resized_images, model, RATE_FPS) for event in step.events
    ]
    return [event.t for event in events if event.name == "distracted"]


@pytest.mark.slow
@needs_data
@pytest.mark.accuracy
def test_five_second_look_away_warns_and_one_second_glance_does_not(model):
    clips = [clip for clip in read_labels(DATA / "away.csv") if clip.spans]
    missed, false_warnings = [], []
    for clip in clips:
        (span,) = clip.spans
        forward_images = loop_images(
            get_forward_gaze_images(clip, [other.path for other in clips]), LEAD_IN_S
        )
        away_images = sample_images(clip.path, span.start_s, span.end_s, RATE_FPS)
        # One trip contains a 1 s glance and, 5 s later, the full-length look.
        long_away_images = loop_images(away_images, max(span.end_s - span.start_s, 5))
        times = get_warning_times(
            [
                *forward_images,
                *away_images[:RATE_FPS],
                *forward_images[-5 * RATE_FPS :],
                *long_away_images,
            ],
            model,
        )
        false_warnings += [clip.path.name for t in times if LEAD_IN_S <= t < LEAD_IN_S + 6]
        missed += [] if any(t >= LEAD_IN_S + 6 for t in times) else [clip.path.name]
        read_frames.cache_clear()
    assert (len(clips), false_warnings) == (9, [])
    assert len(missed) <= 1, missed
