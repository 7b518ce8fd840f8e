"""Expiry of old records."""

import time

from drowsyd_depot.fleet.drivers import save_driver
from drowsyd_depot.fleet.roster import add_shifts
from drowsyd_depot.models import ClipPart, Driver, Episode, RosterChange
from drowsyd_depot.retention.expiry import delete_expired_records
from support.depots import build_alarm, build_clip_parts, build_shift


def test_records_past_their_retention_period_are_deleted(depot_config, ingest):
    for age_days in (400, 40, 1):
        age_s = age_days * 86400
        alarm = build_alarm(age_s, trip=f"age {age_days}", boot_time=time.time() - age_s - 86400)
        ingest(alarm, *build_clip_parts(alarm), age_s=age_s)
    add_shifts([build_shift("Retired", 400 * 24, 399 * 24), build_shift("Working", 24, None)])
    RosterChange.objects.update(time=time.time() - 400 * 86400)
    save_driver("E7", "Not yet rostered", "admin")
    while delete_expired_records(depot_config.settings.keep):
        pass
    assert sorted(Episode.objects.values_list("trip__uid", flat=True)) == ["age 1", "age 40"]
    assert {part.episode for part in ClipPart.objects.all()} == {alarm.id}
    assert {driver.name for driver in Driver.objects.all()} == {"Working", "Not yet rostered"}
    assert not RosterChange.objects.exists()
