"""SVC and SVR with their parameters chosen by cross-validation."""

from typing import Any

from fastsearch.estimators.kernel_svm.base import KernelRegressor
from fastsearch.estimators.kernel_svm.classifier import KernelClassifier
from fastsearch.estimators.kernel_svm.machines import SVC, SVR
from fastsearch.estimators.kernel_svm.search import GRID_RULES, KernelSearch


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
    kernel, degree, coef0, shrinking, tol, cache_size, class_weight, verbose, max_iter : see `SVC`
    probability, random_state : see `SVC`. Folds are calibrated only if `scoring` is given.
    decision_function_shape, break_ties, categorical, unseen, backend, n_jobs : see `SVC`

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

    def __init__(
        self,
        *,
        Cs: Any = (0.1, 1.0, 10.0, 100.0),
        gammas: Any = ("scale",),
        cv: Any = None,
        scoring: Any = None,
        kernel: Any = "rbf",
        degree: int = 3,
        coef0: float = 0.0,
        shrinking: bool = True,
        probability: bool = False,
        tol: float = 1e-3,
        cache_size: float | str = "auto",
        class_weight: Any = None,
        verbose: int = False,
        max_iter: int = -1,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        random_state: Any = None,
        warm_start: bool = False,
        categorical: Any = None,
        unseen: str = "error",
        backend: str = "auto",
        max_time: float | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.Cs = Cs
        self.gammas = gammas
        self.cv = cv
        self.scoring = scoring
        self.kernel = kernel
        self.degree = degree
        self.coef0 = coef0
        self.shrinking = shrinking
        self.probability = probability
        self.tol = tol
        self.cache_size = cache_size
        self.class_weight = class_weight
        self.verbose = verbose
        self.max_iter = max_iter
        self.decision_function_shape = decision_function_shape
        self.break_ties = break_ties
        self.random_state = random_state
        self.warm_start = warm_start
        self.categorical = categorical
        self.unseen = unseen
        self.backend = backend
        self.max_time = max_time
        self.n_jobs = n_jobs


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
    Cs, gammas, warm_start, max_time : see `SVCCV`
    kernel, degree, coef0, shrinking, tol, cache_size, verbose, max_iter : see `SVR`
    categorical, unseen, backend, n_jobs : see `SVC`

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

    def __init__(
        self,
        *,
        Cs: Any = (0.1, 1.0, 10.0, 100.0),
        epsilons: Any = (0.1,),
        gammas: Any = ("scale",),
        cv: Any = None,
        scoring: Any = None,
        kernel: Any = "rbf",
        degree: int = 3,
        coef0: float = 0.0,
        shrinking: bool = True,
        tol: float = 1e-3,
        cache_size: float | str = "auto",
        verbose: int = False,
        max_iter: int = -1,
        warm_start: bool = False,
        categorical: Any = None,
        unseen: str = "error",
        backend: str = "auto",
        max_time: float | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.Cs = Cs
        self.epsilons = epsilons
        self.gammas = gammas
        self.cv = cv
        self.scoring = scoring
        self.kernel = kernel
        self.degree = degree
        self.coef0 = coef0
        self.shrinking = shrinking
        self.tol = tol
        self.cache_size = cache_size
        self.verbose = verbose
        self.max_iter = max_iter
        self.warm_start = warm_start
        self.categorical = categorical
        self.unseen = unseen
        self.backend = backend
        self.max_time = max_time
        self.n_jobs = n_jobs

    def _grid(self) -> dict[str, Any]:
        return {"C": self.Cs, "epsilon": self.epsilons, "gamma": self.gammas}
