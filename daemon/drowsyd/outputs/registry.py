"""The list of outputs. They are created, and receive each step, in this order."""

from drowsyd.outputs.base import Output
from drowsyd.outputs.clips import ClipRecorder
from drowsyd.outputs.disk import DiskMonitor
from drowsyd.outputs.gpio import GpioOutput
from drowsyd.outputs.metrics import MetricsWriter
from drowsyd.outputs.mqtt import MqttPublisher
from drowsyd.outputs.signal_log import SignalLogger
from drowsyd.outputs.sound.speaker import Speaker
from drowsyd.outputs.store_writer import EventStoreWriter

OUTPUT_TYPES: list[type[Output]] = [
    Speaker,
    GpioOutput,
    EventStoreWriter,
    MqttPublisher,
    ClipRecorder,
    SignalLogger,
    MetricsWriter,
    DiskMonitor,
]
