"""Score a ridge model's alphas, by leaving out each row in closed form or by refitting on folds."""

from collections.abc import Callable
from copy import copy
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, is_classifier
from sklearn.utils import _safe_indexing

from fastsearch.data.samples import Parts, Samples
from fastsearch.estimators.ridge.problem import penalty_of
from fastsearch.estimators.search import on_rows
from fastsearch.problems.certificate import Certificate
from fastsearch.problems.ridge import RidgeProblem
from fastsearch.runtime.arrays import Array
from fastsearch.solvers.quadratic.ridge.driver import Solver


class HeldOut(NamedTuple):
    """Rows' residuals at each alpha, of shape (rows, targets, alphas), and their raw targets."""

    residuals: Array
    y: Array
    weights: Array

    @property
    def predictions(self) -> Array:
        return self.y[:, :, None] - self.residuals

    @property
    def squared_errors(self) -> Array:
        return self.weights[:, None, None] * self.residuals**2


def mean_squared_errors(problem: RidgeProblem, solver: Solver, alphas: Array, model: Any) -> Array:
    """For each target and alpha, over the left-out rows. No row leaves its worker."""
    total = _leave_one_out(problem, solver, alphas, model, _squared_errors)
    return total * problem.loss.weight / problem.samples.shape[0]


def left_out_rows(problem: RidgeProblem, solver: Solver, alphas: Array, model: Any) -> HeldOut:
    residuals = np.concatenate(_leave_one_out(problem, solver, alphas, model, _residuals))
    return HeldOut(residuals, *_gathered(problem.raw.total(_targets)))


def scores_of(model: Any, scorer: Any, held: HeldOut, options: dict[str, Any]) -> Array:
    """The scorer's verdict on each alpha, in a row for each target if they choose their own."""
    predictions = held.predictions
    each = getattr(model, "alpha_per_target", False)
    groups: list[Any] = [*range(held.y.shape[1])] if each or held.y.shape[1] == 1 else [slice(None)]
    scored = _ScoredClasses(model) if is_classifier(model) else _Predicted()
    scores = np.empty((len(groups), predictions.shape[2]))
    for row, targets in zip(scores, groups, strict=True):
        y = scored.predict(held.y[:, targets])
        row[:] = [
            scorer(scored, p, y, **options) for p in np.moveaxis(predictions[:, targets], -1, 0)
        ]
    return scores


def fold_scores(
    model: Any,
    samples: Parts,
    X: Any,
    split: tuple[Array, Array],
    alphas: Array,
    scorer: Any,
    options: dict[str, Any],
) -> tuple[Array, list[Certificate]]:
    """Each alpha's score on the test rows after a fit on the rest, and those fits' certificates."""
    train, test = split
    problem = RidgeProblem.of(samples.on_rows(train), model.fit_intercept)
    penalty = penalty_of(model, problem)
    solver = model._solver(samples.context)  # It keeps the fold's Gram matrix for every alpha.
    start = np.zeros((len(problem.y_center), len(problem.scale)))
    path = []
    for alpha in alphas:
        path.append(solver.solve(problem.penalised(penalty, alpha), start))
        start = np.array([fit.w for fit in path[-1]])
    certificates = [fit.certificate for fits in path for fit in fits]
    options = on_rows(options, test, samples.shape[0])
    if isinstance(samples, Samples) and callable(model.scoring):  # It may want X and the model.
        fitted = copy(model)
        y = raw_targets(model, samples)[test]
        scores = []
        for fitted.alpha_, fits in zip(alphas, path, strict=True):
            fitted._store(samples, fits, solver)
            scores.append(scorer(fitted, _safe_indexing(X, test), y, **options))
        return np.array(scores), certificates
    W = np.array([[fit.w for fit in fits] for fits in path]).T
    b = np.array([[fit.b for fit in fits] for fits in path]).T
    residuals = np.concatenate(samples.total(_errors, W, b))[test]
    held = HeldOut(residuals, *(values[test] for values in _gathered(samples.total(_targets))))
    return scores_of(model, scorer, held, options)[0], certificates


def raw_targets(model: Any, samples: Parts) -> Array:
    """y in memory, with any classes as their labels."""
    y = _gathered(samples.total(_targets))[0]
    y = y[:, 0] if y.shape[1] == 1 else y
    return model._classes_of(y) if is_classifier(model) else y


def row_groups(samples: Parts) -> Array | None:
    groups = samples.total(_groups)
    return None if groups[0] is None else np.concatenate(groups)


def row_weights(samples: Parts) -> Array:
    return _gathered(samples.total(_targets))[1]


class _Predicted(RegressorMixin, BaseEstimator):
    """A model for a scorer, whose X is the predictions."""

    def predict(self, X: Array) -> Array:
        return X


class _ScoredClasses(ClassifierMixin, BaseEstimator):
    """A model for a scorer, whose X is the classes' scores."""

    def __init__(self, model: Any) -> None:
        self.model = model
        self.classes_ = model.classes_

    def decision_function(self, X: Array) -> Array:
        return X

    def predict(self, X: Array) -> Array:
        return self.model._classes_of(X)


def _leave_one_out(
    problem: RidgeProblem, solver: Solver, alphas: Array, model: Any, summary: Callable[..., Any]
) -> Any:
    least = problem.penalised(penalty_of(model, problem), alphas.min())
    return solver.leave_one_out(least, alphas / alphas.min(), summary)


def _squared_errors(residuals: Array, part: Samples) -> Array:
    return np.einsum("i,ika,ika->ka", part.weights, residuals, residuals)


def _residuals(residuals: Array, part: Samples) -> list[Array]:
    return [residuals]


def _errors(part: Samples, W: Array, b: Array) -> list[Array]:
    fits = part.X.matvec(W.reshape(len(W), -1)).reshape(-1, *b.shape) + b
    return [part.y.reshape(len(fits), -1, 1) - fits]


def _targets(part: Samples) -> list[tuple[Array, Array]]:
    return [(part.y.reshape(len(part.y), -1), part.weights)]


def _groups(part: Samples) -> list[Any]:
    return [part.groups]


def _gathered(parts: list[tuple[Array, Array]]) -> list[Array]:
    return [np.concatenate(pieces) for pieces in zip(*parts, strict=True)]
