"""`drowsyd eval`: the fatigue level against Karolinska Sleepiness Scale ratings."""

import json
import math
from pathlib import Path

import numpy as np
import pytest
from pytest import approx

from drowsyd.evaluation.fatigue import compute_rank_correlation, match_ratings, summarize_fatigue
from drowsyd.evaluation.labels import Clip, LabelSet, SleepinessRating, read_labels
from drowsyd.protocol.errors import DrowsydError
from support.footage import get_awake_image, write_video
from support.signals import write_signals_file

HEADER = "clip,person,kind,start_s,end_s,kss\n"


@pytest.fixture
def write_labels(tmp_path):
    def write_file(rows, header=HEADER):
        for name in ("a.mp4", "b.csv"):
            (tmp_path / name).touch()
        (tmp_path / "labels.csv").write_text(header + rows)
        return tmp_path / "labels.csv"

    return write_file


def rate_levels(person, kss_values, levels):
    """Each rating covers 10 s, in which the level is reached for one frame."""
    ratings = [
        SleepinessRating(kss, 10 * index, 10 * index + 10) for index, kss in enumerate(kss_values)
    ]
    samples = [(t, levels[t // 10] if t % 10 == 0 else 0) for t in range(10 * len(levels))]
    return match_ratings(Clip(Path("trip.csv"), person, "day", "none"), ratings, samples)


def get_counts(scores, min_kss, min_level):
    (cutoff,) = (
        item
        for item in scores["cutoffs"]
        if (item["min_kss"], item["min_level"]) == (min_kss, min_level)
    )
    return [
        proportion and (proportion["correct"], proportion["total"])
        for proportion in (cutoff["sensitivity"], cutoff["specificity"])
    ]


def test_sensitivity_and_specificity_are_computed_for_each_person_and_cutoff():
    summary = summarize_fatigue(
        rate_levels("ann", [3, 5, 6, 7, 7, 8, 9], [0, 0, 1, 0, 1, 2, 3])
        + rate_levels("bob", [2, 4], [0, 0])
    )
    ann, bob = summary["person"]["ann"], summary["person"]["bob"]
    assert get_counts(ann, 7, 1) == [(3, 4), (2, 3)]
    assert get_counts(ann, 8, 2) == [(2, 2), (5, 5)]
    assert get_counts(ann, 8, 3) == [(1, 2), (5, 5)]
    assert get_counts(bob, 7, 1) == [None, (2, 2)]
    assert get_counts(summary["all"], 7, 1) == [(3, 4), (4, 5)]
    assert (ann["ratings"], bob["rank_correlation"]) == (7, None)


def test_rank_correlation_averages_tied_ranks():
    # The ranks are 1, 2, 3, 4 and 1.5, 1.5, 3, 4.
    correlation = compute_rank_correlation(np.array([2, 5, 6, 9]), np.array([0, 0, 1, 3]))
    assert correlation == approx(4.5 / math.sqrt(5 * 4.5), abs=0.001)
    assert compute_rank_correlation(np.array([1, 5, 9]), np.array([3, 1, 0])) == -1


def test_clip_with_only_ratings_is_not_treated_as_alert(write_labels):
    path = write_labels('a.mp4,p1,closure,1,2,\na.mp4,p1,KSS,0,5,"7,0"\nb.csv,p2,kss,,,3\n')
    assert [(clip.path.name, len(clip.spans)) for clip in read_labels(path)] == [("a.mp4", 1)]
    assert list(LabelSet([path]).ratings.values()) == [
        [SleepinessRating(7, 0, 5)],
        [SleepinessRating(3, 0, math.inf)],
    ]


@pytest.mark.parametrize(
    ("rows", "expected_message"),
    [
        ("b.csv,p1,kss,0,5,\n", "line 2: the column kss is ''"),
        ("b.csv,p1,kss,0,5,10\n", "integer from 1 to 9"),
        ("b.csv,p1,kss,0,5,6.5\n", "integer from 1 to 9"),
        ("b.csv,p1,kss,5,,6\n", "end_s is ''"),
        ("b.csv,p1,kss,0,5,6\nb.csv,p1,kss,4,9,7\n", "line 3: .* overlaps"),
    ],
)
def test_invalid_rating_error_names_line_and_cause(write_labels, rows, expected_message):
    with pytest.raises(DrowsydError, match=expected_message):
        LabelSet([write_labels(rows)])


def test_rating_outside_the_recording_is_an_error(drowsyd, write_labels, tmp_path):
    path = write_labels("b.csv,p1,kss,0,300,6\n")
    write_signals_file(tmp_path / "b.csv", [(10, 0.02)], start_s=500)
    status, _, stderr = drowsyd("eval", path)
    assert status == 1
    assert "covers no frame; the frames are from 500.0 to 509.9 s" in stderr


def test_eval_scores_levels_of_signals_file_and_video(drowsyd, write_labels, tmp_path):
    path = write_labels(
        "b.csv,Ann,kss,0,600,3\nb.csv,Ann,kss,600,1200,9\na.mp4,Bob,kss,,,2\na.mp4,Bob,alert,,,\n"
    )
    write_video(tmp_path / "a.mp4", [get_awake_image()] * 10, 10)
    alert, sleepy = [(3.8, 0.02), (0.2, 0.98)], [(2.3, 0.02), (0.7, 0.98)]
    write_signals_file(tmp_path / "b.csv", alert * 150 + sleepy * 200)
    summary = json.loads(drowsyd("eval", "--json", path)[1])
    levels = [(item["person"], item["level"] > 0) for item in summary["fatigue"]["ratings"]]
    assert levels == [("ann", False), ("ann", True), ("bob", False)]
    assert summary["fatigue"]["person"]["ann"]["rank_correlation"] == 1
    assert summary["all"]["clips"] == 1
    lines = [" ".join(line.split()) for line in drowsyd("eval", path)[1].splitlines()]
    assert "person: ann 7+ 1+ 100% (1 of 1) 100% (1 of 1)" in lines


def test_eval_prints_only_fatigue_tables_without_event_labels(drowsyd, write_labels, tmp_path):
    path = write_labels("b.csv,p1,kss,,,4\n")
    write_signals_file(tmp_path / "b.csv", [(5, 0.02)])
    status, stdout, _ = drowsyd("eval", path)
    assert (status, stdout.splitlines()[0]) == (0, "Fatigue level against KSS ratings")
