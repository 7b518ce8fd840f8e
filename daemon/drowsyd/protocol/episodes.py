"""Episode ids, and the grouping of alarms from store format 1, which has no episodes."""

import uuid
from collections.abc import Iterable, Iterator
from typing import Protocol, TypeVar

# These tables describe releases up to 0.3.0, so they do not follow the event table.
# The default delay from the onset, where `duration_s` starts, to the alarm. Format 1 stores
# neither the onset nor the end of an alarm.
_ALARM_DELAY_S = {"microsleep": 1.0, "nod": 1.0, "sleep": 3.0, "unresponsive": 6.0}
# The maximum gap after the previous alarms of the same episode. It is longer for an escalation,
# because after a power cut the previous alarms have no final duration.
_MAX_GAP_S = {"microsleep": 2.0, "nod": 2.0, "sleep": 3.0, "unresponsive": 6.0}
FORMAT_1_ALARM_TYPES = tuple(_ALARM_DELAY_S)  # in the order in which they are raised


class _GroupableAlarm(Protocol):
    """The fields of an `EventRecord` that `group_alarms` reads."""

    @property
    def id(self) -> str: ...
    @property
    def trip(self) -> object: ...
    @property
    def event(self) -> str: ...
    @property
    def uptime_s(self) -> float: ...
    @property
    def duration_s(self) -> float | None: ...


_Alarm = TypeVar("_Alarm", bound=_GroupableAlarm)


def build_episode_id(run_id: uuid.UUID, episode_number: int) -> str:
    """Return a deterministic id, so that all outputs agree on it without communicating."""
    return uuid.uuid5(run_id, str(episode_number)).hex


def group_alarms(alarms: Iterable[_Alarm]) -> Iterator[tuple[_Alarm, str]]:
    """Yield each alarm with its episode id. `alarms` must be sorted by trip and uptime."""
    trip: object = None
    episode_id, end_s = "", 0.0
    for alarm in alarms:
        if alarm.trip != trip or alarm.uptime_s > end_s + _MAX_GAP_S[alarm.event]:
            trip, episode_id, end_s = alarm.trip, alarm.id, alarm.uptime_s
        audible_s = max((alarm.duration_s or 0) - _ALARM_DELAY_S[alarm.event], 0)
        end_s = max(end_s, alarm.uptime_s + audible_s)
        yield alarm, episode_id
