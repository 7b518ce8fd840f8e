"""The base class of the rules that raise warnings and notices."""

from abc import ABC, abstractmethod
from typing import ClassVar

from drowsyd.config.schema import Config
from drowsyd.policy.driver_state import DriverState
from drowsyd.policy.event_log import EventLog


class Rule(ABC):
    """A rule is inactive until the model has given all of its `required_signals`."""

    required_signals: ClassVar[tuple[str, ...]] = ()

    def __init__(self, config: Config) -> None:
        self.config = config

    @abstractmethod
    def update_events(self, state: DriverState, log: EventLog) -> None:
        """Raise and end events in `log`."""
