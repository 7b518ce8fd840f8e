"""drowsyd events"""

import csv
import heapq
import json
import sys
import time
from argparse import Namespace
from collections.abc import Iterable, Iterator

from drowsyd.cli.selection import parse_selection
from drowsyd.config.schema import Config
from drowsyd.protocol.messages import to_flat_dict, to_json
from drowsyd.protocol.records import EventRecord, get_columns
from drowsyd.protocol.spreadsheets import escape_formula
from drowsyd.protocol.store_reader import read_events

_ROW_FORMAT = "{:20} {:16} {:18} {:>8} {:>5} {:>5}  {}"


def _remove_duplicates(records: Iterable[EventRecord]) -> Iterator[EventRecord]:
    """Copies of a store contain the same records. `records` must be sorted by time."""
    current_time = None
    seen_ids: set[str] = set()
    for record in records:
        if record.time != current_time:
            current_time, seen_ids = record.time, set()
        if record.id not in seen_ids:
            seen_ids.add(record.id)
            yield record


def _print_table(records: Iterable[EventRecord]) -> None:
    print(_ROW_FORMAT.format("Local time", "Vehicle", "Event", "Seconds", "Peak", "km/h", "Notes"))
    for record in records:
        notes = [f"{key}={value}" for key, value in json.loads(record.details).items()]
        flags = {
            "silent": record.silent,
            "silent trial": record.trial,
            "clock not set": not record.clock_set,
        }
        notes += [f"episode={record.episode[:8]}"] if record.episode else []
        notes += [label for label, is_set in flags.items() if is_set]
        duration, peak, speed = (
            "-" if value is None else f"{value:.{digits}f}"
            for value, digits in (
                (record.duration_s, 1),
                (record.peak_probability, 2),
                (record.speed_kmh, 0),
            )
        )
        local_time = time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(record.time))
        duration += "" if record.ended else "+"
        line = _ROW_FORMAT.format(
            local_time, record.vehicle, record.event, duration, peak, speed, ", ".join(notes)
        )
        # Escape control characters, because a store may come from an untrusted device.
        print((line if line.isprintable() else repr(line)[1:-1]).rstrip())


def _print_csv(records: Iterable[EventRecord]) -> None:
    writer = csv.writer(sys.stdout)
    writer.writerow(get_columns(EventRecord))
    writer.writerows(map(escape_formula, to_flat_dict(record).values()) for record in records)


def main(arguments: Namespace, config: Config) -> int:
    store_paths, record_filter = parse_selection(arguments, config)
    record_streams = (read_events(path, record_filter) for path in store_paths)
    records = _remove_duplicates(
        heapq.merge(
            *record_streams, key=lambda record: (record.time, not record.ended, record.silent)
        )
    )
    if arguments.json:
        for record in records:
            print(json.dumps(to_json(record)))
    else:
        (_print_csv if arguments.csv else _print_table)(records)
    return 0
