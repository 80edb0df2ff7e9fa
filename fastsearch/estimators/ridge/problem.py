"""From a least-squares model's parameters to its problems, and the judge of a fitted one.

The model may be scikit-learn's.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, cast

import numpy as np
from scipy.sparse import issparse
from sklearn.base import is_classifier
from sklearn.utils.class_weight import compute_sample_weight
from sklearn.utils.multiclass import is_multilabel

from fastsearch.data.samples import Parts, Samples, as_targets, is_dask
from fastsearch.estimators.base import coefficients_of, per_column, read_samples
from fastsearch.estimators.labels import class_factors, require_some_class
from fastsearch.estimators.parts import classification_parts, regression_parts
from fastsearch.losses.logistic import class_totals
from fastsearch.penalties.base import Penalty
from fastsearch.penalties.elastic_net import elastic_net
from fastsearch.problems.certificate import Certificate, combine
from fastsearch.problems.ridge import RidgeProblem
from fastsearch.runtime import rules
from fastsearch.runtime.arrays import Array
from fastsearch.runtime.context import Context
from fastsearch.solvers.quadratic.ridge.driver import assess


def signed_parts(
    model: Any,
    X: Any,
    y: Any,
    sample_weight: Any,
    context: Context,
    classes: Array | None,
    find_factors: bool = True,
    **vectors: Any,
) -> tuple[Parts, Array, bool]:
    """Rows whose targets are 1 for their class and -1 for the others, the classes, and whether y
    is multilabel. Class weights are applied. Without `classes` this starts a fit."""
    if (
        not is_dask(y)
        and len(getattr(y, "shape", None) or np.asarray(y).shape) == 2
        and is_multilabel(y)
    ):
        rows = read_samples(model, X, None, sample_weight, context, classes is None, **vectors)
        labels = np.asarray(y.toarray() if issparse(y) else y, np.float64)
        factors = compute_sample_weight(model.class_weight, labels) if model.class_weight else 1
        signs = as_targets(np.where(labels > 0, 1, -1), rows.shape[0])
        return (
            replace(rows, y=signs, weights=rows.weights * factors),
            np.arange(signs.shape[1]),
            True,
        )
    parts, classes = classification_parts(
        model, X, y, sample_weight, context, classes, find_factors, **vectors
    )
    totals = parts.total(class_totals, len(classes))
    factors = class_factors(model.class_weight, classes, totals)
    require_some_class(totals * factors)
    parts = parts.transform(_signed, factors)
    if parts.is_remote:  # Its chunks cannot be asked for their shapes.
        parts = replace(cast(Any, parts), target_shape=(len(classes) - (len(classes) == 2),))
    return parts, classes, False


def _signed(part: Samples, factors: Array) -> Samples:
    codes = np.ascontiguousarray((2 * np.eye(len(factors)) - 1)[:, len(factors) == 2 :])
    return replace(part, y=codes.take(part.y, axis=0), weights=part.weights * factors[part.y])


def penalty_of(model: Any, problem: RidgeProblem) -> Penalty:
    """scikit-learn's models have no weights and no scaling."""
    norms = problem.loss.norms
    spread = norms if getattr(model, "standardize", False) else None
    return elastic_net(len(norms), 0.0, per_column(model, "penalty_weights"), spread)


def _alphas(model: Any, targets: int) -> Array:
    alphas = np.ravel(
        np.asarray(getattr(model, "alpha_", getattr(model, "alpha", 0.0)), np.float64)
    )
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


def judge(
    model: Any, X: Any, y: Any, sample_weight: Any, tol: float, context: Context
) -> Certificate:
    """The certificate of a fitted least-squares model, ours or scikit-learn's."""
    coef, b = coefficients_of(model)
    w, proofs = np.atleast_2d(coef), []
    if is_classifier(model):
        samples = signed_parts(model, X, y, sample_weight, context, model.classes_)[0]
    else:
        samples = regression_parts(model, X, y, sample_weight, context)
    problem = RidgeProblem.of(samples, model.fit_intercept)
    if len(problem.y_center) != len(w):
        raise ValueError(f"y has {len(problem.y_center)} targets, but the model has {len(w)}.")
    penalty = penalty_of(model, problem)
    if (w * np.isinf(penalty.l1)).any():
        raise ValueError("The model has a coefficient on a column of infinite penalty weight.")
    # The solvers' variables express neither a wrong intercept nor a constant column's weight.
    idle = penalty.value(w * (problem.scale == 0)) * _alphas(model, len(w)) / problem.loss.weight
    excess = (b - problem.intercept(w)) ** 2 / 2 + idle
    positive = getattr(model, "positive", False)
    for k, part in by_alpha(model, problem, penalty):
        proofs += assess(part, w[k], excess[k], positive, tol)
    return combine(proofs)
