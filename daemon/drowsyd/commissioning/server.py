"""The HTTP server of `drowsyd aim`.

It listens on loopback. Data requests need a key that appears only in the printed URL. The page
sends it in a custom header, which another origin cannot set, so neither another web page nor
another local user has access.
"""

import json
import secrets
import threading
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Annotated
from urllib.parse import parse_qsl

import msgspec

from drowsyd.commissioning.session import CommissioningSession
from drowsyd.protocol.errors import DrowsydError

_PAGE_DIRECTORY = Path(__file__).with_name("page")
_STATIC_FILES = {
    "/": ("index.html", "text/html"),
    "/aim.js": ("aim.js", "text/javascript"),
    "/preview.js": ("preview.js", "text/javascript"),
    "/aim.css": ("aim.css", "text/css"),
}
_SECURITY_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'self'; img-src data:; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
# A failed speaker is retried after 1 s, so every speaker fault lasts longer than this.
_REVALIDATION_INTERVAL_S = 0.5
_Fraction = Annotated[float, msgspec.Meta(ge=0, le=1)]


class _TapPosition(msgspec.Struct):
    x: _Fraction
    y: _Fraction


class AimServer(ThreadingHTTPServer):
    def __init__(self, port: int, session: CommissioningSession) -> None:
        self._close_event = threading.Event()
        try:
            super().__init__(("127.0.0.1", port), _RequestHandler)
        except (OSError, OverflowError) as error:
            raise DrowsydError(f"port {port}: {error}; choose another with --port") from error
        self.session, self.key = session, secrets.token_urlsafe(12)
        self.url = f"http://localhost:{self.server_port}/#{self.key}"
        threading.Thread(target=self._run_revalidation, name="revalidation", daemon=True).start()

    def _run_revalidation(self) -> None:
        while not self._close_event.wait(_REVALIDATION_INTERVAL_S):
            self.session.revalidate_results()

    def server_close(self) -> None:
        self._close_event.set()
        super().server_close()


class _RequestHandler(BaseHTTPRequestHandler):
    server: AimServer
    timeout = 10

    def do_GET(self) -> None:
        path, _, query = self.path.partition("?")
        key = self.headers.get("X-Key", "")
        # Reject other host names that resolve to loopback, to prevent DNS rebinding.
        if self.headers.get("Host", "").split(":")[0] not in ("localhost", "127.0.0.1"):
            self._send_text(HTTPStatus.FORBIDDEN, "Open this page as localhost, through ssh -L.")
        elif self.command == "GET" and path in _STATIC_FILES:
            name, content_type = _STATIC_FILES[path]
            self._send_text(
                HTTPStatus.OK, (_PAGE_DIRECTORY / name).read_text(encoding="utf-8"), content_type
            )
        elif not secrets.compare_digest(key.encode(), self.server.key.encode()):
            self._send_text(HTTPStatus.FORBIDDEN, "Open the complete URL that drowsyd aim printed.")
        else:
            try:
                self._dispatch_request(path, query)
            except msgspec.ValidationError as error:
                self._send_text(HTTPStatus.BAD_REQUEST, str(error))
            except DrowsydError as error:
                self._send_text(HTTPStatus.CONFLICT, str(error))

    do_POST = do_GET

    def _dispatch_request(self, path: str, query: str) -> None:
        session, response = self.server.session, {}
        match self.command, path:
            case "GET", "/view":
                response = session.get_state()
            case "POST", "/seat":
                position = msgspec.convert(dict(parse_qsl(query)), _TapPosition, strict=False)
                session.select_seat(position.x, position.y)
            case "POST", "/seat/forget":
                session.clear_seat()
            case "POST", "/sound":
                session.play_sound()
            case "POST", "/sound/audible" | "/sound/inaudible":
                session.confirm_sound(was_audible=path == "/sound/audible")
            case "POST", "/eyes":
                session.start_eye_check()
            case _:
                self._send_text(HTTPStatus.NOT_FOUND, "Not found.")
                return
        self._send_text(HTTPStatus.OK, json.dumps(response), "application/json")

    def _send_text(self, status: HTTPStatus, text: str, content_type: str = "text/plain") -> None:
        headers = _SECURITY_HEADERS | {"Content-Type": f"{content_type}; charset=utf-8"}
        with suppress(ConnectionError):
            self.send_response(status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(text.encode(errors="backslashreplace"))

    def log_message(self, *_: object) -> None:
        """Disable the access log, because the page sends 10 requests a second."""
