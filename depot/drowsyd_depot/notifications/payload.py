"""The JSON body of a notification. The fields are documented in docs/depot-notifications.md."""

import hashlib

from django.urls import get_script_prefix, reverse

from drowsyd.protocol.dating import DatingSource
from drowsyd.protocol.messages import format_timestamp
from drowsyd_depot.config import Config, WebSettings
from drowsyd_depot.models import Episode, Notification

FORMAT_VERSION = 1
_EPISODE_FIELDS = ("episode", "speed_kmh", "latitude", "longitude")


def _build_page_url(web: WebSettings, url_name: str, object_id: int) -> str:
    # web.url includes the script prefix, which `reverse` adds in some threads only.
    path = reverse(url_name, args=[object_id]).removeprefix(get_script_prefix())
    return f"{web.url.rstrip('/') or f'http://localhost:{web.port}'}/{path}"


def _get_episode_fields(notification: Notification, episode: Episode) -> dict:
    values = episode.uid, episode.speed_kmh, episode.latitude, episode.longitude
    # A retry can arrive after a later escalation, so it must not report the milder event.
    queued_event = "" if notification.attempt_count else notification.event
    fields = {
        "event": queued_event or episode.worst_event,
        "time_known": episode.trip.dating_source != DatingSource.UNKNOWN,
        **dict(zip(_EPISODE_FIELDS, values, strict=True)),
    }
    match notification.kind:
        case "alarm":
            fields |= {"event": episode.name, "time": format_timestamp(episode.time)}
        case "end":
            fields["duration_s"] = episode.duration_s
        case "verdict":
            fields |= {"verdict": episode.verdict or None, "reason": episode.reason or None}
    return fields


def build_payload(notification: Notification, is_late: bool, config: Config) -> dict:
    kind, web = notification.kind, config.settings.web
    identity = f"{config.secrets.client_id} {notification.vehicle.name} {notification.key}"
    payload = {
        "format": FORMAT_VERSION,
        "id": hashlib.sha256(identity.encode()).hexdigest()[:32],
        "type": kind,
        "vehicle": notification.vehicle.name,
        "event": notification.event or kind,
        "time": format_timestamp(notification.time),
        "late": is_late,
    }
    # A receiver for release 0.4 expects either `cause` or an alarm's fields. Later types have both.
    if kind != "alarm":
        payload["cause"] = notification.cause
    if episode := notification.episode:
        payload |= _get_episode_fields(notification, episode)
        return payload | {"url": _build_page_url(web, "episode", episode.id)}
    if kind not in ("blind", "gone"):
        payload |= {"time_known": True, **dict.fromkeys(_EPISODE_FIELDS)}
    if kind == "fatigue":
        payload["level"] = notification.level
    return payload | {"url": _build_page_url(web, "vehicle", notification.vehicle_id)}
