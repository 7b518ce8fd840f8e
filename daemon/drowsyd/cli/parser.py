"""The options of every subcommand."""

import argparse
from pathlib import Path

from drowsyd import __version__
from drowsyd.config.loader import SYSTEM_FILE
from drowsyd.protocol.events import EVENT_TYPES

_MAX_RATE_FPS = 500


def _parse_frame_rate(text: str) -> float:
    if not 1 <= (rate_fps := float(text)) <= _MAX_RATE_FPS:
        raise argparse.ArgumentTypeError(f"{text} is not a frame rate from 1 to {_MAX_RATE_FPS}")
    return rate_fps


def _add_frame_rate_option(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "--fps",
        type=_parse_frame_rate,
        help="use this frame rate instead of the video's timestamps",
    )


def _add_selection_options(command: argparse.ArgumentParser) -> None:
    add_option = command.add_argument
    add_option(
        "stores",
        nargs="*",
        type=Path,
        metavar="STORE",
        help="files or directories; default: this device's store",
    )
    add_option("--since", metavar="TIME", help="local ISO 8601, or a time ago: 90m, 12h, 7d")
    add_option("--until", metavar="TIME", help="in the same formats as --since")
    add_option("--vehicle", action="append", metavar="ID", help="select only these vehicles")


def build_parser() -> argparse.ArgumentParser:
    common_options = argparse.ArgumentParser(add_help=False)
    common_options.add_argument(
        "--config", type=Path, metavar="FILE", help=f"instead of {SYSTEM_FILE}"
    )
    common_options.add_argument(
        "--model", metavar="PATH", help="a model directory, a two-class .onnx file, or `paper`"
    )
    common_options.add_argument(
        "--json", action="store_true", help="print JSON, one object per line"
    )

    def add_command(
        group: argparse._SubParsersAction, name: str, text: str
    ) -> argparse.ArgumentParser:
        return group.add_parser(name, parents=[common_options], help=text, description=text)

    parser = argparse.ArgumentParser(prog="drowsyd", description="Wakes drowsy drivers.")
    parser.add_argument("--version", action="version", version=f"drowsyd {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    add_command(commands, "run", "watch the camera and sound the alarms")
    replay = add_command(
        commands, "replay", "print the events in videos or signals files, at full speed"
    )
    replay.add_argument("clips", nargs="+", metavar="CLIP", help="a video, or SIGNALS.csv")
    _add_frame_rate_option(replay)
    replay.add_argument(
        "--signals",
        type=Path,
        metavar="OUT.csv",
        help="write the policy's input, one row per frame",
    )
    replay.add_argument(
        "--annotate",
        type=Path,
        metavar="OUT.mp4",
        help="write a copy with the face box, and a panel of signals, evidence and events",
    )
    add_command(commands, "demo", "play the built-in synthetic clip in real time, with sound")
    evaluate = add_command(commands, "eval", "score the model and the policy on labelled clips")
    evaluate.add_argument(
        "labels",
        nargs="+",
        type=Path,
        metavar="LABELS.csv",
        help="several files are scored as one set",
    )
    evaluate.add_argument(
        "--plot", type=Path, metavar="OUT.svg", help="draw the sweep, or else the window accuracy"
    )
    evaluate.add_argument(
        "--sweep",
        metavar="KEY[=A,B,...]",
        help="score again for each value of a key, such as thresholds.eyes_shut",
    )
    _add_frame_rate_option(evaluate)
    add_command(commands, "watch", "stream the running daemon's events as JSON lines").add_argument(
        "--signals", action="store_true", help="also stream each frame's signals"
    )
    add_command(
        commands, "status", "show the running daemon's state, frame rate, latency and faults"
    )
    add_command(
        commands, "doctor", "check the camera, speaker and board, and say how to fix each problem"
    ).add_argument(
        "--bundle",
        type=Path,
        metavar="FILE",
        help="also write a report to send for help; it contains no image or password",
    )
    add_command(
        commands, "aim", "serve a live page for aiming the camera, on loopback only"
    ).add_argument("--port", type=int, default=8765, help="the port to listen on (default: 8765)")
    events = add_command(commands, "events", "print stored events as a table, JSON or CSV")
    _add_selection_options(events)
    events.add_argument(
        "--event",
        action="append",
        type=str.lower,
        choices=EVENT_TYPES,
        metavar="NAME",
        help="select only these event types",
    )
    events.add_argument("--csv", action="store_true", help="print CSV")
    report = add_command(
        commands, "report", "write one HTML page from the stores of one or more devices"
    )
    _add_selection_options(report)
    report.add_argument(
        "--out", type=Path, default=Path("report.html"), metavar="FILE", help="default: report.html"
    )
    add_command(commands, "bench", "measure this board, stage by stage").add_argument(
        "clip",
        nargs="?",
        type=Path,
        metavar="CLIP",
        help="default: the built-in clip, at the camera's size",
    )
    add_command(
        commands,
        "sandbox",
        "allow the configured links in the service's sandbox; systemd runs this",
    )
    config = commands.add_parser("config", help="check the configuration")
    add_command(
        config.add_subparsers(required=True, metavar="check"),
        "check",
        "check the configuration; --json prints every value",
    )
    return parser
