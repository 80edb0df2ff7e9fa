"""Certificates for any fitted model, ours or scikit-learn's, computed afresh from the data."""

from importlib import import_module
from typing import Any

from fastsearch.problems.certificate import Certificate
from fastsearch.runtime.rules import NONE, NONNEGATIVE

# Our classes share scikit-learn's names and attributes, so one judge serves both. Each module has
# a function judge(model, X, y, sample_weight, tol), where a tol of None means its default.
_JUDGES = {
    "lasso.elastic_net": ("ElasticNet", "ElasticNetCV", "Lasso", "LassoCV"),
    "ridge.problem": ("LinearRegression", "Ridge"),
    "logistic.regression": ("LogisticRegression", "LogisticRegressionCV"),
    "kernel_svm.machines": ("SVC", "SVCCV", "SVR"),
    "linear_svm.classifier": ("LinearSVC",),
    "sgd.models": ("SGDClassifier", "SGDRegressor"),
}


def certify(
    model: Any, X: Any, y: Any, sample_weight: Any = None, *, tol: float | None = None
) -> Certificate:
    """Bound a fitted model's distance from the optimum of its objective on (X, y).

    Parameters
    ----------
    model : a fitted fastsearch estimator, or scikit-learn's of the same name.
    X, y, sample_weight : the data that it was fitted to.
    tol : what `converged` is judged against, in fastsearch's meaning. By default a fastsearch
        model's own `tol`, and for another model the default of the fastsearch estimator.
    """
    from sklearn.utils.validation import check_is_fitted

    (NONE | NONNEGATIVE).check("tol", tol)
    judge = _judge_of(type(model))
    check_is_fitted(model)
    if tol is None and hasattr(model, "certificate_"):
        tol = model.tol
    return judge(model, X, y, sample_weight, tol)


def _judge_of(kind: type) -> Any:
    # The nearest library class decides: scikit-learn's MultiTaskLasso inherits from Lasso, but has
    # another objective.
    libraries = ("fastsearch.", "sklearn.")
    name = next((c.__name__ for c in kind.__mro__ if c.__module__.startswith(libraries)), None)
    for module, names in _JUDGES.items():
        if name in names:
            return import_module(f"fastsearch.estimators.{module}").judge
    known = ", ".join(name for names in _JUDGES.values() for name in names)
    raise TypeError(f"certify cannot judge a {kind.__name__}. It takes {known}.")
