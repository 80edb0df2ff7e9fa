"""Time seeded random fits beside scikit-learn's, both at their defaults.

A sweep of every estimator with seed 0 rewrites the manual's table as it goes.
"""

import argparse
from statistics import geometric_mean
from typing import NamedTuple

from threadpoolctl import threadpool_limits

from benchmarks import report
from benchmarks.sweep import fits
from benchmarks.sweep.cases import MODELS, Case, draw
from benchmarks.worker import Worker
from benchmarks.workload import OURS

PEER = "scikit-learn"
NAMES = [model.name for model in MODELS]
CASES = 240
PATIENCE = 3.0  # seconds: a fit that takes longer is stopped, and counts as taking this long
SLOWER_SHARE = 1.2  # a case is slower if we take this many times as long,
SLOWER_SECONDS = 2e-3  # and this much longer,
CLOSE = 1.01  # and scikit-learn's objective is at most this many times ours


class Outcome(NamedTuple):
    name: str
    description: str
    ours: float
    theirs: float
    excess: float  # their objective over ours; 1 where they do not compare

    @property
    def slower(self) -> bool:
        longer = self.ours > max(SLOWER_SHARE * self.theirs, self.theirs + SLOWER_SECONDS)
        return bool(longer and self.excess <= CLOSE)

    def __str__(self) -> str:
        return f"{self.description}: {1e3 * self.ours:.1f} ms against {1e3 * self.theirs:.1f}"


def measure(workers: dict[str, Worker], library: str, case: Case) -> tuple[float, float | None]:
    if library not in workers or not workers[library].alive:
        workers[library] = Worker(library)
    workers[library].call("apply", fits.__name__, "warm_up", library, case.name)
    try:
        return workers[library].call(
            "apply", fits.__name__, "measure", library, case, timeout=PATIENCE
        )
    except TimeoutError:
        return PATIENCE, None


def compare(workers: dict[str, Worker], case: Case) -> Outcome:
    ours, our_objective = measure(workers, OURS, case)
    theirs, their_objective = measure(workers, PEER, case)
    excess = their_objective / our_objective if our_objective and their_objective else 1.0
    return Outcome(case.name, case.description, ours, theirs, excess)


def row(label: str, outcomes: list[Outcome]) -> list[str]:
    ratios = [outcome.theirs / outcome.ours for outcome in outcomes]
    spread = geometric_mean(ratios), min(ratios), max(ratios)
    slower = sum(outcome.slower for outcome in outcomes)
    worse = sum(outcome.excess * CLOSE < 1 for outcome in outcomes)
    better = sum(outcome.excess > CLOSE for outcome in outcomes)
    counts = slower, worse, better
    return [label, str(len(ratios)), *(f"{ratio:.1f}" for ratio in spread), *map(str, counts)]


def standings(outcomes: list[Outcome]) -> str:
    header = ["estimator", "fits", "mean ratio", "least", "most", "slower", "worse", "better"]
    names = dict.fromkeys(outcome.name for outcome in outcomes)
    body = [row(name, [o for o in outcomes if o.name == name]) for name in names]
    table = report.table(header, [*body, row("all", outcomes)])
    slower = "".join(f"\n- {outcome}" for outcome in outcomes if outcome.slower)
    return f"{table}\n\nThe slower cases:\n{slower}" if slower else table


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.sweep", description=__doc__)
    parser.add_argument("names", nargs="*", help=f"some of {', '.join(NAMES)}")
    parser.add_argument("--seed", type=int, default=0, help="draws other shapes and data")
    parser.add_argument("--cases", type=int, default=CASES, help="over all twelve estimators")
    options = parser.parse_args()
    if unknown := set(options.names) - set(NAMES):
        parser.error(f"no such estimator in the sweep: {', '.join(unknown)}")
    workers: dict[str, Worker] = {}
    outcomes: list[Outcome] = []
    threadpool_limits(1)  # this process's idle BLAS threads would spin beside the next timing
    try:
        for number in range(options.cases):
            if options.names and NAMES[number % len(NAMES)] not in options.names:
                continue
            outcomes.append(outcome := compare(workers, draw(options.seed, number)))
            verdict = f"their objective {outcome.excess:.3g} of ours{', SLOWER' * outcome.slower}"
            print(f"{number}: {outcome}, {verdict}", flush=True)
            if not (options.names or options.seed):
                report.rewrite({"sweep": standings(outcomes)})
    finally:
        for worker in workers.values():
            worker.kill()
    print(standings(outcomes))


if __name__ == "__main__":
    main()
