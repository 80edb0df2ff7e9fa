"""What surrounds a fit of the SVC: predicting with it, and choosing its C and gamma."""

from functools import partial
from typing import Any

import numpy as np

import fastsearch
from benchmarks.datasets import rings
from benchmarks.workload import OURS, Contender, Problem, Workload

CS, GAMMAS = [0.1, 1, 10, 100, 1000], [0.005, 0.02, 0.08]


def our_model(p: Problem) -> tuple[Any, np.ndarray]:
    return fastsearch.SVC(C=p.C).fit(p.X, p.y), p.X


def their_model(p: Problem) -> tuple[Any, np.ndarray]:
    from sklearn.svm import SVC

    return SVC(C=p.C, cache_size=2000).fit(p.X, p.y), p.X


def predict(prepared: tuple[Any, np.ndarray], _: None) -> np.ndarray:
    model, X = prepared
    return model.predict(X)


def svccv(p: Problem, _: None) -> np.ndarray:
    return fastsearch.SVCCV(Cs=CS, gammas=GAMMAS).fit(p.X, p.y).cv_results_["mean_test_score"]


def grid_search(p: Problem, _: None, n_jobs: int) -> np.ndarray:
    from sklearn.model_selection import GridSearchCV

    search = GridSearchCV(fastsearch.SVC(), {"C": CS, "gamma": GAMMAS}, n_jobs=n_jobs)
    return search.fit(p.X, p.y).cv_results_["mean_test_score"]


WORKLOADS = [
    Workload(
        "svc-predict",
        "the model of svc-rings, on its 20,000 rows",
        lambda seed: Problem(*rings(20_000, 50, seed=seed), C=10),
        ours=Contender(OURS, predict, prepare=our_model),
        peers=[Contender("scikit-learn", predict, prepare=their_model)],
        patience=90,
    ),
    Workload(
        "svc-grid",
        "rings(4000, 50), SVCCV on 5 Cs, 3 gammas and 5 folds",
        lambda seed: Problem(*rings(4000, 50, seed=seed)),
        ours=Contender(OURS, svccv),
        peers=[Contender(OURS, partial(grid_search, n_jobs=1), variant="SVC in GridSearchCV")],
    ),
]
