"""Fine-tunes a face model, and writes it only if it does not regress on the validation people."""

import shutil
import tempfile
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import keras
import numpy as np
from tqdm import tqdm

from drowsyd.config.loader import override_model
from drowsyd.config.schema import Config
from drowsyd.evaluation.labels import Clip
from drowsyd.evaluation.runner import evaluate_model
from drowsyd.evaluation.tables import format_events_table, format_trips_table, format_windows_table
from drowsyd.perception.model import load_model
from drowsyd.perception.model_directory import resolve_model_path
from drowsyd.perception.onnx_session import OnnxSession
from drowsyd.protocol.errors import DrowsydError, ModelError
from drowsyd.protocol.files import require_file
from drowsyd_export.conversion import face_model
from drowsyd_export.files import create_directory_atomically
from drowsyd_export.networks.loading import load_keras_model
from drowsyd_export.settings import WEIGHTS_NAME
from drowsyd_export.synthesis.stills import generate_stills
from drowsyd_export.synthesis.synthesizer import Synthesizer
from drowsyd_export.training.encoder import CALIBRATION_CROP_COUNT, sample_calibration_crops
from drowsyd_export.training.finetuning import adapt
from drowsyd_export.training.finetuning.examples import FleetExamples, extract_examples
from drowsyd_export.training.finetuning.validation import (
    count_errors,
    find_regressions,
    select_update_fraction,
)

_REPLAY_FRAMES_PER_STEP = 8  # Each frame is then used about seven times.


@dataclass(frozen=True)
class FinetuneOptions:
    step_count: int  # for each of the two networks
    force: bool  # write the model even if it regresses
    work_directory: Path | None  # holds the aligned faces for the replay data


@dataclass(frozen=True)
class _TunedNetwork:
    network: keras.Model
    initial_weights: list[np.ndarray]
    trained_weights: list[np.ndarray]
    calibration_crops: np.ndarray
    parity_windows: np.ndarray

    def write_partial_update(self, fraction: float, output_directory: Path) -> None:
        """Export the weights at `fraction` of the way from the initial to the trained ones."""
        weight_pairs = zip(self.initial_weights, self.trained_weights, strict=True)
        self.network.set_weights(
            [initial + fraction * (trained - initial) for initial, trained in weight_pairs]
        )
        encoder, encoder_path = self.network.get_layer("encoder"), output_directory / "encoder.onnx"
        face_model.write_int8_encoder(encoder, self.calibration_crops, encoder_path)
        face_model.write_temporal_files(self.network, self.parity_windows, output_directory)


def _train_networks(
    base_directory: Path,
    examples: FleetExamples,
    options: FinetuneOptions,
    temp_directory: Path,
    output_directory: Path,
) -> _TunedNetwork:
    """Fine-tune both networks, and write the model with the full update to `output_directory`."""
    network, rng = load_keras_model(base_directory / WEIGHTS_NAME), np.random.default_rng(0)
    initial_weights = network.get_weights()
    encoder, replay_data = network.get_layer("encoder"), None
    if options.work_directory:
        frame_count = _REPLAY_FRAMES_PER_STEP * options.step_count
        replay_data = generate_stills(Synthesizer(options.work_directory), rng, frame_count)
    adapt.adapt_encoder(encoder, examples, replay_data, options.step_count, temp_directory)
    fleet_frames = adapt.sample_fleet_frames(examples, encoder, rng, CALIBRATION_CROP_COUNT)
    crops = np.concatenate(
        [
            sample_calibration_crops(frames, rng)
            for frames in (fleet_frames, replay_data or fleet_frames)
        ]
    )
    face_model.write_int8_encoder(encoder, crops, output_directory / "encoder.onnx")
    feature_maps = adapt.compute_feature_maps(
        examples, OnnxSession(output_directory / "encoder.onnx"), temp_directory / "maps"
    )
    adapt.adapt_temporal(
        network.get_layer("temporal"), examples, feature_maps, options.step_count, temp_directory
    )
    shutil.copyfile(base_directory / "finder.onnx", output_directory / "finder.onnx")
    windows = feature_maps[examples.window_rows[examples.sample_rows(rng, 8)]].astype("f4")
    face_model.write_temporal_files(network, windows, output_directory)
    for curves_path in temp_directory.glob("*.svg"):
        curves_path.replace(output_directory / curves_path.name)
    return _TunedNetwork(network, initial_weights, network.get_weights(), crops, windows)


def _evaluate_directory(clips: Sequence[Clip], directory: Path, config: Config, title: str) -> dict:
    config = override_model(config, directory)
    progress = partial(tqdm, desc=title, total=len(clips), disable=None)
    return evaluate_model(clips, load_model(config), config, progress)["all"]


def finetune_model(
    clips: Sequence[Clip],
    validation_people: Collection[str],
    output_directory: Path,
    config: Config,
    options: FinetuneOptions,
) -> None:
    """Train on `clips` except those of `validation_people`, and compare the scores on those."""
    base_directory = resolve_model_path(config.model.path)
    validation_clips = [clip for clip in clips if clip.person in validation_people]
    model = load_model(config)
    if model.is_two_class:
        raise DrowsydError(
            f"{base_directory}: a two-class model; fine-tune it with `train --start`"
        )
    require_file(base_directory / WEIGHTS_NAME, ModelError)
    with (
        create_directory_atomically(output_directory) as directory,
        tempfile.TemporaryDirectory(dir=directory.parent) as temp_directory,
    ):
        scores = {"before": _evaluate_directory(validation_clips, base_directory, config, "before")}
        training_clips = [clip for clip in clips if clip.person not in validation_people]
        examples = extract_examples(training_clips, model, config, Path(temp_directory, "crops"))
        tuned = _train_networks(base_directory, examples, options, Path(temp_directory), directory)
        scores["after"] = _evaluate_directory(validation_clips, directory, config, "after")

        def evaluate_partial_update(fraction: float) -> dict[str, int]:
            title = f"{fraction:.0%} of the update"
            tuned.write_partial_update(fraction, directory)
            scores[title] = _evaluate_directory(validation_clips, directory, config, title)
            return count_errors(scores[title])

        errors_before, errors_after = count_errors(scores["before"]), count_errors(scores["after"])
        regressions = find_regressions(errors_before, errors_after)
        update_fraction: float | None = 1.0
        if regressions and not options.force:
            update_fraction = select_update_fraction(errors_before, evaluate_partial_update)
        print(f"Validation people: {', '.join(sorted(validation_people))}")
        print(format_events_table(scores), end="\n\n")
        print(f"After awake footage\n{format_trips_table(scores)}", end="\n\n")
        print(format_windows_table({title: totals["windows"] for title, totals in scores.items()}))
        if update_fraction is None:
            raise DrowsydError(
                f"{output_directory}: not written, because it regresses on the validation people "
                f"({', '.join(regressions)}); --force writes it anyway"
            )
    print(f"\nwrote {output_directory}, with {update_fraction:.0%} of the update")
