"""What the commands `user` and `token` share."""

from argparse import ArgumentParser
from typing import Any

from drowsyd.protocol.errors import DrowsydError
from drowsyd_depot.accounts.users import find_or_build_account
from drowsyd_depot.management.base import DepotCommand
from drowsyd_depot.models import ROLES_BY_LABEL, ApiToken, Role, User
from drowsyd_depot.web.accounts.forms import parse_permissions


class AccountCommand(DepotCommand):
    creates_depot = True

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("name")
        parser.add_argument("--role", choices=ROLES_BY_LABEL, help="default for a new name: viewer")
        parser.add_argument(
            "--personal-data",
            action="store_true",
            help="with --role viewer: show drivers' names, locations and notes",
        )
        parser.add_argument(
            "--driver", help="with --role driver: the name or id in the roster (default: NAME)"
        )

    def build_account[Model: (User, ApiToken)](
        self, model: type[Model], options: dict[str, Any]
    ) -> Model:
        """Return the new or existing account, with the options applied but not saved."""
        account = find_or_build_account(model, options["name"])
        role, personal_data, driver = options["role"], options["personal_data"], options["driver"]
        if role == Role.DRIVER.label:
            driver = driver or options["name"]
        if role:
            parse_permissions(role, personal_data, driver).apply_to(account)
        elif personal_data or driver:
            raise DrowsydError("--personal-data and --driver require --role")
        return account
