"""Posts each notification as JSON, signed as the Standard Webhooks specification describes."""

import base64
import hmac
import json
import math
import time
from collections.abc import Sequence
from contextlib import suppress
from http import HTTPStatus
from urllib.parse import unquote_to_bytes, urlsplit

import urllib3

from drowsyd_depot.notifications.channels import DeliveryError

_TIMEOUT_S = 10
_RATE_LIMIT_PAUSE_S = 5  # after status 429 without Retry-After; short, because alarms are urgent
_MAX_PAUSE_S = 3600  # so that a wrong Retry-After does not disable the webhook


def _build_delivery_error(response: urllib3.BaseHTTPResponse) -> DeliveryError:
    message = f"the webhook responded with status {response.status}"
    if response.status == HTTPStatus.GONE:
        hint = "nothing more is sent to it; correct or remove its URL, and restart the depot"
        return DeliveryError(f"{message} (Gone), so {hint}", math.inf)
    pause_s: float = _RATE_LIMIT_PAUSE_S if response.status == HTTPStatus.TOO_MANY_REQUESTS else 0
    with suppress(urllib3.exceptions.InvalidHeader):
        pause_s = urllib3.Retry(retry_after_max=_MAX_PAUSE_S).get_retry_after(response) or pause_s
    return DeliveryError(message, pause_s)


class WebhookChannel:
    # Receivers expect one POST for each notification, so a backlog is rate-limited, not batched.
    late_batch_size, late_interval_s, late_delay_s = 1, 0.5, 0.0

    def __init__(self, name: str, url: str, secret: str) -> None:
        self.name, self._url = name, url
        self._signing_key = base64.b64decode(secret.removeprefix("whsec_"))
        self._pool = urllib3.PoolManager(retries=False, timeout=_TIMEOUT_S)
        self._headers = {"content-type": "application/json"}
        if (parts := urlsplit(url)).username is not None:
            credentials = unquote_to_bytes(f"{parts.username}:{parts.password or ''}")
            self._headers["authorization"] = f"Basic {base64.b64encode(credentials).decode()}"

    def send_payloads(self, payloads: Sequence[dict]) -> None:
        [payload] = payloads
        body, timestamp = json.dumps(payload), str(int(time.time()))
        signed_content = f"{payload['id']}.{timestamp}.{body}".encode()
        signature = hmac.digest(self._signing_key, signed_content, "sha256")
        headers = self._headers | {
            "webhook-id": payload["id"],
            "webhook-timestamp": timestamp,
            "webhook-signature": f"v1,{base64.b64encode(signature).decode()}",
        }
        # The URL may contain a secret, so error messages omit it. The response body is not read.
        try:
            response = self._pool.request(
                "POST", self._url, body=body, headers=headers, preload_content=False
            )
        except urllib3.exceptions.HTTPError as error:
            message = f"the webhook cannot be reached ({type(error).__name__})"
            raise DeliveryError(message) from error
        response.close()
        if not 200 <= response.status < 300:
            raise _build_delivery_error(response)
