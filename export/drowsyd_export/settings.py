"""The architectures, schedules and options of training. This module imports no TensorFlow."""

from dataclasses import dataclass
from pathlib import Path

# Each network, and its width in the paper.
DEFAULT_WIDTHS = {
    "early": 1.4,
    "late": 1.4,
    "slow": 1.4,
    "mobilenet2d": 1.4,
    "inception2d": 1.0,
    "i3d": 1.0,
}
INT8_MAX_DROP_PERCENT = 1.0
WEIGHTS_NAME = "weights.keras"
DEFAULT_LANDMARKER_PATH = Path("models/face_landmarker.task")


@dataclass(frozen=True)
class Architecture:
    network: str
    width: float
    frame_count: int = 10
    size_px: int = 224

    @property
    def is_inception(self) -> bool:
        return self.network in ("inception2d", "i3d")


@dataclass(frozen=True)
class TrainingSchedule:
    """By default the paper's schedule: momentum SGD, with exponential decay to 1% of the rate."""

    learning_rate: float
    weight_decay: float
    step_count: int
    batch_size: int = 32
    use_muon: bool = False  # use the default model's optimizer and decay
    distil: bool = False  # add a distillation loss; requires records of face crops
    scene_directory: Path | None = None  # a work directory whose backgrounds surround the crops


PRESETS = {
    "pretrain": TrainingSchedule(0.01, 4e-5, 100_000),
    "finetune": TrainingSchedule(0.005, 1e-7, 10_000),
    # For random weights and a small budget. The rate and the decay are the default encoder's.
    "quick": TrainingSchedule(0.004, 0.05, 5000, use_muon=True),
}


@dataclass(frozen=True)
class TrainingConfig:
    """The options of a build of the default model."""

    seed: int
    detector_epoch_count: int
    encoder_epoch_count: int
    clip_chunk_count: int
    # A model directory: its face detector is copied, and its encoder is trained further.
    initial_model: Path | None
