from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from drowsyd.protocol.files import require_output_path
from drowsyd_depot.management.base import DepotCommand
from drowsyd_depot.operations.backup import create_backup


class Command(DepotCommand):
    help = "write the whole depot to one file"

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("output_path", type=Path, metavar="OUT.zip")

    def handle(self, *, output_path: Path, **options: Any) -> None:
        require_output_path(output_path, ".zip")
        create_backup(self.config, output_path)
        self.stdout.write(f"wrote {output_path}")
