from argparse import ArgumentParser
from typing import Any

from django.conf import settings

from drowsyd_depot.config import apply_overrides
from drowsyd_depot.fleet.enrolment import has_managed_broker, update_access_rules
from drowsyd_depot.management import PROGRAM
from drowsyd_depot.management.base import BROKER_RELOAD_HINT, DepotCommand
from drowsyd_depot.models import User
from drowsyd_depot.operations.server import run_server

# Each option overrides one key of depot.toml.
_KEYS_BY_OPTION = {
    "port": "web.port",
    "listen": "web.listen",
    "broker": "broker.url",
    "webhook": "notices.webhook",
}


class Command(DepotCommand):
    help = "run the depot; the directory and database are created if they are missing"
    creates_depot = True

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--port", type=int, metavar="N", help="default: 8600")
        parser.add_argument("--listen", metavar="ADDRESS", help="default: 127.0.0.1")
        parser.add_argument("--broker", metavar="URL", help="default: mqtt://127.0.0.1:1883")
        parser.add_argument(
            "--webhook", metavar="URL", help="receives a signed JSON POST for each notification"
        )

    def handle(self, **options: Any) -> None:
        overrides = {key: options[option] for option, key in _KEYS_BY_OPTION.items()}
        settings.DEPOT = apply_overrides(self.config, overrides)
        settings.ALLOWED_HOSTS.append(self.config.settings.web.listen)
        if has_managed_broker(self.config) and update_access_rules(self.config):
            self.stderr.write(f"The broker's access file has new rules. {BROKER_RELOAD_HINT}")
        run_server(self.config, self._print_startup_message)

    def _print_startup_message(self, url: str) -> None:
        web = self.config.settings.web
        self.stdout.write(f"The depot is at {url}")
        if web.listen in ("0.0.0.0", "::") and not web.url:
            self.stdout.write("Set web.url: other machines can connect only at that address.")
        if not User.objects.exists():
            command = f"{PROGRAM} user NAME --role admin --dir {self.config.directory}"
            self.stdout.write(f"No user exists yet. Run: {command}")
        self.stdout.flush()
