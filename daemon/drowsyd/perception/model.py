"""Loads a model, and runs frames through its encoder, the window and its 3D network."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np

from drowsyd.config.schema import Config
from drowsyd.core.frame import Frame
from drowsyd.core.observation import Observation
from drowsyd.perception.encoded_frame import EncodedFrame
from drowsyd.perception.model_directory import (
    DEFAULT_MODEL_DIRECTORY,
    ModelDirectory,
    read_model_directory,
    resolve_model_path,
)
from drowsyd.perception.onnx_session import OnnxSession, Shape, format_shape
from drowsyd.perception.tracking.crop import crop_image, normalize_pixels, resize_to_grey
from drowsyd.perception.tracking.tracker import Tracker
from drowsyd.perception.window import SLOT_COUNT, FrameWindow
from drowsyd.protocol.errors import ModelError, print_error
from drowsyd.protocol.signals import SIGNAL_TYPES

FACE_CROP_SIDE = 128  # a face is cropped at this size, and then resized like a full frame
_OUTPUT_TOLERANCE = 1e-3  # rounding may put an output this far outside its range
_PAPER_SIDE = 224  # the input size for a graph with dynamic height and width


class EncodeFunction(Protocol):
    """The first stage of a model. While `is_driver_asleep`, no other face replaces the driver's."""

    def __call__(
        self, t: float, image: np.ndarray, is_driver_asleep: bool = False
    ) -> EncodedFrame: ...


@dataclass(frozen=True)
class Model:
    version: str
    create_encoder: Callable[[Config], EncodeFunction]
    sessions: tuple[OnnxSession, ...]  # the 3D network is last
    input_shape: tuple[int, ...]
    slot_count: int
    output_name: str
    signals: tuple[str | None, ...]  # the name of each output element; None if it is unused
    reads_full_frames: bool

    @property
    def network(self) -> OnnxSession:
        return self.sessions[-1]

    @property
    def is_two_class(self) -> bool:
        return "drowsy" in self.signals

    def infer_signals(self, slots: np.ndarray) -> dict[str, float]:
        output = self.network.run(slots.reshape(self.input_shape), [self.output_name])[0]
        self.network.require_shape("output", output.shape, (1, len(self.signals)))
        signals = {}
        for name, value in zip(self.signals, output[0].tolist(), strict=True):
            if name is None:
                continue
            min_value, max_value = SIGNAL_TYPES[name].min_value, SIGNAL_TYPES[name].max_value
            if not min_value - _OUTPUT_TOLERANCE <= value <= max_value + _OUTPUT_TOLERANCE:
                raise ModelError(
                    f"{self.network.path}: the model's output {name} is {value:g}, "
                    f"not from {min_value:g} to {max_value:g}"
                )
            signals[name] = value
        return signals


class SignalExtractor:
    """Holds the tracker and window state of one trip, so that trips can share a Model."""

    def __init__(self, model: Model, config: Config) -> None:
        self._model, self._encode_frame = model, model.create_encoder(config)
        self._window = FrameWindow(model.slot_count)

    def extract_signals(
        self,
        t: float,
        image: np.ndarray | None,
        dropped_frames: Iterable[Frame] = (),
        is_driver_asleep: bool = False,
    ) -> Observation:
        """`dropped_frames` arrived during the previous inference. They only fill window slots."""
        for frame in dropped_frames:
            if frame.image is not None:
                features = self._encode_frame(frame.t, frame.image, is_driver_asleep).features
                if features is not None:
                    self._window.add_item(frame.t, features)
        encoded = (
            EncodedFrame() if image is None else self._encode_frame(t, image, is_driver_asleep)
        )
        if encoded.features is None:
            self._window.clear()
            return Observation(t)
        signals = self._model.infer_signals(self._window.push_item(t, encoded.features))
        return Observation(t, signals, encoded.head)


def _create_image_encoder(height: int, width: int, encoder: OnnxSession | None) -> EncodeFunction:
    """Create the first stage of a two-class model."""

    def encode_image(t: float, image: np.ndarray, is_driver_asleep: bool = False) -> EncodedFrame:
        tensor = normalize_pixels(resize_to_grey(image, width, height))[None, ..., None]
        return EncodedFrame(encoder.run(tensor, ["features"])[0] if encoder else tensor)

    return encode_image


def _create_tracker(directory: ModelDirectory, config: Config) -> Tracker:
    assert directory.face_detector and directory.encoder
    return Tracker(
        directory.face_detector,
        directory.encoder,
        config.driver.region_fraction,
        config.thresholds.face,
    )


def _create_face_crop_encoder(encode_image: EncodeFunction, tracker: Tracker) -> EncodeFunction:
    """The result omits `head`, because signals without a head pose identify a two-class model."""

    def encode_face(t: float, image: np.ndarray, is_driver_asleep: bool = False) -> EncodedFrame:
        head = tracker.track_driver(t, image, is_driver_asleep).head
        if head is None:
            return EncodedFrame()
        return encode_image(t, crop_image(image, head.box, FACE_CROP_SIDE))

    return encode_face


def _resolve_shape(shape: Shape) -> tuple[int, ...]:
    """Replace each dynamic dimension with 1."""
    return tuple(size or 1 for size in shape)


def _load_directory_model(path: Path, thread_count: int, provider: str) -> Model:
    directory = read_model_directory(path, thread_count, provider)
    face_detector, encoder, temporal = (
        directory.face_detector,
        directory.encoder,
        directory.temporal,
    )
    input_shape = _resolve_shape(temporal.input_shape)
    if encoder:  # The encoder's output determines the dynamic dimensions of the 3D network.
        slot_shape = _resolve_shape(encoder.output_shapes["features"])[1:]
        input_shape = (1, temporal.input_shape[1] or SLOT_COUNT, *slot_shape)
    tracking = None
    if directory.reads_face_crops:
        tracking = read_model_directory(DEFAULT_MODEL_DIRECTORY, thread_count, provider)
    tracking_sessions = (tracking.face_detector, tracking.encoder) if tracking else ()
    sessions = (*filter(None, (*tracking_sessions, face_detector, encoder)), temporal)
    for session in sessions[:-1]:
        session.run(np.full(_resolve_shape(session.input_shape), 0.5, np.float32))

    def create_encoder(config: Config) -> EncodeFunction:
        if face_detector:
            return _create_tracker(directory, config).track_driver
        height, width = _resolve_shape((encoder or temporal).input_shape)[-3:-1]
        encode_image = _create_image_encoder(height, width, encoder)
        if tracking:
            return _create_face_crop_encoder(encode_image, _create_tracker(tracking, config))
        return encode_image

    # The signal "drowsy" identifies a two-class model, so it is ignored in a face model.
    supported_signals = SIGNAL_TYPES.keys() - {"drowsy"} if face_detector else {"drowsy"}
    return Model(
        version=directory.version,
        create_encoder=create_encoder,
        sessions=sessions,
        input_shape=input_shape,
        slot_count=input_shape[1],
        output_name="signals",
        signals=tuple(name if name in supported_signals else None for name in directory.signals),
        reads_full_frames=not (face_detector or tracking),
    )


def _load_file_model(path: Path, thread_count: int, provider: str) -> Model:
    session = OnnxSession(path, thread_count, provider)
    match session.input_shape:
        case (None | 1, 10 | None, height, width, 1):
            height, width = height or _PAPER_SIDE, width or _PAPER_SIDE
            input_shape = (1, SLOT_COUNT, height, width, 1)
        case (None | 1, 1, 10 | None, height, width):
            height, width = height or _PAPER_SIDE, width or _PAPER_SIDE
            input_shape = (1, 1, SLOT_COUNT, height, width)
        case unsupported_shape:
            raise ModelError(
                f"{path}: wrong shape: input is {format_shape(unsupported_shape)}, "
                "not [N,10,H,W,1] or [N,1,10,H,W]"
            )
    encode_image = _create_image_encoder(height, width, None)
    return Model(
        version=path.name,
        create_encoder=lambda _: encode_image,
        sessions=(session,),
        input_shape=input_shape,
        slot_count=SLOT_COUNT,
        output_name=next(iter(session.output_shapes)),
        signals=(None, "drowsy"),
        reads_full_frames=True,
    )


def _load_and_test_model(path: Path, thread_count: int, provider: str) -> Model:
    loader = _load_directory_model if path.is_dir() else _load_file_model
    model = loader(path, thread_count, provider)
    model.infer_signals(np.full(model.input_shape, 0.5, np.float32))
    return model


def load_model(config: Config) -> Model:
    """Load the configured model and run one inference. Fall back to the CPU if the GPU fails."""
    path = resolve_model_path(config.model.path)
    thread_count, provider = config.model.threads, config.model.provider
    if provider != "cpu":
        try:
            return _load_and_test_model(path, thread_count, provider)
        except ModelError as error:
            message = f"{provider} does not work, so the model runs on the CPU: {error}"
            print_error(ModelError(message))
    return _load_and_test_model(path, thread_count, "cpu")
