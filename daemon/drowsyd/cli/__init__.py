"""The `drowsyd` command. Each subcommand is a module, imported only when it is selected."""

import signal
import sys
from collections.abc import Sequence


def main(argv: Sequence[str] | None = None) -> int:
    if (sys.argv[1:] if argv is None else argv)[:1] == ["run"]:
        # Block SIGHUP until its handler is installed. Its default action would end the process.
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGHUP})
    from drowsyd.cli.dispatch import dispatch_command

    return dispatch_command(argv)
