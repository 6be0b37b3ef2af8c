"""Times contenders in short turns, so that a noisy machine slows all of them alike."""

import functools
import random
import statistics
import time
from collections.abc import Callable, Mapping
from typing import TypeVar

Name = TypeVar("Name")
# Runs that many iterations, and returns the seconds that each took.
Turn = Callable[[int], list[float]]


def turn_of(iteration: Callable[[], object]) -> Turn:
    return functools.partial(timed, iteration)


def timed(iteration: Callable[[], object], count: int) -> list[float]:
    times = []
    for _ in range(count):
        start = time.perf_counter()
        iteration()
        times.append(time.perf_counter() - start)
    return times


def race(turns: Mapping[Name, Turn], rounds: int, count: int) -> dict[Name, float]:
    """Each one's median time. The first iteration of a turn only warms up."""
    samples: dict[Name, list[float]] = {name: [] for name in turns}
    order = random.Random(1)
    for _ in range(rounds):
        for name in order.sample(list(turns), len(turns)):
            samples[name] += turns[name](count + 1)[1:]
    return {name: statistics.median(each) for name, each in samples.items()}
