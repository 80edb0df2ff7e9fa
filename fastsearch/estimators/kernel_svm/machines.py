"""Support vector classification and regression with a kernel, by SMO on the dual."""

from dataclasses import dataclass

from fastsearch.estimators.kernel_svm.base import KernelRegressor
from fastsearch.estimators.kernel_svm.classifier import KernelClassifier


@dataclass(kw_only=True, repr=False, eq=False)
class SVC(KernelClassifier):
    """Support vector classifier, with one machine for each pair of classes.

    With y = +-1, the kernel's features phi, and s the sample times the class weight, the primal is

        min |w|^2 / 2 + C sum_i s_i max(0, 1 - y_i (<w, phi(x_i)> + b))

    and the dual is

        max sum_i a_i - sum_ij a_i a_j y_i y_j k(x_i, x_j) / 2,  0 <= a_i <= C s_i,  y'a = 0.

    The kernel sees each factor as one-hot columns.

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
    probability : bool, default="deprecated"
        True also fits Platt's sigmoids on five folds, for `predict_proba`. The default, which is
        scikit-learn's, means False.
    tol : float, default=1e-3
        The largest KKT violation allowed, as in LIBSVM. The relative duality gap must also be
        under 1%.
    cache_size : float or "auto", default="auto"
        Megabytes of kernel values that may be kept. "auto" is an eighth of the machine's memory,
        up to 2,000.
    class_weight : dict or "balanced", default=None
        Multiplies C for each class. "balanced" counts rows by their sample weight.
    max_iter : int, default=-1
        The most rounds for each machine, or -1 for no limit. A round is many SMO steps.
    decision_function_shape : {"ovr", "ovo"}, default="ovr"
        Whether `decision_function` has a column for each class or for each pair.
    break_ties : bool, default=False
        Settle tied votes by the largest "ovr" score, not by the order of the classes.
    random_state : int, RandomState or None, default=None
        Seeds the folds of `probability`. None is the seed 0. The solver draws nothing.
    warm_start : bool, default=False
        Start from the last fit's multipliers, if it had as many rows and classes.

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
    probA_, probB_ : ndarray of shape (n_pairs,), with `probability` only
        The first class of a pair wins with probability 1 / (1 + exp(A f + B)), for a score f that
        is positive in its favour.
    certificate_ : Certificate
        The primal, dual and gap summed over the machines, and their largest KKT violation.
    history_ : dict
        The objective, gap and seconds after each round, over the rows then in play.
    fit_status_ : int
        0 if the fit converged, else 1.
    shape_fit_

    Examples
    --------
    >>> from fastsearch import SVC
    >>> model = SVC(kernel="linear", C=float("inf")).fit([[3, 3], [4, 3], [1, 1]], [1, 1, -1])
    >>> model.coef_, model.intercept_
    (array([[0.5, 0.5]]), array([-2.]))
    """

    C: float = 1.0
    gamma: float | str = "scale"
    probability: bool | str = "deprecated"


@dataclass(kw_only=True, repr=False, eq=False)
class SVR(KernelRegressor):
    """Support vector regression.

    With the kernel's features phi and the sample weights s, the primal is

        min |w|^2 / 2 + C sum_i s_i max(0, |y_i - <w, phi(x_i)> - b| - epsilon)

    and the dual is

        max y'a - epsilon |a|_1 - sum_ij a_i a_j k(x_i, x_j) / 2,  |a_i| <= C s_i,  sum(a) = 0.

    Parameters
    ----------
    tol : float, default=1e-3
        The largest KKT violation allowed, in the units of y, as in LIBSVM. Where y's spread is
        under 1, the fit aims at tol times that spread. The relative gap must also be under 1%.
    C : float, default=1.0
        The cost of an error beyond epsilon. With `np.inf` there may be none, and targets that no
        function of this kernel can follow so closely raise a ValueError.
    epsilon : float, default=0.1
        Errors up to this size cost nothing.
    kernel, degree, gamma, coef0, shrinking, cache_size, max_iter : see `SVC`
    warm_start : see `SVC`

    Attributes
    ----------
    dual_coef_ : ndarray or CSR matrix of shape (1, n_SV)
        The nonzero a_i.
    intercept_, n_support_ : ndarray of shape (1,)
    n_iter_ : int
        The rounds of SMO.
    support_, support_vectors_, coef_, certificate_, history_, fit_status_ : see `SVC`
    shape_fit_

    Examples
    --------
    >>> from fastsearch import SVR
    >>> model = SVR(kernel="linear", C=100, epsilon=0.5).fit([[0], [1], [2]], [0, 2, 4])
    >>> model.coef_.round(2), model.intercept_.round(2)
    (array([[1.5]]), array([0.5]))
    """

    gamma: float | str = "scale"
    C: float = 1.0
    epsilon: float = 0.1
