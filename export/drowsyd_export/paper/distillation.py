"""Distils the default model's encoder into one of the paper's networks.

One class label per window is a weak signal: from random weights, a network needs more steps to
locate the eyes than are practical on a CPU. The encoder provides 15 targets per frame.
"""

import keras
import numpy as np
import tensorflow as tf

from drowsyd.perception.model_directory import DEFAULT_MODEL_DIRECTORY
from drowsyd_export.networks.blocks import Tensor
from drowsyd_export.networks.default import convert_to_labels
from drowsyd_export.networks.loading import load_keras_model
from drowsyd_export.settings import WEIGHTS_NAME
from drowsyd_export.synthesis.face import CROP_PX
from drowsyd_export.synthesis.labels import BOX_LABEL_NAMES, LABEL_NAMES


def apply_student_head(features: Tensor) -> Tensor:
    """Predict `LABEL_NAMES` from the student's `features`. This layer is not saved."""
    return keras.layers.Dense(len(LABEL_NAMES), kernel_initializer="zeros", name="student_output")(
        features
    )


class Teacher:
    def __init__(self, with_box: bool) -> None:
        """Set `with_box` only if the student receives the same crop; otherwise box labels are
        masked.
        """
        encoder = load_keras_model(DEFAULT_MODEL_DIRECTORY / WEIGHTS_NAME).get_layer("encoder")
        self._label_mask = [with_box or name not in BOX_LABEL_NAMES for name in LABEL_NAMES]
        self._predict = tf.function(
            lambda crops: convert_to_labels(encoder(tf.image.resize(crops, (CROP_PX, CROP_PX)))[1]),
            autograph=False,
        )

    def predict_labels(self, crops: np.ndarray) -> np.ndarray:
        return np.where(self._label_mask, self._predict(crops).numpy(), np.float32("nan"))
