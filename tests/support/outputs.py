"""Runs outputs without a camera or a model, and builds and reads their records."""

import time
import uuid
from contextlib import closing, contextmanager

from msgspec.structs import replace

from drowsyd.config.loader import load_config
from drowsyd.config.schema import Config
from drowsyd.core.status import Status
from drowsyd.core.worker import run_workers
from drowsyd.outputs.base import OutputContext
from drowsyd.outputs.mqtt import MqttPublisher
from drowsyd.outputs.store_writer import EventStoreWriter
from drowsyd.protocol.events import ALARM_TYPES
from drowsyd.protocol.files import replace_atomically
from drowsyd.protocol.records import CoverageRecord, EventRecord, TraceRecord
from drowsyd.protocol.store_reader import RecordFilter, open_store, read_events
from drowsyd.store.clip_parts import mark_unsent
from drowsyd.store.event_store import EventStore
from drowsyd.vehicle.motion import MotionState

NOON = 1_803_902_400.0  # 2027-03-01, UTC
_DEFAULT_RECORD = EventRecord(
    id="",
    vehicle="truck",
    trip="trip",
    boot="boot",
    uptime_s=0,
    time=NOON,
    clock_set=True,
    event="microsleep",
    ended=True,
    silent=False,
    duration_s=1.5,
    peak_probability=0.9,
    model="m",
    speed_kmh=80,
    latitude=None,
    longitude=None,
    details="{}",
)


def build_event_record(**changes):
    """Return a record with a new id. An alarm starts a new episode unless `episode` is given."""
    record = replace(_DEFAULT_RECORD, id=uuid.uuid4().hex, **changes)
    is_alarm = record.event in ALARM_TYPES
    return replace(record, episode=record.episode or record.id) if is_alarm else record


def build_alarm_records(**changes):
    """Return a current alarm, its trace, and a period that starts with it."""
    alarm = build_event_record(time=time.time(), uptime_s=time.monotonic(), **changes)
    period = CoverageRecord("truck", "trip", alarm.uptime_s, alarm.time, True, 60, 0, 0)
    return alarm, TraceRecord(alarm.id, "truck", alarm.time, True, '{"t": [0.0]}'), period


def write_store(path, records):
    with closing(EventStore(path, 512)) as store:
        store.write_records(records)
    return path


def write_clip(directory, name, content, is_marked=True):
    (path := directory / "clips" / f"{name}.mp4").parent.mkdir(exist_ok=True)
    with replace_atomically(path) as temp_path:
        temp_path.write_bytes(content)
        if is_marked:
            mark_unsent(path, 5, 4, 8)
    return path


def read_stored_events(directory):
    return list(read_events(directory / "events.db", RecordFilter()))


def count_unsent_records(directory, table):
    with open_store(directory / "events.db") as connection:
        return connection.execute(f"SELECT count(*) FROM {table} WHERE NOT sent").fetchone()[0]


def count_unsent_events(directory):
    return count_unsent_records(directory, "events")


def create_config(directory, text=""):
    directory.mkdir(exist_ok=True)
    (directory / "unit.toml").write_text(f"storage.dir = '.'\nstorage.run_dir = 'run'\n{text}")
    return load_config(directory / "unit.toml")


def create_context(config=None, **context_fields):
    config = config or Config()
    names = dict.fromkeys(("camera", "speaker", "model", "provider", "version", "settings"), "m")
    status = Status(state="watching", vehicle=config.vehicle_name, **names)
    return OutputContext(config, lambda: status, MotionState(config.speed), **context_fields)


@contextmanager
def run_until_joined(*workers):
    """Run `workers` and yield the first. The shutdown timeout is longer than the service's."""
    with run_workers(workers, shutdown_timeout_s=20):
        yield workers[0]


@contextmanager
def run_store_writer(config):
    """Yield the store writer, and the MQTT publisher or None if mqtt.url is not set."""
    context = create_context(config)
    for output_type in (EventStoreWriter, MqttPublisher):
        if output_type.is_enabled(context):
            context.outputs[output_type.name] = output_type(context)
    with run_until_joined(*context.outputs.values()) as store_writer:
        yield store_writer, context.outputs.get(MqttPublisher.name)
