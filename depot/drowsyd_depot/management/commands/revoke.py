from argparse import ArgumentParser
from typing import Any

from drowsyd.protocol.errors import DrowsydError
from drowsyd_depot.fleet.enrolment import revoke_vehicle
from drowsyd_depot.management.base import BROKER_RELOAD_HINT, DepotCommand


class Command(DepotCommand):
    help = "remove a vehicle's broker login; its records are kept"

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("vehicle")

    def handle(self, *, vehicle: str, **options: Any) -> None:
        if not revoke_vehicle(self.config, vehicle):
            raise DrowsydError(f"no vehicle named {vehicle!r} is enrolled")
        self.stdout.write(BROKER_RELOAD_HINT)
