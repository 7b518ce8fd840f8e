"""Under simulated road conditions, the scores are no worse than docs/model-card.md says.

pytest does not collect this file by default, because it is slow. `make accuracy` runs it.
"""

import pytest

from support.accuracy import DocumentedScores, evaluate_labels, find_regressions, generate_clip_set
from support.footage import CLIPS

# Closures, false alarms, nods, yawns, false yawns, median delay: the model card's columns.
SHORT_CLIPS = {
    "shake": DocumentedScores(17, 6, 3, 10, 0, 1.80),
    "trees": DocumentedScores(18, 4, 3, 11, 0, 1.30),
    "night": DocumentedScores(15, 1, 3, 11, 0, 1.50),
    "sun": DocumentedScores(18, 3, 3, 10, 0, 1.25),
    "far": DocumentedScores(18, 3, 3, 10, 0, 1.40),
    "wheel": DocumentedScores(18, 4, 3, 12, 0, 1.40),
    "strobe": DocumentedScores(16, 6, 3, 10, 0, 1.50),
}
TRIPS = {
    "shake": DocumentedScores(16, None, 3, 0, None, 1.42),
    "trees": DocumentedScores(18, None, 3, 0, None, 1.40),
}


@pytest.fixture(scope="module")
def trip_labels_path(tmp_path_factory):
    return generate_clip_set(CLIPS / "labels.csv", tmp_path_factory.mktemp("trips"), "trips")


@pytest.mark.parametrize("condition", SHORT_CLIPS)
def test_short_clips_under_condition_match_model_card(drowsyd, tmp_path, condition):
    labels_path = generate_clip_set(CLIPS / "labels.csv", tmp_path, condition)
    assert find_regressions(evaluate_labels(drowsyd, labels_path), SHORT_CLIPS[condition]) == []


@pytest.mark.parametrize("condition", TRIPS)
def test_trips_under_condition_match_model_card(drowsyd, tmp_path, trip_labels_path, condition):
    labels_path = generate_clip_set(trip_labels_path, tmp_path, condition)
    assert find_regressions(evaluate_labels(drowsyd, labels_path), TRIPS[condition]) == []
