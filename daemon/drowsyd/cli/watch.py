"""drowsyd watch"""

import json
from argparse import Namespace

from drowsyd.config.schema import Config
from drowsyd.protocol.errors import DrowsydError
from drowsyd.service.control import stream_messages


def main(arguments: Namespace, config: Config) -> int:
    for message in stream_messages(config, arguments.signals):
        if message.get("type") == "error":
            raise DrowsydError(f"the daemon refuses: {message['cause']}")
        print(json.dumps(message), flush=True)
    return 0
