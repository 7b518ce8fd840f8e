from argparse import ArgumentParser
from typing import Any

from drowsyd_depot.accounts.audit import log_action
from drowsyd_depot.management.base import DepotCommand
from drowsyd_depot.privacy.erasure import erase_driver
from drowsyd_depot.privacy.selection import require_driver
from drowsyd_depot.statistics.segments import recompute_all_stale_trips


class Command(DepotCommand):
    help = "delete a driver and all records from that driver's shifts"

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("name", metavar="driver", help="the driver's name or id")

    def handle(self, *, name: str, **options: Any) -> None:
        driver = require_driver(name)
        log_action(None, "erased a driver", f"driver {driver.id}")
        erase_driver(driver)
        recompute_all_stale_trips()
        self.stdout.write(f"erased {name}")
