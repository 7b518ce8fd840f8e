"""Publishes the unacknowledged records, clips and the device's health through paho-mqtt."""

import math
import random
import threading
import time
import uuid
from collections import deque
from collections.abc import Callable, Hashable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import quote

import msgspec

from drowsyd.core.step import Step
from drowsyd.outputs.base import Output, OutputContext
from drowsyd.outputs.health import HealthReporter
from drowsyd.outputs.store_writer import EventStoreWriter
from drowsyd.protocol.broker import parse_address
from drowsyd.protocol.delivery import RESEND_TOPIC_SUFFIX, ResendRequest
from drowsyd.protocol.messages import encode_message, to_json
from drowsyd.store.clip_parts import CLIP_DIRECTORY_NAME, ClipPartRecord, read_clip_part

_KEEP_ALIVE_S = 30
_MAX_RECONNECT_DELAY_S = 30.0
_MIN_TOPIC_BACKOFF_S, _MAX_TOPIC_BACKOFF_S = 30.0, 3600.0  # after the broker rejects a topic
_POLL_INTERVAL_S, _SHUTDOWN_POLL_INTERVAL_S = 0.5, 0.02
# At shutdown, these fit into the 0.9 s that `run_workers` allows.
_FLUSH_TIMEOUT_S, _OFFLINE_MESSAGE_TIMEOUT_S = 0.35, 0.4


@dataclass
class _Backoff:
    max_delay_s: float = _MAX_TOPIC_BACKOFF_S
    delay_s: float = _MIN_TOPIC_BACKOFF_S
    retry_time: float = -math.inf

    @property
    def is_active(self) -> bool:
        return time.monotonic() <= self.retry_time

    def start(self) -> None:
        if not self.is_active:
            self.retry_time = time.monotonic() + self.delay_s
            self.delay_s = min(2 * self.delay_s, self.max_delay_s)

    def reset_delay(self) -> None:
        self.delay_s = _MIN_TOPIC_BACKOFF_S


@dataclass
class _Topic:
    """Each topic has at most one batch in flight, and a rejected topic blocks no other."""

    get_next_batch: Callable[[], Mapping[Any, dict]]  # the content of each message, by a key
    acknowledge: Callable[[list], None]  # receives the keys that the broker acknowledged
    backoff: _Backoff = field(default_factory=_Backoff)
    rejection: str | None = None  # kept across connections, since a broker may disconnect as well


@dataclass
class _Connection:
    """The callbacks run on paho's thread. They only record a result and set `wakeup`."""

    client: Any
    wakeup: threading.Event
    is_connected: bool = False
    close_reason: str | None = None
    rejects_retained: bool = False
    has_subscribed: bool = False
    is_subscription_pending: bool = False
    # The topic suffix and the key of each unacknowledged message, by message id.
    in_flight: dict[int, tuple[str, Hashable]] = field(default_factory=dict)
    # The acknowledged keys of each incomplete batch, by topic suffix.
    acknowledged: dict[str, list] = field(default_factory=dict)
    responses: deque[tuple[int, Any]] = field(default_factory=deque)

    def on_connect(self, client: Any, _: Any, flags: Any, reason: Any, properties: Any) -> None:
        if reason.is_failure:
            self.close_reason = f"the broker rejected the connection: {reason}"
        self.is_connected = not reason.is_failure
        self.rejects_retained = reason == "Retain not supported"
        self.wakeup.set()

    def on_disconnect(self, client: Any, _: Any, flags: Any, reason: Any, properties: Any) -> None:
        self.close_reason = self.close_reason or f"no connection to the broker: {reason}"
        self.wakeup.set()

    def on_publish(
        self, client: Any, _: Any, message_id: int, reason: Any, properties: Any
    ) -> None:
        self.responses.append((message_id, reason))
        self.wakeup.set()

    def on_subscribe(self, *_: Any) -> None:
        """A refusal is no problem: a broker without a depot has no reason to allow the topic."""
        self.is_subscription_pending = False
        self.wakeup.set()

    def get_busy_topics(self) -> set[str]:
        return {topic_suffix for topic_suffix, _ in self.in_flight.values()}


class MqttPublisher(Output):
    """Each new connection sends everything that is not acknowledged again."""

    name = "mqtt"
    expected_errors = (OSError,)

    @classmethod
    def is_enabled(cls, context: OutputContext) -> bool:
        return bool(context.config.mqtt.url)

    def __init__(self, context: OutputContext) -> None:
        super().__init__(context)
        self._config = config = context.config
        self._address, self._health = parse_address(config.mqtt.url), HealthReporter(context)
        self._retains_health = config.mqtt.retain_health
        store_writer = context.outputs[EventStoreWriter.name]
        assert isinstance(store_writer, EventStoreWriter)
        self._record_builder, self._outbox = store_writer.record_builder, store_writer.outbox
        self._topics = {
            table: _Topic(partial(self._get_record_batch, table), self._outbox.acknowledge)
            for table in store_writer.published_tables
        }
        self._topics["events"].backoff = _Backoff(max_delay_s=_MIN_TOPIC_BACKOFF_S)
        self._clip_directory = Path(config.storage.dir, CLIP_DIRECTORY_NAME)
        self._subscription_backoff = _Backoff()
        self._topics["health"] = _Topic(
            self._get_health_batch, lambda _: None, _Backoff(max_delay_s=_MIN_TOPIC_BACKOFF_S)
        )

    def handle_step(self, step: Step) -> None:
        self._health.handle_step(step)

    def stop(self) -> None:
        super().stop()
        self._outbox.publisher_wakeup.set()

    def _get_record_batch(self, table: str) -> dict:
        batch = {}
        for record, position in self._outbox.get_next_batch(table).items():
            if isinstance(record, ClipPartRecord):
                try:
                    vehicle = self._config.vehicle_name
                    content = read_clip_part(self._clip_directory, vehicle, record)
                except OSError:  # an expired or unreadable clip must not block the others
                    self._outbox.acknowledge([record])
                    continue
            else:
                content = to_json(record)
            batch[record] = content | {"position": msgspec.to_builtins(position)}
        return batch

    def _on_resend_request(self, client: Any, _: Any, message: Any) -> None:
        with suppress(ValueError, msgspec.DecodeError, RecursionError):
            request = msgspec.json.decode(message.payload, type=ResendRequest)
            self._outbox.put_resend_request(request)

    def _get_health_batch(self) -> dict:
        message = self._health.poll_message(self._record_builder.trip_id, self._outbox.checkpoint)
        return {None: message} if message else {}

    def _build_topic_name(self, topic_suffix: str) -> str:
        """The vehicle name is percent-encoded, so that /, + and # have no special meaning."""
        vehicle = quote(self._config.vehicle_name, safe="")
        return f"{self._config.mqtt.topic_prefix}/{vehicle}/{topic_suffix}"

    def _publish_message(self, connection: _Connection, topic_suffix: str, content: dict) -> Any:
        topic_name, payload = self._build_topic_name(topic_suffix), encode_message(content)
        retain = self._retains_health and topic_suffix == "health"
        return connection.client.publish(topic_name, payload, qos=1, retain=retain)

    def _process_responses(self, connection: _Connection) -> None:
        while connection.responses:
            message_id, reason = connection.responses.popleft()
            topic_suffix, key = connection.in_flight.pop(message_id)
            topic = self._topics[topic_suffix]
            if reason.is_failure:
                topic.rejection = f"the broker rejected the topic {topic_suffix}: {reason}"
                topic.backoff.start()
            else:
                topic.rejection = None
                topic.backoff.reset_delay()
                connection.acknowledged.setdefault(topic_suffix, []).append(key)
        # Acknowledge only complete batches, so that the store marks each in one transaction.
        incomplete = set() if connection.close_reason else connection.get_busy_topics()
        for topic_suffix in connection.acknowledged.keys() - incomplete:
            self._topics[topic_suffix].acknowledge(connection.acknowledged.pop(topic_suffix))

    def _publish_batches(self, connection: _Connection) -> None:
        """Publish the next batch of each topic. All except health wait for events in flight."""
        if not (connection.has_subscribed or self._subscription_backoff.is_active):
            connection.has_subscribed = connection.is_subscription_pending = True
            connection.client.subscribe(self._build_topic_name(RESEND_TOPIC_SUFFIX))
        self._process_responses(connection)
        rejections = (topic.rejection for topic in self._topics.values() if topic.rejection)
        self.problem = next(rejections, None)
        for topic_suffix, topic in self._topics.items():
            blockers = {topic_suffix} if topic_suffix == "health" else {topic_suffix, "events"}
            if not (topic.backoff.is_active or blockers & connection.get_busy_topics()):
                for key, content in topic.get_next_batch().items():
                    message_id = self._publish_message(connection, topic_suffix, content).mid
                    connection.in_flight[message_id] = topic_suffix, key

    def _run_connection(self, connection: _Connection) -> None:
        """Publish until the connection closes, or until the flush at shutdown ends."""
        deadline = math.inf
        while not connection.close_reason and time.monotonic() < deadline:
            connection.wakeup.clear()
            is_last = self.stop_event.is_set() and not self._outbox.has_unstored
            if connection.is_connected:
                self._publish_batches(connection)
            if is_stopping := self.stop_event.is_set():
                deadline = min(deadline, time.monotonic() + _FLUSH_TIMEOUT_S)
                if not connection.is_connected or (is_last and not connection.in_flight):
                    break
            connection.wakeup.wait(_SHUTDOWN_POLL_INTERVAL_S if is_stopping else _POLL_INTERVAL_S)
        self._process_responses(connection)
        if connection.close_reason:
            self.problem = connection.close_reason
            # Some brokers reject a topic by disconnecting. An immediate retry would close the next
            # connection too, and block the events.
            for topic_suffix in connection.get_busy_topics() - {"events", "health"}:
                self._topics[topic_suffix].backoff.start()
            if connection.is_subscription_pending:
                self._subscription_backoff.start()
            elif connection.has_subscribed:
                self._subscription_backoff.reset_delay()
        elif connection.is_connected:  # a clean disconnect discards the will, so this replaces it
            with suppress(RuntimeError):  # raised if the connection has just been lost
                content = self._health.build_offline_message()
                message = self._publish_message(connection, "health", content)
                message.wait_for_publish(_OFFLINE_MESSAGE_TIMEOUT_S)

    def _create_client(self, will: dict) -> Any:
        from paho.mqtt import client as paho
        from paho.mqtt.enums import CallbackAPIVersion

        settings = self._config.mqtt
        # A random id keeps two devices with the same host name from disconnecting each other.
        client_id = settings.client_id or f"drowsyd{uuid.uuid4().hex[:16]}"
        protocol = paho.MQTTv5 if settings.protocol == "5" else paho.MQTTv311
        client = paho.Client(
            CallbackAPIVersion.VERSION2, client_id, protocol=protocol, reconnect_on_failure=False
        )
        if self._address.is_tls:
            paths = (settings.ca_file, settings.certificate_file, settings.key_file)
            try:
                ca_path, certificate_path, key_path = (path or None for path in paths)
                # The empty password keeps OpenSSL from prompting for one.
                client.tls_set(ca_path, certificate_path, key_path, keyfile_password="")
            except OSError as error:
                raise OSError(f"{', '.join(filter(None, paths))}: {error}") from error
        if settings.username:
            client.username_pw_set(settings.username, settings.password or None)
        topic_name = self._build_topic_name("health")
        client.will_set(topic_name, encode_message(will), qos=1, retain=self._retains_health)
        return client

    def _connect_and_publish(self) -> bool:
        """Run one connection, and return whether the broker accepted it."""
        client = self._create_client(self._health.begin_connection())
        connection = _Connection(client, self._outbox.publisher_wakeup)
        client.on_connect, client.on_disconnect = connection.on_connect, connection.on_disconnect
        client.on_publish, client.on_subscribe = connection.on_publish, connection.on_subscribe
        client.on_message = self._on_resend_request
        try:
            client.connect(self._address.host, self._address.port, _KEEP_ALIVE_S)
        except (OSError, ValueError) as error:  # an invalid host name raises ValueError
            self.problem = f"{self._address.host}:{self._address.port}: {error}"
            return False
        client.loop_start()
        try:
            self._run_connection(connection)
        finally:
            client.disconnect()
            client.loop_stop()
        if connection.rejects_retained:  # delivering events matters more than retaining health
            self._retains_health = False
        return connection.is_connected

    def run_loop(self) -> None:
        delay_s = 1.0
        while not self.stop_event.is_set():
            if self._connect_and_publish():
                delay_s = 1.0
            # Jitter keeps the devices of a fleet from reconnecting at the same time.
            self.stop_event.wait(random.uniform(0.5, 1) * delay_s)
            delay_s = min(2 * delay_s, _MAX_RECONNECT_DELAY_S)
