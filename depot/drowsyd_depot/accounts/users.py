"""Creates users, resets their passwords, and sets the permissions of users and tokens."""

import secrets
from dataclasses import dataclass

from axes.utils import reset as reset_lockout

from drowsyd.protocol.errors import DrowsydError
from drowsyd_depot.models import ApiToken, Driver, Role, User
from drowsyd_depot.models.accounts import MAX_USERNAME_LENGTH


@dataclass(frozen=True)
class Permissions:
    role: Role = Role.VIEWER
    personal_data: bool = False
    driver: Driver | None = None

    def __post_init__(self) -> None:
        if self.role == Role.DRIVER and not self.driver:
            raise DrowsydError("the role of driver requires a driver from the roster")
        if self.role != Role.DRIVER and self.driver:
            raise DrowsydError(f"the role of {self.role.label} cannot be limited to one driver")

    def __str__(self) -> str:
        return self.role.label + (" with personal data" if self.personal_data else "")

    def apply_to(self, account: User | ApiToken) -> None:
        """Set the fields of `account` without saving it."""
        if isinstance(account, User) and self.driver:
            other_user = User.objects.filter(driver=self.driver).exclude(id=account.id).first()
            if other_user:
                raise DrowsydError(f"that driver already has the user {other_user.username}")
        account.role, account.driver = self.role, self.driver
        account.personal_data = self.personal_data and self.role == Role.VIEWER


def find_or_build_account[Model: (User, ApiToken)](model: type[Model], name: str) -> Model:
    """Return the account `name`, or an unsaved one. Refuse a name that differs only in case."""
    name = User.normalize_username(name.strip())
    if not (name.isprintable() and 0 < len(name) <= MAX_USERNAME_LENGTH):
        raise DrowsydError(f"a name must have 1 to {MAX_USERNAME_LENGTH} printable characters")
    if account := model.objects.filter(username=name).first():
        return account
    # SQLite compares only ASCII letters case-insensitively.
    for existing_name in model.objects.values_list("username", flat=True):
        if existing_name.casefold() == name.casefold():
            raise DrowsydError(
                f"{existing_name} already exists; names must differ by more than case"
            )
    return model(username=name)


def reset_password(user: User) -> str:
    """Save `user` with a new random password, and return that. Sessions and a lockout end."""
    user.set_password(password := secrets.token_urlsafe(12))
    user.save()
    reset_lockout(username=user.username)
    return password


def create_or_reset_user(name: str, role: Role | None) -> str:
    """Return the user's new password. role=None keeps the role."""
    user = find_or_build_account(User, name)
    if role is not None:
        Permissions(role).apply_to(user)
    return reset_password(user)
