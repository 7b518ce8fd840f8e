"""The default model: an encoder that reads each frame once, and a 3D network over ten of them."""

from collections.abc import Mapping, Sequence

import keras
import numpy as np
from keras import layers, ops

from drowsyd.perception.window import SLOT_COUNT
from drowsyd.protocol.signals import FACE_SIGNALS, SIGNAL_TYPES
from drowsyd_export.networks.blocks import (
    LocalContrast,
    Standardise,
    Tensor,
    apply_bottleneck3d,
    apply_conv_block,
)
from drowsyd_export.synthesis.face import CROP_PX
from drowsyd_export.synthesis.labels import ANGLE_SCALE_DEG, LABEL_NAMES, MEDIAN_EYE_OPENING

FEATURE_SHAPE = (4, 4, 48)
LOGIT_LABEL_NAMES = ("face", *FACE_SIGNALS)  # predicted as logits
EYE_LABEL_NAMES = ("eyes_shut", "eyes_visible", "eye", "gaze_pitch", "gaze_yaw")
WINDOW_LABEL_NAMES = (*FACE_SIGNALS, "eye", "gaze_pitch", "gaze_yaw")
# The signals that are not probabilities, with the factor from network output to signal.
_SIGNAL_SCALES = {
    "lid_opening": 1 / MEDIAN_EYE_OPENING,
    "gaze_pitch_deg": ANGLE_SCALE_DEG,
    "gaze_yaw_deg": ANGLE_SCALE_DEG,
}
OUTPUT_NAMES = (*FACE_SIGNALS, *_SIGNAL_SCALES)
_MEASUREMENT_NAMES = ("eye", "mouth", "gaze_pitch", "gaze_yaw", "pitch", "yaw")


def build_encoder() -> keras.Model:
    """Map a crop to features, `LABEL_NAMES` and, from the eye branch alone, `EYE_LABEL_NAMES`.

    Only the band that contains the eyes is processed at full resolution. The convolutions are
    dense, because at this size they train and run faster than separable convolutions.
    """
    crop = keras.Input((CROP_PX, CROP_PX, 1), name="crop")
    x = Standardise()(crop)
    band = layers.Cropping2D(((16, 64), (0, 0)))(x)
    eyes = apply_conv_block(LocalContrast()(band), 16, 5, 2)
    eyes = apply_conv_block(apply_conv_block(eyes, 32, 3, 2), 32)
    eyes = apply_conv_block(apply_conv_block(eyes, 48, 3, 2), 48, 3, 2)
    face = apply_conv_block(layers.AveragePooling2D(2)(x), 16, 5, 2)
    face = apply_conv_block(apply_conv_block(apply_conv_block(face, 24, 3, 2), 48, 3, 2), 48)
    x = layers.Add()([face, layers.ZeroPadding2D(((1, 4), (0, 0)))(eyes)])
    features = apply_conv_block(
        apply_conv_block(apply_conv_block(x, 64, 3, 2), 96), FEATURE_SHAPE[-1], 1
    )
    hidden = layers.Dense(96, activation="relu")(layers.Flatten()(features))
    frame_predictions = layers.Dense(
        len(LABEL_NAMES), kernel_initializer="zeros", name="frame_output"
    )(hidden)
    eye_predictions = layers.Dense(
        len(EYE_LABEL_NAMES), kernel_initializer="zeros", name="eye_output"
    )(layers.GlobalMaxPooling2D()(eyes))
    return keras.Model(crop, [features, frame_predictions, eye_predictions], name="encoder")


def convert_to_labels(predictions: Tensor) -> Tensor:
    """Convert the logits among the encoder's `predictions` to probabilities, as in the labels."""
    is_logit = [name in LOGIT_LABEL_NAMES for name in LABEL_NAMES[: predictions.shape[1]]]
    return ops.where(is_logit, ops.sigmoid(predictions), predictions)


def _predict_frames(encoder: keras.Model, window: Tensor) -> Tensor:
    """Predict `LABEL_NAMES` for each map of `window`, with a frozen copy of the encoder's head."""
    hidden = next(layer for layer in encoder.layers if isinstance(layer, layers.Dense))
    x = layers.Reshape((SLOT_COUNT, -1))(window)
    for layer in (hidden, encoder.get_layer("frame_output")):
        frozen_layer = layers.Dense(layer.units, layer.activation, trainable=False)
        x = frozen_layer(x)
        frozen_layer.set_weights(layer.get_weights())
    return x


def _select_columns(frame_predictions: Tensor, names: Sequence[str]) -> Tensor:
    return ops.take(frame_predictions, [LABEL_NAMES.index(name) for name in names], axis=-1)


def build_temporal_network(encoder: keras.Model) -> keras.Model:
    """Map ten feature maps, oldest first, to `WINDOW_LABEL_NAMES` at the newest frame.

    The first four outputs are logits. Each output is a weighted mean of the encoder's per-frame
    predictions, plus a correction. The network can thus ignore a blurred or occluded frame, and
    mouth motion can outweigh lowered lids.

    The 3D blocks, which compute the weights and the correction, receive only each map's difference
    from the newest map. With the maps themselves, they overfit to synthetic faces.
    """
    window = keras.Input((SLOT_COUNT, *FEATURE_SHAPE), name="window")
    frame_predictions = _predict_frames(encoder, window)
    x = apply_bottleneck3d(window - window[:, -1:], 32, 24, frame_count=2, time_stride=2)
    x = apply_bottleneck3d(x, 48, 16, frame_count=SLOT_COUNT // 2)
    motion = layers.Dense(24, activation="relu")(layers.Flatten()(x))
    # The scale factors bring logits and the small mouth movements of speech to about unit variance.
    logits = ops.tanh(_select_columns(frame_predictions, FACE_SIGNALS) / 4)
    traces = ops.concatenate(
        [logits, _select_columns(frame_predictions, _MEASUREMENT_NAMES)], axis=-1
    )
    differences = ops.tanh(4 * (traces - traces[:, -1:]))
    x = layers.Flatten()(ops.concatenate([traces, differences, ops.abs(differences)], axis=-1))
    x = ops.concatenate([layers.Dense(64, activation="relu")(x), motion], axis=-1)
    x = layers.Dense(64, activation="relu")(x)
    # The weights start by favouring the newest frames.
    recency_bias = keras.initializers.Constant(
        np.tile(0.5 * np.arange(SLOT_COUNT), len(WINDOW_LABEL_NAMES)).tolist()
    )
    scores = layers.Dense(
        len(WINDOW_LABEL_NAMES) * SLOT_COUNT,
        kernel_initializer="zeros",
        bias_initializer=recency_bias,
        name="weight_output",
    )(x)
    weights = ops.softmax(layers.Reshape((-1, SLOT_COUNT))(scores))
    mean = ops.sum(
        weights * ops.transpose(_select_columns(frame_predictions, WINDOW_LABEL_NAMES), (0, 2, 1)),
        axis=-1,
    )
    correction = layers.Dense(len(FACE_SIGNALS), kernel_initializer="zeros", name="output")(x)
    uncorrected_count = len(WINDOW_LABEL_NAMES) - len(FACE_SIGNALS)
    return keras.Model(
        window, mean + ops.pad(correction, ((0, 0), (0, uncorrected_count))), name="temporal"
    )


def calibrate_outputs(
    temporal_network: keras.Model, calibration: Mapping[str, tuple[float, float]]
) -> keras.Model:
    """Return `temporal_network` with the outputs named in `calibration` shifted and then scaled."""
    shift, gain = np.array([calibration.get(name, (0, 1)) for name in WINDOW_LABEL_NAMES], float).T
    scale, offset = gain.tolist(), (gain * shift).tolist()
    predictions = layers.Rescaling(scale, offset)(temporal_network.output)
    return keras.Model(temporal_network.input, predictions, name=temporal_network.name)


def convert_to_signals(predictions: Tensor) -> Tensor:
    """Convert `predictions` to the units of `OUTPUT_NAMES`. A format 1 model has only logits."""
    probability_count = len(FACE_SIGNALS)
    columns = [ops.sigmoid(predictions[:, :probability_count])]
    for column, name in enumerate(
        OUTPUT_NAMES[probability_count : predictions.shape[1]], probability_count
    ):
        signal_type = SIGNAL_TYPES[name]
        columns.append(
            ops.clip(
                predictions[:, column : column + 1] * _SIGNAL_SCALES[name],
                signal_type.min_value,
                signal_type.max_value,
            )
        )
    return ops.concatenate(columns, axis=1)


def build_clip_model(encoder: keras.Model, temporal_network: keras.Model) -> keras.Model:
    """Combine both networks into one model, from ten crops to `OUTPUT_NAMES`."""
    clip = keras.Input((SLOT_COUNT, CROP_PX, CROP_PX, 1), name="crops")
    features = encoder(ops.reshape(clip, (-1, CROP_PX, CROP_PX, 1)))[0]
    predictions = temporal_network(ops.reshape(features, (-1, SLOT_COUNT, *FEATURE_SHAPE)))
    return keras.Model(clip, convert_to_signals(predictions), name="drowsyd")
