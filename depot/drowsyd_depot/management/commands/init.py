from typing import Any

from drowsyd_depot.config import SETTINGS_FILENAME
from drowsyd_depot.fleet import enrolment
from drowsyd_depot.management.base import DepotCommand


class Command(DepotCommand):
    help = "create the directory, with its settings and the broker's files"
    creates_depot = True

    def handle(self, **options: Any) -> None:
        enrolment.set_up_broker(self.config)
        directory = self.config.directory
        self.stdout.write(f"The depot's settings are in {directory / SETTINGS_FILENAME}")
        self.stdout.write(f"Mosquitto's settings are in {directory / enrolment.BROKER_CONFIG_PATH}")
