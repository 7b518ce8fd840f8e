"""drowsyd run"""

import os
import sys
from argparse import Namespace
from importlib.util import find_spec

from drowsyd.config.loader import load_config
from drowsyd.config.schema import Config
from drowsyd.service.daemon import Daemon
from drowsyd.service.pipeline import Pipeline


def main(arguments: Namespace, config: Config) -> int:
    is_service = "NOTIFY_SOCKET" in os.environ
    if is_service and not find_spec("systemd"):
        warning = "NOTIFY_SOCKET is set, but python3-systemd is not installed"
        print(f"drowsyd: {warning}", file=sys.stderr)
        is_service = False

    def create_pipeline() -> Pipeline:
        return Pipeline(load_config(arguments.config, arguments.model), is_service)

    Daemon(create_pipeline, arguments.json).run()
    return 0
