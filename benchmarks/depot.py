"""Measures the depot's pages and API on a large fleet's year, then ingestion of a backlog.

    python benchmarks/depot.py [--database postgresql://... --workers 2]

One simulated vehicle's year is ingested normally, and then copied in SQL for the other vehicles.
Coverage periods are an hour long, except on the newest trips, whose timelines the pages draw.
"""

import argparse
import asyncio
import getpass
import json
import os
import random
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import urllib3
from msgspec.structs import replace

from drowsyd.protocol.messages import format_timestamp
from drowsyd.protocol.records import EventRecord
from drowsyd_depot.cli import set_up_django
from drowsyd_depot.config import SETTINGS_FILENAME, Config, initialize_directory, load_config
from drowsyd_depot.demo.simulation import (
    NEW_SETTINGS_ID,
    OLD_SETTINGS_ID,
    Message,
    SimulatedTrip,
    serialize_message,
)
from drowsyd_depot.fleet.roster_file import RosterRow

# Modules that import the models are imported inside functions, after set_up_django.

DAY_COUNT, SHIFT_HOURS, ALARM_RATE = 360, 9, 0.27  # slightly over 1,000 episodes for each vehicle
DETAILED_TRIP_COUNT, BACKLOG_MINUTES, REQUEST_COUNT = 15, 25, 5
PAGE_PATHS = (
    *("", "board", "review/", "review/?show=all", "review/?show=coach"),
    *("review/?vehicle={vehicle}", "review/{episode}/", "drivers/", "drivers/{driver}/", "roster/"),
    *("vehicles/", "vehicles/{vehicle}/", "trips/{trip}/", "changes/", "admin/"),
    *("drivers/?days=90", "vehicles/?days=90", "drivers/{driver}/?days=365"),
)
API_PATHS = (
    *("episodes", "episodes?limit=500", "episodes?vehicle_id={vehicle}", "episodes?disputed=true"),
    *("episodes?verdict=false", "episodes?verdict=none&driver_id={driver}", "episodes?until={old}"),
    *("episodes?changed_since={old}", "episodes?changed_since={old}&verdict=real"),
    *("episodes/{episode}", "episodes/{episode}/trace", "episodes/{episode}/clip"),
    *("trips", "trips?vehicle_id={vehicle}", "trips?until={old}", "trips?changed_since={old}"),
    *("trips/{trip}", "events", "events?vehicle_id={vehicle}", "events?since={old}"),
    *("vehicles", "vehicles?limit=500", "vehicles/{vehicle}", "vehicle-totals"),
    *("drivers", "drivers/{driver}", "driver-totals", "driver-totals?since={old}"),
    *("driver-days", "driver-days?since={old}&limit=500", "driver-days?driver_id={driver}"),
    *("shifts", "shifts?driver_id={driver}", "shifts?since={now}", "shifts?changed_since={old}"),
    *("reviews", "reviews?since={now}", "disputes", "roster-changes", "users", "audit-log"),
    *("rejected-messages", "episodes.csv?driver_id={driver}", "openapi.json"),
)


def ingest_vehicle_year(config: Config) -> None:
    from drowsyd_depot.fleet.roster import add_shifts
    from drowsyd_depot.ingest.batch import RawMessage, ingest_messages
    from drowsyd_depot.models import Episode, ReviewChange
    from drowsyd_depot.statistics import segments

    segments.invalidate_outdated_segments()  # or the server would recompute every trip
    rng, now, shifts = random.Random(1), round(time.time()), []
    for days_ago in range(DAY_COUNT, 0, -1):
        start = now - days_ago * 86400 + rng.randrange(12) * 3600
        settings_id = NEW_SETTINGS_ID if days_ago < 45 else OLD_SETTINGS_ID
        trip = SimulatedTrip("truck-0", start, rng, settings_id)
        messages: list[Message] = [
            record
            for record in trip.generate_records(SHIFT_HOURS, ALARM_RATE, 0.03, 60)
            if (isinstance(record, EventRecord) and record.episode)
            or days_ago <= DETAILED_TRIP_COUNT
        ]
        if days_ago > DETAILED_TRIP_COUNT:
            messages += [
                trip.build_period(start + 3600 * hour, 3600) for hour in range(SHIFT_HOURS)
            ]
        messages.append(trip.build_health())
        batch = [RawMessage(*serialize_message(message)) for message in messages]
        ingest_messages(batch, now, config.settings)
        shifts.append(RosterRow("", "Driver 0", "truck-0", start, start + SHIFT_HOURS * 3600))
    add_shifts(shifts)
    old_episodes = Episode.objects.filter(time__lt=now - 30 * 86400)
    review = {"verdict": "real", "reason": "eyes_shut", "coached": True}
    old_episodes.update(review_version=1, **review)
    ReviewChange.objects.bulk_create(
        ReviewChange(episode=episode, version=1, time=episode.time, **review)
        for episode in old_episodes
    )
    segments.recompute_all_stale_trips()


def copy_vehicle(vehicle_count: int) -> None:
    """The new ids are interleaved, so that the rows are in time order, as in a real database."""
    from django.core.management.color import no_style
    from django.db import connection, transaction
    from django.db.models import Model

    from drowsyd_depot import models
    from drowsyd_depot.database.changes import create_triggers, drop_triggers

    copied_models: list[type[Model]] = [
        *(models.Vehicle, models.Driver, models.Shift, models.Trip),
        *(models.CoveragePeriod, models.Event, models.Episode, models.TripSegment),
        *(models.ReviewChange, models.RosterChange),
    ]
    name_prefixes: dict[tuple[type[Model], str], str] = {
        (models.Vehicle, "name"): "truck-",
        (models.Driver, "name"): "Driver ",
        (models.Driver, "key"): "driver ",
    }
    drop_triggers()
    with transaction.atomic(), connection.cursor() as cursor:
        cursor.execute("CREATE TEMPORARY TABLE copies (copy_index INTEGER)")
        indices = [(index,) for index in range(1, vehicle_count)]
        cursor.executemany("INSERT INTO copies VALUES (%s)", indices)
        for model in copied_models:
            expressions = {}
            for field in model._meta.fields:
                column = expression = f'"{field.column}"'
                if field.primary_key or field.is_relation:
                    expression = f"(1000000 + {column}) * {vehicle_count} + copy_index"
                elif prefix := name_prefixes.get((model, field.name)):
                    expression = f"'{prefix}' || copy_index"
                expressions[column] = expression
            table = model._meta.db_table
            cursor.execute(
                f"INSERT INTO {table} ({', '.join(expressions)}) "
                f"SELECT {', '.join(expressions.values())} FROM {table} CROSS JOIN copies"
            )
        for statement in connection.ops.sequence_reset_sql(no_style(), copied_models):
            cursor.execute(statement)
    start_time = time.monotonic()
    create_triggers()
    print(f"Change tracking was set up in {time.monotonic() - start_time:.1f} s, as at an upgrade")
    if connection.vendor == "postgresql":  # in a real year, autovacuum would have run
        connection.cursor().execute("VACUUM ANALYZE")
    print(
        f"{models.Vehicle.objects.count():,} vehicles, {models.Episode.objects.count():,} episodes"
    )


def read_cpu_time_s(pid: int) -> float:
    """Return the CPU time of the process `pid` and its descendants."""
    stat_fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    child_pids = [
        int(child_pid)
        for path in Path(f"/proc/{pid}/task").glob("*/children")
        for child_pid in path.read_text().split()
    ]
    cpu_time_s = (int(stat_fields[11]) + int(stat_fields[12])) / os.sysconf("SC_CLK_TCK")
    return cpu_time_s + sum(map(read_cpu_time_s, child_pids))


def measure_requests(label: str, pid: int, requests: Sequence[dict[str, Any]]) -> None:
    """Each item of `requests` has the arguments of urllib3.request."""
    initial_cpu_s, durations_s = read_cpu_time_s(pid), []
    for arguments in requests:
        start_time = time.monotonic()
        response = urllib3.request(**arguments, redirect=False, timeout=600)
        durations_s.append(time.monotonic() - start_time)
        assert response.status < 300, (label, response.data)
    cpu_s = (read_cpu_time_s(pid) - initial_cpu_s) / len(requests)
    median_s = statistics.median(durations_s)
    print(f"{label:56} {median_s:6.2f} {max(durations_s):8.2f} {cpu_s:8.2f}", flush=True)


def prepare_placeholders() -> dict[str, Any]:
    """Return the values for the paths. The newest episode gets a trace and a clip."""
    from drowsyd_depot.models import ClipPart, Episode, Trace

    episode, now = Episode.objects.latest("time"), time.time()
    key = {"vehicle": episode.vehicle, "episode": episode.uid, "received_time": now}
    Trace.objects.create(**key, samples=json.dumps(dict.fromkeys(("t", "eyes_shut"), [0.5] * 240)))
    ClipPart.objects.create(
        **key, part=0, parts=1, alarm_s=5, onset_s=4, length_s=8, data=bytes(200_000)
    )
    return {name: getattr(episode, f"{name}_id") for name in ("vehicle", "driver", "trip")} | {
        "episode": episode.id,
        "now": format_timestamp(now),
        "old": format_timestamp(now - 180 * 86400),
    }


def measure_pages(base_url: str, pid: int, placeholders: dict[str, Any]) -> None:
    from django.test import Client

    from drowsyd_depot.models import Role, User

    (client := Client()).force_login(User.objects.create(username="admin", role=Role.ADMIN))
    options = {"method": "GET", "headers": {"cookie": f"sessionid={client.session.session_key}"}}
    print(f"{'Request':56} median  slowest  depot's CPU (seconds, of {REQUEST_COUNT} requests)")
    for path in PAGE_PATHS:
        url = base_url + path.format_map(placeholders)
        measure_requests(f"/{path}", pid, [options | {"url": url}] * REQUEST_COUNT)


def measure_api(base_url: str, pid: int, placeholders: dict[str, Any]) -> None:
    from drowsyd_depot.accounts.tokens import reset_token
    from drowsyd_depot.models import ApiToken, Role

    token = reset_token(ApiToken(username="benchmark", role=Role.ADMIN))

    def measure_endpoint(method: str, path: str, bodies: Iterable[dict | None]) -> None:
        options = {
            "method": method,
            "url": f"{base_url}api/v1/{path.format_map(placeholders)}",
            "headers": {"authorization": f"Bearer {token}"},
        }
        measure_requests(f"{method} {path}", pid, [options | {"json": body} for body in bodies])

    for path in API_PATHS:
        measure_endpoint("GET", path, [None] * REQUEST_COUNT)
    indices, reasons = range(REQUEST_COUNT), ("eyes_shut", "eyes_open")
    reviews = ({"review_version": index, "reason": reasons[index % 2]} for index in indices)
    measure_endpoint("PATCH", "episodes/{episode}/review", reviews)
    drivers = ({"external_id": str(index), "name": f"New {index}"} for index in indices)
    measure_endpoint("POST", "drivers", drivers)
    start = format_timestamp(time.time() + 86400)
    shifts = (
        {"driver_external_id": str(index), "vehicle_name": f"truck-{index}", "start": start}
        for index in indices
    )
    measure_endpoint("POST", "shifts", shifts)


def _encode_string(value: str) -> bytes:
    return len(value.encode()).to_bytes(2, "big") + value.encode()


def _encode_packet(packet_type: int, body: bytes) -> bytes:
    """Encode MQTT 3.1.1 directly, because paho cannot keep thousands of connections open."""
    length, header = len(body), bytearray([packet_type])
    while length > 127:
        header.append(length & 127 | 128)
        length >>= 7
    return bytes([*header, length]) + body


async def publish_backlog(port: int, vehicle: str, backlog: list[tuple[str, bytes]]) -> float:
    """Connect, publish `backlog` at QoS 1, and return the monotonic time of the CONNACK."""
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    connect_body = _encode_string("MQTT") + b"\x04\xc2\x00\x00" + 3 * _encode_string(vehicle)
    writer.write(_encode_packet(0x10, connect_body))
    assert await reader.readexactly(4) == b"\x20\x02\x00\x00"
    connect_time = time.monotonic()
    for packet_id, (topic, payload) in enumerate(backlog, 1):
        body = _encode_string(topic) + packet_id.to_bytes(2, "big") + payload
        writer.write(_encode_packet(0x32, body))
    await reader.readexactly(4 * len(backlog))
    writer.write(_encode_packet(0xE0, b""))
    writer.close()
    return connect_time


def build_backlog(trip: SimulatedTrip) -> list[tuple[str, bytes]]:
    """The periods come last, so that their count shows when ingestion has finished."""
    alarms = trip.build_episode(trip.start_time + 600, 4)
    messages: list[Message] = [
        trip.build_health(),
        *(replace(alarm, ended=False) for alarm in alarms),
        *alarms,
        *(trip.build_event(trip.start_time + 100 * index, "yawn", 3) for index in range(4)),
        trip.build_trace(alarms[0]),
        *(trip.build_period(trip.start_time + 60 * index) for index in range(BACKLOG_MINUTES)),
    ]
    return list(map(serialize_message, messages))


def measure_ingestion(port: int, device_count: int, pid: int) -> None:
    from drowsyd_depot.models import CoveragePeriod, Episode, Trip

    rng, trip_start = random.Random(2), time.time() - BACKLOG_MINUTES * 60
    vehicles = [f"truck-{index}" for index in range(device_count)]
    backlogs = {name: build_backlog(SimulatedTrip(name, trip_start, rng)) for name in vehicles}

    async def publish_all() -> list[float]:
        return await asyncio.gather(*(publish_backlog(port, *item) for item in backlogs.items()))

    new_periods = CoveragePeriod.objects.filter(id__gt=CoveragePeriod.objects.latest("id").id)
    start_time, initial_cpu_s = time.monotonic(), read_cpu_time_s(pid)
    connect_s = max(asyncio.run(publish_all())) - start_time
    print(f"{device_count:,} devices logged in within {connect_s:.1f} s")
    while new_periods.count() < device_count * BACKLOG_MINUTES:
        time.sleep(0.25)
    wall_s, cpu_s = time.monotonic() - start_time, read_cpu_time_s(pid) - initial_cpu_s
    count = sum(map(len, backlogs.values()))
    print(f"{count:,} messages were saved after {wall_s:.1f} s: {count / wall_s:,.0f} a second,")
    print(f"  and {count / cpu_s:,.0f} for each second of the depot's CPU")
    while Trip.objects.filter(stale_since__isnull=False).exists():
        time.sleep(0.25)
    print(f"  the statistics were up to date after {time.monotonic() - start_time:.1f} s")
    episodes = Episode.objects.filter(time__gt=trip_start, worst_event="sleep", ended=True)
    assert episodes.count() == device_count


def start_broker(config: Config, device_count: int) -> subprocess.Popen:
    """Use the files that `enrol` writes. Each device's password equals its user name."""
    from drowsyd_depot.fleet import enrolment

    enrolment.set_up_broker(config)
    logins_path = config.directory / "device-logins"
    logins_path.write_text("".join(f"truck-{i}:truck-{i}\n" for i in range(device_count)))
    hash_program = enrolment.find_mosquitto_program("mosquitto_passwd")
    subprocess.run([hash_program, "-U", logins_path], check=True)
    with (config.directory / enrolment.PASSWORDS_PATH).open("a") as file:
        file.write(logins_path.read_text())
    with (config_path := config.directory / enrolment.BROKER_CONFIG_PATH).open("a") as file:
        file.write(f"user {getpass.getuser()}\nlog_type error\n")
    return subprocess.Popen([enrolment.find_mosquitto_program("mosquitto"), "-c", config_path])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--database", default="", help="an empty PostgreSQL database")
    for option, default in (("--workers", 1), ("--vehicles", 1000), ("--devices", 2000)):
        parser.add_argument(option, type=int, default=default)
    options = parser.parse_args()
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with ExitStack() as stack:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        (directory / SETTINGS_FILENAME).write_text(
            f"database = '{options.database}'\n"
            f"broker = {{ url = 'mqtt://127.0.0.1:{port}', workers = {options.workers} }}"
        )
        initialize_directory(config := load_config(directory))
        set_up_django(directory)
        from drowsyd_depot.database.schema import migrate_database
        from drowsyd_depot.ingest.subscriber import are_all_workers_connected

        migrate_database(config)
        ingest_vehicle_year(config)
        copy_vehicle(options.vehicles)
        stack.callback(stack.enter_context(start_broker(config, options.devices)).terminate)
        command = [sys.executable, "-m", "drowsyd_depot", "serve", f"--dir={directory}", "--port=0"]
        server = stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE, text=True))
        stack.callback(server.terminate)
        assert server.stdout
        base_url = server.stdout.readline().split()[-1]
        while not are_all_workers_connected(options.workers):
            time.sleep(0.2)
        measure_pages(base_url, server.pid, placeholders := prepare_placeholders())
        measure_api(base_url, server.pid, placeholders)
        measure_ingestion(port, options.devices, server.pid)
        print(f"Load average: {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores")


if __name__ == "__main__":
    main()
