"""Linear SVMs of each class against the rest: |W|^2 / 2 + C sum(hinge^2), with no intercept."""

from functools import partial

import numpy as np

import fastsearch
from benchmarks.adapters import CORES, MANY, liblinear_storage
from benchmarks.datasets import newsgroups
from benchmarks.families.multinomial import digits
from benchmarks.workload import OURS, Contender, Problem, Workload, decades


def objective(p: Problem, W: np.ndarray) -> float:
    signs = np.where(p.y[:, None] == np.unique(p.y), 1.0, -1.0)
    return (W * W).sum() / 2 + p.C * np.square(np.maximum(0, 1 - signs * (p.X @ W.T))).sum()


def ours(p: Problem, tol: float) -> np.ndarray:
    return fastsearch.LinearSVC(C=p.C, fit_intercept=False, tol=tol).fit(p.X, p.y).coef_


def sklearn(p: Problem, tol: float) -> np.ndarray:
    from sklearn.svm import LinearSVC

    return LinearSVC(C=p.C, fit_intercept=False, tol=tol, max_iter=MANY).fit(p.X, p.y).coef_


def liblinear_fit(p: Problem, tol: float, solver: int) -> np.ndarray:
    from liblinear.liblinearutil import train

    model = train(p.stored, f"-s {solver} -m {CORES} -c {p.C} -e {tol} -q")
    labels = model.get_labels()
    return np.ctypeslib.as_array(model.w, (p.X.shape[1], len(labels))).T[np.argsort(labels)]


def liblinear(solver: int, variant: str, loosest: int) -> Contender:
    solve = partial(liblinear_fit, solver=solver)
    storage = partial(liblinear_storage, bias=-1)
    return Contender("liblinear-multicore", solve, decades(loosest, 6), storage, variant)


SKLEARN = Contender("scikit-learn", sklearn, decades(1, 6))
PRIMAL = liblinear(2, "primal", 2)
DUAL = liblinear(1, "dual", 1)
workload = partial(
    Workload,
    ours=Contender(OURS, ours, decades(1, 6)),
    judge=objective,
    accuracy=1e-4,
    race="field",
)

WORKLOADS = [
    workload(
        "linsvc-mnist-10",
        "mnist5k / 255, 10 classes, squared hinge, C = 0.1",
        lambda seed: digits(seed).replace(C=0.1),
        peers=[PRIMAL, DUAL, SKLEARN],
    ),
    workload(
        "linsvc-news-20",
        "news, 20 classes, squared hinge, C = 1",
        lambda seed: Problem(*newsgroups(seed=seed), C=1.0),
        peers=[SKLEARN, DUAL, PRIMAL],
    ),
]
