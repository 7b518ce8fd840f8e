"""Sets up the process, reads the configuration and runs the selected subcommand."""

import io
import sys
from collections.abc import Sequence
from importlib import import_module

from drowsyd.cli.parser import build_parser
from drowsyd.config.loader import load_config
from drowsyd.core.process import configure_libraries, retain_freed_memory
from drowsyd.protocol.errors import ConfigError, run_with_error_handling

_RETAINED_MEMORY_MB = 64  # two 4K frames


def dispatch_command(argv: Sequence[str] | None) -> int:
    arguments = build_parser().parse_args(argv)
    configure_libraries()
    retain_freed_memory(_RETAINED_MEMORY_MB)
    if isinstance(sys.stdout, io.TextIOWrapper):  # a file name may not be valid UTF-8
        sys.stdout.reconfigure(errors="backslashreplace")

    def run_command() -> int:
        try:
            config = load_config(arguments.config, arguments.model)
        except ConfigError as error:
            if arguments.command == "doctor" and arguments.bundle:
                return import_module("drowsyd.cli.doctor").write_bundle_without_config(
                    arguments, error
                )
            raise
        return import_module(f"drowsyd.cli.{arguments.command}").main(arguments, config)

    return run_with_error_handling(run_command, "drowsyd")
