import pytest

from drowsyd_export.training.finetuning.validation import select_update_fraction


@pytest.mark.parametrize(
    ("before", "half", "quarter", "expected_fraction", "expected_evaluations"),
    [
        ((5, 1), (2, 1), (4, 1), 0.5, [0.5]),
        ((5, 1), (0, 2), (4, 1), 0.25, [0.5, 0.25]),  # fewer misses do not offset a false alarm
        ((5, 1), (6, 0), (5, 1), None, [0.5, 0.25]),  # an unchanged score is no improvement
        ((0, 0), (0, 0), (0, 0), None, []),
    ],
)
def test_largest_update_fraction_that_only_improves_is_selected(
    before, half, quarter, expected_fraction, expected_evaluations
):
    evaluations = []

    def name_counts(counts):
        return dict(zip(("misses", "false alarms"), counts, strict=True))

    def evaluate_fraction(fraction):
        evaluations.append(fraction)
        return name_counts({0.5: half, 0.25: quarter}[fraction])

    assert select_update_fraction(name_counts(before), evaluate_fraction) == expected_fraction
    assert evaluations == expected_evaluations
