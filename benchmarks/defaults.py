"""Defaults against defaults: what changing the import does to a program's time.

With no arguments it rewrites the manual's table; with estimators' names it only prints.
"""

import sys
import warnings
from time import perf_counter, sleep

from sklearn import linear_model, svm
from sklearn.base import is_classifier

import fastsearch
from benchmarks import report
from benchmarks.datasets import made

SHAPES = [(100, 10), (100, 1000), (1000, 30), (5000, 100)]
TWINS = {
    name: twin
    for name in fastsearch.__all__
    if isinstance(twin := getattr(linear_model, name, None) or getattr(svm, name, None), type)
}


def best_seconds(model, X, y) -> float:
    times: list[float] = []
    while len(times) < 30 and sum(times) < 0.2:
        start = perf_counter()
        model.fit(X, y)
        times.append(perf_counter() - start)
    return min(times)


def cell(name: str, m: int, n: int) -> str:
    ours, theirs = getattr(fastsearch, name)(), TWINS[name]()
    X, y = made(m, n, max(n // 10, 3), classes=is_classifier(ours))
    sleep(0.1)  # BLAS threads spin for a while after the last fit.
    a, b = best_seconds(ours, X, y), best_seconds(theirs, X, y)
    text = f"{a * 1e3:.1f} / {b * 1e3:.1f}"
    return text


def main(names: list[str]) -> None:
    warnings.simplefilter("ignore")
    header = ["ours / scikit-learn's, ms", *(f"{m:,} x {n:,}" for m, n in SHAPES)]
    body = [[name, *(cell(name, *shape) for shape in SHAPES)] for name in names or TWINS]
    print(text := report.table(header, body))
    if not names:
        report.rewrite({"defaults": text})


if __name__ == "__main__":
    main(sys.argv[1:])
