"""A daemon that wakes drowsy drivers. `Monitor` is its Python API."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from drowsyd.config.loader import load_config
    from drowsyd.config.schema import Config
    from drowsyd.core.step import Step
    from drowsyd.monitor import Monitor
    from drowsyd.protocol.errors import DrowsydError
    from drowsyd.protocol.events import Event, Sound

__version__ = "0.4.1"
__all__ = ["Config", "DrowsydError", "Event", "Monitor", "Sound", "Step", "load_config"]

# Imported lazily, so that commands such as `drowsyd status` do not load onnxruntime and OpenCV.
_MODULES = {
    "Config": "config.schema",
    "DrowsydError": "protocol.errors",
    "Event": "protocol.events",
    "Monitor": "monitor",
    "Sound": "protocol.events",
    "Step": "core.step",
    "load_config": "config.loader",
}


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module 'drowsyd' has no attribute {name!r}")
    return getattr(import_module(f"drowsyd.{_MODULES[name]}"), name)
