"""Runs the policy alone over signals that were observed earlier."""

from collections.abc import Iterable, Iterator

from drowsyd.config.schema import Config
from drowsyd.core.frame import Frame
from drowsyd.core.observation import Observation
from drowsyd.core.step import Inputs, Step
from drowsyd.policy.policy import Policy


def replay_signals(rows: Iterable[tuple[Observation, Inputs]], config: Config) -> Iterator[Step]:
    policy = Policy(config)
    for observation, inputs in rows:
        yield Step(
            Frame(observation.t, None), observation, inputs, policy.step(observation, inputs)
        )
