"""`enet_path` and `lasso_path`. Like the other plain functions, they load no scikit-learn."""

from typing import Any

import numpy as np

from fastsearch.data.features import Reading, read_parts
from fastsearch.data.samples import Parts
from fastsearch.problems.certificate import combine, warn_unless_converged
from fastsearch.problems.summary import path_loss
from fastsearch.runtime import rules
from fastsearch.runtime.arrays import Array
from fastsearch.runtime.context import Context
from fastsearch.runtime.rules import ARRAY, BOOLEAN, integer, one_of
from fastsearch.solvers.lasso.model import Model
from fastsearch.solvers.lasso.path import coefficient_matrix, solve_path

# These serve the estimators too.
RULES = {
    "alpha": rules.NONNEGATIVE,
    "alphas": integer(1) | ARRAY,
    "copy_X": BOOLEAN,
    "eps": rules.POSITIVE,
    "fit_intercept": BOOLEAN,
    "l1_ratio": rules.FRACTION,
    "max_iter": integer(1),
    "penalty_weights": rules.PER_COLUMN,
    "positive": BOOLEAN,
    "precompute": BOOLEAN | one_of("auto") | ARRAY,
    "random_state": rules.SEED,
    "selection": one_of("cyclic", "random"),
    "standardize": BOOLEAN,
    "tol": rules.NONNEGATIVE,
    "warm_start": BOOLEAN,
}


def enet_path(
    X: Any,
    y: Any,
    *,
    l1_ratio: float = 0.5,
    eps: float = 1e-3,
    n_alphas: int = 100,
    alphas: Any = None,
    precompute: Any = "auto",
    Xy: Any = None,
    copy_X: bool = True,
    coef_init: Any = None,
    verbose: int = False,
    return_n_iter: bool = False,
    positive: bool = False,
    check_input: bool = True,
    sample_weight: Any = None,
    tol: float = 1e-6,
    max_iter: int = 1000,
    random_state: Any = None,
    selection: str = "cyclic",
    do_screening: bool = True,
    penalty_weights: Any = None,
    standardize: bool = False,
    categorical: Any = None,
    backend: str = "auto",
    max_time: float | None = None,
    n_jobs: int | None = None,
) -> tuple[Any, ...]:
    """The elastic net along falling alphas, with no intercept: centre X and y if you want one.

    The objective is `ElasticNet`'s, as are the parameters that are not listed here.

    Parameters
    ----------
    X : array, sparse matrix, or Dask array or data frame, of shape (m, n)
    y : array of shape (m,)
    alphas : int or array, optional
        The alphas, or how many to space geometrically from the least at which w = 0 down to `eps`
        times that. By default `n_alphas` of them.
    coef_init : array of shape (n,), optional
        Where to start.
    return_n_iter : bool
        Whether to return each alpha's outer iterations too.
    precompute, Xy, copy_X, check_input, random_state, selection, do_screening
        These tune scikit-learn's algorithm. They are accepted and have no effect.

    Returns
    -------
    alphas : array of shape (n_alphas,), falling
    coefs : array of shape (n, n_alphas)
    dual_gaps : array of shape (n_alphas,)
        Each bounds the objective's distance from its optimum.
    n_iters : list of int, if `return_n_iter`
    """
    alphas = n_alphas if alphas is None else alphas
    rules.check_all(rules.COMMON | RULES, locals())
    with Context(backend, n_jobs, max_time, verbose, "enet_path") as context:
        samples, layout = read_parts(X, y, sample_weight, context, Reading(categorical=categorical))
        if penalty_weights is not None:
            penalty_weights = layout.spread(penalty_weights, "penalty_weights", 1.0)
        model = Model(l1_ratio, positive, penalty_weights, standardize)
        loss = path_loss(_with_one_target(samples), intercept=False)
        grid, n = model.alphas(loss, alphas, eps), len(loss.scale)
        context.expect(len(grid))
        path = solve_path(model.problem(loss), grid, tol, max_iter, starting_point(coef_init, (n,)))
    warn_unless_converged(combine([s.certificate for s in path]), "enet_path")
    result = grid, coefficient_matrix(path, n), np.array([s.certificate.gap for s in path])
    return (*result, [s.n_iter for s in path]) if return_n_iter else result


def lasso_path(X: Any, y: Any, **options: Any) -> tuple[Any, ...]:
    """The Lasso along falling alphas: `enet_path` with `l1_ratio=1`, and its other options."""
    return enet_path(X, y, l1_ratio=1.0, **options)


def starting_point(coef: Any, shape: tuple[int, ...]) -> Array | None:
    if coef is None:
        return None
    start = np.asarray(coef, np.float64)
    if start.shape != shape:
        raise ValueError(
            f"Cannot start from coefficients of shape {start.shape}; this data needs {shape}."
        )
    if not np.isfinite(start).all():
        raise ValueError("Cannot start from coefficients that hold NaN or infinity.")
    return start


def _with_one_target(samples: Parts) -> Parts:
    if samples.target_shape:
        shape = samples.shape[0], *samples.target_shape
        raise ValueError(
            f"y has shape {shape}, but a path takes one target. For a 2-D y scikit-learn solves "
            "the multi-task Lasso, which is another model; fit one column at a time."
        )
    return samples
