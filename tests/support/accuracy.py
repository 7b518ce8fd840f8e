"""Compares the output of `drowsyd eval` with the figures in docs/model-card.md."""

import json
import subprocess
import sys
from dataclasses import dataclass

from support.footage import DATA


@dataclass(frozen=True)
class DocumentedScores:
    """One row of the model card. None is an empty cell."""

    closure_count: int
    false_alarm_count: int | None
    nod_count: int
    yawn_count: int
    false_yawn_count: int | None
    median_delay_s: float | None


def evaluate_labels(drowsyd, labels_path):
    status, stdout, stderr = drowsyd("eval", "--json", labels_path)
    assert status == 0, stderr
    return json.loads(stdout)["all"]


def generate_clip_set(labels_path, directory, set_name):
    """Write `set_name`, which is `trips` or a road condition. Return the path of its labels."""
    tool_path = DATA.parent / "tools" / "hard_clips.py"
    subprocess.check_output([sys.executable, tool_path, labels_path, directory, set_name])
    return directory / set_name / "labels.csv"


def find_regressions(totals, documented):
    """Return a description of each figure in `totals` that is worse than `documented`."""
    minimums = {
        "closures": documented.closure_count,
        "nods": documented.nod_count,
        "yawns": documented.yawn_count,
    }
    maximums = {
        "false_alarm_events": documented.false_alarm_count,
        "false_yawns": documented.false_yawn_count,
        "median_delay_s": documented.median_delay_s,
    }
    return [
        f"{name}: {totals[name]['caught']} < {minimum}"
        for name, minimum in minimums.items()
        if totals[name]["caught"] < minimum
    ] + [
        f"{name}: {totals[name]} > {maximum}"
        for name, maximum in maximums.items()
        if maximum is not None and round(totals[name] or 0, 2) > maximum
    ]
