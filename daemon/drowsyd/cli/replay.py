"""drowsyd replay"""

import itertools
import sys
from argparse import Namespace
from collections.abc import Iterable, Iterator
from contextlib import closing
from pathlib import Path

from drowsyd.cli.progress import show_progress
from drowsyd.cli.silent_events import SilentEventBuffer
from drowsyd.config.camera_url import is_url, redact_url
from drowsyd.config.schema import Config
from drowsyd.core.step import Step
from drowsyd.evaluation.labels import is_signals_file
from drowsyd.evaluation.parallel import map_in_parallel
from drowsyd.outputs.journal import print_event
from drowsyd.policy.replay import replay_signals
from drowsyd.protocol.errors import DrowsydError, SourceError, print_error
from drowsyd.protocol.events import Event
from drowsyd.protocol.files import require_output_path
from drowsyd.store.signals_file import SignalsWriter, build_signals_row, read_signals


def _validate_output_paths(arguments: Namespace) -> None:
    clips, input_path = arguments.clips, Path(arguments.clips[0])
    for flag, output_path in (("--annotate", arguments.annotate), ("--signals", arguments.signals)):
        if output_path and len(clips) > 1:
            raise DrowsydError(f"{output_path}: {flag} takes one clip at a time")
        if (
            output_path
            and output_path.exists()
            and input_path.exists()
            and output_path.samefile(input_path)
        ):
            raise DrowsydError(f"{output_path}: this is the clip itself; choose another name")
    if arguments.signals:
        require_output_path(arguments.signals, ".csv")
    if arguments.annotate:
        require_output_path(arguments.annotate, ".mp4")
        if is_signals_file(input_path):
            raise DrowsydError(f"{input_path}: a signals file has no images to annotate")


def _write_signals(steps: Iterator[Step], output_path: Path) -> Iterator[Step]:
    """Yield `steps` and write them. `output_path` is opened only after the first step is read."""
    first_step = next(steps)
    with output_path.open("w", encoding="utf-8", newline="") as file:
        writer = SignalsWriter(file)
        for step in itertools.chain([first_step], steps):
            writer.write_row(build_signals_row(step))
            yield step


class _Replayer:
    """Imports the video libraries and loads the model only if at least one input is a video."""

    def __init__(self, arguments: Namespace, config: Config) -> None:
        self._arguments, self._config = arguments, config
        if not all(is_signals_file(Path(clip_name)) for clip_name in arguments.clips):
            from drowsyd.perception.model import load_model

            self._model = load_model(config)

    def _replay_video(self, path: Path) -> Iterator[Step]:
        from drowsyd.media.video import VideoFile
        from drowsyd.monitor import replay_frames

        arguments = self._arguments
        video = VideoFile(path, self._model.reads_full_frames, arguments.fps)
        if video.is_rate_assumed:
            warning = f"states no frame rate, so {video.rate_fps:g} fps is assumed; --fps sets it"
            print(f"drowsyd: {path}: {warning}", file=sys.stderr)
        is_single_clip = len(arguments.clips) == 1
        frames = (
            show_progress(video, path.name, video.declared_frame_count, "frame")
            if is_single_clip
            else video
        )
        steps = replay_frames(frames, self._model, self._config)
        if arguments.annotate:
            from drowsyd.evaluation.annotate import write_annotated_video

            # `video` may decode only luma, so a second reader supplies the colour frames.
            return write_annotated_video(
                steps, VideoFile(path, True, arguments.fps), arguments.annotate
            )
        return steps

    def replay_clip(self, clip_name: str) -> Iterator[Event | SourceError | None]:
        """Yield None for each frame, each event, and finally the error if the file is invalid."""
        path, output_path = Path(clip_name), self._arguments.signals
        event_buffer = SilentEventBuffer()
        try:
            if is_url(clip_name) and not path.exists():
                raise SourceError(f"{redact_url(clip_name)}: replay reads files, not cameras")
            if is_signals_file(path):
                steps = replay_signals(read_signals(path), self._config)
            else:
                steps = self._replay_video(path)
            for step in _write_signals(steps, output_path) if output_path else steps:
                yield None
                yield from event_buffer.handle_step(step)
            yield from event_buffer.flush_events()
        except SourceError as error:  # An invalid file must not abort the other files.
            yield from event_buffer.flush_events()
            yield error


def main(arguments: Namespace, config: Config) -> int:
    _validate_output_paths(arguments)
    clip_names, replayer, exit_status = arguments.clips, _Replayer(arguments, config), 0

    def print_results(clip_name: str, results: Iterable[Event | SourceError | None]) -> None:
        nonlocal exit_status
        for result in filter(None, results):
            if isinstance(result, Event):
                print_event(clip_name, result, arguments.json)
            else:
                exit_status = print_error(result)

    if len(clip_names) == 1:  # Print each event as soon as it is raised.
        print_results(clip_names[0], replayer.replay_clip(clip_names[0]))
        return exit_status
    with closing(map_in_parallel(replayer.replay_clip, clip_names)) as results_by_clip:
        for clip_name, results in zip(
            clip_names,
            show_progress(results_by_clip, "replay", len(clip_names), "file"),
            strict=True,
        ):
            print_results(clip_name, results)
    return exit_status
