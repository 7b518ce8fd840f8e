import sys
import time
from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from drowsyd.protocol.errors import DrowsydError, print_error
from drowsyd.protocol.store_reader import find_stores
from drowsyd.report.statistics import format_count
from drowsyd_depot.ingest.stores import import_store
from drowsyd_depot.management import PROGRAM
from drowsyd_depot.management.base import DepotCommand
from drowsyd_depot.models import Trip
from drowsyd_depot.statistics.segments import recompute_all_stale_trips


class Command(DepotCommand):
    help = "import copies of devices' event stores"
    creates_depot = True

    def add_arguments(self, parser: ArgumentParser) -> None:
        help_text = "events.db files, or directories that contain them"
        parser.add_argument("stores", nargs="+", type=Path, metavar="STORE", help=help_text)

    def handle(self, *, stores: list[Path], **options: Any) -> None:
        exit_code = 0
        for path in find_stores(stores):
            try:
                counts = [f"{count:,} {table}" for table, count in import_store(path).items()]
                self.stdout.write(f"{path}: {', '.join(counts) or 'empty'}")
            except DrowsydError as error:
                exit_code = print_error(error, PROGRAM)
        recompute_all_stale_trips()
        days = self.config.settings.keep.days
        if expired_count := Trip.objects.filter(end__lt=time.time() - days * 86400).count():
            self.stdout.write(
                f"{format_count(expired_count, 'trip')} older than keep.days ({days:g}) "
                "will be deleted within the hour"
            )
        if exit_code:
            sys.exit(exit_code)
