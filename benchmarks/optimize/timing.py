"""What the races of the plain functions share."""

from collections.abc import Callable
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np


class Tables(NamedTuple):
    summary: str  # For the manual.
    details: str  # For the terminal, with a row for each problem.


def geometric_mean(ratios: Any) -> str:
    return f"{np.exp(np.log(ratios).mean()):.2f}" if len(ratios) else ""


def best_times(*calls: Callable[[], Any], seconds: float = 0.2) -> tuple[list[float], list[Any]]:
    """Each call's best time and answer. They take turns, up to 50 times, for about `seconds`."""
    times: list[list[float]] = [[] for _ in calls]
    answers = [None] * len(calls)
    while len(times[0]) < 50 and sum(map(sum, times)) < (seconds if len(times[0]) > 1 else 1):
        for k, call in enumerate(calls):
            start = perf_counter()
            answers[k] = call()
            times[k].append(perf_counter() - start)
    return [min(each) for each in times], answers
