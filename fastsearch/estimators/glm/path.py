"""`glm_path`. Like the other plain functions, it loads no scikit-learn."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fastsearch.data.features import Reading, read_parts
from fastsearch.data.layout import Layout
from fastsearch.data.samples import Parts, Samples, is_dask
from fastsearch.estimators.glm.problem import RULES, checked_targets, codes_of
from fastsearch.losses.cox import RiskSets
from fastsearch.losses.families import LINKS, deviance
from fastsearch.losses.logistic import Softmax, class_totals
from fastsearch.problems.certificate import combine, warn_unless_converged
from fastsearch.problems.datafit import Datafit
from fastsearch.problems.glm import (
    cox_fit,
    deviance_fit,
    is_least_squares,
    less_offset,
    with_labels,
    with_unit_weight,
)
from fastsearch.problems.smooth.datafit import SmoothFit
from fastsearch.problems.sufficient import path_loss
from fastsearch.runtime import rules
from fastsearch.runtime.arrays import Array
from fastsearch.runtime.context import Context
from fastsearch.selection.deviance import least_null_loss
from fastsearch.selection.fitted_path import Path, require_in_memory
from fastsearch.selection.path import Regulariser, models
from fastsearch.solvers.engine import solve_path
from fastsearch.solvers.solution import Effort

PATH_RULES = rules.COMMON | RULES | {"family": rules.one_of(*LINKS, "multinomial", "cox")}


def glm_path(
    X: Any,
    y: Any,
    family: str = "gaussian",
    alphas: Any = 100,
    l1_ratio: float = 1.0,
    *,
    eps: float | None = None,
    link: str = "auto",
    power: float = 1.5,
    theta: float = 1.0,
    ties: str = "efron",
    sample_weight: Any = None,
    offset: Any = None,
    strata: Any = None,
    penalty_weights: Any = None,
    feature_groups: Any = None,
    lower_bounds: Any = None,
    upper_bounds: Any = None,
    standardize: bool = False,
    fit_intercept: bool = True,
    tol: float = 1e-6,
    max_iter: int = 1000,
    categorical: Any = None,
    unseen: str = "error",
    backend: str = "auto",
    max_time: float | None = None,
    verbose: int = 0,
    n_jobs: int | None = None,
) -> Path:
    """A generalised linear model at each of many falling alphas, each with its certificate.

    The objective is `GLM`'s, as are the parameters that are not listed here.

    Parameters
    ----------
    X : array, sparse matrix or data frame, in memory or on Dask, of shape (m, n)
    y : array of shape (m,)
        For the multinomial family, class labels; for Cox's, two columns: time and event.
    family : one of `GLM`'s, "multinomial" or "cox"
    alphas : int or array, default=100
        The alphas, or how many to space geometrically from the least at which no column is used.
    eps : float, optional
        The last of those alphas, relative to the first. For columns of one scale, the default is
        `l1_ratio` / 1000, or ten times that if they outnumber the rows. Otherwise it is less.
    ties, strata : as for `CoxRegression`
    sample_weight, offset : arrays of shape (m,), optional

    Returns
    -------
    Path

    Examples
    --------
    >>> from fastsearch import glm_path
    >>> X, y = [[0, 1], [1, 0], [2, 1], [2, 0]], [0, 1, 0, 1]
    >>> path = glm_path(X, y, family="binomial", alphas=3, eps=0.1)
    >>> (path.coefs != 0).sum(axis=1), path.certificates[-1].converged
    (array([0, 1, 1]), True)
    """
    rules.check_all(PATH_RULES, locals())
    if strata is not None and family != "cox":
        raise rules.ParameterError("strata apply only to family='cox'.")
    if family not in LINKS and link != "auto":
        raise rules.ParameterError(f"The {family} family takes no link.")
    with Context(backend, n_jobs, max_time, verbose, "glm_path") as context:
        classes = None
        if family == "multinomial":
            classes, y = _encoded(y, offset)
        elif family == "cox":
            require_in_memory(X, "Cox's model")
        reading = Reading(categorical=categorical)
        samples, layout = read_parts(X, y, sample_weight, context, reading, offset)
        names = layout.coef_names() if layout.names is not None or layout.levels else None
        fit: Datafit
        mean: Callable[[Array], Array]
        if classes is not None:
            fit, mean = _multinomial_fit(samples, classes, fit_intercept, names), _softmax
        elif family == "cox":
            assert isinstance(samples, Samples)
            codes = None if strata is None else codes_of(strata, samples.shape[0], "strata")[1]
            fit, mean = cox_fit(samples, RiskSets.of(samples.y, codes), ties, names), np.asarray
        else:
            loss = deviance(family, link, power, theta)
            samples, mean = checked_targets(samples, loss), loss.mean
            if is_least_squares(loss):
                fit = path_loss(samples.transform(less_offset), fit_intercept)
            else:
                fit = deviance_fit(samples, loss, fit_intercept, names)
        regulariser = Regulariser(
            l1_ratio,
            _spread(layout, penalty_weights, "penalty_weights", 1.0),
            standardize,
            _spread(layout, lower_bounds, "lower_bounds", -np.inf),
            _spread(layout, upper_bounds, "upper_bounds", np.inf),
            None if feature_groups is None else layout.groups(feature_groups),
        )
        problem = regulariser.problem(fit)
        grid = regulariser.alphas(problem.datafit, alphas, eps)
        context.expect(len(grid))
        path = solve_path(problem, grid, Effort(tol, max_iter))
        ratios = _explained(problem.datafit, np.array([solution.loss for solution in path]))
    W, intercepts = models(problem, path)
    if classes is not None:
        intercepts = intercepts - intercepts.mean(axis=1, keepdims=True)
    proofs = [solution.certificate for solution in path]
    warn_unless_converged(combine(proofs), "glm_path")
    results = (
        grid,
        np.moveaxis(W, 1, -1),
        intercepts,
        ratios,
        proofs,
        family,
        classes,
        path[-1].plan,
    )
    return Path(*results, mean, Reading(layout, unseen=unseen), offset is not None)


def _spread(layout: Layout, value: Any, name: str, default: float) -> Array | None:
    return None if value is None else layout.spread(value, name, default)


def _encoded(y: Any, offset: Any) -> tuple[Array, Any]:
    """The classes, and y as their numbers. From Dask, y stays lazy and keeps its chunks."""
    if offset is not None:
        raise rules.ParameterError("The multinomial family takes no offset.")
    classes, codes = codes_of(y, len(y), "y")
    if classes.dtype.kind == "f" and (classes != classes.round()).any():
        raise ValueError("The multinomial family needs class labels, but y is continuous.")
    if not is_dask(y):
        return classes, codes
    if hasattr(y, "map_partitions"):
        return classes, y.map(
            dict(zip(classes.tolist(), range(len(classes)), strict=True)), meta=("y", int)
        )
    return classes, y.map_blocks(classes.searchsorted, dtype=int)


def _multinomial_fit(samples: Parts, classes: Array, intercept: bool, names: Any) -> SmoothFit:
    samples = with_unit_weight(samples.transform(with_labels))
    totals = samples.total(class_totals, len(classes))
    if len(classes) < 2:
        raise ValueError(
            "The multinomial family needs at least 2 classes, but y has only one class."
        )
    for k in np.flatnonzero(totals == 0):
        raise ValueError(f"The class {classes.tolist()[k]!r} has no weight; drop its rows.")
    return SmoothFit.of(samples, Softmax(len(classes)), intercept, names=names)


def _softmax(z: Array) -> Array:
    e = np.exp(z - z.max(axis=-1, keepdims=True))
    return e / e.sum(axis=-1, keepdims=True)


def _explained(fit: Datafit, losses: Array) -> Array:
    null, least = fit.null_loss, 0.0
    if isinstance(fit, SmoothFit):
        null, least = least_null_loss(fit), fit.objective.loss.least_value(fit.objective.samples)
    return (null - losses) / (null - least) if null > least else np.zeros(len(losses))
