"""The background jobs that queue and send notifications."""

from collections.abc import Iterator
from functools import partial

from drowsyd_depot.config import Config
from drowsyd_depot.jobs import Job
from drowsyd_depot.notifications.channels import Channel, get_recipients, get_webhooks
from drowsyd_depot.notifications.delivery import NotificationSender
from drowsyd_depot.notifications.mail import EmailChannel
from drowsyd_depot.notifications.outbox import split_shared_email_queue
from drowsyd_depot.notifications.watcher import enqueue_status_notifications
from drowsyd_depot.notifications.webhook import WebhookChannel

_SEND_INTERVAL_S, _WATCH_INTERVAL_S = 0.1, 2


def create_senders(config: Config) -> dict[str, NotificationSender]:
    """Return the sender of each channel, by the channel's name."""
    settings = config.settings
    channels: list[Channel] = [
        WebhookChannel(name, webhook.url, config.secrets.webhook)
        for name, webhook in get_webhooks(settings).items()
    ]
    channels += [
        EmailChannel(name, recipient, settings.email)
        for name, recipient in get_recipients(settings).items()
    ]
    return {channel.name: NotificationSender(channel, config) for channel in channels}


def create_notification_jobs(config: Config) -> Iterator[Job]:
    split_shared_email_queue(config.settings)
    for name, sender in (senders := create_senders(config)).items():
        yield Job(name, sender.send_next, _SEND_INTERVAL_S)
    if senders:
        enqueue_notifications = partial(enqueue_status_notifications, config.settings)
        yield Job("watching units", enqueue_notifications, _WATCH_INTERVAL_S)
