"""The `drowsyd-export` command line."""

import argparse
import math
from collections.abc import Callable, Sequence
from pathlib import Path

from drowsyd.protocol.errors import DrowsydError, run_with_error_handling
from drowsyd_export import commands
from drowsyd_export.settings import (
    DEFAULT_LANDMARKER_PATH,
    DEFAULT_WIDTHS,
    INT8_MAX_DROP_PERCENT,
    PRESETS,
    Architecture,
)

AddCommand = Callable[
    [str, Callable[[argparse.Namespace], int | None], str], argparse.ArgumentParser
]


def _build_range_parser(
    number_type: type, min_value: float, max_value: float
) -> Callable[[str], float]:
    def parse_number(text: str) -> float:
        try:
            value = number_type(text)
        except ValueError:
            value = math.nan
        if not min_value <= value <= max_value:
            noun = "an integer" if number_type is int else "a number"
            raise argparse.ArgumentTypeError(
                f"{text!r} is not {noun} from {min_value} to {max_value}"
            )
        return value

    return parse_number


_parse_count = _build_range_parser(int, 1, 10**9)


def _add_hold_out_option(parser: argparse._ActionsContainer) -> None:
    parser.add_argument(
        "--hold-out",
        nargs="+",
        default=(),
        metavar="PERSON",
        help="the people to validate on (default: the publisher's split, or a fifth)",
    )


def _add_landmarker_option(parser: argparse.ArgumentParser, default_location: str) -> None:
    parser.add_argument(
        "--landmarker",
        type=Path,
        metavar="FILE",
        help=f"MediaPipe's model file (default: {DEFAULT_LANDMARKER_PATH} {default_location})",
    )


def _add_photo_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("faces", type=Path, help="the directory that contains the photo datasets")
    _add_landmarker_option(parser, "beside the faces directory")
    _add_work_option(parser)


def _add_work_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--work",
        type=Path,
        default=Path("build/model"),
        help="the directory for aligned faces and checkpoints (default: build/model)",
    )


def _add_paper_commands(add_command: AddCommand) -> None:
    prepare = add_command("prepare", commands.run_prepare, "write labelled video as TFRecords")
    prepare.add_argument("source", type=Path, help="NTHU-DDD, class directories, or a labels.csv")
    prepare.add_argument("records", type=Path, help="the directory to write")
    prepare.add_argument("--face-crops", action="store_true", help="keep only the driver's face")
    split_options = prepare.add_mutually_exclusive_group()
    split_options.add_argument(
        "--validation", type=Path, metavar="SOURCE", help="validate on this instead"
    )
    _add_hold_out_option(split_options)

    train = add_command(
        "train", commands.run_train, "train a network of the paper; run it again to resume"
    )
    add_option = train.add_argument
    add_option("records", type=Path, help="the directory that `prepare` wrote")
    add_option("run", type=Path, help="the directory for checkpoints, curves and the model")
    add_option("--network", choices=DEFAULT_WIDTHS, default="early", help="default: early")
    add_option(
        "--width", type=_build_range_parser(float, 0.1, 4), help="default: 1.4, or 1 for Inception"
    )
    add_option(
        "--frames",
        type=_build_range_parser(int, 2, 64),
        default=Architecture.frame_count,
        help="default: 10",
    )
    add_option(
        "--size",
        type=_build_range_parser(int, 32, 640),
        default=Architecture.size_px,
        help="default: 224 pixels",
    )
    add_option("--preset", choices=PRESETS, default="finetune", help="default: finetune")
    for name, number_type in (
        ("steps", _parse_count),
        ("batch", _parse_count),
        ("rate", _build_range_parser(float, 1e-8, 10)),
    ):
        add_option(f"--{name}", type=number_type, help="overrides the preset")
    add_option(
        "--distil", action="store_true", help="also learn from the default model (face crops only)"
    )
    add_option(
        "--zoom-out",
        type=Path,
        metavar="WORK",
        help="train on full frames, composed with backgrounds from this output of `align`",
    )
    add_option("--seed", type=_parse_count, default=1, help="the random seed (default: 1)")
    add_initial_weights_option = train.add_mutually_exclusive_group().add_argument
    add_initial_weights_option(
        "--start", type=Path, metavar="MODEL.keras", help="start from an earlier run's weights"
    )
    add_initial_weights_option(
        "--imagenet",
        type=Path,
        nargs="?",
        const=True,
        default=False,
        metavar="FILE",
        help="start from 2D ImageNet weights; without FILE, Keras fetches them",
    )

    export = add_command(
        "export", commands.run_export, "write a two-class network as a model directory"
    )
    export.add_argument("model", type=Path, help="a run's directory, a Keras file or a SavedModel")
    export.add_argument("out", type=Path, help="the model directory to write")
    export.add_argument(
        "--face-crops", action="store_true", help="for crops that `prepare` did not cut"
    )
    export.add_argument("--int8", type=Path, metavar="RECORDS", help="quantize, with these records")
    export.add_argument(
        "--max-drop-percent",
        type=_build_range_parser(float, 0, 100),
        default=INT8_MAX_DROP_PERCENT,
        metavar="POINTS",
        help="refuse int8 if validation accuracy drops by more (default: 1)",
    )


def _add_default_model_commands(add_command: AddCommand) -> None:
    finetune = add_command(
        "finetune", commands.run_finetune, "fine-tune the default model on your clips"
    )
    add_option = finetune.add_argument
    add_option("labels", type=Path, metavar="LABELS.csv")
    add_option("out", type=Path, help="the model directory to write")
    add_option("--model", metavar="PATH", help="the model directory to start from")
    add_option("--config", type=Path, metavar="FILE", help="the settings to track and score with")
    add_option(
        "--steps", type=_parse_count, default=1000, help="batches of 64 examples (default: 1000)"
    )
    add_option("--work", type=Path, help="add replay data from this output of `align`")
    add_option("--force", action="store_true", help="write the model even if it scores worse")
    _add_hold_out_option(finetune)

    build = add_command(
        "build", commands.run_build, "train the default model; run it again to resume"
    )
    _add_photo_options(build)
    add_option = build.add_argument
    add_option("out", type=Path, help="the model directory to write")

    add_option(
        "--start",
        type=Path,
        metavar="MODEL",
        help="copy this model's face detector, and train its encoder further",
    )
    add_option("--seed", type=_parse_count, default=1, help="the random seed (default: 1)")
    add_option(
        "--finder-rounds", type=_parse_count, default=40, help="epochs of 512 images (default: 40)"
    )
    add_option(
        "--encoder-rounds",
        type=_parse_count,
        default=140,
        help="epochs of 4096 frames (default: 140)",
    )
    add_option(
        "--clip-rounds", type=_parse_count, default=24, help="chunks of 256 clips (default: 24)"
    )

    _add_photo_options(
        add_command("align", commands.run_align, "detect and align the faces in the photos")
    )

    synthesise = add_command(
        "synthesise", commands.run_synthesise, "write labelled synthetic clips"
    )
    _add_work_option(synthesise)
    add_option = synthesise.add_argument
    add_option("out", type=Path, help="the directory to write, with a labels.csv")

    add_option(
        "--clips", type=_parse_count, default=1000, help="the number of clips (default: 1000)"
    )
    add_option("--face-crops", action="store_true", help="write half-second face crops")
    add_option("--seed", type=_parse_count, default=1, help="the random seed (default: 1)")

    demo = add_command(
        "demo-clip", commands.run_demo_clip, "synthesise the clip that `drowsyd demo` plays"
    )
    demo.add_argument("out", type=Path, metavar="OUT.mp4")
    _add_landmarker_option(demo, "in the current directory")


def _build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="drowsyd-export", description="Builds drowsyd's models.")
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")

    def add_command(name: str, handler: Callable, summary: str) -> argparse.ArgumentParser:
        command = subparsers.add_parser(name, help=summary, description=summary)
        command.set_defaults(command=handler)
        return command

    _add_paper_commands(add_command)
    _add_default_model_commands(add_command)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    arguments = _build_parser().parse_args(argv)

    def run_command() -> int:
        try:
            return arguments.command(arguments) or 0
        except ModuleNotFoundError as error:
            raise DrowsydError(
                f'{error.name} is missing; in a clone, run: pip install ".[export]"'
            ) from error

    return run_with_error_handling(run_command, "drowsyd-export")
