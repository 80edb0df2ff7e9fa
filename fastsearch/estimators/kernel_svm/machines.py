"""Support vector classification and regression with a kernel, by SMO on the dual."""

from typing import Any, Self

from fastsearch.estimators.dask_input import Regressor, lazy_on_dask
from fastsearch.estimators.kernel_svm.base import KernelClassifier, KernelMachine
from fastsearch.estimators.kernel_svm.data import read_training
from fastsearch.estimators.kernel_svm.judge import judge
from fastsearch.runtime import rules
from fastsearch.runtime.arrays import Array

__all__ = ["SVC", "SVR", "judge"]

NO_PROBABILITY = rules.Rule(
    "False: for probabilities, use scikit-learn's CalibratedClassifierCV(SVC(), ensemble=False)",
    lambda value: value in (False, "deprecated"),
)


class SVC(KernelClassifier):
    """Support vector classifier, with one machine for each pair of classes.

    With y = +-1, the kernel's features phi, and s the sample times the class weight, the primal is

        min |w|^2 / 2 + C sum_i s_i max(0, 1 - y_i (<w, phi(x_i)> + b))

    and the dual is

        max sum_i a_i - sum_ij a_i a_j y_i y_j k(x_i, x_j) / 2,  0 <= a_i <= C s_i,  y'a = 0.

    Parameters
    ----------
    C : float, default=1.0
        The cost of a margin error. `np.inf` is the hard margin, for which classes that cannot be
        separated raise a ValueError.
    kernel : {"linear", "poly", "rbf", "sigmoid", "precomputed"} or callable, default="rbf"
        A Python function `kernel(A, B)` returns the matrix between two sets of rows. A Numba
        function `kernel(x, z)` returns one value, and runs on all threads.
    degree : int, default=3
        The power of the "poly" kernel.
    gamma : {"scale", "auto"} or float, default="scale"
        The scale of "rbf", "poly" and "sigmoid". "scale" is 1 / (n_features * X.var()), counting
        rows by their sample weight; "auto" is 1 / n_features.
    coef0 : float, default=0.0
        The constant term of "poly" and "sigmoid".
    shrinking : bool, default=True
        Set aside multipliers that rest at a bound, and check them again at the end.
    probability : False or "deprecated", default="deprecated"
        True is refused: use scikit-learn's `CalibratedClassifierCV`.
    tol : float, default=1e-3
        The largest KKT violation allowed, as in LIBSVM.
    cache_size : float, default=200
        Megabytes of kernel values that may be kept.
    class_weight : dict or "balanced", default=None
        Multiplies C for each class. "balanced" counts rows by their sample weight.
    verbose : bool or int, default=False
        Show a progress bar.
    max_iter : int, default=-1
        The most rounds for each machine, or -1 for no limit. A round is many SMO steps.
    decision_function_shape : {"ovr", "ovo"}, default="ovr"
        Whether `decision_function` has a column for each class or for each pair.
    break_ties : bool, default=False
        Settle tied votes by the largest "ovr" score, not by the order of the classes.
    random_state : int, RandomState or None, default=None
        Accepted for scikit-learn's sake. The solver draws nothing.
    warm_start : bool, default=False
        Start from the last fit's multipliers, if it had as many rows and classes.
    backend : {"auto", "compiled", "numpy"}, default="auto"
        Which build of the inner loops runs.
    max_time : float, default=None
        Seconds after which the fit keeps its best point and warns.
    n_jobs : int, default=None
        Threads for fitting and predicting. None is every core.

    Attributes
    ----------
    classes_, class_weight_ : ndarray of shape (n_classes,)
    support_ : ndarray of shape (n_SV,)
        The support vectors' rows in X, grouped by class.
    support_vectors_ : ndarray or CSR matrix of shape (n_SV, n_features)
        `X[support_]`; empty for a precomputed kernel.
    n_support_ : ndarray of shape (n_classes,)
    dual_coef_ : ndarray or CSR matrix of shape (n_classes - 1, n_SV)
        a_i y_i, in scikit-learn's layout.
    intercept_, margin_, n_iter_ : ndarray of shape (n_pairs,)
        Each machine's b, its margin 1 / |w|, and its rounds.
    coef_ : ndarray or CSR matrix of shape (n_pairs, n_features)
        w, for the linear kernel only.
    certificate_ : Certificate
        The primal, dual and gap summed over the machines, and their largest KKT violation.
    history_ : dict
        The objective, gap and seconds after each round, over the rows then in play.
    fit_status_ : int
        0 if the fit converged, else 1.
    backend_, n_features_in_, feature_names_in_, shape_fit_

    Examples
    --------
    >>> from fastsearch import SVC
    >>> model = SVC(kernel="linear", C=float("inf")).fit([[3, 3], [4, 3], [1, 1]], [1, 1, -1])
    >>> model.coef_, model.intercept_
    (array([[0.5, 0.5]]), array([-2.]))
    """

    _rules = KernelClassifier._rules | {"probability": NO_PROBABILITY, "random_state": rules.SEED}

    def __init__(
        self,
        *,
        C: float = 1.0,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        probability: bool | str = "deprecated",
        tol: float = 1e-3,
        cache_size: float = 200,
        class_weight: Any = None,
        verbose: int = False,
        max_iter: int = -1,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        random_state: Any = None,
        warm_start: bool = False,
        backend: str = "auto",
        max_time: float | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.C = C
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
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
        self.backend = backend
        self.max_time = max_time
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to dense or sparse X. A row of weight 2 counts as two rows."""
        with self._fitting() as context:
            data = read_training(self, X, y, sample_weight, context)
            kernel = data.kernel(self, self.gamma, context)
            certificate = self._train(data, self._pairs(data), self.C, kernel, context)
        self._conclude(certificate)
        return self


class SVR(Regressor, KernelMachine):
    """Support vector regression.

    With the kernel's features phi and the sample weights s, the primal is

        min |w|^2 / 2 + C sum_i s_i max(0, |y_i - <w, phi(x_i)> - b| - epsilon)

    and the dual is

        max y'a - epsilon |a|_1 - sum_ij a_i a_j k(x_i, x_j) / 2,  |a_i| <= C s_i,  sum(a) = 0.

    Parameters
    ----------
    tol : float, default=1e-3
        The largest KKT violation allowed, in the units of y, as in LIBSVM.
    C : float, default=1.0
        The cost of an error beyond epsilon. With `np.inf` there may be none, and targets that no
        function of this kernel can follow so closely raise a ValueError.
    epsilon : float, default=0.1
        Errors up to this size cost nothing.
    kernel, degree, gamma, coef0, shrinking, cache_size, verbose, max_iter : see `SVC`
    warm_start, backend, max_time, n_jobs : see `SVC`

    Attributes
    ----------
    dual_coef_ : ndarray or CSR matrix of shape (1, n_SV)
        The nonzero a_i.
    intercept_, n_support_ : ndarray of shape (1,)
    n_iter_ : int
        The rounds of SMO.
    support_, support_vectors_, coef_, certificate_, history_, fit_status_ : see `SVC`
    backend_, n_features_in_, feature_names_in_, shape_fit_
    """

    _rules = KernelMachine._rules | {"epsilon": rules.NONNEGATIVE}

    def __init__(
        self,
        *,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        tol: float = 1e-3,
        C: float = 1.0,
        epsilon: float = 0.1,
        shrinking: bool = True,
        cache_size: float = 200,
        verbose: int = False,
        max_iter: int = -1,
        warm_start: bool = False,
        backend: str = "auto",
        max_time: float | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.tol = tol
        self.C = C
        self.epsilon = epsilon
        self.shrinking = shrinking
        self.cache_size = cache_size
        self.verbose = verbose
        self.max_iter = max_iter
        self.warm_start = warm_start
        self.backend = backend
        self.max_time = max_time
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to dense or sparse X. A row of weight 2 counts as two rows."""
        with self._fitting() as context:
            data = read_training(self, X, y, sample_weight, context)
            kernel = data.kernel(self, self.gamma, context)
            machines = [data.regression(self.epsilon)]
            certificate = self._train(data, machines, self.C, kernel, context)
        self._conclude(certificate)
        return self

    @lazy_on_dask
    def predict(self, X: Any) -> Array:
        """The fitted function at each row of X."""
        return self._scores(X)[:, 0]
