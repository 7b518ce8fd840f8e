"""Receives messages from the broker, and acknowledges each only after it is committed."""

import logging
import math
import threading
import time
from typing import Any
from urllib.parse import quote

import msgspec
from paho.mqtt import client as paho
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode
from paho.mqtt.subscribeoptions import SubscribeOptions

from drowsyd.protocol.broker import parse_address
from drowsyd.protocol.delivery import RESEND_TOPIC_SUFFIX
from drowsyd.protocol.messages import encode_message
from drowsyd_depot.config import Config
from drowsyd_depot.fleet.enrolment import DEPOT_USERNAME, has_managed_broker
from drowsyd_depot.ingest.batch import RawMessage, ingest_messages
from drowsyd_depot.ingest.gaps import build_resend_requests, parse_delivery_fields
from drowsyd_depot.jobs import get_job_states, set_job_error

_KEEP_ALIVE_S = 30
_BATCH_SIZE = 500  # messages in one transaction; more gains little and blocks other writers
_SESSION_NEVER_EXPIRES = 0xFFFFFFFF
# Another worker may still have a stream's messages in its queue. Only a stream that has not
# advanced for this long has a gap.
_OTHER_WORKER_TIMEOUT_S = 10.0
# Mosquitto 2.0.11 can disconnect a client whose message it refuses, so requests pause this long.
_REFUSED_REQUEST_DELAY_S = 300.0
_logger = logging.getLogger(__name__)


def get_job_name(worker_number: int) -> str:
    return f"broker, worker {worker_number}" if worker_number > 1 else "broker"


def are_all_workers_connected(worker_count: int) -> bool:
    healthy_jobs = {name for name, state in get_job_states().items() if not state["problem"]}
    return healthy_jobs >= {get_job_name(number) for number in range(1, worker_count + 1)}


def _assign_topics(config: Config, worker_number: int) -> dict[str, bool]:
    """Return every topic filter, with whether `worker_number` subscribes to it.

    Mosquitto 2.0.11 loses shared subscriptions at a restart, and drops their messages until a
    worker reconnects. So each topic has one owner. Only the periods, which are most of the traffic
    and the least urgent, use a shared subscription, and only with three or more workers.
    """
    prefix, worker_count = config.settings.broker.topic_prefix, config.settings.broker.workers
    owners = {
        "events": 1,
        "health": 1,
        "traces": min(worker_count, 2),
        "clips": min(worker_count, 2),
        "periods": worker_count if worker_count <= 2 else None,
    }
    topics = {f"{prefix}/+/{suffix}": owner == worker_number for suffix, owner in owners.items()}
    shared_topic = f"$share/{config.secrets.client_id[:6]}/{prefix}/+/periods"
    return topics | {shared_topic: worker_count > 2 and 2 <= worker_number <= worker_count}


class Subscriber:
    """One worker's persistent MQTT session.

    If worker_number > broker.workers, it only drains the queue of an earlier run's session.
    """

    def __init__(self, config: Config, worker_number: int) -> None:
        self.job_name = get_job_name(worker_number)
        self.has_backlog = False  # more messages are queued at the broker
        self._config, self._worker_number = config, worker_number
        self._received: list[paho.MQTTMessage] = []
        self._is_session_resumed, self._next_request_time = False, -math.inf
        topics = _assign_topics(config, worker_number)
        self._assigned_topics = [topic for topic, is_assigned in topics.items() if is_assigned]
        self._other_topics = [topic for topic, is_assigned in topics.items() if not is_assigned]

    def _on_connect(
        self, client: paho.Client, userdata: Any, flags: Any, reason: ReasonCode, properties: Any
    ) -> None:
        if reason.is_failure:
            raise ConnectionError(f"the broker refused the connection: {reason}")
        self._is_session_resumed = flags.session_present
        if self._assigned_topics:
            options = SubscribeOptions(1, retainHandling=SubscribeOptions.RETAIN_SEND_IF_NEW_SUB)
            client.subscribe([(topic, options) for topic in self._assigned_topics])
        else:
            set_job_error(self.job_name, None)

    def _on_subscribe(
        self, client: Any, userdata: Any, mid: int, reasons: list[ReasonCode], properties: Any
    ) -> None:
        if failures := [reason for reason in reasons if reason.is_failure]:
            raise ConnectionError(f"the broker refused the subscription: {failures[0]}")
        if set_job_error(self.job_name, None):
            _logger.info("connected to the broker")

    def _on_publish(
        self, client: Any, userdata: Any, mid: int, reason: ReasonCode, properties: Any
    ) -> None:
        if reason.is_failure and (now := time.monotonic()) >= self._next_request_time:
            self._next_request_time = now + _REFUSED_REQUEST_DELAY_S
            _logger.warning(
                "a device has records that the depot lacks, but the broker refused the topic %s "
                "(%s); reload the broker, or change its access rules",
                f"{self._config.settings.broker.topic_prefix}/+/{RESEND_TOPIC_SUFFIX}",
                reason,
            )

    def _connect_client(self) -> paho.Client:
        settings, secrets = self._config.settings.broker, self._config.secrets
        address = parse_address(settings.url)
        client = paho.Client(
            CallbackAPIVersion.VERSION2,
            f"depot{secrets.client_id}{self._worker_number}",
            protocol=paho.MQTTv5,
            manual_ack=True,
        )
        if settings.username:
            client.username_pw_set(settings.username, settings.password or None)
        elif has_managed_broker(self._config):
            client.username_pw_set(DEPOT_USERNAME, secrets.broker_password)
        if address.is_tls:
            client.tls_set(
                str(self._config.directory / settings.ca_file) if settings.ca_file else None
            )
        client.on_connect, client.on_subscribe = self._on_connect, self._on_subscribe
        client.on_publish = self._on_publish
        client.on_message = lambda _, __, message: self._received.append(message)
        properties = Properties(PacketTypes.CONNECT)
        properties.SessionExpiryInterval = _SESSION_NEVER_EXPIRES
        properties.ReceiveMaximum = 2 * _BATCH_SIZE
        client.connect(
            address.host, address.port, _KEEP_ALIVE_S, clean_start=False, properties=properties
        )
        return client

    def _receive_batch(self, client: paho.Client) -> list[paho.MQTTMessage]:
        """Wait briefly for one message, then read the buffered ones, up to _BATCH_SIZE."""
        self._received, previous_count = [], 0
        error_code = client.loop(0.2)
        while not error_code and previous_count < len(self._received) < _BATCH_SIZE:
            previous_count, error_code = len(self._received), client.loop_read()
        if error_code:
            raise ConnectionError(f"no connection to the broker: {paho.error_string(error_code)}")
        return self._received

    def _request_missing_records(self, client: paho.Client, messages: list[RawMessage]) -> None:
        """Respond to the checkpoints in `messages`, whose preceding messages must be committed."""
        checkpoints = {
            message.vehicle: checkpoint
            for message in messages
            if message.topic.endswith("/health")
            and (checkpoint := parse_delivery_fields(message.payload).checkpoint)
            and "\0" not in message.vehicle
        }
        settings = self._config.settings.broker
        max_time = time.time() - _OTHER_WORKER_TIMEOUT_S if settings.workers > 1 else math.inf
        for vehicle, request in build_resend_requests(checkpoints, max_time).items():
            topic = f"{settings.topic_prefix}/{quote(vehicle, safe='')}/{RESEND_TOPIC_SUFFIX}"
            content = {"vehicle": vehicle, **msgspec.structs.asdict(request)}
            client.publish(topic, encode_message(content), qos=1)

    def _handle_messages(self, client: paho.Client, messages: list[paho.MQTTMessage]) -> None:
        raw_messages = [
            RawMessage(message.topic, bytes(message.payload), message.retain)
            for message in messages
        ]
        # In a resumed session, a retained message is a repeat that only supplies its checkpoint.
        new_messages = [
            message
            for message in raw_messages
            if not (message.is_retained and self._is_session_resumed)
        ]
        ingest_messages(new_messages, time.time(), self._config.settings)
        for message in messages:
            client.ack(message.mid, message.qos)
        if time.monotonic() >= self._next_request_time:
            self._request_missing_records(client, raw_messages)

    def run_loop(self, stop_event: threading.Event) -> None:
        """After a failure, the broker redelivers every message that was not acknowledged."""
        self._is_session_resumed = False
        client, settings = self._connect_client(), self._config.settings
        other_topics = self._other_topics
        health_topics = [topic for topic in self._assigned_topics if topic.endswith("/health")]
        try:
            while not stop_event.is_set():
                messages = self._receive_batch(client)
                # Unsubscribe from a reassigned topic only after its new owner has subscribed.
                if (
                    other_topics
                    and client.is_connected()
                    and are_all_workers_connected(settings.broker.workers)
                ):
                    client.unsubscribe(other_topics)
                    other_topics = []
                self.has_backlog = len(messages) > _BATCH_SIZE // 10
                if messages:
                    self._handle_messages(client, messages)
                elif health_topics and self._is_session_resumed:
                    # The queue is drained. Fetch the retained checkpoints, so that a restore or
                    # an overflow of the queue is repaired before the next health messages.
                    client.subscribe(health_topics.pop(), qos=1)
        finally:
            self.has_backlog = False
            client.disconnect()
