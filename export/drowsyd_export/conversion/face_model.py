"""Writes the default networks as a model directory that the daemon runs."""

import math
import shutil
import tempfile
from pathlib import Path

import keras
import numpy as np
from keras import ops

from drowsyd.perception.model_directory import BASIC_FACE_FORMAT, FACE_FORMAT, GRAPH_NAMES
from drowsyd.perception.onnx_session import OnnxSession
from drowsyd.protocol.signals import FACE_SIGNALS
from drowsyd_export.conversion.int8 import find_inner_convolutions, quantize_graph
from drowsyd_export.conversion.manifest import write_manifest
from drowsyd_export.conversion.onnx_export import check_parity, export_onnx
from drowsyd_export.networks.blocks import Tensor
from drowsyd_export.networks.default import OUTPUT_NAMES, convert_to_signals
from drowsyd_export.networks.face_detector import decode_boxes
from drowsyd_export.settings import WEIGHTS_NAME
from drowsyd_export.synthesis.labels import ANGLE_SCALE_DEG


def write_temporal_files(model: keras.Model, windows: np.ndarray, output_directory: Path) -> float:
    """Write temporal.onnx, the Keras weights and the manifest. Return the parity error."""
    temporal, path = model.get_layer("temporal"), output_directory / "temporal.onnx"
    error = export_onnx(
        lambda x: {"signals": convert_to_signals(temporal(x))}, "window", windows, path
    )
    model.save(output_directory / WEIGHTS_NAME)
    signals = OUTPUT_NAMES[: temporal.output_shape[1]]
    write_manifest(
        output_directory, BASIC_FACE_FORMAT if signals == FACE_SIGNALS else FACE_FORMAT, signals
    )
    return error


def _export_encoder(encoder: keras.Model, crops: np.ndarray, output_path: Path) -> float:
    def encode_crop(crop: Tensor) -> dict[str, Tensor]:
        features, predictions, _ = encoder(crop)
        track = [
            ops.sigmoid(predictions[:, :1]),
            predictions[:, 1:5],
            predictions[:, 5:7] * math.radians(ANGLE_SCALE_DEG),
        ]
        return {"features": features, "track": ops.concatenate(track, axis=1)}

    return export_onnx(encode_crop, "crop", crops, output_path)


def write_int8_encoder(encoder: keras.Model, crops: np.ndarray, output_path: Path) -> None:
    """Quantize the inner convolutions of `encoder`, calibrated on the float inputs `crops`."""
    with tempfile.TemporaryDirectory() as temp_directory:
        float_path = Path(temp_directory) / output_path.name
        _export_encoder(encoder, crops[:8], float_path)
        quantize_graph(float_path, crops[:, None], output_path, find_inner_convolutions(float_path))


def write_float_model(
    detector_path: Path, model: keras.Model, clips: np.ndarray, output_directory: Path
) -> float:
    """Export all graphs in float32. Return the largest parity error on `clips`."""
    output_directory.mkdir(parents=True, exist_ok=True)
    paths = {name: output_directory / f"{name}.onnx" for name in GRAPH_NAMES}
    shutil.copyfile(detector_path, paths["finder"])
    errors = [_export_encoder(model.get_layer("encoder"), clips[:, 0], paths["encoder"])]
    encoder_session = OnnxSession(paths["encoder"])
    windows = np.array(
        [[encoder_session.run(crop[None], ["features"])[0][0] for crop in clip] for clip in clips]
    )
    errors.append(write_temporal_files(model, windows, output_directory))
    # The per-frame graphs must give the same output as one graph over the full clip.
    with tempfile.TemporaryDirectory() as temp_directory:
        clip_path = Path(temp_directory) / "clip.onnx"
        errors.append(export_onnx(lambda x: {"signals": model(x)}, "clip", clips, clip_path))
        clip_session, temporal_session = OnnxSession(clip_path), OnnxSession(paths["temporal"])
    for clip, window in zip(clips[:, None], windows[:, None], strict=True):
        errors.append(
            check_parity(
                output_directory, clip_session.run(clip)[0], temporal_session.run(window)[0]
            )
        )
    return max(errors)


def export_face_detector(detector: keras.Model, images: np.ndarray, output_path: Path) -> None:
    export_onnx(lambda x: {"faces": decode_boxes(detector(x))}, "picture", images, output_path)


def copy_with_encoder(float_directory: Path, encoder_path: Path, output_directory: Path) -> None:
    """Copy `float_directory` to `output_directory`, with `encoder_path` as its encoder."""
    shutil.copytree(float_directory, output_directory, dirs_exist_ok=True)
    shutil.copyfile(encoder_path, output_directory / "encoder.onnx")
    write_manifest(output_directory, FACE_FORMAT, OUTPUT_NAMES)
