"""Stores the latest health message of each device."""

from collections.abc import Sequence

import msgspec

from drowsyd.protocol.messages import HealthMessage
from drowsyd_depot.database.bulk import build_overwrite_clause, upsert_rows
from drowsyd_depot.models import Vehicle

_JSON_COLUMNS = ("health", "health_order")
_SCALAR_COLUMNS = ("online", "clean_stop", "last_seen_time", "unmonitored_since", "boot_time")
# If the previous health message is older than this, the broker has queued the last will too.
_MAX_LIVE_HEALTH_AGE_S = 300


def _build_order_key(message: HealthMessage) -> dict:
    return {
        "boot": message.boot,
        # Within one connection, the offline message sorts last.
        "sequence": [message.connected_s or 0, not message.online, message.boot_uptime_s or 0],
        "time": message.time.timestamp() if message.clock_set and message.time else None,
    }


def _is_outdated(new_key: dict, stored_key: dict) -> bool:
    """After a reconnect, the old connection's last will can arrive after the new health."""
    if new_key["boot"] and new_key["boot"] == stored_key.get("boot"):
        return new_key["sequence"] <= stored_key["sequence"]
    return bool(new_key["time"] and stored_key.get("time") and new_key["time"] < stored_key["time"])


def _apply_message(vehicle: Vehicle, message: HealthMessage, order_key: dict, now: float) -> None:
    was_online = vehicle.online
    vehicle.health_order = order_key
    vehicle.online, vehicle.clean_stop = message.online, message.clean
    sent_time = min(order_key["time"] or now, now)
    if not message.online:
        if message.clean:
            vehicle.last_seen_time = sent_time
        elif was_online and now - (vehicle.last_seen_time or now) <= _MAX_LIVE_HEALTH_AGE_S:
            vehicle.last_seen_time = now  # a last will does not carry the time of the disconnect
        vehicle.unmonitored_since = None
        return
    if message.boot_uptime_s is not None:
        # Delivery delays are positive, so the earliest estimate is the most accurate.
        estimate = now - message.boot_uptime_s
        if vehicle.boot_time is not None and vehicle.health.get("trip") == message.trip:
            estimate = min(vehicle.boot_time, estimate)
        vehicle.boot_time = estimate
    vehicle.health, vehicle.last_seen_time = msgspec.to_builtins(message), sent_time
    # Release 0.3.0 sends state="blind" without blind_s.
    is_unmonitored = bool(message.blind_s or message.state == "blind") and not message.standing
    since = vehicle.unmonitored_since or sent_time - (message.blind_s or 0)
    vehicle.unmonitored_since = since if is_unmonitored else None


def save_health(messages: Sequence[tuple[HealthMessage, bool]], now: float) -> None:
    """Each item of `messages` is a message and its MQTT retain flag."""
    if not messages:
        return
    names = {message.vehicle for message, _ in messages}
    vehicles = Vehicle.objects.in_bulk(names, field_name="name")
    for message, is_retained in messages:
        vehicle, order_key = vehicles[message.vehicle], _build_order_key(message)
        # A message of release 0.3.0 has no ordering key, so a retained one may be a repeat.
        may_be_repeat = is_retained and not message.boot and vehicle.online is not None
        if not (may_be_repeat or _is_outdated(order_key, vehicle.health_order)):
            _apply_message(vehicle, message, order_key, now)
    rows = [
        {"name": vehicle.name}
        | {name: msgspec.json.encode(getattr(vehicle, name)).decode() for name in _JSON_COLUMNS}
        | {name: getattr(vehicle, name) for name in _SCALAR_COLUMNS}
        for vehicle in vehicles.values()
    ]
    upsert_rows(Vehicle, "name", rows, build_overwrite_clause(_JSON_COLUMNS + _SCALAR_COLUMNS))
