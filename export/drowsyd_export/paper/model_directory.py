"""Writes a network with the paper's interface as a model directory."""

import itertools
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

from drowsyd.config.loader import override_model
from drowsyd.config.schema import Config
from drowsyd.perception.model import load_model
from drowsyd.perception.model_directory import CLASSES, FACE_CROP_FORMAT, TWO_CLASS_FORMAT
from drowsyd.perception.onnx_session import OnnxSession, format_shape
from drowsyd.perception.window import SLOT_COUNT
from drowsyd.protocol.errors import ModelError
from drowsyd_export.conversion.int8 import quantize_graph
from drowsyd_export.conversion.manifest import write_manifest
from drowsyd_export.conversion.onnx_export import check_parity, export_onnx
from drowsyd_export.files import create_directory_atomically
from drowsyd_export.networks.blocks import Tensor
from drowsyd_export.networks.loading import load_keras_model
from drowsyd_export.paper.records import RecordDataset

_CALIBRATION_WINDOW_COUNT, _MAX_VALIDATION_WINDOW_COUNT = 128, 5000


@dataclass(frozen=True)
class ClipClassifier:
    predict: Callable[[Tensor], Tensor]
    clip_shape: tuple[int, ...]  # of one clip: frames, height, width and 1
    # Late fusion only: the encoder and the temporal network.
    stages: tuple[keras.Model, keras.Model] | None = None


def _resolve_clip_shape(
    path: Path, input_shape: Iterable[int | None], output_shape: Iterable[int | None]
) -> tuple:
    input_shape, output_shape = tuple(input_shape), tuple(output_shape)
    if len(input_shape) != 5 or input_shape[-1] != 1 or output_shape[1:] != (len(CLASSES),):
        raise ModelError(
            f"{path}: maps {format_shape(input_shape)} to {format_shape(output_shape)}, "
            "not [N,T,H,W,1] to [N,2]"
        )
    return input_shape[1] or SLOT_COUNT, input_shape[2] or 224, input_shape[3] or 224, 1


def _load_saved_model(path: Path) -> ClipClassifier:
    try:
        saved = tf.saved_model.load(str(path))
        signature = saved.signatures["serving_default"]
        ((name, spec),) = signature.structured_input_signature[1].items()
        ((key, output_spec),) = signature.structured_outputs.items()
    except Exception as error:  # TensorFlow's and protobuf's errors share no base class
        raise ModelError(f"{path}: not a SavedModel with one input and one output") from error
    shape = _resolve_clip_shape(path, spec.shape, output_spec.shape)
    return ClipClassifier(lambda x: saved.signatures["serving_default"](**{name: x})[key], shape)


def wrap_keras_model(model: keras.Model, path: Path) -> ClipClassifier:
    if len(model.inputs) != 1 or len(model.outputs) != 1:
        raise ModelError(f"{path}: a model must have one input and one output")
    shape = _resolve_clip_shape(path, model.inputs[0].shape, model.outputs[0].shape)
    if model.name != "late":
        return ClipClassifier(model, shape)
    temporal_network = keras.Model(model.get_layer("window").output, model.output)
    return ClipClassifier(model, shape, (model.get_layer("encoder"), temporal_network))


def load_classifier(path: Path) -> ClipClassifier:
    """Load a Keras file, a run directory or a SavedModel."""
    path = path / "model.keras" if (path / "model.keras").is_file() else path
    return (
        _load_saved_model(path) if path.is_dir() else wrap_keras_model(load_keras_model(path), path)
    )


class _OnnxClassifier:
    """Runs the ONNX graphs of a model directory on a full clip."""

    def __init__(self, directory: Path) -> None:
        encoder = directory / "encoder.onnx"
        self._encoder = OnnxSession(encoder) if encoder.exists() else None
        self._temporal = OnnxSession(directory / "temporal.onnx")

    def __call__(self, clip: np.ndarray) -> np.ndarray:
        return self._temporal.run(_build_window(self._encoder, clip))[0][0]


def _build_window(encoder: OnnxSession | None, clip: np.ndarray) -> np.ndarray:
    feature_maps = [encoder.run(frame[None])[0][0] for frame in clip] if encoder else clip
    return np.asarray(feature_maps)[None]


def _export_graphs(classifier: ClipClassifier, clips: np.ndarray, directory: Path) -> float:
    temporal_network, windows, errors = classifier.predict, clips, []
    if classifier.stages:
        (encoder, temporal_network), path = classifier.stages, directory / "encoder.onnx"
        errors.append(export_onnx(lambda x: {"features": encoder(x)}, "frame", clips[:, 0], path))
        windows = np.concatenate([_build_window(OnnxSession(path), clip) for clip in clips])
    path = directory / "temporal.onnx"
    errors.append(export_onnx(lambda x: {"signals": temporal_network(x)}, "window", windows, path))
    if classifier.stages:
        predictions = np.array(list(map(_OnnxClassifier(directory), clips)))
        errors.append(check_parity(path, np.asarray(classifier.predict(clips)), predictions))
    return max(errors)


def quantize_directory(
    directory: Path, read_clips: Callable[[], Iterable[np.ndarray]], output_directory: Path
) -> None:
    encoder = None
    if (path := directory / "encoder.onnx").exists():
        quantize_graph(path, (clip[:1] for clip in read_clips()), output_directory / path.name)
        encoder = OnnxSession(path)
    windows = (_build_window(encoder, clip) for clip in read_clips())
    quantize_graph(directory / "temporal.onnx", windows, output_directory / "temporal.onnx")


def _read_windows(
    records: RecordDataset, split: str, shape: tuple, max_count: int
) -> Iterator[tuple]:
    batches = itertools.islice(records.read_batches(split, shape[0], shape[1], 1), max_count)
    return ((clips[0], labels[0]) for clips, labels, _ in batches)


def _quantize_and_validate(
    directory: Path, records: RecordDataset, shape: tuple, max_drop_percent: float
) -> None:
    def read_clips() -> Iterator[np.ndarray]:
        return (
            clip for clip, _ in _read_windows(records, "train", shape, _CALIBRATION_WINDOW_COUNT)
        )

    with tempfile.TemporaryDirectory() as temp_directory:
        quantize_directory(directory, read_clips, Path(temp_directory))
        classifiers = _OnnxClassifier(directory), _OnnxClassifier(Path(temp_directory))
        is_correct = [
            [predict(clip).argmax() == label for predict in classifiers]
            for clip, label in _read_windows(
                records, "validation", shape, _MAX_VALIDATION_WINDOW_COUNT
            )
        ]
        float_percent, int8_percent = 100 * np.mean(is_correct, axis=0)
        summary = (
            f"{float_percent:.1f}% in float32 and {int8_percent:.1f}% in int8, "
            f"on {len(is_correct)} windows"
        )
        if float_percent - int8_percent > max_drop_percent + 1e-9:
            raise ModelError(
                f"{records.directory}: int8 is refused: accuracy is {summary}, "
                f"which exceeds --max-drop-percent {max_drop_percent:g}"
            )
        print(f"accuracy is {summary}")
        for path in Path(temp_directory).iterdir():
            shutil.copy(path, directory)


def write_two_class_model(
    classifier: ClipClassifier,
    output_directory: Path,
    int8_records: RecordDataset | None,
    max_drop_percent: float,
    face_crops: bool = False,
) -> float:
    """Return the largest parity error. If `int8_records` is given, quantize and validate on it."""
    shape = classifier.clip_shape
    if int8_records and (int8_records.classes != CLASSES or shape[1] != shape[2]):
        raise ModelError(
            f"{int8_records.directory}: int8 needs two-class records and a square input"
        )
    # Use several noise amplitudes and offsets, so that a saturated output cannot hide an error.
    noise = np.random.default_rng(0).random((4, *shape), np.float32)
    clips = noise * np.array([1, 0.5, 0.2, 0.05], "f4")[:, None, None, None, None]
    clips[2:] += 0.4
    with create_directory_atomically(output_directory) as directory:
        error = _export_graphs(classifier, clips, directory)
        if int8_records:
            _quantize_and_validate(directory, int8_records, shape, max_drop_percent)
        format_version = FACE_CROP_FORMAT if face_crops else TWO_CLASS_FORMAT
        write_manifest(directory, format_version, CLASSES, encoder=bool(classifier.stages))
        load_model(override_model(Config(), directory))
        predict = _OnnxClassifier(directory)
        if any(abs(predict(clip).sum() - 1) > 0.02 for clip in clips):
            raise ModelError(
                f"{output_directory}: the two outputs do not add up to 1; end with a softmax"
            )
    return error
