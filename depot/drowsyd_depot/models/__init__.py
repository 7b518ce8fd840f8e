"""The depot's tables. Times are Unix timestamps in seconds, as in a device's event store.

The `uid` of a trip, event or episode is the device's id for it. It is unique only within one
vehicle, so a device cannot modify the records of another vehicle.
"""

from drowsyd_depot.models.accounts import (
    ROLES_BY_LABEL,
    Account,
    ApiToken,
    AuditLogEntry,
    Role,
    User,
)
from drowsyd_depot.models.changes import Change
from drowsyd_depot.models.episodes import ClipPart, Dispute, Episode, ReviewChange, Trace
from drowsyd_depot.models.erasure import DriverTombstone
from drowsyd_depot.models.notifications import Acknowledgement, Notification
from drowsyd_depot.models.records import CoveragePeriod, Event, SettingsSnapshot, Trip
from drowsyd_depot.models.roster import Driver, RosterChange, Shift
from drowsyd_depot.models.statistics import TripSegment
from drowsyd_depot.models.system import RejectedMessage, StateEntry
from drowsyd_depot.models.vehicles import ReceivedStream, Vehicle

__all__ = [
    "ROLES_BY_LABEL",
    "Account",
    "Acknowledgement",
    "ApiToken",
    "AuditLogEntry",
    "Change",
    "ClipPart",
    "CoveragePeriod",
    "Dispute",
    "Driver",
    "DriverTombstone",
    "Episode",
    "Event",
    "Notification",
    "ReceivedStream",
    "RejectedMessage",
    "ReviewChange",
    "Role",
    "RosterChange",
    "SettingsSnapshot",
    "Shift",
    "StateEntry",
    "Trace",
    "Trip",
    "TripSegment",
    "User",
    "Vehicle",
]
