"""From a least-squares model's parameters to its problems, and the judge of a fitted one.

The model may be scikit-learn's.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from fastsearch.estimators.base import per_column
from fastsearch.estimators.dask_input import regression_parts
from fastsearch.problems.certificate import Certificate, combine
from fastsearch.problems.penalty import Penalty, elastic_net
from fastsearch.problems.ridge import RidgeProblem
from fastsearch.runtime import rules
from fastsearch.runtime.arrays import Array
from fastsearch.runtime.context import Context
from fastsearch.solvers.ridge import assess

TOL = 1e-6


def penalty_of(model: Any, problem: RidgeProblem) -> Penalty:
    """scikit-learn's models have no weights and no scaling."""
    norms = problem.loss.norms
    spread = norms if getattr(model, "standardize", False) else None
    return elastic_net(len(norms), 0.0, per_column(model, "penalty_weights"), spread)


def _alphas(model: Any, targets: int) -> Array:
    alphas = np.ravel(np.asarray(getattr(model, "alpha", 0.0), np.float64))
    if len(alphas) not in (1, targets):
        raise ValueError(f"The number of penalties is {len(alphas)}, but y has {targets} targets.")
    if not 0 <= alphas.min() <= alphas.max() < np.inf:
        raise rules.ParameterError(f"alpha must hold finite numbers >= 0; got {model.alpha!r}.")
    return alphas + np.zeros(targets)


def by_alpha(
    model: Any, problem: RidgeProblem, penalty: Penalty
) -> Iterator[tuple[list[int], RidgeProblem]]:
    """Each set of targets that share an alpha, with their problem."""
    alphas = _alphas(model, len(problem.y_center))
    for alpha in dict.fromkeys(alphas.tolist()):
        targets = np.flatnonzero(alphas == alpha).tolist()
        yield targets, problem.take(targets).penalised(penalty, alpha)


def judge(model: Any, X: Any, y: Any, sample_weight: Any, tol: float | None) -> Certificate:
    """The certificate of a fitted LinearRegression or Ridge, ours or scikit-learn's."""
    w, proofs = np.atleast_2d(model.coef_).astype(np.float64), []
    with Context(getattr(model, "backend", "auto"), None) as context:
        samples = regression_parts(model, X, y, sample_weight, context)
        problem = RidgeProblem.of(samples, model.fit_intercept)
        if len(problem.y_center) != len(w):
            raise ValueError(f"y has {len(problem.y_center)} targets, but the model has {len(w)}.")
        if not (np.isfinite(w).all() and np.isfinite(model.intercept_).all()):
            raise ValueError("The model's coef_ or intercept_ holds NaN or infinity.")
        penalty = penalty_of(model, problem)
        if (w * np.isinf(penalty.l1)).any():
            raise ValueError("The model has a coefficient on a column of infinite penalty weight.")
        # The solvers' variables express neither a wrong intercept nor a constant column's weight.
        idle = (
            penalty.value(w * (problem.scale == 0)) * _alphas(model, len(w)) / problem.loss.weight
        )
        excess = (model.intercept_ - problem.intercept(w)) ** 2 / 2 + idle
        for k, part in by_alpha(model, problem, penalty):
            proofs += assess(part, w[k], excess[k], model.positive, TOL if tol is None else tol)
    return combine(proofs)
