"""Errors that are shown to the user as one line, and the exit status of each."""

import os
import sys
from collections.abc import Callable


class DrowsydError(Exception):
    """Invalid input. The message names the file and the cause."""

    exit_status = 1


class ConfigError(DrowsydError):
    exit_status = 78  # EX_CONFIG


class SourceError(DrowsydError):
    """A camera or video file yields no frames."""


class ModelError(DrowsydError):
    """A model cannot be loaded, or its output is invalid."""


def format_error(error: BaseException) -> str:
    """Return the message of `error` on one line, or its type name if it has no message."""
    return " ".join(str(error).split()) or type(error).__name__


def print_error(error: DrowsydError | OSError, program: str = "drowsyd") -> int:
    """Print `error` to stderr, and return its exit status."""
    print(f"{program}: {error}", file=sys.stderr)
    return getattr(error, "exit_status", 1)


def run_with_error_handling(command: Callable[[], int], program: str) -> int:
    """Run `command`, and turn invalid input or an interrupt into an exit status."""
    try:
        return command()
    except BrokenPipeError:  # the reader of stdout, such as `head`, has exited
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (DrowsydError, OSError) as error:
        return print_error(error, program)
    except KeyboardInterrupt:
        return 130
