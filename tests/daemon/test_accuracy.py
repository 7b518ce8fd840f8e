"""The default model and policy score no worse than docs/model-card.md says.

The larger sets take too long for CI: `make accuracy` runs them and road_condition_cases.py.
"""

import pytest

from support.accuracy import DocumentedScores, evaluate_labels, find_regressions, generate_clip_set
from support.footage import CLIPS, DATA, needs_data

pytestmark = [needs_data, pytest.mark.slow]

# Closures, false alarms, nods, yawns, false yawns, median delay: the model card's columns.
SHORT_CLIPS = DocumentedScores(18, 3, 3, 12, 0, 1.30)
TRIPS = DocumentedScores(17, None, 3, 0, None, 1.27)
AWAKE = DocumentedScores(0, 0, 0, 0, 0, None)
CAB = DocumentedScores(1, 1, 0, 3, 0, 2.15)


def test_short_clips_match_model_card(drowsyd):
    totals = evaluate_labels(drowsyd, CLIPS / "labels.csv")
    assert find_regressions(totals, SHORT_CLIPS) == []
    assert totals["after_awake"]["closures"]["caught"] >= 16


@pytest.mark.accuracy
def test_trips_match_model_card(drowsyd, tmp_path):
    labels_path = generate_clip_set(CLIPS / "labels.csv", tmp_path, "trips")
    assert find_regressions(evaluate_labels(drowsyd, labels_path), TRIPS) == []


@pytest.mark.accuracy
def test_awake_set_matches_model_card(drowsyd):
    assert find_regressions(evaluate_labels(drowsyd, DATA / "awake" / "labels.csv"), AWAKE) == []


def test_cab_set_matches_model_card(drowsyd):
    assert find_regressions(evaluate_labels(drowsyd, DATA / "cab" / "labels.csv"), CAB) == []
