"""Distils BlazeFace on clean colour images into a face detector for degraded grey images."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import keras
import numpy as np
from keras import ops

from drowsyd.perception.tracking.crop import normalize_pixels
from drowsyd_export.networks.blocks import Tensor
from drowsyd_export.networks.face_detector import ANCHORS, INPUT_PX, build_blazeface
from drowsyd_export.synthesis.scenes import generate_scenes
from drowsyd_export.synthesis.workers import generate_in_workers
from drowsyd_export.training.loop import Batches, fit_model

_SCENES_PER_EPOCH, _BATCH_SIZE = 512, 16
_CONFIDENT_LOGIT = 1.5


def train_face_detector(work_directory: Path, seed: int, epoch_count: int) -> keras.Model:
    tflite = np.load(work_directory / "teacher.npz")["blazeface"].tobytes()
    teacher, model = build_blazeface(tflite, 3), build_blazeface(tflite, 1)

    def compute_losses(x: Tensor, face: Tensor) -> dict[str, Tensor]:
        teacher_output, prediction = teacher(x[..., :3]), model(x[..., 3:])
        # Raise the target if the teacher scores a known face low, for example a lowered one.
        distance = ops.norm(
            teacher_output[..., 1:3] / INPUT_PX + ANCHORS - face[:, None, :2], axis=-1
        )
        on_face = distance < 0.3 * face[:, None, 2]
        max_logit = ops.max(ops.where(on_face, teacher_output[..., 0], -9.0), axis=1, keepdims=True)
        raised_logits = teacher_output[..., 0] + ops.clip(_CONFIDENT_LOGIT - max_logit, 0, 3)
        penalty = ops.where(face[:, 2:] > 0, 1.0, 2.5)  # larger if the scene has no face
        target = ops.sigmoid(ops.where(on_face, raised_logits, teacher_output[..., 0] - penalty))
        score_loss = ops.binary_crossentropy(target, prediction[..., 0], from_logits=True)
        box_error = ops.mean(ops.abs(teacher_output[..., 1:] - prediction[..., 1:]), axis=-1)
        return {
            "score": ops.sum(score_loss) / _BATCH_SIZE,
            "box": 0.3 * ops.sum(box_error * target) / _BATCH_SIZE,
        }

    def generate_epochs(epochs: range) -> Iterator[Batches]:
        generate_chunk = partial(generate_scenes, count=_SCENES_PER_EPOCH)
        for images, faces in generate_in_workers(
            generate_chunk, work_directory, [(seed, 0, epoch) for epoch in epochs]
        ):
            batch_count = len(faces) // _BATCH_SIZE
            yield zip(
                np.split(normalize_pixels(images), batch_count),
                np.split(faces, batch_count),
                strict=True,
            )

    fit_model(
        model,
        compute_losses,
        generate_epochs,
        epoch_count,
        keras.optimizers.Adam(8e-5),
        work_directory / "finder",
    )
    return model
