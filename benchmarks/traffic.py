"""Count the rounds of each fit on Dask, and the bytes that travel in them. Time an idle round."""

import pickle
from timeit import repeat
from typing import Any
from unittest.mock import patch

import dask.array as da
import numpy as np
from dask.task_spec import Task
from sklearn.base import is_classifier

import fastsearch as fs
from benchmarks.cluster import CHUNKS, local_client, scattered
from benchmarks.datasets import made
from fastsearch.data.chunks import Chunks, Scheduler
from fastsearch.data.distributed import read
from fastsearch.data.features import Reading
from fastsearch.data.samples import weight
from fastsearch.runtime.context import Context

TALL, WIDE = (200_000, 100, 25), (2000, 5000, 25)
FITS = [
    ("lasso_path", TALL, fs.lasso_path),
    ("Lasso", TALL, fs.Lasso(0.05)),
    ("LassoCV", TALL, fs.LassoCV()),
    ("Ridge", TALL, fs.Ridge()),
    ("LogisticRegression", TALL, fs.LogisticRegression()),
    ("LogisticRegression, L1", TALL, fs.LogisticRegression(C=0.01, l1_ratio=1)),
    ("LogisticRegressionCV, 3 Cs, 3 folds", TALL, fs.LogisticRegressionCV(Cs=3, cv=3)),
    ("Lasso", WIDE, fs.Lasso(0.1)),
    ("Ridge", WIDE, fs.Ridge(100)),
    ("LogisticRegression", WIDE, fs.LogisticRegression(C=0.01)),
]


def between_workers() -> int:
    sent = local_client().run(lambda dask_worker: dask_worker.transfer_outgoing_log.copy())
    workers = set(sent)
    return sum(entry["total"] for log in sent.values() for entry in log if entry["who"] in workers)


def measure(fit: Any, X: Any, y: Any) -> tuple[int, float, float, float]:
    """Rounds; then megabytes of tasks, of their results, and of whatever the workers exchange."""
    rounds, run, before = [], Scheduler.run, between_workers()

    def counted(scheduler: Scheduler, wanted: Chunks, kept: list[Any]) -> Any:
        results, held = run(scheduler, wanted, kept)
        tasks = [node for node in wanted.graph.values() if isinstance(node, Task)]
        rounds.append([sum(len(pickle.dumps(item)) for item in side) for side in (tasks, results)])
        return results, held

    with patch.object(Scheduler, "run", counted):
        fit(X, y)
    out, back = np.sum(rounds, axis=0) / 1e6
    return len(rounds), out, back, (between_workers() - before) / 1e6


def idle_round(tasks: int) -> float:
    """The median milliseconds of a round of that many tasks, each with nothing to do."""
    with patch("fastsearch.data.chunks.GROUP_BYTES", 1):
        samples = read(da.ones((tasks, 1), chunks=1), np.ones(tasks), None, Context(), Reading())[0]
    return 1e3 * np.median(repeat(lambda: samples.total(weight), number=1, repeat=7))


def main() -> None:
    print(f"X is in {CHUNKS} chunks.\n")
    print("| fit | X | MB of X | rounds | MB out | MB back | MB between workers |")
    print("|---" * 7 + "|")
    with local_client():
        for name, shape, model in FITS:
            X, y = made(*shape, classes=not callable(model) and is_classifier(model))
            rounds, *sizes = measure(getattr(model, "fit", model), scattered(X), scattered(y))
            cells = name, f"{shape[0]:,} x {shape[1]:,}", f"{X.nbytes / 1e6:.0f}", rounds
            print(
                "|", " | ".join([*map(str, cells), *(f"{s:.2f}" for s in sizes)]), "|", flush=True
            )
        for tasks in 2, 128:
            print(f"\nAn idle round of {tasks} tasks: {idle_round(tasks):.0f} ms.")


if __name__ == "__main__":
    main()
