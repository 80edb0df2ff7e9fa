"""The peers that race in more than one family, and how to read a linear model's answer."""

from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from benchmarks.workload import Contender, Problem, decades

CORES = 2
MANY = 1_000_000  # iterations: only the tolerance is to stop a peer
SHORT_PATH = np.array([8.0, 4.0, 2.0, 1.0])  # path solvers reach one alpha fastest this way

Linear = tuple[np.ndarray, float]  # coefficients and intercept


def linear(model: Any) -> Linear:
    return np.ravel(model.coef_), float(np.ravel(model.intercept_)[0])


def adelie_path(X: Any, glm: Any, alphas: np.ndarray, tol: float, **options: Any) -> Any:
    import adelie

    wrap = adelie.matrix.sparse if sparse.issparse(X) else adelie.matrix.dense
    return adelie.grpnet(
        wrap(X, method="naive", n_threads=CORES),
        glm,
        lmda_path=alphas,
        tol=tol,
        early_exit=False,
        adev_tol=1,
        n_threads=CORES,
        progress_bar=False,
        **options,
    )


def last_of_path(state: Any) -> Linear:
    return state.betas[-1].toarray().ravel(), state.intercepts[-1]


def liblinear_storage(p: Problem, bias: int) -> Problem:
    from liblinear.liblinear import problem

    return p.replace(stored=problem(p.y, sparse.csr_matrix(p.X), bias=bias))


def liblinear_fit(p: Problem, tol: float, flags: str) -> Linear:
    from liblinear.liblinearutil import train

    model = train(p.stored, f"{flags} -c {p.C} -e {tol} -q")
    n, has_bias = p.X.shape[1], model.bias >= 0
    w = np.ctypeslib.as_array(model.w, (n + has_bias,)) * model.label[0]
    return w[:n], w[n] if has_bias else 0.0


def liblinear(solver: int, *, intercept: bool, threads: int = CORES) -> Contender:
    """LIBLINEAR's solver of that number; `-R` leaves the intercept unpenalised."""
    flags = f"-s {solver} -m {threads}" + " -B 1 -R" * intercept
    storage = partial(liblinear_storage, bias=1 if intercept else -1)
    solve = partial(liblinear_fit, flags=flags)
    return Contender("liblinear-multicore", solve, decades(1, 9), storage, f"-m {threads}")
