"""Reads and validates a model directory: a manifest and its ONNX files."""

import json
from dataclasses import dataclass
from pathlib import Path

from drowsyd.config.schema import BUILT_IN_MODELS
from drowsyd.perception.onnx_session import OnnxSession
from drowsyd.perception.window import SLOT_COUNT
from drowsyd.protocol.errors import ModelError
from drowsyd.protocol.files import read_text
from drowsyd.protocol.signals import FACE_SIGNALS

# A face model of format 1 outputs exactly FACE_SIGNALS. Format 3 allows additional signals.
BASIC_FACE_FORMAT, FACE_FORMAT = 1, 3
# A two-class model of format 2 reads full frames. Format 4 reads face crops.
TWO_CLASS_FORMAT, FACE_CROP_FORMAT = 2, 4
_TWO_CLASS_FORMATS = (TWO_CLASS_FORMAT, FACE_CROP_FORMAT)
CLASSES = ("alert", "drowsy")
MANIFEST_NAME = "model.json"
GRAPH_NAMES = ("finder", "encoder", "temporal")  # file stems; finder.onnx is the face detector
DEFAULT_MODEL_DIRECTORY = Path(__file__).parents[1] / "assets" / "model"
MAX_FRAME_COUNT = 64


def resolve_model_path(setting: str) -> Path:
    """Return the file or directory for a value of `model.path`."""
    if setting in BUILT_IN_MODELS:
        return DEFAULT_MODEL_DIRECTORY.with_name(setting)
    return Path(setting or DEFAULT_MODEL_DIRECTORY)


@dataclass(frozen=True)
class ModelDirectory:
    """A two-class model has no face_detector, and has an encoder only if it uses late fusion."""

    version: str
    signals: tuple[str, ...]
    face_detector: OnnxSession | None
    encoder: OnnxSession | None
    temporal: OnnxSession
    reads_face_crops: bool


def _read_manifest(path: Path) -> dict:
    try:
        manifest = json.loads(read_text(path, ModelError, max_size_mb=1))
    except (ValueError, RecursionError) as error:
        raise ModelError(f"{path}: not valid JSON ({error})") from error
    format_version = manifest.get("format") if isinstance(manifest, dict) else None
    if format_version not in (BASIC_FACE_FORMAT, FACE_FORMAT, *_TWO_CLASS_FORMATS):
        raise ModelError(
            f"{path}: the model's format is {format_version}; this release reads formats 1 to 4"
        )
    signals = manifest.get("signals")
    required_signals = CLASSES if format_version in _TWO_CLASS_FORMATS else FACE_SIGNALS
    is_name_list = isinstance(signals, list) and all(isinstance(name, str) for name in signals)
    if not is_name_list or not set(required_signals) <= set(signals):
        raise ModelError(f"{path}: signals must list {', '.join(required_signals)}")
    if len(set(signals)) < len(signals):
        raise ModelError(f"{path}: a name appears twice in signals")
    if format_version != FACE_FORMAT and len(signals) > len(required_signals):
        raise ModelError(
            f"{path}: signals must list only {', '.join(required_signals)} "
            f"in format {format_version}"
        )
    return manifest


def _validate_image_input(session: OnnxSession) -> None:
    session.require_shape("input", session.input_shape, (1, None, None, 1))
    if not all(session.input_shape[1:]):
        raise ModelError(f"{session.path}: wrong shape: the input must have a fixed size")


def _validate_tracking_sessions(face_detector: OnnxSession, encoder: OnnxSession) -> None:
    _validate_image_input(face_detector)
    for session in (face_detector, encoder):
        if session.input_shape[1] != session.input_shape[2]:
            raise ModelError(f"{session.path}: wrong shape: the input must be a square")
    faces_shape = face_detector.output_shapes.get("faces")
    face_detector.require_shape("output 'faces'", faces_shape, (1, None, 5))
    encoder.require_shape("output 'track'", encoder.output_shapes.get("track"), (1, 7))


def read_model_directory(path: Path, thread_count: int, provider: str = "cpu") -> ModelDirectory:
    manifest = _read_manifest(path / MANIFEST_NAME)
    is_face_model = manifest["format"] not in _TWO_CLASS_FORMATS

    def load_session(graph_name: str) -> OnnxSession:
        return OnnxSession(path / f"{graph_name}.onnx", thread_count, provider)

    face_detector = load_session("finder") if is_face_model else None
    encoder = load_session("encoder") if is_face_model or manifest.get("encoder") else None
    temporal = load_session("temporal")
    slot_shape: tuple[int | None, ...] = (None, None, 1)
    if encoder:
        _validate_image_input(encoder)
        features_shape = encoder.output_shapes.get("features")
        encoder.require_shape("output 'features'", features_shape, (1, None, None, None))
        slot_shape = encoder.output_shapes["features"][1:]
    if face_detector and encoder:
        _validate_tracking_sessions(face_detector, encoder)
    slot_count = SLOT_COUNT if is_face_model else None
    temporal.require_shape("input", temporal.input_shape, (1, slot_count, *slot_shape))
    if not is_face_model and not (
        all(temporal.input_shape[1:]) and (temporal.input_shape[1] or 0) <= MAX_FRAME_COUNT
    ):
        raise ModelError(
            f"{temporal.path}: the input must have a fixed size, "
            f"and {MAX_FRAME_COUNT} frames at most"
        )
    signals = tuple(manifest["signals"])
    signals_shape = temporal.output_shapes.get("signals")
    temporal.require_shape("output 'signals'", signals_shape, (1, len(signals)))
    return ModelDirectory(
        version=str(manifest.get("version", path.name)),
        signals=signals,
        face_detector=face_detector,
        encoder=encoder,
        temporal=temporal,
        reads_face_crops=manifest["format"] == FACE_CROP_FORMAT,
    )
