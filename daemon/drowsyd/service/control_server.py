"""The server of the control socket. Only the daemon's user and group may connect."""

import json
import logging
import socketserver
import threading
from contextlib import suppress

from drowsyd.core.step import Step
from drowsyd.outputs.base import Output, OutputContext
from drowsyd.protocol.errors import DrowsydError
from drowsyd.service.control import TIMEOUT_S, RequestHandler, get_socket_path, is_running
from drowsyd.service.subscription import Subscription

log = logging.getLogger(__name__)
_POLL_INTERVAL_S = 0.25
_MAX_REQUEST_BYTES = 1024
_MAX_SUBSCRIBER_COUNT = 32  # each costs a thread, and time on every frame
_WATCH_REQUESTS = {"watch": False, "watch signals": True}


class ControlServer(Output):
    """The server and its subscriptions persist across reloads."""

    name = "control"

    def __init__(self, context: OutputContext, handle_request: RequestHandler) -> None:
        super().__init__(context)
        self._handle_request = handle_request
        self._subscriptions: tuple[Subscription, ...] = ()  # immutable, so reading needs no lock
        self._subscription_lock = threading.Lock()
        self._last_step: Step | None = None

    def handle_step(self, step: Step) -> None:
        self._last_step = step
        for subscription in self._subscriptions:
            subscription.handle_step(step)

    def handle_trip_end(self) -> None:
        if last_step := self._last_step:
            for subscription in self._subscriptions:
                subscription.end_ongoing_events(last_step)
        self._last_step = None

    def run_loop(self) -> None:
        try:
            self._run_server()
        except (OSError, DrowsydError) as error:
            log.error("status, watch, doctor and aim cannot reach this daemon: %s", error)
            self.stop_event.wait()

    def _run_server(self) -> None:
        path, handle_client = get_socket_path(self.context.config), self._handle_client
        if is_running(self.context.config):
            raise DrowsydError(f"{path}: another daemon is listening there")
        path.parent.mkdir(0o750, parents=True, exist_ok=True)
        path.unlink(missing_ok=True)

        class Handler(socketserver.StreamRequestHandler):
            timeout = TIMEOUT_S

            def handle(self) -> None:
                handle_client(self)

        with socketserver.ThreadingUnixStreamServer(str(path), Handler, False) as server:
            server.daemon_threads, server.timeout = True, _POLL_INTERVAL_S
            server.server_bind()
            try:
                path.chmod(0o660)
                server.server_activate()
                while not self.stop_event.is_set():
                    server.handle_request()
            finally:
                path.unlink(missing_ok=True)

    def _handle_client(self, client: socketserver.StreamRequestHandler) -> None:
        try:
            with suppress(OSError):  # the client has disconnected
                request = client.rfile.readline(_MAX_REQUEST_BYTES).decode(errors="replace").strip()
                if request in _WATCH_REQUESTS:
                    self._stream_subscription(client, Subscription(_WATCH_REQUESTS[request]))
                else:
                    client.wfile.write(json.dumps(self._handle_request(request)).encode())
        except Exception as error:
            self.report_crash(error)

    def _stream_subscription(
        self, client: socketserver.StreamRequestHandler, subscription: Subscription
    ) -> None:
        with self._subscription_lock:
            if is_accepted := len(self._subscriptions) < _MAX_SUBSCRIBER_COUNT:
                self._subscriptions += (subscription,)
        if not is_accepted:
            response = {"type": "error", "cause": f"{_MAX_SUBSCRIBER_COUNT} programs are watching"}
            client.wfile.write(f"{json.dumps(response)}\n".encode())
            return
        try:
            client.connection.settimeout(None)
            subscription.stream_messages(client.connection, self.stop_event)
        finally:
            with self._subscription_lock:
                self._subscriptions = tuple(
                    other for other in self._subscriptions if other is not subscription
                )
