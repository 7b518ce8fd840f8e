"""drowsyd sandbox"""

from argparse import Namespace

from drowsyd.config.schema import Config
from drowsyd.service.sandbox import configure_sandbox


def main(arguments: Namespace, config: Config) -> int:
    configure_sandbox(config)
    return 0
