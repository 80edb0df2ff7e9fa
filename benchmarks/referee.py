"""Time to equal accuracy.

Every library means something else by `tol`. So each walks down its tolerances, and is timed at
the first whose objective, by the workload's own judge, is close enough to the optimum: the lowest
objective of our tightest run and of every run since.
"""

import pickle
import sys
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.worker import PROTOCOL, Failed, Missing, Worker
from benchmarks.workload import Contender, Problem, Workload

MAX_RUNS, REPEAT_SECONDS = 10, 2.0  # a timing is the best of the runs that fit in both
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

    def race(self, only_ours: bool) -> tuple[Result, list[Result]]:
        """Our result and the peers'. We go last, to be held to the best objective of all."""
        workload, limit, peers = self.workload, self.workload.patience, []
        self.find_optimum()
        for peer in [] if only_ours else workload.peers:
            peers.append(self.enter(peer, limit))
            if peers[-1]["status"] == "timed":
                limit = min(limit, HOPELESS * peers[-1]["seconds"])
        return self.enter(workload.ours, workload.patience), peers

    def find_optimum(self) -> None:
        workload = self.workload
        if workload.judge:
            best = workload.peers[0] if workload.peer_sets_optimum else workload.ours
            worker, _ = self.load(best)
            _, answer = worker.call("solve", best.tolerances[-1], timeout=4 * workload.patience)
            self.optimum = workload.judge(self.problem, answer)
            if not np.isfinite(self.optimum).all():
                raise Failed(f"the judge rejects the tightest answer of {best.name}")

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

    def enter(self, contender: Contender, limit: float) -> Result:
        try:
            worker, version = self.load(contender)
            result = {"version": version} | self.walk(worker, contender, limit)
        except Missing:
            result = {"status": "missing"}
        except Failed as error:
            print(f"{contender.name} failed: {error}", file=sys.stderr)
            result = {"status": "failed"}
        return {"name": contender.name, "library": contender.library} | result

    def walk(self, worker: Worker, contender: Contender, limit: float) -> Result:
        for tol in contender.tolerances:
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
