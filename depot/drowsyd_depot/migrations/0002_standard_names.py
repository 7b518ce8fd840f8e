"""Rename the models, fields and stored keys of release 0.4."""

from django.db import migrations

MODEL_NAMES = {
    "Fact": "StateEntry",
    "LogLine": "AuditLogEntry",
    "Notice": "Notification",
    "Period": "CoveragePeriod",
    "SetAside": "RejectedMessage",
    "Stint": "TripSegment",
}
FIELD_NAMES = {
    "clippart": {"received": "received_time"},
    "episode": {"worst": "worst_event", "reviewed": "review_time"},
    "event": {"heard_s": "audible_uptime_s", "is_grouped_here": "is_grouped_by_depot"},
    "notification": {
        "due": "due_time",
        "queued": "queued_time",
        "attempts": "attempt_count",
        "sent": "sent_time",
    },
    "rejectedmessage": {"cause": "error_message"},
    "trace": {"received": "received_time"},
    "trip": {"dated": "dating_source", "first_s": "first_uptime_s", "last_s": "last_uptime_s"},
    "tripsegment": {"by_hour": "hourly_totals"},
    "vehicle": {
        "order": "health_order",
        "seen": "last_seen_time",
        "blind_since": "unmonitored_since",
    },
}
STATE_KEYS = {
    "set aside": "rejected_message_count",
    "most workers": "max_worker_count",
    "time zone": "time_zone",
}


def rename_stored_keys(apps, schema_editor) -> None:  # noqa: ANN001
    entries = apps.get_model("drowsyd_depot", "Fact").objects
    for old_name, new_name in STATE_KEYS.items():
        entries.filter(name=old_name).update(name=new_name)
    vehicles = apps.get_model("drowsyd_depot", "Vehicle").objects
    for vehicle in vehicles.filter(order__has_key="place"):
        vehicle.order["sequence"] = vehicle.order.pop("place")
        vehicle.save(update_fields=["order"])


class Migration(migrations.Migration):
    dependencies = [("drowsyd_depot", "0001_initial")]

    operations = [
        migrations.RunPython(rename_stored_keys),
        # RenameField does not update an index's condition, so the next migration recreates it.
        migrations.RemoveIndex("notice", "due"),
        *(migrations.RenameModel(old, new) for old, new in MODEL_NAMES.items()),
        *(
            migrations.RenameField(model, old, new)
            for model, names in FIELD_NAMES.items()
            for old, new in names.items()
        ),
    ]
