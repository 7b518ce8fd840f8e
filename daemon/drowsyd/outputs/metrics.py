"""Writes the device's status for the textfile collector of node_exporter."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, get_args

from drowsyd.core.status import DeviceState, Status
from drowsyd.outputs.base import Output, OutputContext
from drowsyd.protocol.events import EVENT_TYPES
from drowsyd.protocol.files import replace_atomically

METRICS_FILE_NAME = "drowsyd.prom"
# These parts have a `fault` series even without a fault, so that an alert rule can refer to them.
_ESSENTIAL_PARTS = ("camera", "speaker", "model", "disk")


def _build_family(name: str, description: str, values: Mapping | float, label: str = "") -> Any:
    """Build a metric from one value, or from a mapping of `label` values to values."""
    from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

    family_type = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
    if not isinstance(values, Mapping):
        return family_type(f"drowsyd_{name}", description, float(values))
    family = family_type(f"drowsyd_{name}", description, labels=[label])
    for key, value in values.items():
        family.add_metric([key], float(value))
    return family


class _StatusCollector:
    """A prometheus_client collector for one `Status`."""

    def __init__(self, status: Status) -> None:
        self._status = status

    def collect(self) -> Iterator[Any]:
        from prometheus_client.core import GaugeMetricFamily

        status = self._status
        labels = {"vehicle": status.vehicle, "version": status.version, "model": status.model}
        info = GaugeMetricFamily("drowsyd_info", "The vehicle and versions.", labels=list(labels))
        info.add_metric(list(labels.values()), 1)
        yield info
        states = {state: state == status.state for state in get_args(DeviceState)}
        yield _build_family("state", "1 for the current state.", states, "state")
        faults = {part: part in status.faults for part in (*_ESSENTIAL_PARTS, *status.faults)}
        yield _build_family("fault", "1 for a part that has failed.", faults, "part")
        links = {name: bool(problem) for name, problem in status.links.items()}
        yield _build_family("link_problem", "1 for a link that is not working.", links, "link")
        yield _build_family("behind", "1 if the board is slower than the camera.", status.behind)
        yield _build_family("silent_trial", "1 while a silent trial is on.", status.trial)
        yield _build_family("fatigue_level", "The driver's fatigue, 0 to 3.", status.fatigue_level)
        yield _build_family("frames_total", "Frames analysed.", status.frames)
        yield _build_family("dropped_frames_total", "Frames dropped.", status.dropped)
        yield _build_family("underruns_total", "Audio buffer underruns.", status.underruns)
        if status.latency_ms:
            latency_s = status.latency_ms.p99 / 1e3
            yield _build_family("latency_p99_seconds", "From capture to decision.", latency_s)
        events = {name: status.events.get(name, 0) for name in EVENT_TYPES}
        yield _build_family("events_total", "Events raised.", events, "event")
        yield _build_family("episodes_total", "Alarm episodes.", status.episodes)
        yield _build_family("time_seconds_total", "Time by coverage.", status.seconds, "kind")


class MetricsWriter(Output):
    name = "metrics"

    @classmethod
    def is_enabled(cls, context: OutputContext) -> bool:
        return bool(context.config.metrics.dir)

    def run_loop(self) -> None:
        from prometheus_client import generate_latest

        settings = self.context.config.metrics
        while True:
            # Under systemd this is a symlink into /run, which avoids writes to the SD card.
            path = Path(settings.dir, METRICS_FILE_NAME).resolve()
            with replace_atomically(path, mode=0o644) as temp_path:
                temp_path.write_bytes(generate_latest(_StatusCollector(self.context.get_status())))
            self.problem = None
            if self.stop_event.wait(settings.every_s):
                return
