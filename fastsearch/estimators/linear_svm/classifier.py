"""The linear support vector classifier, one class against the rest."""

from typing import Any, Self

import numpy as np
from sklearn.linear_model._base import SparseCoefMixin

from fastsearch.estimators.base import Estimator, classification_samples
from fastsearch.estimators.dask_input import LinearClassifier
from fastsearch.estimators.labels import CLASS_WEIGHT
from fastsearch.estimators.linear_svm.machines import Machine, Machines
from fastsearch.problems.certificate import Certificate, combine
from fastsearch.runtime import rules
from fastsearch.runtime.context import Context, History

TOL = 1e-4
MULTI_CLASS = rules.Rule("'ovr' ('crammer_singer' is not implemented)", rules.one_of("ovr").accepts)


class LinearSVC(LinearClassifier, SparseCoefMixin, Estimator):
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
    dual : "auto" or bool, default="auto"
        Accepted for scikit-learn's sake. The method is chosen from the data.
    tol : float, default=1e-4
        The fit ends once (primal - dual) / primal <= tol for every class.
    C : float, default=1.0
        The weight of the loss.
    multi_class : {"ovr"}, default="ovr"
        "crammer_singer" is refused.
    fit_intercept : bool, default=True
        Whether to fit b.
    intercept_scaling : float, default=1
        Accepted for scikit-learn's sake. It weakens a penalty on b, and here there is none.
    class_weight : dict or "balanced", default=None
        A factor on C for each class. With more than two classes it applies, as in scikit-learn,
        only where that class stands against the rest; a class of weight 0 is left out altogether.
    verbose : int, default=0
        Whether to show a progress bar.
    random_state : int, RandomState or None, default=None
        Seeds the order of the coordinate updates. None is a fixed order of its own.
    max_iter : int, default=1000
        The most outer iterations for each class: Newton steps, or groups of coordinate sweeps.
    warm_start : bool, default=False
        Whether to start from the last fit.
    backend : {"auto", "compiled", "numpy"}, default="auto"
        Which kernels to run.
    max_time : float, default=None
        Seconds after which the fit stops with its best point.
    n_jobs : int, default=None
        Threads; by default all the cores that the process may use.

    Attributes
    ----------
    coef_ : ndarray of shape (1, n_features) for two classes, else (n_classes, n_features)
    intercept_ : ndarray of shape (1,) or (n_classes,), or 0.0 without `fit_intercept`
    classes_ : ndarray of shape (n_classes,)
    n_iter_ : int
        The most outer iterations that any class took.
    certificate_ : Certificate
        Primal, dual and gap, summed over the classes.
    history_ : dict of lists
        "objective", "gap" and "seconds" after each outer iteration, class after class.
    backend_ : str
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)
    """

    _rules = {
        "penalty": rules.one_of("l1", "l2"),
        "loss": rules.one_of("hinge", "squared_hinge"),
        "dual": rules.one_of("auto") | rules.BOOLEAN,
        "tol": rules.NONNEGATIVE,
        "C": rules.POSITIVE,
        "multi_class": MULTI_CLASS,
        "fit_intercept": rules.BOOLEAN,
        "intercept_scaling": rules.POSITIVE,
        "class_weight": CLASS_WEIGHT,
        "random_state": rules.SEED,
        "max_iter": rules.integer(0),
        "warm_start": rules.BOOLEAN,
    }

    def __init__(
        self,
        penalty: str = "l2",
        loss: str = "squared_hinge",
        *,
        dual: str | bool = "auto",
        tol: float = TOL,
        C: float = 1.0,
        multi_class: str = "ovr",
        fit_intercept: bool = True,
        intercept_scaling: float = 1,
        class_weight: Any = None,
        verbose: int = 0,
        random_state: Any = None,
        max_iter: int = 1000,
        warm_start: bool = False,
        categorical: Any = None,
        unseen: str = "error",
        backend: str = "auto",
        max_time: float | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.penalty = penalty
        self.loss = loss
        self.dual = dual
        self.tol = tol
        self.C = C
        self.multi_class = multi_class
        self.fit_intercept = fit_intercept
        self.intercept_scaling = intercept_scaling
        self.class_weight = class_weight
        self.verbose = verbose
        self.random_state = random_state
        self.max_iter = max_iter
        self.warm_start = warm_start
        self.categorical = categorical
        self.unseen = unseen
        self.backend = backend
        self.max_time = max_time
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to X, dense or sparse, and the class labels y."""
        with self._fitting() as context:
            samples, classes = classification_samples(self, X, y, sample_weight, context)
            machines = Machines(self, samples, classes)
            warm = self.warm_start and hasattr(self, "coef_")
            if warm and not np.array_equal(self.classes_, classes):
                raise ValueError("warm_start needs the same classes as the earlier fit.")
            starts = machines.of(self) if warm else machines.blank()
            fits = machines.solve(starts, self.tol, self.max_iter, _seed(self.random_state))
            self._store([fit.machine for fit in fits])
            history = History(context)
            history.rows = [row for fit in fits for row in fit.history.rows]
            self.classes_, self.history_ = classes, history.columns()
            self.n_iter_ = max(fit.iterations for fit in fits)
        self._conclude(combine([fit.certificate for fit in fits]))
        return self

    def _store(self, machines: list[Machine]) -> None:
        self.coef_ = np.array([machine.w for machine in machines])
        self.intercept_ = np.array([m.b for m in machines]) if self.fit_intercept else 0.0
        # The support vectors' multipliers, for a warm start and for `certify`.
        rows = [np.flatnonzero(machine.a > 0) for machine in machines]
        self._support = [(at, m.a[at]) for at, m in zip(rows, machines, strict=True)]


def _seed(random_state: Any) -> int:
    if isinstance(random_state, np.random.RandomState):
        return random_state.randint(2**31)
    return int(random_state or 0) % 2**31


def judge(model: Any, X: Any, y: Any, sample_weight: Any, tol: float | None) -> Certificate:
    """The certificate of a fitted LinearSVC. scikit-learn's is judged with a free intercept too."""
    MULTI_CLASS.check("multi_class", model.multi_class)
    with Context(getattr(model, "backend", "auto"), getattr(model, "n_jobs", None)) as context:
        samples, classes = classification_samples(
            model, X, y, sample_weight, context, model.classes_
        )
        machines = Machines(model, samples, classes)
        return combine(machines.assess(machines.of(model), TOL if tol is None else tol))
