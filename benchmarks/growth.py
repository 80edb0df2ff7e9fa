"""Time and extra memory of the dense workloads, and of each with ten times the rows or columns.

Its arguments are workloads' names; by default, all. These are single runs under `tracemalloc`,
which slows them. Memory is the peak allocated beyond X, with pages that are never touched.
"""

import sys
import tracemalloc
from functools import partial
from time import perf_counter

import numpy as np

from benchmarks import report
from benchmarks.datasets import made, rings
from benchmarks.families.lasso import alpha_max
from fastsearch import SVC, Lasso, LinearSVC, LogisticRegression, SGDClassifier, lasso_path


def lasso(m: int, n: int, k: int, divisor: float):
    X, y = made(m, n, k)
    return X, partial(Lasso(alpha_max(X, y) / divisor).fit, X, y)


def path(m: int, n: int):
    X, y = made(m, n, 100)
    X = np.asfortranarray(X)
    return X, partial(lasso_path, X, y, eps=0.01)


def classifier(m: int, n: int, k: int, model):
    X, y = made(m, n, k, classes=True)
    return X, partial(model.fit, X, y)


def sparse_logistic(m: int, n: int):
    X, y = made(m, n, 100, classes=True)
    C = 50 / (m * alpha_max(X, y > 0))
    return X, partial(LogisticRegression(C=C, l1_ratio=1).fit, X, y)


def machine(m: int, n: int):
    X, y = rings(m, n)
    return X, partial(SVC(C=10).fit, X, y)


SGD = SGDClassifier("log_loss", max_iter=5, tol=None, random_state=0)
CASES = {  # The shape, which is ten times as long in the larger case, and the problem.
    "lasso-wide": ((1000, 20_000), partial(lasso, k=200, divisor=100)),
    "lasso-wide-easy": ((1000, 20_000), partial(lasso, k=50, divisor=10)),
    "lasso-tall": ((200_000, 300), partial(lasso, k=60, divisor=1000)),
    "path-wide": ((500, 10_000), path),
    "logistic-tall": ((200_000, 200), partial(classifier, k=50, model=LogisticRegression())),
    "logistic-l1-wide": ((2000, 10_000), sparse_logistic),
    "hinge-dense": (
        (100_000, 100),
        partial(classifier, k=30, model=LinearSVC(loss="hinge", C=0.1)),
    ),
    "sgd-dense": ((500_000, 100), partial(classifier, k=30, model=SGD)),
    "svc-rings": ((20_000, 50), machine),
}


def measure(problem, m: int, n: int) -> list[str]:
    X, fit = problem(m, n)
    tracemalloc.start()
    start = perf_counter()
    fit()
    seconds, peak = perf_counter() - start, tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return [f"{m:,} x {n:,}", f"{seconds:.2f}", f"{peak / 1e6:.0f} ({peak / X.nbytes:.2f})"]


def row(name: str) -> list[str]:
    (m, n), problem = CASES[name]
    problem(100, 200)[1]()  # The first fit loads modules.
    larger = (10 * m, n) if m > n else (m, 10 * n)
    return [name, *measure(problem, m, n), *measure(problem, *larger)]


def main(names: list[str]) -> None:
    header = ["workload", *["shape", "seconds", "extra MB (share of X)"] * 2]
    print(report.table(header, map(row, names or CASES)))


if __name__ == "__main__":
    main(sys.argv[1:])
