"""drowsyd report"""

import json
from argparse import Namespace

from drowsyd.cli.selection import parse_selection
from drowsyd.config.schema import Config
from drowsyd.protocol.files import require_output_path
from drowsyd.report.page import render_report
from drowsyd.report.statistics import format_count, get_natural_sort_key
from drowsyd.report.stores import summarize_stores


def main(arguments: Namespace, config: Config) -> int:
    require_output_path(arguments.out, ".html")
    store_paths, record_filter = parse_selection(arguments, config)
    fleet = summarize_stores(store_paths, record_filter)
    arguments.out.write_text(
        render_report(fleet, record_filter), encoding="utf-8", errors="replace"
    )
    if arguments.json:
        for row in sorted(fleet.vehicles, key=lambda row: get_natural_sort_key(row.name)):
            attention = [reason.text for reason in row.attention_reasons]
            print(json.dumps({"vehicle": row.name, **vars(row.totals), "attention": attention}))
    else:
        vehicles, trips = (
            format_count(len(fleet.vehicles), "vehicle"),
            format_count(len(fleet.trips), "trip"),
        )
        print(f"wrote {arguments.out}: {vehicles}, {trips}")
    return 1 if fleet.unreadable else 0
