"""Writes the audit log."""

import getpass
import time

from drowsyd_depot.models import Account, AuditLogEntry


def get_actor_name(account: Account | None) -> str:
    """If `account` is None, return the system user who ran the command."""
    return account.actor_name if account else f"{getpass.getuser()} (command line)"


def log_action(account: Account | None, action: str, subject: str) -> None:
    username = get_actor_name(account)
    AuditLogEntry.objects.create(time=time.time(), user=username, action=action, subject=subject)
