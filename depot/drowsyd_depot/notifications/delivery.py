"""Sends the queued notifications of one channel, with retries. Late ones have lower priority."""

import logging
import math
import time

from django.db.models import F, Q

from drowsyd_depot.config import Config
from drowsyd_depot.jobs import set_job_error
from drowsyd_depot.models import Notification
from drowsyd_depot.notifications.channels import Channel, DeliveryError
from drowsyd_depot.notifications.payload import build_payload

_MAX_RETRY_DELAY_S = 60  # so that delivery resumes within a minute after the receiver recovers
_MAX_RETRY_AGE_S = 7 * 86400
_logger = logging.getLogger(__name__)


class NotificationSender:
    def __init__(self, channel: Channel, config: Config) -> None:
        self._channel, self._config = channel, config
        self._last_late_send_time = self._resume_time = -math.inf

    def _select_batch(self, now: float) -> tuple[list[Notification], bool]:
        """Return the notifications for the next message, and whether they are late."""
        channel, settings = self._channel, self._config.settings.notices
        due = Notification.objects.filter(channel=channel.name, due_time__lte=now)
        if not due.exists():
            return [], False
        due = due.select_related("vehicle", "episode__trip").order_by("due_time", "id")
        # blind_after_s and gone_after_s do not count towards late_after_s.
        cutoff_time = now - settings.late_after_s
        is_current = (
            Q(time__gte=cutoff_time)
            | Q(kind="blind", time__gte=cutoff_time - settings.blind_after_s)
            | Q(kind__in=("gone", "lost_in_alarm"), time__gte=cutoff_time - settings.gone_after_s)
        )
        if current := list(due.filter(is_current)[:1]):
            return current, False
        if now - self._last_late_send_time < channel.late_interval_s:
            return [], True
        # A current notification may have been committed since the previous query.
        late = list(due.exclude(is_current)[: channel.late_batch_size])
        return late if late and now - late[0].queued_time >= channel.late_delay_s else [], True

    def send_next(self) -> bool:
        """Send one message. Return whether more may be due."""
        now, channel = time.time(), self._channel
        if now < self._resume_time:
            return False
        batch, is_late = self._select_batch(now)
        if not batch:
            return False
        rows = Notification.objects.filter(id__in=[notification.id for notification in batch])
        try:
            channel.send_payloads(
                [build_payload(notification, is_late, self._config) for notification in batch]
            )
        except DeliveryError as error:
            self._resume_time = time.time() + error.pause_s
            delay_s = min(2 ** min(batch[0].attempt_count, 16), _MAX_RETRY_DELAY_S)
            rows.update(attempt_count=F("attempt_count") + 1, due_time=time.time() + delay_s)
            rows.filter(queued_time__lt=now - _MAX_RETRY_AGE_S).update(due_time=None)
            if set_job_error(channel.name, str(error)):
                _logger.warning("%s", error)
            return False
        rows.update(attempt_count=F("attempt_count") + 1, due_time=None, sent_time=time.time())
        set_job_error(channel.name, None)
        if is_late:
            self._last_late_send_time = now
        return True
