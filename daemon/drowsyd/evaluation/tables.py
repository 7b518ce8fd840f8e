"""Formats scores as text tables."""

from collections.abc import Mapping, Sequence

_MAX_LISTED_CLOSURE_COUNT = 5  # the JSON output has all of them


def format_table(rows: Sequence[Sequence[object]]) -> str:
    """The first column is left-aligned, and the others are right-aligned."""
    cells = [list(map(str, row)) for row in rows]
    first_width, *widths = (max(map(len, column)) for column in zip(*cells, strict=True))
    return "\n".join(
        "  ".join([title.ljust(first_width), *map(str.rjust, values, widths)])
        for title, *values in cells
    )


def _format_groups(groups: Mapping[str, Mapping[str, object]]) -> str:
    """Format one row per group. The keys of a group are the column headings."""
    headings = next(iter(groups.values()))
    return format_table(
        [("", *headings), *((title, *row.values()) for title, row in groups.items())]
    )


def _format_count(counts: dict) -> str:
    return "{caught} of {total}".format(**counts)


def _format_percent(fraction: float | None) -> str:
    return "-" if fraction is None else f"{fraction:.1%}"


def _format_delay(delay_s: float | None) -> str:
    return "-" if delay_s is None else f"{delay_s:.2f} s"


def _format_detections(totals: dict, has_away: bool = False) -> dict[str, object]:
    return {
        "Closures": _format_count(totals["closures"]),
        "Nods": _format_count(totals["nods"]),
        "Yawns": _format_count(totals["yawns"]),
        **({"Looks away": _format_count(totals["aways"])} if has_away else {}),
        "Median delay": _format_delay(totals["median_delay_s"]),
    }


def format_events_table(groups: Mapping[str, dict]) -> str:
    """Format the scores from a cold start."""
    return _format_groups(
        {
            title: {
                "Clips": totals["clips"],
                **_format_detections(totals),
                "False alarms": totals["false_alarms"],
                "False yawns": totals["false_yawns"],
            }
            for title, totals in groups.items()
        }
    )


def format_after_awake_table(groups: Mapping[str, dict]) -> str:
    has_away = any(totals["aways"]["total"] for totals in groups.values())
    return _format_groups(
        {
            title: _format_detections(totals["after_awake"], has_away)
            for title, totals in groups.items()
        }
    )


def _format_false_alarm_rate(totals: dict) -> str:
    per_hour = totals["false_alarms_per_hour"]
    return "{rate:g} ({low:g} to {high:g})".format(**per_hour) if per_hour else "-"


def format_false_alarm_table(totals: dict) -> str:
    return format_table(
        [
            ("Time outside every span", f"{totals['alert_seconds'] / 60:.1f} min"),
            ("False alarms an hour (95% interval)", _format_false_alarm_rate(totals)),
            ("False distracted warnings", totals["false_distractions"]),
            ("False siren", f"{totals['false_siren_s']:.1f} s"),
            (
                "Yawns with an alarm",
                f"{totals['alarms_during_yawns']} of {totals['yawns']['total']}",
            ),
            (
                "Long closures that went on to sleep",
                "{went_on_to_sleep} of {total}".format(**totals["long_closures"]),
            ),
        ]
    )


def format_trips_table(groups: Mapping[str, dict]) -> str:
    """Format the detections after awake footage, with the false alarm rate."""
    return _format_groups(
        {
            title: _format_detections(totals["after_awake"])
            | {"False alarms an hour": _format_false_alarm_rate(totals)}
            for title, totals in groups.items()
        }
    )


def format_sweep_table(sweep: dict) -> str:
    return _format_groups(
        {
            f"{sweep['key']} = {str(point['value']).lower()}": {
                **_format_detections(point),
                "Closures after awake": _format_count(point["after_awake"]["closures"]),
                "False alarms an hour": _format_false_alarm_rate(point),
            }
            for point in sweep["points"]
        }
    )


def format_windows_table(groups: Mapping[str, dict]) -> str:
    return _format_groups(
        {
            title: {
                "Windows": windows["total"],
                "Drowsy": windows["drowsy"],
                "Accuracy": _format_percent(windows["accuracy"]),
                "Drowsy caught": _format_percent(windows["caught"]),
                "Alert called drowsy": _format_percent(windows["false"]),
            }
            for title, windows in groups.items()
        }
    )


def format_sensitivity_table(points: Sequence[dict]) -> str:
    return _format_groups(
        {
            f"thresholds.eyes_shut = {point['threshold']:g}": {
                "Missed closures": point["missed_closures"],
                "Missed after awake": point["missed_closures_after_awake"],
                "False alarms": point["false_alarms"],
                "False alarms an hour": _format_false_alarm_rate(point),
                "Median delay": _format_delay(point["median_delay_s"]),
            }
            for point in points
        }
    )


def format_evidence_table(ranking: dict) -> str:
    """List the weakest closures, each with the awake windows whose evidence is as high."""
    rows = [
        (
            f"{index}. {point['clip']} at {point['t']:g} s",
            f"{point['evidence']:.2f}",
            f"{point['awake_windows']} of {ranking['awake_windows']}",
        )
        for index, point in enumerate(ranking["points"][:_MAX_LISTED_CLOSURE_COUNT], 1)
    ]
    return format_table([("Weakest closures", "Peak evidence", "Awake windows as high"), *rows])


def format_fatigue_tables(fatigue: dict) -> list[str]:
    """Return a table of rank correlations, and one of sensitivity and specificity."""

    def format_proportion(proportion: dict | None) -> str:
        return "{rate:.0%} ({correct} of {total})".format(**proportion) if proportion else "-"

    def format_correlation(correlation: float | None) -> str:
        return "-" if correlation is None else f"{correlation:.2f}"

    groups = {"all": fatigue["all"]} | {
        f"person: {person}": scores for person, scores in fatigue["person"].items()
    }
    correlations = {
        title: {
            "Ratings": scores["ratings"],
            "Rank correlation": format_correlation(scores["rank_correlation"]),
        }
        for title, scores in groups.items()
    }
    cutoff_rows = [
        (
            title,
            f"{cutoff['min_kss']}+",
            f"{cutoff['min_level']}+",
            format_proportion(cutoff["sensitivity"]),
            format_proportion(cutoff["specificity"]),
        )
        for title, scores in groups.items()
        for cutoff in scores["cutoffs"]
    ]
    headings = ("", "KSS", "Level", "Sensitivity", "Specificity")
    return [_format_groups(correlations), format_table([headings, *cutoff_rows])]
