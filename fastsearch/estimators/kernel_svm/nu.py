"""The machines whose nu bounds the share of margin errors above, and of support vectors below."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from fastsearch.estimators.kernel_svm.base import KernelMachine, KernelRegressor
from fastsearch.estimators.kernel_svm.classifier import KernelClassifier
from fastsearch.estimators.kernel_svm.data import Machine, Training
from fastsearch.estimators.parts import lazy_on_dask
from fastsearch.estimators.sklearn_bases import OutlierMixin
from fastsearch.problems.kernel.dual import FEASIBLE
from fastsearch.runtime import rules
from fastsearch.runtime.arrays import Array


@dataclass(kw_only=True, repr=False, eq=False)
class NuSVC(KernelClassifier):
    """Support vector classifier with nu in place of C, and one machine for each pair of classes.

    With y = +-1, the kernel's features phi, and s the sample times the class weight, the primal is

        min |w|^2 / 2 - nu rho sum(s) + sum_i s_i max(0, rho - y_i (<w, phi(x_i)> + b))

    and the dual is

        max -sum_ij a_i a_j y_i y_j k(x_i, x_j) / 2,
        0 <= a_i <= s_i,  y'a = 0,  sum(a) = nu sum(s).

    The stored model is divided by rho, so that its margins lie at +-1.

    Parameters
    ----------
    nu : float in (0, 1], default=0.5
        At least the share of margin errors, and at most that of support vectors. It may not exceed
        twice the lighter class's share of any pair's weight.
    class_weight : dict or "balanced", default=None
        Multiplies each class's sample weights. With "balanced", every nu is feasible. A pair for
        which only these factors make nu infeasible is fitted at its largest feasible nu.
    kernel, degree, gamma, coef0, shrinking, probability, tol, cache_size : see `SVC`
    max_iter, decision_function_shape, break_ties, random_state, warm_start : see `SVC`

    Attributes
    ----------
    Those of `SVC`. The certificate is for the problem above, before the division by rho.

    Examples
    --------
    >>> from fastsearch import NuSVC
    >>> model = NuSVC(nu=0.25, kernel="linear").fit([[0], [1], [3], [4]], [0, 0, 1, 1])
    >>> model.coef_.round(2), model.intercept_.round(2)
    (array([[1.]]), array([-2.]))
    """

    nu: float = 0.5
    gamma: float | str = "scale"
    probability: bool | str = "deprecated"

    def _machines(self, data: Training) -> list[Machine]:
        machines = super()._machines(data)
        totals = np.bincount(data.y, data.sample_weight, len(self.classes_))
        limit, *pair = max(_largest_nu(totals), _largest_nu(totals * self.class_weight_))
        if self.nu > limit * (1 + FEASIBLE):
            light, heavy = self.classes_[pair].tolist()
            shown = limit * (1 - 5e-4)  # So that four digits never round up.
            raise ValueError(
                f"The specified nu is infeasible: class {light!r} has too little weight beside "
                f"class {heavy!r} for nu={self.nu:g}. Use nu <= {shown:.4g}, or "
                "class_weight='balanced'."
            )
        return machines


def _largest_nu(totals: Array) -> tuple[float, int, int]:
    """The limit, and the lightest and the heaviest class, which set it."""
    light = int(np.where(totals > 0, totals, np.inf).argmin())
    heavy = int(totals.argmax())
    return 2 * totals[light] / (totals[light] + totals[heavy]), light, heavy


@dataclass(kw_only=True, repr=False, eq=False)
class NuSVR(KernelRegressor):
    """Support vector regression that finds the tube's width itself.

    With the kernel's features phi and the sample weights s, the primal, over epsilon >= 0 too, is

        min |w|^2 / 2 + C sum_i s_i (nu epsilon + max(0, |y_i - <w, phi(x_i)> - b| - epsilon))

    and the dual is

        max y'a - sum_ij a_i a_j k(x_i, x_j) / 2,
        |a_i| <= C s_i,  sum(a) = 0,  |a|_1 <= C nu sum(s).

    Parameters
    ----------
    nu : float in (0, 1], default=0.5
        At least the share of rows outside the tube, and at most that of support vectors.
    C : float, default=1.0
        The cost of an error beyond the tube. It must be finite.
    tol : see `SVR`
    kernel, degree, gamma, coef0, shrinking, cache_size, max_iter : see `SVC`
    warm_start : see `SVC`

    Attributes
    ----------
    Those of `SVR`.

    Examples
    --------
    >>> from fastsearch import NuSVR
    >>> NuSVR(kernel="linear", C=100).fit([[0], [1], [2], [3]], [1, 3, 5, 7]).coef_.round(2)
    array([[2.]])
    """

    _rules = KernelRegressor._rules | {"C": rules.POSITIVE}

    nu: float = 0.5
    C: float = 1.0
    gamma: float | str = "scale"


@dataclass(kw_only=True, repr=False, eq=False)
class OneClassSVM(OutlierMixin, KernelMachine):
    """Novelty detection: a region that holds all but a share nu of the rows.

    With the kernel's features phi and the sample weights s, the primal is

        min |w|^2 / 2 - nu rho sum(s) + sum_i s_i max(0, rho - <w, phi(x_i)>)

    and the dual is

        max -sum_ij a_i a_j k(x_i, x_j) / 2,  0 <= a_i <= s_i,  sum(a) = nu sum(s).

    Parameters
    ----------
    nu : float in (0, 1], default=0.5
        At least the share of outliers among the rows, and at most that of support vectors.
    kernel, degree, gamma, coef0, tol, shrinking, cache_size, max_iter : see `SVC`
    warm_start : see `SVC`

    Attributes
    ----------
    offset_ : ndarray of shape (1,)
        rho, which is minus `intercept_`. The others are those of `SVR`.

    Examples
    --------
    >>> from fastsearch import OneClassSVM
    >>> OneClassSVM(nu=0.3, gamma=0.1).fit([[0], [1], [2], [3]]).predict([[1.5], [9]])
    array([ 1, -1])
    """

    gamma: float | str = "scale"
    nu: float = 0.5

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit to dense or sparse X. y is ignored. A row of weight 2 counts as two rows."""
        return super().fit(X, None, sample_weight)

    @property
    def offset_(self) -> Array:
        return -self.intercept_

    @lazy_on_dask
    def decision_function(self, X: Any) -> Array:
        """The scores less `offset_`: negative for an outlier."""
        return self._scores(X)[:, 0]

    @lazy_on_dask
    def score_samples(self, X: Any) -> Array:
        """<w, phi(x)>, which is lower for a stranger row."""
        return self.decision_function(X) + self.offset_

    @lazy_on_dask
    def predict(self, X: Any) -> Array:
        """1 for an inlier and -1 for an outlier."""
        return np.where(self.decision_function(X) < 0, -1, 1)
