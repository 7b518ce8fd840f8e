import os

import pytest

# Tests run in parallel, and idle TensorFlow threads would spin on the other tests' cores.
os.environ["TF_NUM_INTRAOP_THREADS"] = "1"

import drowsyd_export  # noqa: F401  (configures TensorFlow before it loads)


@pytest.fixture
def few_fleet_frames(monkeypatch):
    """The tests' clips have under 400 frames, so a smaller sample per epoch is sufficient."""
    from drowsyd_export.training.finetuning import adapt

    monkeypatch.setattr(adapt, "_FLEET_FRAMES_PER_EPOCH", 128)
