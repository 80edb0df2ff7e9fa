"""SVC and SVR with their parameters chosen by cross-validation."""

from dataclasses import dataclass
from typing import Any

from fastsearch.estimators.kernel_svm.base import KernelRegressor
from fastsearch.estimators.kernel_svm.classifier import KernelClassifier
from fastsearch.estimators.kernel_svm.machines import SVC, SVR
from fastsearch.estimators.kernel_svm.search import GRID_RULES, KernelSearch


@dataclass(kw_only=True, repr=False, eq=False)
class SVCCV(KernelSearch, KernelClassifier):
    """`SVC` with C and gamma chosen by cross-validation, and then fitted to all the rows.

    The objectives and the meaning of `tol` are those of `SVC`.

    Parameters
    ----------
    Cs : sequence of float, default=(0.1, 1.0, 10.0, 100.0)
        The values of C to try.
    gammas : sequence of float, "scale" or "auto", default=("scale",)
        The values of gamma to try.
    cv : int, splitter or iterable of (train, test), default=None
        As in `GridSearchCV`. None is five stratified folds. A training fold of one class scores
        NaN, with a warning, and the other folds decide.
    scoring : str or callable, default=None
        One of scikit-learn's scorers, given the test rows' sample weights if there are any. None
        is accuracy.
    warm_start : bool, default=False
        Start the final fit from the last one's multipliers.
    max_time : float, default=None
        Seconds for the search and the final fit together.
    kernel, degree, coef0, shrinking, tol, cache_size, class_weight, max_iter : see `SVC`
    probability, random_state : see `SVC`. Folds are calibrated only if `scoring` is given.
    decision_function_shape, break_ties : see `SVC`

    Attributes
    ----------
    best_params_ : dict
        "C" and "gamma". Of equal scores, the first in `cv_results_` wins.
    best_score_, best_index_, n_splits_ : as in `GridSearchCV`
    cv_results_ : dict
        `GridSearchCV`'s columns, in its order. A path's times are shared among its Cs.
    certificate_ : Certificate
        The final fit's. It counts as converged only if every fold's fit did too.
    best_estimator_ : SVC
        The final fit. This model also has all of its attributes itself.

    Examples
    --------
    >>> from sklearn.datasets import make_circles
    >>> from fastsearch import SVCCV
    >>> X, y = make_circles(100, noise=0.05, factor=0.5, random_state=0)
    >>> SVCCV(Cs=[1, 10], gammas=[0.001, 1]).fit(X, y).best_params_
    {'C': 1, 'gamma': 1}
    """

    _rules = KernelClassifier._rules | GRID_RULES
    _machine = SVC

    probability: bool = False


@dataclass(kw_only=True, repr=False, eq=False)
class SVRCV(KernelSearch, KernelRegressor):
    """`SVR` with C, epsilon and gamma chosen by cross-validation, and then fitted to all the rows.

    Parameters
    ----------
    epsilons : sequence of float, default=(0.1,)
        The values of epsilon to try.
    cv : int, splitter or iterable of (train, test), default=None
        As in `GridSearchCV`. None is five folds.
    scoring : str or callable, default=None
        One of scikit-learn's scorers. None is R^2.
    Cs, gammas, warm_start : see `SVCCV`
    kernel, degree, coef0, shrinking, tol, cache_size, max_iter : see `SVR`

    Attributes
    ----------
    Those of `SVCCV`, with "epsilon" in `best_params_` too, and an `SVR` as `best_estimator_`.

    Examples
    --------
    >>> import numpy as np
    >>> from fastsearch import SVRCV
    >>> X = np.random.default_rng(0).normal(size=(80, 1))
    >>> SVRCV(Cs=[0.01, 10], epsilons=[0.01, 1]).fit(X, np.sin(X[:, 0])).best_params_
    {'C': 10, 'epsilon': 0.01, 'gamma': 'scale'}
    """

    _rules = KernelRegressor._rules | GRID_RULES
    _machine = SVR

    epsilons: Any = (0.1,)

    def _grid(self) -> dict[str, Any]:
        return {"C": self.Cs, "epsilon": self.epsilons, "gamma": self.gammas}
