from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from drowsyd.protocol.files import replace_atomically, require_output_path
from drowsyd.report.statistics import format_count
from drowsyd_depot.accounts.audit import log_action
from drowsyd_depot.management.base import DepotCommand
from drowsyd_depot.privacy.export import export_driver
from drowsyd_depot.privacy.selection import require_driver


class Command(DepotCommand):
    help = "write all that the depot holds on one driver"

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("name", metavar="driver", help="the driver's name or id")
        parser.add_argument("output_path", type=Path, metavar="OUT.zip")

    def handle(self, *, name: str, output_path: Path, **options: Any) -> None:
        require_output_path(output_path, ".zip")
        driver = require_driver(name)
        with replace_atomically(output_path) as temp_path, temp_path.open("wb") as file:
            counts = export_driver(driver, file)
        log_action(None, "exported a driver's data", f"driver {driver.id}")
        summary = ", ".join(format_count(count, noun) for noun, count in counts.items())
        self.stdout.write(f"wrote {output_path}: {summary}")
