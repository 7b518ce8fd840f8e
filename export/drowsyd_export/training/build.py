"""Builds the default model from aligned faces. A rerun skips the completed stages."""

import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path

import keras
import numpy as np

from drowsyd.perception.onnx_session import OnnxSession
from drowsyd.perception.tracking.crop import normalize_pixels
from drowsyd.perception.window import SLOT_COUNT
from drowsyd_export.conversion import face_model
from drowsyd_export.files import build_if_missing
from drowsyd_export.networks import default
from drowsyd_export.networks.loading import load_keras_model
from drowsyd_export.settings import WEIGHTS_NAME, TrainingConfig
from drowsyd_export.synthesis.clips import generate_clips
from drowsyd_export.synthesis.stills import generate_stills
from drowsyd_export.synthesis.synthesizer import Synthesizer
from drowsyd_export.training import encoder, face_detector, temporal

# (shift, gain) for some outputs of the 3D network. The shift is applied first.
_CALIBRATION = {
    # Shut eyes are far more frequent in the synthetic clips than on a trip, so the logit is shifted
    # down. The value was chosen on the development sets of the model card.
    "eyes_shut": (-0.3, 1.0),
    # A yawn in poor light or behind a hand scores too low. A shift of 0.7 causes false yawns.
    "yawning": (0.6, 1.0),
    # The network underestimates gaze yaw. Doubled, it is 1.0 to 1.3 times the teacher's value.
    "gaze_yaw": (0.0, 2.0),
    # It also underestimates a downward gaze, and attributes part of it to head pitch.
    "gaze_pitch": (0.0, 1.25),
}


def _load_or_train(path: Path, train: Callable[[], keras.Model]) -> keras.Model:
    return load_keras_model(build_if_missing(path, lambda temp_path: train().save(temp_path)))


def write_face_detector(
    work_directory: Path, config: TrainingConfig, samples: np.ndarray, output_path: Path
) -> None:
    """Copy the detector of `config.initial_model`, or train one and check it on `samples`."""
    if config.initial_model:
        shutil.copyfile(config.initial_model / "finder.onnx", output_path)
        return
    train = partial(
        face_detector.train_face_detector, work_directory, config.seed, config.detector_epoch_count
    )
    detector = _load_or_train(work_directory / "finder.keras", train)
    face_model.export_face_detector(detector, samples, output_path)


def build_default_model(
    work_directory: Path, output_directory: Path, config: TrainingConfig
) -> None:
    initial_encoder, seed = None, config.seed
    if config.initial_model:
        initial_model = load_keras_model(config.initial_model / WEIGHTS_NAME)
        initial_encoder = initial_model.get_layer("encoder")
    synthesizer, rng = Synthesizer(work_directory), np.random.default_rng(seed)
    stills = generate_stills(synthesizer, rng, encoder.CALIBRATION_CROP_COUNT)
    crops = encoder.sample_calibration_crops(stills, rng)

    write = partial(write_face_detector, work_directory, config, crops[:8])
    detector_path = build_if_missing(work_directory / "finder.onnx", write)

    encoder_network = _load_or_train(
        work_directory / "encoder.keras",
        lambda: encoder.train_encoder(
            work_directory, seed, config.encoder_epoch_count, initial_encoder
        ),
    )
    write = partial(face_model.write_int8_encoder, encoder_network, crops)
    int8_path = build_if_missing(work_directory / "encoder.onnx", write)

    temporal_network = _load_or_train(
        work_directory / "temporal.keras",
        lambda: temporal.train_temporal_network(
            work_directory, seed, config.clip_chunk_count, encoder_network, OnnxSession(int8_path)
        ),
    )
    calibrated_network = default.calibrate_outputs(temporal_network, _CALIBRATION)
    model = default.build_clip_model(encoder_network, calibrated_network)

    clips = normalize_pixels(generate_clips(synthesizer, rng, 8).images[:, :SLOT_COUNT, ..., None])
    float_directory = work_directory / "export"
    parity_error = face_model.write_float_model(detector_path, model, clips, float_directory)
    face_model.copy_with_encoder(float_directory, int8_path, output_directory)
    print(f"wrote {output_directory}; largest float32 parity error {parity_error:.1e}")
