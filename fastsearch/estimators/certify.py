"""Certificates for any fitted model, ours or scikit-learn's, computed afresh from the data."""

from importlib import import_module
from inspect import signature
from typing import Any

import fastsearch
from fastsearch.estimators import ESTIMATORS
from fastsearch.problems.certificate import Certificate
from fastsearch.runtime.context import Context
from fastsearch.runtime.rules import NONE, NONNEGATIVE


def certify(
    model: Any,
    X: Any,
    y: Any = None,
    sample_weight: Any = None,
    *,
    tol: float | None = None,
    offset: Any = None,
    strata: Any = None,
) -> Certificate:
    """Bound a fitted model's distance from the optimum of its objective on (X, y).

    Parameters
    ----------
    model : a fitted fastsearch estimator, scikit-learn's of the same name, or a `Pipeline` that
        ends in either. The pipeline's fitted steps transform X first.
    X, y, sample_weight, offset, strata : the data that it was fitted to.
    tol : what `converged` is judged against, in fastsearch's meaning. By default a fastsearch
        model's own `tol`, and for another model the default of the fastsearch estimator.

    Examples
    --------
    >>> from fastsearch import Lasso, certify
    >>> X, y = [[0, 1], [1, 0], [2, 2]], [1, 2, 6]
    >>> certify(Lasso(alpha=0.1).fit(X, y), X, y).converged
    True
    """
    from sklearn.pipeline import Pipeline
    from sklearn.utils.validation import check_is_fitted

    (NONE | NONNEGATIVE).check("tol", tol)
    while isinstance(model, Pipeline):
        X = model[:-1].transform(X) if len(model) > 1 else X
        model = model[-1]
    ours = _our_class(type(model))
    judge = _judge_of(ours)
    check_is_fitted(model)
    if tol is None and hasattr(model, "certificate_"):
        tol = model.tol
    tol = ours.tol if tol is None else tol
    optional = {"offset": offset, "strata": strata}
    given = {name: value for name, value in optional.items() if value is not None}
    for name in given.keys() - signature(judge).parameters:
        raise TypeError(f"{type(model).__name__} takes no {name}.")
    with Context.of(model) as context:
        return judge(model, X, y, sample_weight, tol, context, **given)


def _our_class(kind: type) -> Any:
    # The nearest library class decides: scikit-learn's MultiTaskLasso inherits from Lasso, but has
    # another objective.
    libraries = ("fastsearch.", "sklearn.")
    name = next((c.__name__ for c in kind.__mro__ if c.__module__.startswith(libraries)), "")
    if name not in ESTIMATORS:
        known = ", ".join(ESTIMATORS)
        raise TypeError(f"certify cannot judge a {kind.__name__}. It takes {known}.")
    return getattr(fastsearch, name)


def _judge_of(ours: type) -> Any:
    """The function `judge` in the module of that class, or of its nearest base.

    It takes (model, X, y, sample_weight, tol, context), and then `offset` or `strata` if the model
    does. Our classes share scikit-learn's names and attributes, so one judge serves both.
    """
    modules = (import_module(base.__module__) for base in ours.__mro__)
    return next(module.judge for module in modules if hasattr(module, "judge"))
