"""Erases one driver."""

import json
import time

from axes.models import AccessAttempt
from django.contrib.auth import SESSION_KEY
from django.contrib.sessions.models import Session
from django.db import connection, transaction

from drowsyd_depot.fleet.drivers import lock_roster
from drowsyd_depot.fleet.names import normalize_name
from drowsyd_depot.models import Dispute, Driver, Episode, Shift, Trip, TripSegment, User
from drowsyd_depot.privacy.mentions import FREE_TEXT_COLUMNS, NameMatcher, get_driver_names
from drowsyd_depot.privacy.selection import select_rejected_messages, select_vehicle_notifications
from drowsyd_depot.retention.erasure import delete_shift_records
from drowsyd_depot.retention.tombstones import create_tombstones
from drowsyd_depot.statistics.segments import get_overlapping_trips


def _erase_shift(shift: Shift, now: float) -> None:
    """A past shift remains as a tombstone, so that no backlog or import restores its records."""
    if shift.start >= now:
        shift.delete()
        return
    shift.driver, shift.end = None, min(shift.end or now, now)
    shift.save()
    select_vehicle_notifications(shift).delete()
    trips = list(get_overlapping_trips(shift.vehicle_id, shift.start, shift.end))
    for trip in trips:
        delete_shift_records(trip, shift)
    Trip.objects.filter(id__in=[trip.id for trip in trips]).update(stale_since=0)


def _erase_login_data(user: User | None, matcher: NameMatcher) -> None:
    """Delete the sessions and failed logins of `user`, and the driver's name from all others."""
    for attempt in AccessAttempt.objects.all():
        username = attempt.username or ""
        is_own = user is not None and username.casefold() == user.username.casefold()
        if is_own or matcher.is_mentioned(username):
            attempt.delete()
    for session in Session.objects.all():
        values = session.get_decoded()
        if user and values.get(SESSION_KEY) == str(user.id):
            session.delete()
            continue
        # A session can hold an undisplayed message or an unsaved form.
        kept_values = {
            key: value
            for key, value in values.items()
            if key.startswith("_auth") or not matcher.is_mentioned(json.dumps(value))
        }
        if kept_values != values:
            Session.objects.save(session.session_key, kept_values, session.expire_date)


@transaction.atomic
def _delete_driver(driver: Driver) -> None:
    lock_roster()
    now, matcher = time.time(), NameMatcher(driver)
    shifts = list(driver.shifts.select_related("vehicle"))
    # The roster must still accept the shifts of another driver with the same name.
    keys = set(map(normalize_name, get_driver_names(driver)))
    keys -= set(Driver.objects.exclude(id=driver.id).values_list("key", flat=True))
    create_tombstones(keys, driver.external_id, max([now, *(shift.start for shift in shifts)]))
    select_rejected_messages(matcher, shifts).delete()
    _erase_login_data(User.objects.filter(driver=driver).first(), matcher)
    for shift in shifts:
        _erase_shift(shift, now)
    # After a correction of the roster, the driver's disputes can be on another driver's alarms.
    other_disputes = Dispute.objects.filter(resolved_time=None).exclude(driver=driver)
    Episode.objects.filter(disputed=True, disputes__driver=driver).exclude(
        id__in=other_disputes.values("episode")
    ).update(disputed=False)
    TripSegment.objects.filter(driver=driver).delete()
    driver.delete()  # with the driver's login, tokens, disputes and roster history
    for model, row_id, text in list(matcher.find_mentions()):
        redacted = {FREE_TEXT_COLUMNS[model]: matcher.redact_text(text)}
        model._default_manager.filter(pk=row_id).update(**redacted)


def erase_driver(driver: Driver) -> None:
    """docs/privacy.md lists what is deleted and what remains."""
    _delete_driver(driver)
    if connection.vendor == "sqlite":  # the write-ahead log contains copies of the deleted rows
        with connection.cursor() as cursor:
            cursor.execute("PRAGMA wal_checkpoint(TRUNCATE)")
