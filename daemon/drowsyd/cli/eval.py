"""drowsyd eval"""

import json
from argparse import Namespace

from drowsyd.cli.progress import show_progress
from drowsyd.config.schema import Config
from drowsyd.evaluation import sweep, tables, windows
from drowsyd.evaluation.fatigue import summarize_fatigue
from drowsyd.evaluation.labels import LabelSet
from drowsyd.evaluation.runner import (
    ProgressWrapper,
    build_summary,
    measure_fatigue_levels,
    observe_clips,
)
from drowsyd.evaluation.tradeoff import compute_tradeoff
from drowsyd.perception.model import load_model
from drowsyd.protocol.files import require_output_path


def _format_event_sections(summary: dict, has_alarms: bool) -> list[str]:
    overall, sections = {"all": summary["all"]}, []
    if has_alarms:
        groups = overall | {
            f"{condition}: {name}": totals
            for condition in ("light", "eyewear")
            for name, totals in summary[condition].items()
        }
        sections += [
            f"From a cold start\n{tables.format_events_table(groups)}",
            f"After the same person's awake footage, where there is any\n"
            f"{tables.format_after_awake_table(groups)}",
            tables.format_false_alarm_table(summary["all"]),
            "Missed closures against false alarms\n"
            + tables.format_sensitivity_table(summary["tradeoff"]["thresholds"]),
        ]
        if summary["all"]["closures"]["total"]:
            sections.append(tables.format_evidence_table(summary["tradeoff"]["evidence"]))
    conditions = overall | summary["condition"]
    sections.append(
        tables.format_windows_table({name: item["windows"] for name, item in conditions.items()})
    )
    if has_alarms and summary["mistakes"]:
        lines = ("{clip}  {t:.2f} s  {mistake}".format(**item) for item in summary["mistakes"])
        sections.append("\n".join(lines))
    if "sweep" in summary:
        sections.append(tables.format_sweep_table(summary["sweep"]))
    return sections


def _format_fatigue_sections(fatigue_summary: dict) -> list[str]:
    correlation_table, cutoff_table = tables.format_fatigue_tables(fatigue_summary)
    return [f"Fatigue level against KSS ratings\n{correlation_table}", cutoff_table]


def _create_progress(title: str, clip_count: int) -> ProgressWrapper:
    return lambda results: show_progress(results, title, clip_count, "clip")


def main(arguments: Namespace, config: Config) -> int:
    if arguments.plot:
        require_output_path(arguments.plot, ".svg")
    sweep_plan = sweep.plan_sweep(arguments.sweep, config) if arguments.sweep else None
    labels, model = LabelSet(arguments.labels), load_model(config)
    progress = _create_progress("eval", len(labels.clips))
    observed_clips = observe_clips(labels.clips, model, config, progress, arguments.fps)
    summary = build_summary(observed_clips, model, config)
    if observed_clips and not model.is_two_class:
        summary["tradeoff"] = compute_tradeoff(observed_clips, config)
    if sweep_plan:
        summary["sweep"] = sweep.run_sweep(sweep_plan, observed_clips)
    sections = _format_event_sections(summary, not model.is_two_class) if observed_clips else []
    if labels.ratings:
        progress = _create_progress("fatigue", len(labels.ratings))
        rated_levels = measure_fatigue_levels(
            labels.ratings, observed_clips, model, config, progress, arguments.fps
        )
        summary["fatigue"] = summarize_fatigue(rated_levels)
        sections += _format_fatigue_sections(summary["fatigue"])
    print(json.dumps(summary) if arguments.json else "\n\n".join(sections))
    if arguments.plot:
        if sweep_plan:
            svg = sweep.plot_sweep(summary["sweep"], model.version)
        else:
            svg = windows.plot_window_curve(summary["curve"], model.version)
        arguments.plot.write_text(svg, encoding="utf-8")
    return 0
