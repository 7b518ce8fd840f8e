from argparse import ArgumentParser
from typing import Any

from drowsyd.protocol.errors import DrowsydError
from drowsyd_depot.accounts.audit import log_action
from drowsyd_depot.accounts.tokens import reset_token
from drowsyd_depot.management.accounts import AccountCommand
from drowsyd_depot.models import ApiToken


class Command(AccountCommand):
    help = "create an API token or replace the one with this name, and print it"

    def add_arguments(self, parser: ArgumentParser) -> None:
        super().add_arguments(parser)
        parser.add_argument("--revoke", action="store_true", help="delete the token")

    def handle(self, *, revoke: bool, **options: Any) -> None:
        token = self.build_account(ApiToken, options)
        if not revoke:
            self.stdout.write(reset_token(token))
        elif token.id:
            token.delete()
            self.stdout.write(f"revoked {token.username}")
        else:
            raise DrowsydError(f"no token is named {token.username!r}")
        log_action(None, "revoked a token" if revoke else "created a token", token.actor_name)
