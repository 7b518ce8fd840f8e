"""The tables of the admin page."""

from typing import Any

from django.db.models import Q
from pydantic import BaseModel

from drowsyd_depot.models import AuditLogEntry, RejectedMessage, Role, User
from drowsyd_depot.tables.base import Row, Table
from drowsyd_depot.tables.fields import Filters, Id, PeriodFilters, Time, build_condition


class UserItem(BaseModel):
    id: int
    username: str
    role: str
    personal_data: bool
    driver_id: int | None
    last_login: Time | None


class UserFilters(Filters):
    driver_id: Id | None = None

    def to_condition(self) -> Q:
        return build_condition(driver=self.driver_id)


class UserTable(Table):
    name = "users"
    description = "Users and their roles"
    model, item_class, filters_class = User, UserItem, UserFilters
    min_role = Role.ADMIN

    def complete_rows(self, rows: list[Row], filters: Any) -> None:
        for row in rows:
            row["role"] = Role(row["role"]).label
            row["last_login"] = row["last_login"] and row["last_login"].timestamp()


class AuditLogItem(BaseModel):
    id: int
    time: Time
    user: str
    action: str
    subject: str


class AuditLogTable(Table):
    name = "audit-log"
    description = "The log of clip views, exports, erasures and account changes, the newest first"
    model, item_class, filters_class = AuditLogEntry, AuditLogItem, PeriodFilters
    min_role = Role.ADMIN
    ordering = ("-time", "-id")


class RejectedMessageItem(BaseModel):
    id: int
    time: Time
    topic: str
    size: int
    error_message: str
    sample: str


class RejectedMessageTable(Table):
    name = "rejected-messages"
    description = "The latest messages that the depot set aside, the newest first"
    model, item_class, filters_class = RejectedMessage, RejectedMessageItem, PeriodFilters
    min_role = Role.ADMIN
    ordering = ("-id", "-id")
