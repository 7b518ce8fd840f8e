"""The `drowsyd-depot` entry point: selects the depot's directory and runs a management command."""

import argparse
import os
import tempfile
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from pathlib import Path

from drowsyd import __version__
from drowsyd.protocol.errors import DrowsydError, run_with_error_handling
from drowsyd_depot.config import DEFAULT_DIRECTORY, DIRECTORY_VARIABLE
from drowsyd_depot.management import PROGRAM


def set_up_django(directory: Path) -> None:
    """Call this once in a process, before importing the models."""
    import django

    os.environ[DIRECTORY_VARIABLE] = str(directory.absolute())
    os.environ["DJANGO_SETTINGS_MODULE"] = "drowsyd_depot.settings"
    django.setup()


def _add_directory_option(parser: argparse.ArgumentParser) -> None:
    help_text = f"the depot's directory (default: {DEFAULT_DIRECTORY})"
    parser.add_argument("--dir", type=Path, default=DEFAULT_DIRECTORY, help=help_text)


def build_parser(command_names: Iterable[str]) -> argparse.ArgumentParser:
    from django.core.management import load_command_class

    parser = argparse.ArgumentParser(prog=PROGRAM, description="The fleet server of drowsyd.")
    parser.add_argument("--version", action="version", version=f"{PROGRAM} {__version__}")
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")
    for name in command_names:
        command = load_command_class("drowsyd_depot", name)
        subparser = subparsers.add_parser(name, help=command.help, description=command.help)
        subparser.set_defaults(command=command)
        if name != "demo":
            _add_directory_option(subparser)
        command.add_arguments(subparser)  # type: ignore[arg-type]
    return parser


def _run_command(argv: Sequence[str] | None, stack: ExitStack) -> None:
    from django.core.management import find_commands

    # The settings depend on --dir, and the commands cannot be imported without the settings.
    initial_parser = argparse.ArgumentParser(prog=PROGRAM, add_help=False)
    initial_parser.add_argument("name", nargs="?")
    _add_directory_option(initial_parser)
    arguments, _ = initial_parser.parse_known_args(argv)
    names = sorted(find_commands(str(Path(__file__).with_name("management"))))
    if arguments.name == "demo" or arguments.name not in names:
        arguments.dir = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="depot-")))
    set_up_django(arguments.dir)
    options = vars(
        build_parser([arguments.name] if arguments.name in names else names).parse_args(argv)
    )
    options.pop("command").execute(force_color=False, no_color=True, **options)


def main(argv: Sequence[str] | None = None) -> int:
    def run_command() -> int:
        try:
            with ExitStack() as stack:
                _run_command(argv, stack)
        except ModuleNotFoundError as error:
            raise DrowsydError(
                f'the module {error.name} is missing; in a clone, run: pip install ".[depot]"'
            ) from error
        return 0

    return run_with_error_handling(run_command, PROGRAM)
