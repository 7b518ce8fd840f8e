"""Notifications by e-mail, sent to a real SMTP server."""

import email
import email.policy
import ssl
import subprocess
from contextlib import ExitStack

import pytest
from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult

from drowsyd_depot.jobs import get_failing_jobs
from drowsyd_depot.models import Notification
from drowsyd_depot.notifications.scheduler import create_notification_jobs, create_senders
from support.depots import build_alarm, build_escalation, send_all_due
from support.servers import find_free_port, require_program


class Mailbox(list):
    """An aiosmtpd handler. It answers 450 for each address in `busy_recipients`."""

    busy_recipients = ()

    async def handle_RCPT(self, server, session, envelope, address, options):
        if address in self.busy_recipients:
            return "450 Try later"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):
        self.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
        return "250 OK"


@pytest.fixture
def start_smtp_server(configure_depot):
    """Points the depot at a free port. Returns a function that starts a server there."""
    port = find_free_port()
    overrides = {"email.host": "127.0.0.1", "email.port": port, "email.security": "none"}
    configure_depot(overrides | {"notices.webhook": ""})

    def start_server(**options):
        server = Controller(mailbox := Mailbox(), "127.0.0.1", port, ready_timeout=60, **options)
        server.start()
        stack.callback(server.stop)
        return mailbox

    with ExitStack() as stack:
        yield start_server


def test_current_notification_is_sent_alone_and_backlog_as_digest(
    configure_depot, ingest, start_smtp_server, advance_clock
):
    [sender] = create_senders(configure_depot({})).values()
    backlog = (build_alarm(3600 + 60 * index, f"truck-{index % 3}") for index in range(80))
    ingest(*backlog, age_s=60)
    ingest(alarm := build_alarm(vehicle="van\r\nBcc: other@example.org"))
    assert sender.send_next() is False  # the server has not started
    mailbox = start_smtp_server()
    advance_clock(2)
    send_all_due(sender)
    ingest(build_alarm(9000), build_escalation(alarm, "unresponsive"), age_s=60)
    send_all_due(sender)
    assert [message["subject"] for message in mailbox] == [
        "van Bcc: other@example.org: alarm (microsleep)",
        "Late: 80 notices from 3 vehicles",
        "van Bcc: other@example.org: alarm escalated (unresponsive)",
    ]
    assert {(message["to"], message["bcc"]) for message in mailbox} == {("desk@example.org", None)}
    assert "80 km/h" in mailbox[0].get_content()
    assert "the other 30" in mailbox[1].get_content()
    assert Notification.objects.filter(sent_time=None).count() == 1


def test_only_the_recipient_who_answered_450_is_retried(
    configure_depot, ingest, start_smtp_server, advance_clock
):
    senders = create_senders(configure_depot({"email.to": ["a@bücher.example", "b@example.org"]}))
    mailbox = start_smtp_server()
    mailbox.busy_recipients = ["b@example.org"]
    ingest(build_alarm())
    send_all_due(*senders.values())
    assert "450" in get_failing_jobs()["email b@example.org"]["problem"]
    mailbox.busy_recipients = []
    advance_clock(2)
    send_all_due(*senders.values())
    assert [message["to"] for message in mailbox] == ["a@xn--bcher-kva.example", "b@example.org"]
    assert get_failing_jobs() == {}


@pytest.mark.parametrize("excluded_mechanism", ["PLAIN", "LOGIN"])
def test_non_ascii_password_is_accepted_and_wrong_one_backs_off(
    configure_depot, ingest, start_smtp_server, advance_clock, excluded_mechanism
):
    def check_login(server, session, envelope, mechanism, login):
        return AuthResult(success=login == (b"desk", "pässwört".encode()), handled=False)

    mailbox = start_smtp_server(
        authenticator=check_login,
        auth_require_tls=False,
        auth_exclude_mechanism=[excluded_mechanism],
    )
    ingest(build_alarm())
    for password, expected_count in (("fälsch", 0), ("pässwört", 1)):
        config = configure_depot({"email.username": "desk", "email.password": password})
        [sender] = create_senders(config).values()
        for _ in range(3):
            send_all_due(sender)
        assert len(mailbox) == expected_count
        advance_clock(2)
    assert Notification.objects.get().attempt_count == 2


@pytest.mark.parametrize("security", ["starttls", "tls"])
def test_server_certificate_is_verified(
    configure_depot, ingest, start_smtp_server, advance_clock, tmp_path, monkeypatch, security
):
    certificate_path, key_path = tmp_path / "certificate.pem", tmp_path / "key.pem"
    options = "req -x509 -nodes -newkey ed25519 -subj /CN=smtp -addext subjectAltName=IP:127.0.0.1"
    paths = "-out", certificate_path, "-keyout", key_path
    subprocess.run([require_program("openssl"), *options.split(), *paths], check=True)
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.load_cert_chain(certificate_path, key_path)
    mailbox = start_smtp_server(**{"ssl_context" if security == "tls" else "tls_context": context})
    [sender] = create_senders(configure_depot({"email.security": security})).values()
    ingest(build_alarm())
    send_all_due(sender)
    assert "CERTIFICATE_VERIFY_FAILED" in get_failing_jobs()["email desk@example.org"]["problem"]
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate_path))
    advance_clock(2)
    send_all_due(sender)
    assert len(mailbox) == 1


def test_unsent_email_of_release_0_4_reaches_every_recipient(
    configure_depot, ingest, start_smtp_server
):
    ingest(build_alarm())
    Notification.objects.update(channel="email")
    mailbox = start_smtp_server()
    config = configure_depot({"email.to": ["a@example.org", "b@example.org"]})
    for job in list(create_notification_jobs(config)) * 2:
        job.function()
    assert [message["to"] for message in mailbox] == ["a@example.org", "b@example.org"]
    assert not Notification.objects.filter(sent_time=None).exists()
