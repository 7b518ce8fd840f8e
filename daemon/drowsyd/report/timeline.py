"""The timeline of a trip: its coverage in equal time bins, with a mark for each event."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from drowsyd.protocol.events import ALARM_TYPES, COUNTED_TYPES, get_severity
from drowsyd.report.statistics import UNMONITORED_FRACTION_THRESHOLD, Totals

BIN_COUNT = 240
# All alarms share one kind of mark. Each other counted type has its own, the most severe first.
MARK_KINDS = (
    "alarm",
    *sorted(
        (name for name in COUNTED_TYPES if name not in ALARM_TYPES), key=get_severity, reverse=True
    ),
)
_ALARM_HEIGHT, _MAX_HEIGHT, _HEIGHT_STEP = 18, 13, 3  # so that marks differ in more than colour


@dataclass(frozen=True)
class Segment:
    """Consecutive bins with the same coverage state."""

    state: str
    first_bin: int
    bin_count: int
    start_offset_s: float  # from the start of the trip
    end_offset_s: float


@dataclass(frozen=True)
class Mark:
    kind: str
    bin_index: int
    height: int
    offset_s: float  # from the start of the trip
    events: Counter[str]


class Timeline:
    """All times are uptimes of the device, which an incorrect wall clock does not affect."""

    def __init__(self, first_s: float, last_s: float) -> None:
        self._first_s, self._length_s = first_s, max(last_s - first_s, 1)
        self._coverage: dict[int, Totals] = defaultdict(Totals)
        self._events: dict[int, Counter[str]] = defaultdict(Counter)
        self._alarm_types = set(ALARM_TYPES)

    def _get_bin_index(self, uptime_s: float) -> int:
        index = int((uptime_s - self._first_s) / self._length_s * BIN_COUNT)
        return min(max(index, 0), BIN_COUNT - 1)

    def _get_offset_s(self, bin_index: int) -> float:
        return self._length_s * bin_index / BIN_COUNT

    def add_period(
        self, uptime_s: float, monitored_s: float, blind_s: float, standing_s: float
    ) -> None:
        end_s = uptime_s + monitored_s + blind_s + standing_s
        # The end is exclusive, so a period that ends at a bin's edge does not reach the next bin.
        last_index = self._get_bin_index(max(end_s - 1e-3, uptime_s))
        for index in range(self._get_bin_index(uptime_s), last_index + 1):
            self._coverage[index].add_coverage(monitored_s, blind_s, standing_s)

    def add_event(self, uptime_s: float, name: str, is_alarm: bool = False) -> None:
        """Add an event. Set `is_alarm` to mark an alarm whose type this release may not know."""
        if is_alarm:
            self._alarm_types.add(name)
        if name in self._alarm_types or name in MARK_KINDS:
            self._events[self._get_bin_index(uptime_s)][name] += 1

    def _get_state(self, index: int) -> str:
        if not (totals := self._coverage.get(index)):
            return "off"
        duration_s = totals.driving_s + totals.standing_s
        if totals.blind_s >= UNMONITORED_FRACTION_THRESHOLD * duration_s:
            return "blind"
        return "watched" if totals.monitored_s >= totals.standing_s else "standing"

    def get_segments(self) -> Iterator[Segment]:
        for state, group in itertools.groupby(range(BIN_COUNT), self._get_state):
            indices = list(group)
            offsets_s = map(self._get_offset_s, (indices[0], indices[-1] + 1))
            yield Segment(state, indices[0], len(indices), *offsets_s)

    def get_marks(self) -> Iterator[Mark]:
        for index, events in sorted(self._events.items()):
            rank = min(
                0 if name in self._alarm_types else MARK_KINDS.index(name) for name in events
            )
            height = max(_MAX_HEIGHT - _HEIGHT_STEP * (rank - 1), 1) if rank else _ALARM_HEIGHT
            yield Mark(MARK_KINDS[rank], index, height, self._get_offset_s(index), events)
