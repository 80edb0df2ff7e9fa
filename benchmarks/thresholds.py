"""Time fits with each threshold of `solvers/tuning.py` at a quarter and at four times its value.

The fits are the sweep's and the races'. One counts for a threshold if the change alters its route,
which shows in the last bits of its answer.
A cell gives the geometric mean of the times over the usual ones, and the number of fits.
"""

import argparse
import pickle
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from statistics import geometric_mean
from time import perf_counter
from types import ModuleType
from typing import Any

import numpy as np

from benchmarks import report
from benchmarks.families import workloads
from benchmarks.sweep import fits
from benchmarks.sweep.cases import Case, draw
from benchmarks.workload import OURS
from fastsearch.solvers import tuning

FACTORS = 0.25, 4
CASES = 240
TOL = 1e-3  # for the races' workloads
RUNS = 3  # of each setting in turn, of which the best counts,
REPEAT_SECONDS = 0.2  # or fewer once they have taken this long
Fit = Callable[[], Any]


def fitted(case: Case) -> Any:
    np.random.seed(0)
    model = fits.estimator(OURS, case.name)(**case.options).fit(case.X, case.y)
    return model.certificate_


def all_fits(seed: int, races: bool) -> Iterator[Fit]:
    for number in range(CASES):
        yield partial(fitted, draw(seed, number))
    for _, workload in workloads().values() if races else ():
        if workload.race in ("core", "field") and None not in workload.ours.tolerances:
            yield partial(workload.ours.solve, workload.ours.prepare(workload.problem(seed)), TOL)


def timed(fit: Fit) -> tuple[float, bytes]:
    start = perf_counter()
    answer = fit()
    return perf_counter() - start, pickle.dumps(answer)


@contextmanager
def names_read() -> Iterator[set[str]]:
    names: set[str] = set()

    class Watched(ModuleType):
        def __getattribute__(self, name: str) -> Any:
            names.add(name)
            return super().__getattribute__(name)

    tuning.__class__ = Watched
    try:
        yield names
    finally:
        tuning.__class__ = ModuleType


@contextmanager
def scaled(name: str, factor: float) -> Iterator[None]:
    def times(x: float) -> float:
        return type(x)(x * factor) or 1

    value = getattr(tuning, name)
    changed = {k: times(x) for k, x in value.items()} if isinstance(value, dict) else times(value)
    setattr(tuning, name, changed)
    try:
        yield
    finally:
        setattr(tuning, name, value)


def slowdown(fit: Fit, answer: bytes, name: str, factor: float) -> float | None:
    """The time under the changed threshold over the usual time; None if the route is the same."""
    usual, changed = [], []
    while len(usual) < RUNS and sum(usual) < REPEAT_SECONDS:
        with scaled(name, factor):
            seconds, other = timed(fit)
        if other == answer:
            return None
        changed.append(seconds)
        usual.append(timed(fit)[0])
    return min(changed) / min(usual)


def cell(ratios: list[float]) -> str:
    return f"{geometric_mean(ratios):.2f} ({len(ratios)})" if ratios else ""


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.thresholds", description=__doc__)
    parser.add_argument("names", nargs="*", help="some of the thresholds")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--races", action="store_true", help="add the races' workloads")
    parser.add_argument("--longest", type=float, default=0.05, help="seconds, for a fit to count")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    names = options.names or [name for name in vars(tuning) if name.isupper()]
    ratios: dict[str, list[list[float]]] = {name: [[] for _ in FACTORS] for name in names}
    for fit in all_fits(options.seed, options.races):
        with names_read() as read:
            seconds, answer = timed(fit)
        if seconds > options.longest:
            continue
        for name in filter(read.__contains__, names):
            for factor, found in zip(FACTORS, ratios[name], strict=True):
                if (ratio := slowdown(fit, answer, name, factor)) is not None:
                    found.append(ratio)
    body = [[f"`{name}`", *map(cell, found)] for name, found in ratios.items() if any(found)]
    print(report.table(["threshold", "at a quarter", "at four times"], body))


if __name__ == "__main__":
    main()
