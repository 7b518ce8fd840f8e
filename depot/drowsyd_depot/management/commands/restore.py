from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from drowsyd_depot.management.base import DepotCommand
from drowsyd_depot.operations.backup import restore_backup


class Command(DepotCommand):
    help = "create a depot from a backup, in an empty directory"

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", type=Path)

    def prepare_depot(self) -> None:
        """Create nothing: the directory and the database must be empty."""

    def handle(self, *, file: Path, **options: Any) -> None:
        restore_backup(file, self.config.directory)
        self.stdout.write(f"restored to {self.config.directory}")
