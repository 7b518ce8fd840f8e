"""Decides from the errors on the validation people whether a fine-tuned model is written."""

from collections.abc import Callable, Mapping

# The fractions of the weight update to try if the full update regresses. Each further one would
# be another chance to fit the few validation people by luck.
_UPDATE_FRACTIONS = (0.5, 0.25)


def count_errors(totals: dict) -> dict[str, int]:
    """Count each error type separately, so that fewer false alarms cannot offset a miss."""

    def count_missed(scores: dict, *kinds: str) -> int:
        return sum(scores[kind]["total"] - scores[kind]["caught"] for kind in kinds)

    return {
        "missed closures and nods": count_missed(totals, "closures", "nods"),
        "missed closures and nods after awake footage": count_missed(
            totals["after_awake"], "closures", "nods"
        ),
        "false alarms": totals["false_alarms"],
        "missed and false yawns": count_missed(totals, "yawns") + totals["false_yawns"],
    }


def find_regressions(before: Mapping[str, int], after: Mapping[str, int]) -> list[str]:
    return [
        f"{kind} {before[kind]} to {after[kind]}" for kind in after if after[kind] > before[kind]
    ]


def select_update_fraction(
    errors_before: Mapping[str, int], evaluate_fraction: Callable[[float], Mapping[str, int]]
) -> float | None:
    """Return the largest fraction that removes an error and adds none, or None if none does.

    A small enough update changes nothing, so the absence of regressions is not sufficient. The
    returned fraction is the one that was evaluated last.
    """
    if not any(errors_before.values()):
        return None
    for fraction in _UPDATE_FRACTIONS:
        errors = evaluate_fraction(fraction)
        if errors != errors_before and not find_regressions(errors_before, errors):
            return fraction
    return None
