"""Loads the inputs and labels of one of the paper's networks."""

from collections.abc import Iterator

import numpy as np

from drowsyd_export.paper.distillation import Teacher
from drowsyd_export.paper.records import Batch, RecordDataset
from drowsyd_export.settings import Architecture, TrainingSchedule
from drowsyd_export.synthesis.compositing import FrameCompositor
from drowsyd_export.synthesis.drawing import Rng
from drowsyd_export.synthesis.synthesizer import Synthesizer

_CROP_PX = 112  # Size of a crop for compositing. Records decode faster below 120 px.
# Curriculum: the faces shrink gradually, because training does not converge on small faces alone.
_ZOOM_OUT_FRACTION = 0.25  # of the run


class WindowLoader:
    def __init__(
        self,
        records: RecordDataset,
        architecture: Architecture,
        schedule: TrainingSchedule,
        seed: int,
    ) -> None:
        work_directory = schedule.scene_directory
        self._records, self._window_shape = (
            records,
            (architecture.frame_count, _CROP_PX if work_directory else architecture.size_px),
        )
        self._compositor = (
            FrameCompositor(Synthesizer(work_directory).backgrounds, architecture.size_px, seed)
            if work_directory
            else None
        )
        self._teacher = Teacher(with_box=not work_directory) if schedule.distil else None

    def _compose_inputs(self, clips: np.ndarray, rng: Rng, zoom_range: float = 1.0) -> np.ndarray:
        if self._compositor is None:
            return clips
        return np.stack(
            [self._compositor.compose_frames(clip[..., 0], rng, zoom_range) for clip in clips]
        )[..., None]

    def read_training_batches(
        self, batch_size: int, seed: int, progress: float = 1.0
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield batches indefinitely. A label row is the class, followed by the teacher's
        predictions.
        """
        rng, zoom_range = np.random.default_rng(seed), min(progress / _ZOOM_OUT_FRACTION + 0.2, 1)
        for clips, labels, _ in self._records.read_augmented_batches(
            *self._window_shape, batch_size, seed
        ):
            teacher_labels = [self._teacher.predict_labels(clips[:, -1])] if self._teacher else []
            yield (
                self._compose_inputs(clips, rng, zoom_range),
                np.column_stack([labels, *teacher_labels]).astype("f4"),
            )

    def read_validation_batches(self, batch_size: int) -> Iterator[Batch]:
        rng = np.random.default_rng(0)
        for clips, labels, conditions in self._records.read_batches(
            "validation", *self._window_shape, batch_size
        ):
            yield self._compose_inputs(clips, rng), labels, conditions
