"""The interface of an output."""

import queue
import uuid
from abc import abstractmethod
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import ClassVar, Generic, TypeVar

from drowsyd.config.schema import Config
from drowsyd.core.status import Status
from drowsyd.core.step import Step
from drowsyd.core.worker import Worker
from drowsyd.vehicle.button import Button
from drowsyd.vehicle.motion import MotionState

Item = TypeVar("Item")


@dataclass(frozen=True)
class OutputContext:
    """The dependencies of an output. It is valid until the next reload."""

    config: Config
    get_status: Callable[[], Status]
    motion: MotionState
    button: Button = field(default_factory=Button)
    is_service: bool = False  # systemd started the daemon
    run_id: uuid.UUID = field(default_factory=uuid.uuid4)
    outputs: dict[str, "Output"] = field(default_factory=dict)  # those created so far, by name


class Output(Worker):
    """The main loop calls `handle_step`, and the output's own thread runs `run_loop`.

    The constructor must not open a device, because a reload creates the new outputs before it
    stops the old ones.
    """

    alerts_driver: ClassVar[bool] = False  # only these outputs receive steps during an alarm test

    def __init__(self, context: OutputContext) -> None:
        super().__init__()
        self.context = context

    @classmethod
    def is_enabled(cls, context: OutputContext) -> bool:
        """Return whether the configuration enables this output."""
        return True

    def handle_step(self, step: Step) -> None:
        """Save what `run_loop` needs from `step`. This must never block."""

    def handle_trip_end(self) -> None:
        """Called on an output that outlives the pipeline, after its last step. Never block."""

    @abstractmethod
    def run_loop(self) -> None:
        """Run until `stop_event` is set."""


class BoundedQueue(Generic[Item]):
    """A non-blocking queue from the main loop to a worker. If full, it drops and counts items."""

    def __init__(self, max_size: int) -> None:
        self._items: queue.SimpleQueue[Item] = queue.SimpleQueue()
        self._max_size, self.dropped_count = max_size, 0

    def put(self, item: Item, max_size: int | None = None) -> None:
        """Add `item` unless the queue is full. Pass a lower `max_size` for a low-priority item."""
        if self._items.qsize() < (max_size or self._max_size):
            self._items.put(item)
        else:
            self.dropped_count += 1

    def drain(self, timeout_s: float = 0) -> Iterator[Item]:
        """Yield all queued items, after waiting up to `timeout_s` for the first."""
        with suppress(queue.Empty):
            yield self._items.get(timeout=timeout_s)
            while True:
                yield self._items.get_nowait()
