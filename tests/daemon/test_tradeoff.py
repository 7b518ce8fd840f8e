"""`drowsyd eval`: missed closures against false alarms over all thresholds."""

import json

import pytest

from support.signals import write_signals_file

HEADER = "clip,person,kind,start_s,end_s\n"


@pytest.fixture
def labels_paths(tmp_path):
    """One file has closures of four lengths, the other an awake clip with two false closures."""
    rows = []
    for index, shut_s in enumerate((0.2, 0.4, 0.6, 3)):
        write_signals_file(tmp_path / f"{index}.csv", [(1, 0.02), (shut_s, 0.98), (1, 0.02)])
        rows.append(f"{index}.csv,p{index},closure,1,{1 + shut_s}\n")
    (tmp_path / "closures.csv").write_text(HEADER + "".join(rows))
    segments = [(7, 0.02), (0.5, 0.98), (14.5, 0.02), (2, 0.98), (6, 0.02)]
    write_signals_file(tmp_path / "awake.csv", segments, start_s=1000)
    (tmp_path / "awake-labels.csv").write_text(HEADER + "awake.csv,p9,alert,,\n")
    return tmp_path / "closures.csv", tmp_path / "awake-labels.csv"


def test_each_closure_is_ranked_against_awake_windows(drowsyd, labels_paths):
    summary = json.loads(drowsyd("eval", "--json", *labels_paths)[1])
    ranking = summary["tradeoff"]["evidence"]
    assert (ranking["closures"], ranking["awake_windows"]) == (4, 6)
    assert [(point["missed_closures"], point["clip"]) for point in ranking["points"]] == [
        (index, f"{index}.csv") for index in range(4)
    ]
    # The 0.5 s false closure outscores the 0.4 s closure, and the 2 s one also the 0.6 s closure.
    assert [point["awake_windows"] for point in ranking["points"][1:3]] == [2, 1]
    assert ranking["above_third_weakest"] == 1
    assert summary["all"]["alert_seconds"] < 40


def test_ranking_has_no_headline_count_with_fewer_than_three_closures(drowsyd, labels_paths):
    ranking = json.loads(drowsyd("eval", "--json", labels_paths[1])[1])["tradeoff"]["evidence"]
    assert (ranking["points"], ranking["above_third_weakest"]) == ([], None)


def test_higher_threshold_trades_false_alarms_for_misses(drowsyd, tmp_path):
    for name, eyes_shut in (("closure", 0.62), ("awake", 0.38)):
        write_signals_file(tmp_path / f"{name}.csv", [(3, 0.02), (4, eyes_shut), (2, 0.02)])
    labels_path = tmp_path / "labels.csv"
    labels_path.write_text(HEADER + "closure.csv,p1,closure,3,7\nawake.csv,p2,alert,,\n")
    (tmp_path / "config.toml").write_text("thresholds.eyes_shut = 0.55")
    options = "--json", "--config", tmp_path / "config.toml"
    summary = json.loads(drowsyd("eval", labels_path, *options)[1])
    points = {
        point["threshold"]: (point["missed_closures"], point["false_alarms"])
        for point in summary["tradeoff"]["thresholds"]
    }
    assert list(points) == [0.1, 0.2, 0.3, 0.4, 0.5, 0.55, 0.6, 0.7, 0.8, 0.9]
    assert (points[0.1], points[0.9]) == ((0, 1), (1, 0))
    assert points[0.55] == (
        1 - summary["all"]["closures"]["caught"],
        summary["all"]["false_alarms"],
    )


def test_tables_show_thresholds_and_weakest_closures(drowsyd, labels_paths):
    lines = [" ".join(line.split()) for line in drowsyd("eval", *labels_paths)[1].splitlines()]
    assert any(line.startswith("thresholds.eyes_shut = 0.5 3 3 1 ") for line in lines)
    assert any(line.startswith("3. 2.csv at 1 s") and line.endswith("1 of 6") for line in lines)
