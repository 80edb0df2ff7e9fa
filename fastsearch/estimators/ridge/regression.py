"""`LinearRegression` and `Ridge`."""

import sys
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from fastsearch.data.samples import Parts, Samples
from fastsearch.estimators.base import regression_samples
from fastsearch.estimators.inference import Summarised
from fastsearch.estimators.ridge.base import METHODS, THEIR_METHODS, LeastSquaresRegressor
from fastsearch.losses.deviance import Deviance
from fastsearch.losses.tweedie import TweedieIdentity
from fastsearch.problems.certificate import Certificate
from fastsearch.problems.schedule import InverseTime
from fastsearch.runtime import rules
from fastsearch.runtime.arrays import Array
from fastsearch.runtime.context import Context
from fastsearch.solvers.quadratic.ridge.driver import Fit, Solver


@dataclass(kw_only=True, repr=False, eq=False)
class LinearRegression(Summarised, LeastSquaresRegressor):
    """Ordinary least squares. With sample weights s it minimises over w and b::

        sum_i s_i (y_i - <x_i, w> - b)^2

    One Newton step solves it, as accurately as a QR factorisation. If columns are dependent, w is
    the shortest of the solutions. The dual point is the residual after a further Newton step.
    Where the columns are too many for that, "cg" goes on until the gradient is rounding error.

    Parameters
    ----------
    fit_intercept : bool, default=True
        Whether to fit b.
    copy_X : bool, default=True
        Accepted for scikit-learn's sake. X is neither copied nor changed.
    tol : float, default=1e-6
        The bound on (primal - dual) / primal. It never drops a singular value.
    positive : bool, default=False
        Whether to hold w >= 0, by coordinate descent.
    solver : {"auto", "newton", "cg", "gradient"}, default="auto"
        "auto" is "cg" (conjugate gradient) for a large sparse X, and otherwise "newton".
    learning_rate : float or InverseTime, default=None
        For "gradient": the rate on half the mean squared error. By default a safe one.
    max_iter : int, default=None
        The most steps for each target; by default 10,000.
    warm_start : bool, default=False
        Whether an iterative solver starts from the last fit.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,) or (n_targets, n_features)
    intercept_ : float or ndarray of shape (n_targets,)
    rank_ : int
        The rank of the centred X. Only after a Newton step.
    singular_ : ndarray of shape (min(n_samples, n_features),)
        Its singular values, computed when first read. Only after a Newton step.
    solver_ : str
        The method that ran.
    plan_ : Plan
        The same, with the reason for it.
    n_iter_ : ndarray of shape (n_targets,)
    certificate_ : Certificate
        Primal, dual and gap, summed over the targets.
    history_ : dict of lists
        "objective", "gap" and "seconds" after each step.

    Examples
    --------
    >>> from fastsearch import LinearRegression
    >>> LinearRegression().fit([[0, 1], [1, 0], [2, 2]], [4, 3, 11]).coef_.round(6).tolist()
    [2.0, 3.0]
    """

    copy_X: bool = True
    positive: bool = False
    solver: str = "auto"
    learning_rate: float | InverseTime | None = None
    max_iter: int | None = None
    warm_start: bool = False

    def _is_unpenalised(self) -> bool:
        return not self.positive

    def _likelihood(
        self, X: Any, y: Any, sample_weight: Any, offset: Any, context: Context
    ) -> tuple[str, Deviance, Samples]:
        rows = regression_samples(self, X, y, sample_weight, context)
        if np.size(self.coef_) > rows.shape[1] or rows.y.size > len(rows.y):
            raise ValueError(
                "summary takes one target; fit a LinearRegression to each column of y."
            )
        return "gaussian", TweedieIdentity(0), rows.on_targets(0) if rows.target_shape else rows

    def _store(self, samples: Parts, fits: list[Fit], solver: Solver) -> Certificate:
        certificate = super()._store(samples, fits, solver)
        self.coef_ = self.coef_.reshape(*samples.target_shape, -1)
        for stale in ("rank_", "singular_", "_root"):
            self.__dict__.pop(stale, None)
        no_column_varies = self.solver_ == "newton" and certificate.converged
        if solver.system is not None or no_column_varies:
            self.rank_ = solver.system.rank if solver.system else 0
            self._root = solver.system and solver.system.root, min(samples.shape)
        return certificate

    @cached_property
    def singular_(self) -> Array:
        """They can take longer than the fit, so they are computed when first read or saved."""
        if (spectrum := vars(self).get("_root")) is None:
            raise AttributeError("singular_ exists only after a fit by a Newton step.")
        return _singular_values(*spectrum)

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        if state.pop("_root", None):
            state["singular_"] = self.singular_
        return state

    def __sklearn_clone__(self) -> Self:
        # RANSACRegressor clones a model, and then knows how many rows it needs only by its class.
        ransac = sys.modules.get("sklearn.linear_model._ransac")
        if ransac and not isinstance(self, ransac.LinearRegression):
            ransac.LinearRegression.register(LinearRegression)
        return super().__sklearn_clone__()


def _singular_values(root: Callable[[], Array] | None, count: int) -> Array:
    values = np.zeros(count)
    found = np.linalg.svd(root(), compute_uv=False)[:count] if root else values
    values[: len(found)] = found
    return values


@dataclass(repr=False, eq=False)
class Ridge(LeastSquaresRegressor):
    """Least squares with an L2 penalty. With sample weights s it minimises over w and b::

        sum_i s_i (y_i - <x_i, w> - b)^2 + alpha sum_j p_j w_j^2

    The dual is the maximum over r, with sum s r = 0 if there is an intercept, of::

        sum_i s_i r_i (2 y_i - r_i) - sum_j (sum_i s_i r_i x_ij)^2 / (alpha p_j)

    One Newton step solves it. The iterative solvers end when primal - dual <= tol * primal.

    Parameters
    ----------
    alpha : float or array of shape (n_targets,), default=1.0
        The penalty's strength, which may be 0.
    fit_intercept : bool, default=True
        Whether to fit b, which is never penalised.
    copy_X : bool, default=True
        Accepted for scikit-learn's sake. X is neither copied nor changed.
    max_iter : int, default=None
        The most steps for each target; by default 10,000.
    tol : float, default=1e-6
        The bound on (primal - dual) / primal.
    solver : {"auto", "newton", "cg", "gradient"}, default="auto"
        "auto" is "cg" (conjugate gradient) for a large sparse X, and otherwise "newton".
        scikit-learn's "svd" and "cholesky" mean "newton", and its other names mean "auto".
    positive : bool, default=False
        Whether to hold w >= 0, by coordinate descent.
    random_state : int, RandomState or None, default=None
        Accepted for scikit-learn's sake. No solver here is random.
    penalty_weights : array of shape (n_features,), default=None
        The factors p. 0 frees a coefficient and inf holds it at 0.
    standardize : bool, default=False
        Whether to penalise as if each column had unit spread. `coef_` stays in X's units.
    learning_rate : float or InverseTime, default=None
        For "gradient": the rate on the objective divided by 2 sum s, whose loss is half the mean
        squared error. By default a safe one.
    warm_start : bool, default=False
        Whether an iterative solver starts from the last fit.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,) or (n_targets, n_features)
    intercept_ : float or ndarray of shape (n_targets,)
    solver_ : str
        The method that ran.
    plan_ : Plan
        The same, with the reason for it.
    n_iter_ : ndarray of shape (n_targets,)
    certificate_ : Certificate
        Primal, dual and gap, summed over the targets.
    history_ : dict of lists
        "objective", "gap" and "seconds" after each step.

    Examples
    --------
    >>> from fastsearch import Ridge
    >>> Ridge(alpha=2.0).fit([[0], [1], [2]], [0, 2, 4]).coef_.round(6).tolist()
    [1.0]
    """

    _rules = LeastSquaresRegressor._rules | {
        "alpha": rules.NONNEGATIVE | rules.ARRAY,
        "solver": rules.one_of(*METHODS, *THEIR_METHODS),
    }

    alpha: Any = 1.0
    _: KW_ONLY
    copy_X: bool = True
    max_iter: int | None = None
    solver: str = "auto"
    positive: bool = False
    random_state: Any = None
    penalty_weights: Any = None
    standardize: bool = False
    learning_rate: float | InverseTime | None = None
    warm_start: bool = False
