"""A channel is one webhook or one e-mail recipient. Each has its own queue and its own retries."""

from collections.abc import Sequence
from typing import Protocol

from drowsyd_depot.config import ALERT_TYPES, Settings, WebhookSettings


class DeliveryError(OSError):
    """The receiver did not accept a message. The channel then sends nothing for `pause_s`."""

    def __init__(self, message: str, pause_s: float = 0) -> None:
        super().__init__(message)
        self.pause_s = pause_s


class Channel(Protocol):
    name: str
    late_batch_size: int  # the maximum number of late notifications in one message
    late_interval_s: float  # the minimum time between two such messages
    late_delay_s: float  # how long to collect a backlog before its first message

    def send_payloads(self, payloads: Sequence[dict]) -> None:
        """Raise DeliveryError if the receiver does not accept them."""


def get_webhooks(settings: Settings) -> dict[str, WebhookSettings]:
    """Return the webhooks by channel name."""
    webhooks = {f"webhook {name}": webhook for name, webhook in settings.notices.webhooks.items()}
    if url := settings.notices.webhook:
        webhooks["webhook"] = WebhookSettings(url, ALERT_TYPES)
    return webhooks


def get_recipients(settings: Settings) -> dict[str, str]:
    """Return the e-mail addresses by channel name."""
    return {f"email {address}": address for address in settings.email.to}


def get_channel_types(settings: Settings) -> dict[str, Sequence[str]]:
    """Return the notification types that each channel receives."""
    webhook_types = {name: webhook.types for name, webhook in get_webhooks(settings).items()}
    return {**webhook_types, **dict.fromkeys(get_recipients(settings), settings.email.types)}
