from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from drowsyd.protocol.files import require_output_path
from drowsyd.report.statistics import format_count
from drowsyd_depot.accounts.audit import log_action
from drowsyd_depot.management.base import DepotCommand
from drowsyd_depot.reviews.labels import export_labels


class Command(DepotCommand):
    help = "write the reviewed clips and their labels.csv"

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("output_path", type=Path, metavar="OUT.zip")

    def handle(self, *, output_path: Path, **options: Any) -> None:
        require_output_path(output_path, ".zip")
        output_path.touch(0o600)
        with output_path.open("wb") as file:
            summary = format_count(export_labels(file), "clip")
        log_action(None, "exported the reviewed clips", summary)
        self.stdout.write(f"wrote {output_path}: {summary}")
