"""`enet_path` and `lasso_path`. Like the other plain functions, they load no scikit-learn."""

from dataclasses import replace
from typing import Any

import numpy as np

from fastsearch.data.features import Reading, read_parts
from fastsearch.problems.certificate import combine, warn_unless_converged
from fastsearch.problems.datafit import Datafit
from fastsearch.problems.multi_task import MultiTaskSquares
from fastsearch.problems.sufficient import path_loss
from fastsearch.runtime import rules
from fastsearch.runtime.context import Context
from fastsearch.selection.path import Regulariser, models, starting_point
from fastsearch.solvers.engine import solve_path
from fastsearch.solvers.solution import Effort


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
    y : array of shape (m,), or (m, n_targets) for `MultiTaskElasticNet`'s objective
    sample_weight : array of shape (m,), optional
    alphas : int or array, optional
        The alphas, or how many to space geometrically from the least at which w = 0 down to `eps`
        times that. By default `n_alphas` of them.
    coef_init : array of shape (n,) or (n_targets, n), optional
        Where to start.
    return_n_iter : bool
        Whether to return each alpha's outer iterations too.
    precompute, Xy, copy_X, check_input, random_state, selection, do_screening
        These tune scikit-learn's algorithm. They are accepted and have no effect.

    Returns
    -------
    alphas : array of shape (n_alphas,), falling
    coefs : array of shape (n, n_alphas) or (n_targets, n, n_alphas)
    dual_gaps : array of shape (n_alphas,)
        Each bounds the objective's distance from its optimum.
    n_iters : list of int, if `return_n_iter`

    Examples
    --------
    >>> from fastsearch import enet_path
    >>> X, y = [[0, 1], [1, 0], [2, 1], [3, 0]], [0, 2, 4, 6]
    >>> alphas, coefs, gaps = enet_path(X, y, alphas=5)
    >>> alphas.shape, coefs.shape
    ((5,), (2, 5))
    """
    alphas = n_alphas if alphas is None else alphas
    rules.check_all(rules.COMMON, locals())
    with Context(backend, n_jobs, max_time, verbose, "enet_path") as context:
        samples, layout = read_parts(X, y, sample_weight, context, Reading(categorical=categorical))
        if penalty_weights is not None:
            penalty_weights = layout.spread(penalty_weights, "penalty_weights", 1.0)
        regulariser = Regulariser(l1_ratio, penalty_weights, standardize, 0.0 if positive else None)
        shape = (*samples.target_shape, samples.shape[1])
        fit: Datafit
        if samples.target_shape:
            regulariser = by_columns(regulariser, samples.shape[1])
            fit = MultiTaskSquares(samples, intercept=False, often=True)
        else:
            fit = path_loss(samples, intercept=False)
        grid, problem = regulariser.alphas(fit, alphas, eps), regulariser.problem(fit)
        context.expect(len(grid))
        start = None if coef_init is None else starting_point(coef_init, shape).T.ravel()
        path = solve_path(problem, grid, Effort(tol, max_iter), start)
    warn_unless_converged(combine([s.certificate for s in path]), "enet_path")
    result = grid, models(problem, path)[0].T, np.array([s.certificate.gap for s in path])
    return (*result, [s.n_iter for s in path]) if return_n_iter else result


def lasso_path(X: Any, y: Any, **options: Any) -> tuple[Any, ...]:
    """The Lasso along falling alphas: `enet_path` with `l1_ratio=1`, and its other options.

    Examples
    --------
    >>> from fastsearch import lasso_path
    >>> X, y = [[0, 1], [1, 0], [2, 1], [3, 0]], [0, 2, 4, 6]
    >>> lasso_path(X, y, alphas=[7.0, 3.5])[1].round(2).tolist()
    [[0.0, 1.0], [0.0, 0.0]]
    """
    return enet_path(X, y, l1_ratio=1.0, **options)


def by_columns(regulariser: Regulariser, n: int) -> Regulariser:
    """For several targets, each column's coefficients are one group."""
    if regulariser.lower is not None:
        raise ValueError("positive=True is not allowed for multi-output (y.ndim != 1).")
    return replace(regulariser, groups=np.arange(n))
