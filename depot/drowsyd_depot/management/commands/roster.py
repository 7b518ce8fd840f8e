from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from drowsyd.protocol.errors import DrowsydError
from drowsyd.protocol.files import require_file
from drowsyd_depot.accounts.audit import get_actor_name
from drowsyd_depot.fleet import roster, roster_file
from drowsyd_depot.fleet.shift_times import DATE_ORDERS
from drowsyd_depot.management.base import DepotCommand
from drowsyd_depot.statistics.segments import recompute_all_stale_trips


class Command(DepotCommand):
    help = "add the shifts in a CSV, .xlsx or .ods file"

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", type=Path)
        parser.add_argument("--first", choices=DATE_ORDERS, help="which comes first in 01/02/2027")
        parser.add_argument(
            "--replace",
            action="store_true",
            help="remove all other shifts of the file's vehicles in the file's period",
        )

    def handle(self, *, file: Path, first: str | None, replace: bool, **options: Any) -> None:
        require_file(file, DrowsydError)
        with file.open("rb") as stream:
            content = stream.read((roster_file.MAX_FILE_MB << 20) + 1)
        try:
            parsed_file = roster_file.parse_roster(content, first)
            outcomes = roster.import_roster(parsed_file, get_actor_name(None), replace)
        except DrowsydError as error:
            raise DrowsydError(f"{file}: {error}") from error
        self.stdout.write(roster.format_outcomes(outcomes))
        for warning in parsed_file.warnings:
            self.stderr.write(warning)
        recompute_all_stale_trips()
