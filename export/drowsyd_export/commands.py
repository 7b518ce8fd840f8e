"""The command handlers. Each validates its arguments before the slow import of TensorFlow."""

from argparse import Namespace
from dataclasses import asdict, replace
from pathlib import Path

from drowsyd.protocol.errors import DrowsydError, ModelError
from drowsyd.protocol.files import require_file
from drowsyd_export.files import (
    claim_run_directory,
    read_run_config,
    require_aligned_faces,
    require_new_directory,
)
from drowsyd_export.settings import (
    DEFAULT_LANDMARKER_PATH,
    DEFAULT_WIDTHS,
    PRESETS,
    WEIGHTS_NAME,
    Architecture,
    TrainingConfig,
)


def _get_landmarker_path(arguments: Namespace) -> Path:
    return arguments.landmarker or arguments.faces.absolute().parent / DEFAULT_LANDMARKER_PATH


def run_prepare(arguments: Namespace) -> None:
    from drowsyd_export.datasets.videos import split_dataset

    require_new_directory(arguments.records)
    dataset = split_dataset(arguments.source, arguments.validation, arguments.hold_out)
    from drowsyd_export.paper.preparation import prepare_records

    if failure_count := prepare_records(dataset, arguments.records, arguments.face_crops):
        raise DrowsydError(
            f"{arguments.records}: written, but {failure_count} of {len(dataset.recordings)} clips "
            "were skipped because of the errors above"
        )


def run_train(arguments: Namespace) -> None:
    if arguments.zoom_out:
        require_aligned_faces(arguments.zoom_out)
    from drowsyd_export.paper.records import RecordDataset
    from drowsyd_export.paper.training import InitialWeights, train_classifier

    width = arguments.width or DEFAULT_WIDTHS[arguments.network]
    architecture = Architecture(arguments.network, width, arguments.frames, arguments.size)
    options = {
        "step_count": arguments.steps,
        "batch_size": arguments.batch,
        "learning_rate": arguments.rate,
        "distil": arguments.distil,
        "scene_directory": arguments.zoom_out,
    }
    overrides = {name: value for name, value in options.items() if value}
    schedule = replace(PRESETS[arguments.preset], **overrides)
    initial_weights = InitialWeights(arguments.start, arguments.imagenet)
    train_classifier(
        RecordDataset(arguments.records),
        arguments.run,
        architecture,
        schedule,
        initial_weights,
        arguments.seed,
    )


def run_export(arguments: Namespace) -> None:
    require_new_directory(arguments.out)
    face_crops = arguments.face_crops or bool(read_run_config(arguments.model).get("face_crops"))
    from drowsyd_export.paper.model_directory import load_classifier, write_two_class_model
    from drowsyd_export.paper.records import RecordDataset

    records = arguments.int8 and RecordDataset(arguments.int8)
    classifier = load_classifier(arguments.model)
    error = write_two_class_model(
        classifier, arguments.out, records, arguments.max_drop_percent, face_crops
    )
    print(f"wrote {arguments.out}; largest parity error {error:.1e}")


def run_finetune(arguments: Namespace) -> None:
    from drowsyd.config.loader import load_config
    from drowsyd_export.datasets.videos import read_clips_with_person, select_validation_people

    require_new_directory(arguments.out)
    config = load_config(arguments.config, arguments.model)
    clips = read_clips_with_person(arguments.labels)
    validation_people = select_validation_people(
        (clip.person for clip in clips), arguments.hold_out, arguments.labels
    )
    if arguments.work:
        require_aligned_faces(arguments.work)
    from drowsyd_export.training.finetuning.run import FinetuneOptions, finetune_model

    options = FinetuneOptions(arguments.steps, arguments.force, arguments.work)
    finetune_model(clips, validation_people, arguments.out, config, options)


def run_build(arguments: Namespace) -> None:
    config = TrainingConfig(
        arguments.seed,
        arguments.finder_rounds,
        arguments.encoder_rounds,
        arguments.clip_rounds,
        arguments.start,
    )
    if config.initial_model:
        require_file(config.initial_model / WEIGHTS_NAME, ModelError)
    claim_run_directory(arguments.work, asdict(config))
    run_align(arguments)
    from drowsyd_export.training.build import build_default_model

    build_default_model(arguments.work, arguments.out, config)


def run_align(arguments: Namespace) -> None:
    from drowsyd_export.datasets.aligned_faces import prepare_aligned_faces

    prepare_aligned_faces(arguments.faces, _get_landmarker_path(arguments), arguments.work)


def run_synthesise(arguments: Namespace) -> None:
    from drowsyd_export.synthesis.video_files import write_labelled_clips

    require_aligned_faces(arguments.work)
    write_labelled_clips(
        arguments.work, arguments.out, arguments.clips, arguments.seed, arguments.face_crops
    )


def run_demo_clip(arguments: Namespace) -> None:
    from drowsyd_export.synthesis.demo_clip import write_demo_clip

    write_demo_clip(arguments.landmarker or DEFAULT_LANDMARKER_PATH, arguments.out)
