"""Runs the policy over a simulated trip, and counts its errors against the trip's labels."""

from collections import Counter

import numpy as np

from drowsyd.config.schema import Config
from drowsyd.core.step import Inputs
from drowsyd.policy.policy import Policy
from support.driver_simulator import SimulatedTrip

MAX_AWAKE_ALARM_S = 20


def score_trip(seed: int, duration_s: float) -> Counter[str]:
    trip, policy = SimulatedTrip(seed, duration_s), Policy(Config())
    inputs, alarm_flags, event_times = Inputs(trip.speed_kmh), [], []
    for observation in trip.generate_observations():
        decision = policy.step(observation, inputs)
        alarm_flags.append(decision.alarm is not None)
        if decision.events:
            event_times += [(event.t, event.episode) for event in decision.events if event.episode]
    times, is_alarm = trip.times, np.array(alarm_flags)
    counts: Counter[str] = Counter(seconds=round(duration_s), dozes=len(trip.dozes))
    is_awake = np.ones(len(times), bool)
    for doze in trip.dozes:
        is_awake[(times >= doze.onset_s) & (times <= doze.end_s)] = False
        is_asleep = (times >= doze.start_s) & (times <= doze.end_s)
        flags = is_alarm[is_asleep]
        episodes = {episode for t, episode in event_times if doze.start_s <= t <= doze.end_s}
        counts["missed"] += not flags.any()
        counts["late"] += bool(flags.any() and flags.argmax() > 3 * trip.fps)
        # An alarm for a driver who is out of view may end if the speed is unknown, but not so soon.
        counts["interrupted"] += bool(flags.any() and not flags[flags.argmax() :].all())
        counts["split"] += len(episodes) > 1
    edges = np.flatnonzero(np.diff(np.concatenate(([0], is_alarm & is_awake, [0]))))
    starts, ends = edges[::2], edges[1::2]
    counts["stuck"] = int(np.sum(ends - starts > MAX_AWAKE_ALARM_S * trip.fps))
    counts["false"] = int(np.sum(~is_alarm[starts - 1] | (starts == 0)))
    return counts
