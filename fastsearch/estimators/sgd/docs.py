"""The parts of their docstrings that the SGD estimators share."""

import re
from inspect import cleandoc, signature
from typing import TypeVar

T = TypeVar("T", bound=type)

OBJECTIVE = """\
With predictions p = X w + b, sample weights s and m rows, it minimises the primal

    sum_i s_i loss(y_i, p_i) / m + h(w),  h(w) = alpha (r |w|_1 + (1 - r) |w|^2 / 2),

where r is the share of the L1 penalty. For slopes g with sum_i s_i g_i = 0, the dual

    -sum_i s_i loss*(y_i, g_i) / m - h*(-X' (s g) / m)

is a lower bound, where a star marks the convex conjugate. The certificate reports both once, at
the end. The fit stops by scikit-learn's rule, given under `tol`, and not on the gap."""

PARAMETERS = """\
penalty : "l2", "l1", "elasticnet" or None
    The intercept is never penalised.
alpha : float
    The penalty's strength.
l1_ratio : float
    The share r of the L1 penalty in "elasticnet".
fit_intercept : bool
    Without an intercept, the automatic rate cannot centre the columns.
max_iter : int
    The most epochs. The automatic rate comes to rest at the end of the last.
tol : float or None
    Stop after `n_iter_no_change` epochs in a row whose running objective fails to beat the best
    so far by this much, in the objective's own units. None runs all `max_iter` epochs.
shuffle : bool
    Visit the rows in a new order in each epoch.
epsilon : float
    The width in "huber" and in the two epsilon-insensitive losses.
random_state : int, RandomState or None
    Seeds the shuffles and the validation split. NumPy's global generator is never used.
learning_rate : str or InverseTime
    "auto" centres and scales the columns implicitly and chooses its own rates. The others take
    the textbook's step on the raw columns, and raise a ValueError if that diverges. At update
    t = 1, 2, ... the rate is eta0 for "constant"; eta0 / t^power_t for "invscaling";
    1 / (alpha (t + t0)) for "optimal"; and eta0 / (eta1 + t) for `InverseTime(eta0, eta1)`.
    "adaptive" starts at eta0 and falls fivefold wherever the fit would stop, down to 1e-6.
    "pa1" and "pa2" are the passive-aggressive steps, with eta0 as their C.
eta0 : float
    The first rate of the schedules that name it.
power_t : float
    The exponent of "invscaling".
early_stopping : bool
    Hold out some rows, and apply `tol` to their score instead of the running objective.
validation_fraction : float
    The share of the rows to hold out.
n_iter_no_change : int
    See `tol`.
class_weight : dict, "balanced" or None
    Multiplies the sample weights. With more than two classes, a class's weight counts only in
    its own problem. `partial_fit` cannot take "balanced".
warm_start : bool
    Start `fit` from the present coefficients.
average : bool or int
    Return the mean of the iterates: all of them, or those from this update on.
batch_size : int
    The rows whose mean gradient makes one update. m or more is gradient descent."""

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
plan_ : Plan
    The route that the fit took, and why."""


def document(estimator: T) -> T:
    """Fill in the shared parts: of the parameters, those that it takes and has not described."""
    text = cleandoc(estimator.__doc__ or "")
    defaults = {name: each.default for name, each in signature(estimator).parameters.items()}
    entries = []
    for entry in re.split(r"\n(?=\w)", PARAMETERS):
        heading, description = entry.split("\n", 1)
        name = heading.split(" : ")[0]
        if name in defaults and f"\n{name} : " not in text:
            entries.append(f"{heading}, default={defaults[name]!r}\n{description}")
    parts = {"objective": OBJECTIVE, "parameters": "\n".join(entries), "attributes": ATTRIBUTES}
    estimator.__doc__ = re.sub(r"\{(\w+)\}", lambda place: parts[place[1]], text)
    return estimator
