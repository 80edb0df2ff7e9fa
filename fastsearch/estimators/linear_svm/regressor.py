"""The linear support vector regressor."""

from dataclasses import dataclass
from typing import Any, Self

from fastsearch.estimators.base import regression_samples
from fastsearch.estimators.linear_svm.base import LinearSVM
from fastsearch.estimators.linear_svm.machines import Tube
from fastsearch.estimators.parts import LinearRegressor
from fastsearch.problems.certificate import Certificate
from fastsearch.runtime import rules
from fastsearch.runtime.context import Context


@dataclass(kw_only=True, repr=False, eq=False)
class LinearSVR(LinearRegressor, LinearSVM):
    """Linear support vector regression whose intercept is not penalised.

    With residuals r = y - X w - b and costs c = C * sample weight::

        minimise    |w|^2 / 2 + sum c max(|r| - epsilon, 0)^p
        maximise    sum (a y - epsilon |a|) - |X'a|^2 / 2       over |a| <= c, for p = 1
                    the same - sum a^2 / 4c                     for p = 2

    An intercept adds the constraint sum a = 0 to the dual.

    Parameters
    ----------
    epsilon : float, default=0.0
        The half width of the tube in which errors cost nothing.
    loss : {"epsilon_insensitive", "squared_epsilon_insensitive"}, default="epsilon_insensitive"
        p = 1 or p = 2.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
    intercept_ : ndarray of shape (1,), or 0.0 without `fit_intercept`

    Examples
    --------
    >>> from fastsearch import LinearSVR
    >>> model = LinearSVR(C=100, tol=1e-9).fit([[0], [1], [2], [3], [4]], [1, 3, 50, 7, 9])
    >>> model.coef_.round(4).tolist(), model.intercept_.round(4).tolist()
    ([2.0], [1.0])
    """

    _rules = LinearSVM._rules | {
        "epsilon": rules.NONNEGATIVE,
        "loss": rules.one_of("epsilon_insensitive", "squared_epsilon_insensitive"),
    }

    epsilon: float = 0.0
    loss: str = "epsilon_insensitive"
    intercept_scaling: float = 1.0

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to X, dense or sparse, and the targets y."""
        with self._fitting() as context:
            samples = regression_samples(self, X, y, sample_weight, context, reset=True)
            certificate = self._solve(Tube(self, samples))
            self.coef_ = self.coef_[0]
        self._conclude(certificate)
        return self


def judge(
    model: Any, X: Any, y: Any, sample_weight: Any, tol: float, context: Context
) -> Certificate:
    """The certificate of a fitted LinearSVR. scikit-learn's is judged with a free intercept too."""
    tube = Tube(model, regression_samples(model, X, y, sample_weight, context))
    return tube.assess(tube.of(model), tol)[0]
