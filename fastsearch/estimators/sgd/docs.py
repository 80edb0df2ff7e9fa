"""The parts of their docstrings that `SGDRegressor` and `SGDClassifier` share."""

from collections.abc import Callable
from inspect import cleandoc
from typing import TypeVar

T = TypeVar("T")

OBJECTIVE = """\
With predictions p = X w + b, sample weights s and m rows, it minimises the primal

    sum_i s_i loss(y_i, p_i) / m + h(w),  h(w) = alpha (r |w|_1 + (1 - r) |w|^2 / 2),

where r is the share of the L1 penalty. For slopes g with sum_i s_i g_i = 0, the dual

    -sum_i s_i loss*(y_i, g_i) / m - h*(-X' (s g) / m)

is a lower bound, where a star marks the convex conjugate. The certificate reports both once, at
the end. The fit stops by scikit-learn's rule, given under `tol`, and not on the gap."""

PARAMETERS = """\
penalty : "l2", "l1", "elasticnet" or None, default="l2"
    The intercept is never penalised.
alpha : float, default=1e-4
    The penalty's strength.
l1_ratio : float, default=0.15
    The share r of the L1 penalty in "elasticnet".
fit_intercept : bool, default=True
    Without an intercept the automatic rate cannot centre the columns.
max_iter : int, default=1000
    The most epochs. The automatic rate comes to rest at the end of the last.
tol : float or None, default=1e-3
    Stop after `n_iter_no_change` epochs in a row whose running objective fails to beat the best
    so far by this much, in the objective's own units. None runs all `max_iter` epochs.
shuffle : bool, default=True
    Visit the rows in a new order in each epoch.
verbose : int, default=0
    Show a progress bar.
epsilon : float, default=0.1
    The width in "huber" and in the two epsilon-insensitive losses.
random_state : int, RandomState or None, default=None
    Seeds the shuffles and the validation split. NumPy's global generator is never used.
learning_rate : str or InverseTime, default="auto"
    "auto" centres and scales the columns implicitly and chooses its own rates. The others take
    the textbook's step on the raw columns, and raise a ValueError if that diverges. At update
    t = 1, 2, ... the rate is eta0 for "constant"; eta0 / t^power_t for "invscaling";
    1 / (alpha (t + t0)) for "optimal"; and eta0 / (eta1 + t) for `InverseTime(eta0, eta1)`.
    "adaptive" starts at eta0 and falls fivefold wherever the fit would stop, down to 1e-6.
    "pa1" and "pa2" are the passive-aggressive steps, with eta0 as their C.
eta0 : float, default=0.01
    The first rate of the schedules that name it.
power_t : float, default={power_t}
    The exponent of "invscaling".
early_stopping : bool, default=False
    Hold out some rows, and apply `tol` to their score instead of the running objective.
validation_fraction : float, default=0.1
    The share of the rows to hold out.
n_iter_no_change : int, default=5
    See `tol`.
warm_start : bool, default=False
    Start `fit` from the present coefficients.
average : bool or int, default=False
    Return the mean of the iterates: all of them, or those from this update on.
batch_size : int, default=1
    The rows whose mean gradient makes one update. m or more is gradient descent.
backend : "auto", "compiled" or "numpy", default="auto"
    The kernels. Both give the same model for the same seed, up to rounding.
max_time : float or None, default=None
    Stop after this many seconds, with a warning, and keep the model so far.
n_jobs : int or None, default=None
    Threads, for the classes' problems and for whole passes over X. None is every core."""

ATTRIBUTES = """\
n_iter_ : int
    The epochs of the last call.
t_ : float
    The number of the next update: 1 + the epochs so far times the batches in each.
certificate_ : Certificate
    Primal, dual and gap on the rows of the last call. The dual is NaN without a penalty and for
    a `Loss`. `converged` says whether the rule under `tol` ended the fit.
history_ : dict of lists
    For each epoch, "objective": the mean of the losses as they were met, plus the penalty at its
    end; "seconds"; and "gap", which is NaN.
backend_ : str
    "compiled" or "numpy".
n_features_in_, feature_names_in_
    As in scikit-learn."""


def document(power_t: float) -> Callable[[T], T]:
    def fill(estimator: T) -> T:
        parameters = PARAMETERS.format(power_t=power_t)
        estimator.__doc__ = cleandoc(estimator.__doc__ or "").format(
            objective=OBJECTIVE,
            parameters=parameters,
            attributes=ATTRIBUTES,
        )
        return estimator

    return fill
