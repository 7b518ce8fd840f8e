"""Seeded random arguments for property tests whose cases must be the same in every run.

Hypothesis also draws constants from whichever modules are imported, so its cases vary between
runs even with a fixed seed. Each generator here is a function of a `random.Random`.
"""

import random

CASE_COUNT = 40


def floats(minimum, maximum):
    """One draw in five is a limit of the range."""
    return lambda rng: (
        rng.choice((minimum, maximum)) if rng.random() < 0.2 else rng.uniform(minimum, maximum)
    )


def sampled_from(values):
    return lambda rng: rng.choice(values)


def one_of(*generators):
    return lambda rng: rng.choice(generators)(rng)


def builds(factory, *generators):
    return lambda rng: factory(*(generate(rng) for generate in generators))


def tuples(*generators):
    return builds(lambda *values: values, *generators)


def lists(generate, min_size=0, max_size=10):
    return lambda rng: [generate(rng) for _ in range(rng.randint(min_size, max_size))]


def for_random_cases(*generators):
    """Decorate a test to run for CASE_COUNT sets of arguments."""

    def decorate(test):
        def run_cases():
            for seed in range(CASE_COUNT):
                arguments = tuples(*generators)(random.Random(f"{test.__name__} {seed}"))
                print("seed", seed, arguments)  # pytest shows this if the case fails
                test(*arguments)

        return run_cases

    return decorate
