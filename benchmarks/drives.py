"""Synthetic drives, with faces that training never saw, through the daemon's loop.

Usage: drives.py [--work build/model] [--model PATH] [--hours 10] [--tiring 5]

Alert drivers take five minutes each. A tiring driver's blinks lengthen from 0.06 s to 1.2 s over
20 minutes, and the drive ends at the first that lasts a second.
"""

import drowsyd_export  # noqa: F401  (configures numpy and OpenCV, so it is imported first)

# isort: split
import argparse
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
from measurement import print_heading, print_row

from drowsyd.config.loader import load_config
from drowsyd.core.frame import Frame
from drowsyd.monitor import Step, replay_frames
from drowsyd.perception.model import load_model
from drowsyd_export.synthesis import drives
from drowsyd_export.synthesis.drawing import Rng
from drowsyd_export.synthesis.synthesizer import Synthesizer
from drowsyd_export.synthesis.workers import generate_in_workers

RATE_FPS, IMAGE_SIDE_PX, ALERT_S, TIRING_S = 10, 208, 300, 1200


def _replay_drive(
    synthesizer: Synthesizer, rng: Rng, script: drives.MotionScript, model: str | None
) -> Iterator[Step]:
    drives.add_alert_behavior(script, rng)
    config, images = (
        load_config(None, model),
        drives.render_script(synthesizer.create_driver(rng), script, rng, IMAGE_SIDE_PX),
    )
    return replay_frames(map(Frame, script.times.tolist(), images), load_model(config), config)


def _count_alert_driver_sounds(
    synthesizer: Synthesizer, rng: Rng, model: str | None
) -> Counter[str]:
    """Count each chime, and each start of an alarm."""
    script = drives.MotionScript(np.arange(0, ALERT_S, 1 / RATE_FPS))
    drives.add_blinks(script, rng, lambda _: 0.06)
    sound_counts: Counter[str] = Counter()
    previous_alarm = None
    for step in _replay_drive(synthesizer, rng, script, model):
        alarm, chime = step.decision.alarm, step.decision.chime
        sound_counts.update(
            sound.name.lower() for sound in (chime, None if previous_alarm else alarm) if sound
        )
        previous_alarm = alarm
    return sound_counts


def _time_tiring_driver_events(synthesizer: Synthesizer, rng: Rng, model: str | None) -> list[str]:
    script = drives.MotionScript(np.arange(0, TIRING_S, 1 / RATE_FPS))
    drives.add_blinks(script, rng, lambda t: 0.06 * 20 ** (t / TIRING_S))
    asleep_s = script.spans[0][1]
    first_times: dict[str, float] = {}
    for step in _replay_drive(synthesizer, rng, script, model):
        first_times = {event.name: event.t for event in step.decision.events} | first_times
        if step.frame.t > asleep_s + 2:
            break
    times = first_times.get("drowsy"), first_times.get("microsleep"), asleep_s
    return ["-" if t is None else f"{t / 60:.1f} min" for t in times]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--work", type=Path, default=Path("build/model"))
    parser.add_argument("--model")
    parser.add_argument("--hours", type=float, default=10)
    parser.add_argument("--tiring", type=int, default=5)
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()

    def run_drives(simulate_drive: Callable, drive_count: int) -> Iterator:
        seeds = [(arguments.seed, index) for index in range(drive_count)]
        job = partial(simulate_drive, model=arguments.model)
        return generate_in_workers(job, arguments.work, seeds, cpu_fraction=1, held_out=True)

    drivers = list(run_drives(_count_alert_driver_sounds, round(arguments.hours * 3600 / ALERT_S)))
    sound_counts: Counter[str] = sum(drivers, Counter())
    print(
        f"{len(drivers)} alert drivers: "
        f"{sound_counts.total() / arguments.hours:.1f} warnings an hour"
    )
    print({index: dict(counts) for index, counts in enumerate(drivers) if counts}, end="\n\n")
    print_heading("First `drowsy`", "First `microsleep`", "First closure of a second")
    for times in run_drives(_time_tiring_driver_events, arguments.tiring):
        print_row(*times)


if __name__ == "__main__":
    main()
