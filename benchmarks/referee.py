"""Time to equal accuracy.

Every library means something else by `tol`. So each walks down its tolerances, and is timed at
the first whose objective, by the workload's own judge, is close enough to the optimum: the lowest
objective of our tightest run and of every run since.
"""

import pickle
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.worker import PROTOCOL, Failed, Missing, Worker
from benchmarks.workload import Contender, Problem, Workload

MAX_RUNS = 10  # a timing is the best of this many runs,
REPEAT_SECONDS = 1.5  # or of those that start within this time
HOPELESS = 1.5  # times the fastest peer's seconds: a run this slow ends a peer's race
GRACE = 1.0  # seconds more before it is killed, since a restart costs more than that

# A contender's "name", "version" and "status"; "seconds" and "tol" if that is "timed" or
# "abandoned", in which case the seconds are a lower bound.
Result = dict[str, Any]


class Referee:
    """Runs one workload's contenders in turn, in the `workers` that all the workloads share."""

    def __init__(
        self, module: str, workload: Workload, problem: Problem, workers: dict, scratch: Path
    ) -> None:
        self.module, self.workload, self.problem, self.workers = module, workload, problem, workers
        self.path = scratch / "problem.pickle"
        self.path.write_bytes(pickle.dumps(problem, PROTOCOL))
        self.optimum: Any = np.inf

    def find_optimum(self) -> None:
        """Start from the objective of our tightest run, or else of the first peer's."""
        workload = self.workload
        if workload.judge is None:
            return
        setter = workload.peers[0] if workload.peer_sets_optimum else workload.ours
        try:
            self.optimum = self.tightest(setter)
        except Failed:
            self.optimum = self.tightest(workload.peers[0])

    def tightest(self, contender: Contender) -> Any:
        worker, _ = self.load(contender)
        patience = 4 * self.workload.patience
        _, answer = worker.call("solve", contender.tolerances[-1], timeout=patience)
        objective = self.workload.judge(self.problem, answer)
        if not np.isfinite(objective).all():
            raise Failed(f"the judge rejects the tightest answer of {contender.name}")
        return objective

    def race(self, peers: Iterable[tuple[Contender, float | None]]) -> list[Result]:
        """The results of these peers, each starting its walk at the given tolerance, if any."""
        limit = self.workload.patience
        results = []
        for peer, first in peers:
            results.append(self.enter(peer, limit, first))
            if results[-1]["status"] == "timed":
                limit = min(limit, HOPELESS * results[-1]["seconds"])
        return results

    def load(self, contender: Contender) -> tuple[Worker, str]:
        """The contender's process, ready to solve, and its library's version."""
        library = contender.library
        if library not in self.workers or not self.workers[library].alive:
            self.workers[library] = Worker(library)
        worker = self.workers[library]
        version = worker.call("version", library)
        if version is None:
            raise Missing(library)
        position = self.workload.contenders.index(contender)
        worker.call("load", self.module, self.workload.name, position, self.path)
        return worker, version

    def enter(self, contender: Contender, limit: float, first: float | None = None) -> Result:
        try:
            worker, version = self.load(contender)
            tolerances = [tol for tol in contender.tolerances if not first or tol <= first]
            result = {"version": version} | self.walk(worker, tolerances, limit)
        except Missing:
            result = {"status": "missing"}
        except Failed as error:
            print(f"{contender.name} failed: {error}", file=sys.stderr)
            result = {"status": "failed"}
        return {"name": contender.name, "library": contender.library} | result

    def walk(self, worker: Worker, tolerances: list[float | None], limit: float) -> Result:
        for tol in tolerances:
            try:
                seconds, answer = worker.call("solve", tol, timeout=limit + GRACE)
            except TimeoutError:
                return {"status": "abandoned", "seconds": limit + GRACE, "tol": tol}
            if self.accurate(answer):
                return {"status": "timed", "seconds": best_time(worker, tol, seconds), "tol": tol}
            if seconds > limit:
                return {"status": "abandoned", "seconds": seconds, "tol": tol}
        return {"status": "inaccurate"}

    def accurate(self, answer: Any) -> bool:
        if self.workload.judge is None:
            return True
        objective = self.workload.judge(self.problem, answer)
        self.optimum = np.fmin(self.optimum, objective)
        return bool(np.all(objective - self.optimum <= self.workload.accuracy * abs(self.optimum)))


def best_time(worker: Worker, tol: float | None, first: float) -> float:
    times = [first]
    while len(times) < MAX_RUNS and sum(times) < REPEAT_SECONDS:
        times.append(worker.call("solve", tol)[0])
    return min(times)
