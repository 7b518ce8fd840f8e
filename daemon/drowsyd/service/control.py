"""The client of the daemon's control socket.

A request is one line. `watch` and `watch signals` are answered with a JSON object on each line,
until either side disconnects. The requests in requests.py are answered with one JSON object.
"""

import json
import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from drowsyd.config.schema import Config
from drowsyd.protocol.errors import DrowsydError

RequestHandler = Callable[[str], dict]
TIMEOUT_S = 5.0


class NotRunningError(DrowsydError):
    exit_status = 3  # the status of systemctl for an inactive service


def get_socket_path(config: Config) -> Path:
    return Path(config.storage.run_dir) / "control.sock"


@contextmanager
def _open_response(config: Config, request: str, timeout_s: float | None) -> Iterator[BinaryIO]:
    path = get_socket_path(config)
    with socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(timeout_s)
        try:
            connection.connect(str(path))
            connection.sendall(f"{request}\n".encode())
            with connection.makefile("rb") as response:
                yield response
        except (FileNotFoundError, ConnectionRefusedError) as error:
            raise NotRunningError(
                f"{path}: the daemon is not running; see: systemctl status drowsyd"
            ) from error
        except PermissionError as error:
            raise DrowsydError(f"{path}: permission denied; use sudo") from error
        except (OSError, ValueError) as error:
            raise DrowsydError(f"{path}: the daemon does not answer ({error})") from error


def send_request(config: Config, request: str) -> dict:
    with _open_response(config, request, TIMEOUT_S) as response:
        return json.load(response)


def is_running(config: Config) -> bool:
    try:
        send_request(config, "status")
    except NotRunningError:
        return False
    return True


def stream_messages(config: Config, with_signals: bool) -> Iterator[dict]:
    """Yield the daemon's `watch` messages until it stops."""
    with _open_response(config, "watch signals" if with_signals else "watch", None) as response:
        yield from map(json.loads, response)
