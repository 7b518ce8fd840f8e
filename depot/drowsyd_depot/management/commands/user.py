from typing import Any

from drowsyd_depot.accounts.audit import log_action
from drowsyd_depot.accounts.users import reset_password
from drowsyd_depot.management.accounts import AccountCommand
from drowsyd_depot.models import User


class Command(AccountCommand):
    help = "add a user or reset a user's password, and print the password"

    def handle(self, **options: Any) -> None:
        password = reset_password(user := self.build_account(User, options))
        log_action(None, "set a user's password", user.actor_name)
        self.stdout.write(password)
