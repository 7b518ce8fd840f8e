"""drowsyd aim"""

import json
import signal
import socket
from argparse import Namespace
from contextlib import suppress

from drowsyd.commissioning.seat_file import SeatFile
from drowsyd.commissioning.server import AimServer
from drowsyd.commissioning.session import CommissioningSession
from drowsyd.config.loader import load_config
from drowsyd.config.schema import Config
from drowsyd.diagnostics.pipeline_client import PipelineClient


def main(arguments: Namespace, config: Config) -> int:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    client = PipelineClient(lambda: load_config(arguments.config, arguments.model))
    session = CommissioningSession(client, SeatFile(arguments.config))
    with suppress(KeyboardInterrupt), AimServer(arguments.port, session) as server, client:
        port = server.server_port
        instructions = (
            f"On a laptop, run:  ssh -L {port}:127.0.0.1:{port} {socket.gethostname()}\n"
            f"On a phone, have the SSH app forward local port {port} to 127.0.0.1:{port}.\n"
            f"Then open:  {server.url}\nCtrl-C stops."
        )
        print(json.dumps({"url": server.url}) if arguments.json else instructions, flush=True)
        server.serve_forever()
    return 0
