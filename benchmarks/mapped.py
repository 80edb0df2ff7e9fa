"""Fit each linear model to a file several times larger than a cap on its process's memory.

Each fit has a process of its own. The cap is RLIMIT_DATA, which counts all that the process may
write to. Passes are the bytes that a page cache of an eighth of the file would have to read: the
file is unmapped whenever that much of it is mapped. It needs Linux.
"""

import argparse
import mmap
import resource
import tempfile
import threading
import tracemalloc
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
from sklearn.base import is_classifier

import fastsearch as fs

MB = 1 << 20
MODELS = {
    "Lasso": lambda: fs.Lasso(0.01),
    "ElasticNet": lambda: fs.ElasticNet(0.01),
    "LassoCV": fs.LassoCV,
    "ElasticNetCV": fs.ElasticNetCV,
    "LinearRegression": fs.LinearRegression,
    "Ridge": fs.Ridge,
    "LogisticRegression": fs.LogisticRegression,
    "LogisticRegression, L1": lambda: fs.LogisticRegression(C=0.01, l1_ratio=1),
    "LogisticRegressionCV, 3 Cs, 3 folds": lambda: fs.LogisticRegressionCV(Cs=3, cv=3),
    "LinearSVC": fs.LinearSVC,
    "LinearSVC, hinge": lambda: fs.LinearSVC(loss="hinge", C=0.01),
    "SGDRegressor": lambda: fs.SGDRegressor(random_state=0),
    "SGDClassifier": lambda: fs.SGDClassifier(random_state=0),
}


def write(folder: Path, m: int, n: int) -> None:
    """X, a block at a time, and a y that is linear in a tenth of its columns, plus noise."""
    rng, y = np.random.default_rng(0), []
    w = rng.standard_normal(n) * (np.arange(n) % 10 == 0)
    with open(folder / "X", "wb") as file:
        for start in range(0, m, 10_000):
            block = rng.standard_normal((min(10_000, m - start), n))
            # After long writes Linux would cache, and map, megabytes at a time.
            file.writelines(np.array_split(block.ravel(), block.nbytes // 65_536 + 1))
            y.append(block @ w + np.linalg.norm(w) / 3 * rng.standard_normal(len(block)))
    np.save(folder / "y", np.concatenate(y))


class Pager(threading.Thread):
    """While it is entered, it adds the bytes of the file that get mapped to `read`."""

    def __init__(self, pages: mmap.mmap) -> None:
        super().__init__()
        self.pages, self.read, self.done = pages, 0, threading.Event()

    def run(self) -> None:
        full = shared_bytes() + len(self.pages) // 8
        while not self.done.wait(0.002):
            if shared_bytes() > full:
                self.drop()

    def drop(self) -> None:
        before = shared_bytes()
        self.pages.madvise(mmap.MADV_DONTNEED)
        self.read += before - shared_bytes()

    def __enter__(self) -> "Pager":
        self.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.done.set()
        self.join()
        self.drop()


def shared_bytes() -> int:
    return int(Path("/proc/self/statm").read_text().split()[2]) * mmap.PAGESIZE


def measure(name: str, folder: Path, cap: int) -> str:
    resource.setrlimit(resource.RLIMIT_DATA, (cap, cap))
    model, y = MODELS[name](), np.load(folder / "y.npy")
    y = y > 0 if is_classifier(model) else y
    with open(folder / "X", "rb") as file:
        pages = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    X = np.frombuffer(pages).reshape(len(y), -1)
    tracemalloc.start()
    with Pager(pages) as fitting:
        model.fit(X, y)
    with Pager(pages) as predicting:
        model.predict(X)
    assert model.certificate_.converged, model.certificate_
    extra = tracemalloc.get_traced_memory()[1] / X.nbytes
    passes = fitting.read / X.nbytes, predicting.read / X.nbytes
    return f"| {name} | {extra:.3f} | {passes[0]:.0f} | {passes[1]:.0f} |"


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.mapped", description=__doc__)
    parser.add_argument("names", nargs="*", default=list(MODELS), help="models, as in the table")
    parser.add_argument("--rows", type=int, default=600_000)
    parser.add_argument("--columns", type=int, default=400)
    parser.add_argument("--cap", type=int, default=600, help="MiB")
    options = parser.parse_args()
    print(f"X: {options.rows * options.columns * 8 / MB:.0f} MiB. Cap: {options.cap} MiB.\n")
    print("| model | extra memory / X | passes to fit | to predict |\n|---|---|---|---|")
    with (
        tempfile.TemporaryDirectory() as folder,
        ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool,
    ):
        write(Path(folder), options.rows, options.columns)
        for name in options.names:
            print(pool.submit(measure, name, Path(folder), options.cap * MB).result(), flush=True)


if __name__ == "__main__":
    main()
