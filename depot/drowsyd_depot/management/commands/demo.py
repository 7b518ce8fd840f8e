from argparse import ArgumentParser
from typing import Any

from drowsyd.protocol.errors import DrowsydError
from drowsyd_depot.config import apply_overrides
from drowsyd_depot.demo.runner import run_demo
from drowsyd_depot.management.base import DepotCommand


class Command(DepotCommand):
    help = "run a temporary depot and broker with a simulated fleet"
    creates_depot = True

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--port", type=int, metavar="N", help="default: 8600")

    def prepare_depot(self) -> None:
        if any(self.config.directory.glob("*")):  # possible only under django-admin
            raise DrowsydError(f"{self.config.directory}: the demo requires an empty directory")
        super().prepare_depot()

    def handle(self, *, port: int | None, **options: Any) -> None:
        run_demo(apply_overrides(self.config, {"web.port": port}))
