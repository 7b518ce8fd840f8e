"""Validates a batch of MQTT messages, and saves it in one transaction."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple
from urllib.parse import unquote

from django.db import InterfaceError, OperationalError, transaction

from drowsyd.protocol.messages import ClipPart, HealthMessage, MessageError, decode_message
from drowsyd.protocol.records import CoverageRecord, EventRecord, TraceRecord
from drowsyd_depot.config import Settings
from drowsyd_depot.database.locks import lock_vehicles
from drowsyd_depot.ingest.episodes import update_episodes
from drowsyd_depot.ingest.gaps import parse_delivery_fields, save_positions
from drowsyd_depot.ingest.health import save_health
from drowsyd_depot.ingest.records import save_attachments, save_records
from drowsyd_depot.models import RejectedMessage, StateEntry, Vehicle
from drowsyd_depot.notifications.queue import enqueue_alarm_notifications

_MAX_PAYLOAD_BYTES = 256 * 1024  # four times the largest message that a device sends
_MAX_REJECTED_COUNT, _SAMPLE_LENGTH = 1000, 500
_logger = logging.getLogger(__name__)


class RawMessage(NamedTuple):
    topic: str
    payload: bytes
    is_retained: bool = False  # it was published at an unknown time before the subscription

    @property
    def vehicle(self) -> str:
        """The vehicle that the topic names."""
        return unquote(self.topic.split("/")[-2])


def decode_payload(topic_suffix: str, payload: bytes) -> Any:
    """Like `decode_message`, with the depot's additional limits."""
    if len(payload) > _MAX_PAYLOAD_BYTES:
        raise MessageError(f"the payload exceeds the limit of {_MAX_PAYLOAD_BYTES // 1024} KiB")
    if b"\\u0000" in payload:  # PostgreSQL cannot store NUL in text
        raise MessageError("the payload contains a NUL character")
    return decode_message(topic_suffix, payload)


def _decode_raw_message(raw_message: RawMessage) -> Any:
    message = decode_payload(raw_message.topic.rpartition("/")[2], raw_message.payload)
    # The broker's ACL authenticates the topic, but nothing in the payload.
    if message.vehicle != (topic_vehicle := raw_message.vehicle):
        raise MessageError(
            f"payload vehicle {message.vehicle!r} does not match topic vehicle {topic_vehicle!r}"
        )
    return message


def _replace_unprintable(text: str) -> str:
    return "".join(char if char.isprintable() else "\N{REPLACEMENT CHARACTER}" for char in text)


@transaction.atomic
def _save_rejections(rejections: Sequence[tuple[RawMessage, Exception]], now: float) -> None:
    # A rejected record counts as received, because sending it again would not help.
    positions = [
        (message.vehicle, parse_delivery_fields(message.payload).position)
        for message, _ in rejections
        if "\0" not in message.vehicle
    ]
    save_positions(positions, lock_vehicles(name__in={name for name, _ in positions}), now)
    counter, _ = StateEntry.objects.select_for_update().get_or_create(
        name=RejectedMessage.TOTAL_COUNT_KEY, defaults={"value": 0}
    )
    counter.value = (counter.value or 0) + len(rejections)
    counter.save()
    for (topic, payload, _), error in rejections:
        # A clip's payload contains image data, which must not outlive keep.clip_days.
        sample = b"" if topic.endswith("/clips") else payload[:_SAMPLE_LENGTH]
        latest = RejectedMessage.objects.create(
            time=now,
            topic=_replace_unprintable(topic[:_SAMPLE_LENGTH]),
            size=len(payload),
            error_message=_replace_unprintable(str(error)[:_SAMPLE_LENGTH]),
            sample=_replace_unprintable(sample.decode(errors="replace")),
        )
    RejectedMessage.objects.filter(id__lte=latest.id - _MAX_REJECTED_COUNT).delete()


def create_and_lock_vehicles(names: set[str]) -> dict[str, int]:
    """Create the vehicles in `names` that are new, lock all, and return their ids by name."""
    with transaction.atomic():
        if len(vehicle_ids := lock_vehicles(name__in=names)) == len(names):
            return vehicle_ids
        transaction.set_rollback(True)  # releases the locks, which must all be taken in order
    new_vehicles = [Vehicle(name=name) for name in sorted(names - vehicle_ids.keys())]
    Vehicle.objects.bulk_create(new_vehicles, ignore_conflicts=True)
    return lock_vehicles(name__in=names)


@transaction.atomic
def _save_batch(batch: Sequence[tuple[RawMessage, Any]], now: float, settings: Settings) -> None:
    vehicle_ids = create_and_lock_vehicles({message.vehicle for _, message in batch})
    by_type: dict[type, list] = defaultdict(list)
    for raw_message, message in batch:
        is_health = isinstance(message, HealthMessage)
        by_type[type(message)].append((message, raw_message.is_retained) if is_health else message)
    save_health(by_type[HealthMessage], now)
    episode_keys = save_records(by_type[EventRecord], by_type[CoverageRecord], vehicle_ids, now)
    enqueue_alarm_notifications(update_episodes(episode_keys), now, settings)
    save_attachments(by_type[TraceRecord], by_type[ClipPart], vehicle_ids, now)
    positions = (
        (message.vehicle, parse_delivery_fields(raw_message.payload).position)
        for raw_message, message in batch
    )
    save_positions(positions, vehicle_ids, now)


def ingest_messages(raw_messages: Sequence[RawMessage], now: float, settings: Settings) -> None:
    """Save or reject each message. Raise an exception only if the database is unavailable."""
    decoded = []
    rejections: list[tuple[RawMessage, Exception]] = []
    for raw_message in raw_messages:
        if raw_message.payload:  # an empty payload only clears a retained message
            try:
                decoded.append((raw_message, _decode_raw_message(raw_message)))
            except MessageError as error:
                rejections.append((raw_message, error))
    pending_batches = [decoded] if decoded else []
    while pending_batches:
        batch = pending_batches.pop()
        try:
            _save_batch(batch, now, settings)
        except OperationalError, InterfaceError:
            raise
        except Exception as error:
            # Bisect the batch, so that one failing message does not block all later ones.
            if middle := len(batch) // 2:
                pending_batches += [batch[middle:], batch[:middle]]
            else:
                [(raw_message, _)] = batch
                _logger.exception("cannot save a message on topic %r", raw_message.topic)
                rejections.append((raw_message, error))
    if rejections:
        _save_rejections(rejections, now)
