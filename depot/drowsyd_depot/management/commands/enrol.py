from argparse import ArgumentParser
from typing import Any

from drowsyd_depot.fleet.enrolment import enrol_vehicle
from drowsyd_depot.management.base import BROKER_RELOAD_HINT, DepotCommand


class Command(DepotCommand):
    help = "create a vehicle's broker login, and print its device's configuration"

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("vehicle")
        parser.add_argument("--url", required=True, help="the broker URL that the vehicles use")
        parser.add_argument(
            "--ca-file",
            default="",
            metavar="PATH",
            help="the path, on the device, of the CA file for the broker's certificate",
        )

    def handle(self, *, vehicle: str, url: str, ca_file: str, **options: Any) -> None:
        self.stdout.write(enrol_vehicle(self.config, vehicle, url, ca_file))
        self.stderr.write(BROKER_RELOAD_HINT)
