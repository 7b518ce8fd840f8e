"""Sends one e-mail for each current notification, and one digest for a backlog.

It uses smtplib directly, because Django's backend cannot log in with a non-ASCII password.
"""

import base64
import smtplib
import ssl
import time
from collections.abc import Sequence
from datetime import datetime
from email.message import EmailMessage
from email.utils import formataddr, formatdate, make_msgid, parseaddr

from drowsyd.report.statistics import format_count
from drowsyd_depot.config import EmailSettings
from drowsyd_depot.notifications.channels import DeliveryError

_TIMEOUT_S = 20
_MAX_DIGEST_ENTRY_COUNT = 50
_AUTH_CONTINUE, _AUTH_SUCCESS = 334, 235  # SMTP reply codes
# Format strings, whose arguments are the payload's fields.
_SUBJECTS = {
    "alarm": "alarm ({event})",
    "escalation": "alarm escalated ({event})",
    "lost_in_alarm": "contact lost during an alarm ({event})",
    "reminder": "alarm not acknowledged ({event})",
    "fatigue": "fatigue level {level}",
    "blind": "blind while driving",
    "gone": "out of touch while driving",
    "acknowledgement": "alarm acknowledged ({event})",
    "end": "alarm ended ({event})",
    "verdict": "alarm reviewed ({event})",
}


def _format_subject(payload: dict) -> str:
    description = _SUBJECTS[payload["type"]].format_map(payload)
    return " ".join(f"{payload['vehicle']}: {description}".split())


def _format_paragraph(payload: dict) -> str:
    timestamp = datetime.fromisoformat(payload["time"]).timestamp()
    details = [time.strftime("%Y-%m-%d %H:%M:%S %Z", time.localtime(timestamp))]
    if not payload.get("time_known", True):
        details[0] += " or earlier (the device's clock was not set)"
    if payload.get("speed_kmh") is not None:
        details.append(f"{payload['speed_kmh']:.0f} km/h")
    if payload.get("latitude") is not None and payload["longitude"] is not None:
        details.append(f"at {payload['latitude']:.5f} {payload['longitude']:.5f}")
    if cause := payload.get("cause"):
        details.append(cause)
    return f"{_format_subject(payload)}\n{', '.join(details)}\n{payload['url']}\n"


def _encode_domain(mailbox: str) -> str:
    """Return `mailbox`, which may have a display name, with its domain in ASCII."""
    display_name, address = parseaddr(mailbox)
    local_part, separator, domain = address.rpartition("@")
    return formataddr((display_name, local_part + separator + domain.encode("idna").decode()))


def _build_message(payloads: Sequence[dict], settings: EmailSettings) -> EmailMessage:
    payloads = sorted(payloads, key=lambda payload: payload["time"], reverse=True)
    subject = _format_subject(payloads[0])
    paragraphs = list(map(_format_paragraph, payloads[:_MAX_DIGEST_ENTRY_COUNT]))
    if payloads[0]["late"]:
        vehicles = format_count(len({payload["vehicle"] for payload in payloads}), "vehicle")
        subject = f"Late: {format_count(len(payloads), 'notice')} from {vehicles}"
        paragraphs.insert(0, "An outage delayed these. They are not happening now.\n")
    if (omitted_count := len(payloads) - _MAX_DIGEST_ENTRY_COUNT) > 0:
        paragraphs.append(f"The depot has the other {omitted_count:,}.\n")
    message = EmailMessage()
    message["Subject"], message["From"] = subject, _encode_domain(settings.sender)
    message["Date"] = formatdate(localtime=True)
    message["Message-ID"] = make_msgid(domain=message["From"].addresses[0].domain or None)
    message.set_content("\n".join(paragraphs))
    return message


def _log_in(client: smtplib.SMTP, username: str, password: str) -> None:
    """`SMTP.login` accepts only ASCII, although RFC 4616 specifies UTF-8."""
    if (username + password).isascii():
        client.login(username, password)
        return
    client.ehlo_or_helo_if_needed()
    if "PLAIN" in client.esmtp_features.get("auth", "").split():
        mechanism, responses = "PLAIN", [f"\0{username}\0{password}"]
    else:
        mechanism, responses = "LOGIN", [username, password]
    code, reply = client.docmd("AUTH", mechanism)
    while code == _AUTH_CONTINUE and responses:
        code, reply = client.docmd(base64.b64encode(responses.pop(0).encode()).decode())
    if code != _AUTH_SUCCESS:
        raise smtplib.SMTPAuthenticationError(code, reply)


class EmailChannel:
    late_batch_size, late_interval_s, late_delay_s = 10_000, 600.0, 30.0

    def __init__(self, name: str, recipient: str, settings: EmailSettings) -> None:
        self.name, self._recipient, self._settings = name, recipient, settings

    def _connect_client(self) -> smtplib.SMTP:
        host, port = self._settings.host, self._settings.port
        if self._settings.security == "tls":
            context = ssl.create_default_context()
            return smtplib.SMTP_SSL(host, port, timeout=_TIMEOUT_S, context=context)
        return smtplib.SMTP(host, port, timeout=_TIMEOUT_S)

    def send_payloads(self, payloads: Sequence[dict]) -> None:
        settings = self._settings
        try:
            message = _build_message(payloads, settings)
            message["To"] = _encode_domain(self._recipient)
            with self._connect_client() as client:
                if settings.security == "starttls":
                    client.starttls(context=ssl.create_default_context())
                if settings.username and settings.password:
                    _log_in(client, settings.username, settings.password)
                client.send_message(message)
        except (OSError, ValueError) as error:  # ValueError is an address that cannot be encoded
            raise DeliveryError(
                f"cannot send e-mail through {settings.host}:{settings.port}: {error}"
            ) from error
