"""The linear support vector classifier."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np

from fastsearch.estimators.base import classification_samples
from fastsearch.estimators.linear_svm.base import LinearSVM
from fastsearch.estimators.linear_svm.classes import machines_of
from fastsearch.estimators.parts import LinearClassifier
from fastsearch.estimators.sklearn_bases import SparseCoefMixin
from fastsearch.problems.certificate import Certificate, combine
from fastsearch.runtime import rules
from fastsearch.runtime.context import Context


@dataclass(repr=False, eq=False)
class LinearSVC(LinearClassifier, SparseCoefMixin, LinearSVM):
    """A linear support vector machine whose intercept is not penalised.

    With y = -1 or 1, slacks u = 1 - y (X w + b) and costs c = C * class weight * sample weight::

        minimise    |w|^2 / 2 + sum c max(u, 0)^p         (|w|_1 for penalty="l1")
        maximise    sum a - |X'(a y)|^2 / 2               over 0 <= a <= c, for p = 1
                    the same - sum a^2 / 4c               over 0 <= a, for p = 2

    An intercept adds the constraint sum a y = 0 to the dual. The L1 penalty replaces the dual's
    norm by the constraint |X'(a y)|_inf <= 1. Several classes are fitted one against the rest.

    Parameters
    ----------
    penalty : {"l2", "l1"}, default="l2"
        "l1" gives sparse coefficients, and needs the squared hinge.
    loss : {"squared_hinge", "hinge"}, default="squared_hinge"
        p = 2 or p = 1.
    multi_class : {"ovr", "crammer_singer"}, default="ovr"
        "crammer_singer" fits all the classes at once, whatever `penalty` and `loss` say. With the
        scores s = X W + b, it minimises |W|^2 / 2 + sum c max_k ([k != y] + s_k - s_y).
    class_weight : dict or "balanced", default=None
        A factor on C for each class. With "ovr" on more than two it applies, as in scikit-learn,
        only where that class stands against the rest; a class of weight 0 is left out altogether.

    Attributes
    ----------
    coef_ : ndarray of shape (1, n_features) for two classes, else (n_classes, n_features)
    intercept_ : ndarray of shape (1,) or (n_classes,), or 0.0 without `fit_intercept`
    classes_ : ndarray of shape (n_classes,)

    Examples
    --------
    >>> from fastsearch import LinearSVC
    >>> model = LinearSVC(loss="hinge", C=100, tol=1e-9).fit([[3, 3], [4, 3], [1, 1]], [1, 1, -1])
    >>> model.coef_.round(3).tolist(), model.intercept_.round(3).tolist()
    ([[0.5, 0.5]], [-2.0])
    """

    _rules = LinearSVM._rules | {
        "penalty": rules.one_of("l1", "l2"),
        "loss": rules.one_of("hinge", "squared_hinge"),
        "multi_class": rules.one_of("ovr", "crammer_singer"),
    }

    penalty: str = "l2"
    loss: str = "squared_hinge"
    _: KW_ONLY
    multi_class: str = "ovr"
    intercept_scaling: float = 1
    class_weight: Any = None

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to X, dense or sparse, and the class labels y."""
        with self._fitting() as context:
            samples, classes = classification_samples(self, X, y, sample_weight, context)
            if self._resumes and not np.array_equal(self.classes_, classes):
                raise ValueError("warm_start needs the same classes as the earlier fit.")
            certificate = self._solve(machines_of(self, samples, classes))
            self.classes_ = classes
        self._conclude(certificate)
        return self


def judge(
    model: Any, X: Any, y: Any, sample_weight: Any, tol: float, context: Context
) -> Certificate:
    """The certificate of a fitted LinearSVC. scikit-learn's is judged with a free intercept too."""
    samples, classes = classification_samples(model, X, y, sample_weight, context, model.classes_)
    machines = machines_of(model, samples, classes)
    return combine(machines.assess(machines.of(model), tol))
