"""Logistic regression, binary and multinomial, by Newton's method."""

from dataclasses import KW_ONLY, dataclass, replace
from math import inf
from typing import Any, Self

import numpy as np
from scipy.special import expit, log_expit, log_softmax, softmax

from fastsearch.data.samples import Samples
from fastsearch.estimators.base import Estimator, classification_samples, coefficients_of
from fastsearch.estimators.inference import Summarised
from fastsearch.estimators.logistic.problem import (
    OUR_SOLVERS,
    LogisticProblem,
    our_solver,
    reciprocal,
    spelling,
    strength,
    weighted,
)
from fastsearch.estimators.parts import LinearClassifier, classification_parts, lazy_on_dask
from fastsearch.estimators.sklearn_bases import SparseCoefMixin
from fastsearch.losses.binomial import Logit
from fastsearch.losses.deviance import Deviance
from fastsearch.problems.certificate import Certificate
from fastsearch.problems.schedule import InverseTime
from fastsearch.runtime import rules
from fastsearch.runtime.arrays import Array
from fastsearch.runtime.context import Context, History
from fastsearch.solvers.first_order import LEARNING_RATE

THEIR_SOLVERS = (
    "lbfgs",
    "liblinear",
    "newton-cd",
    "newton-cd-gram",
    "newton-cg",
    "newton-cholesky",
    "sag",
    "saga",
)
STRENGTH = rules.number(0, inf, "(]")
DEPRECATED = rules.one_of("deprecated")  # So that scikit-learn's `get_params` can be passed whole.


@dataclass(kw_only=True, repr=False, eq=False)
class LogisticClassifier(LinearClassifier, SparseCoefMixin, Estimator):
    """The parameters and predictions that the two logistic estimators share."""

    _rules = {
        "penalty": rules.NONE | rules.one_of("l1", "l2", "elasticnet", "deprecated"),
        "dual": rules.BOOLEAN | DEPRECATED,
        "intercept_scaling": rules.POSITIVE | DEPRECATED,
        "solver": rules.one_of(*OUR_SOLVERS, *THEIR_SOLVERS),
        "max_iter": rules.integer(0),
        "learning_rate": LEARNING_RATE,
    }

    fit_intercept: bool = True
    tol: float = 1e-6
    dual: bool = False
    solver: str = "auto"
    max_iter: int = 1000
    class_weight: dict[Any, float] | str | None = None
    random_state: Any = None
    warm_start: bool = False
    penalty_weights: Any = None
    standardize: bool = False
    learning_rate: float | InverseTime | None = None

    @lazy_on_dask
    def predict_proba(self, X: Any) -> Array:
        """The probability of each class, in the order of `classes_`."""
        scores = self.decision_function(X)
        return expit(scores[:, None] * [-1, 1]) if scores.ndim == 1 else softmax(scores, axis=1)

    @lazy_on_dask
    def predict_log_proba(self, X: Any) -> Array:
        """The logarithms of the probabilities, which stay finite where those underflow."""
        return log_probabilities(self.decision_function(X))

    def _earlier_table(self, classes: Array, problem: LogisticProblem) -> Array | None:
        """The coefficients to start from, if a warm start is asked for and there are some."""
        if not self._resumes:
            return None
        table = coefficient_table(self)
        same_classes = np.array_equal(getattr(self, "classes_", classes), classes)
        if table.shape != problem.table_shape or not same_classes:
            raise ValueError("warm_start needs the same columns and classes as the earlier fit.")
        return table

    def _keep(self, table: Array, classes: Array) -> None:
        self.coef_, self.intercept_ = table[:, :-1].copy(), table[:, -1].copy()
        self.classes_, self.solver_ = classes, our_solver(self.solver)


@dataclass(repr=False, eq=False)
class LogisticRegression(Summarised, LogisticClassifier):
    """Logistic regression with an L2, L1 or elastic-net penalty, or none.

    With weights s (sample times class weights) and penalty weights p, it minimises

        C sum_i s_i loss(x_i W + b, y_i) + sum_j p_j (r |W_j|_1 + (1 - r) |W_j|^2 / 2)

    where r is `l1_ratio`, and the loss is minus the log-probability of the row's class: by the
    logistic function for two classes, and by softmax for more. The intercept b is not penalised.

    The dual variables are probabilities q_i for the classes, with residuals u_i = C s_i (q_i - y_i)
    that sum to 0. The dual is C sum_i s_i entropy(q_i) - penalty*(-X'u).

    Parameters
    ----------
    penalty : {"l1", "l2", "elasticnet", None}, optional
        scikit-learn's older spelling. If given, it overrides `l1_ratio` (None: `C`).
    C : float, default=1.0
        The weight of the loss. `np.inf` drops the penalty; the objective is then the loss alone.
    alpha : float, default=1.0
        1 / C, as scikit-learn spells it from 1.10 on. Set only one of the two.
    l1_ratio : float, default=0.0
        0 for an L2 penalty, 1 for L1, and between them for the elastic net.
    dual, intercept_scaling, random_state
        Accepted for scikit-learn's sake. They tune only its solvers.
    tol : float, default=1e-6
        The bound on duality gap / objective. With no penalty there is no dual bound, and it
        bounds half the squared Newton decrement / objective.
    fit_intercept : bool, default=True
    class_weight : dict or "balanced", optional
        "balanced" gives each class the same total weight.
    solver : {"auto", "newton", "cg", "gradient"}, default="auto"
        Newton's method with a Cholesky solve or with conjugate gradient, or gradient descent.
        With an L1 term, "auto" and "newton" are proximal Newton and the others are refused.
        scikit-learn's names mean "auto".
    max_iter : int, default=1000
        The limit on outer iterations.
    warm_start : bool, default=False
        Start from the last fit's coefficients.
    penalty_weights : array of shape (n_features,), optional
        p above: 0 leaves a column unpenalised, and `np.inf` excludes it.
    standardize : bool, default=False
        Penalise as if each column had deviation 1 under s. `coef_` stays in X's units.
    learning_rate : float or InverseTime, optional
        For solver="gradient": the rate on the objective divided by C sum(s). Without it, steps
        are scaled to the columns and the rate is read from the objective.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    coef_ : ndarray of shape (1, n_features) for two classes, else (n_classes, n_features)
    intercept_ : ndarray of shape (1,) or (n_classes,)
    n_iter_ : ndarray of shape (1,)
    certificate_ : Certificate
    history_ : dict
        The lists "objective", "gap" and "seconds", with an entry for each outer iteration.
    plan_ : Plan
        The route that the fit took, and why.
    solver_ : str
        `solver`, by our name for it.

    Examples
    --------
    >>> from fastsearch import LogisticRegression
    >>> model = LogisticRegression().fit([[0.0], [1.0], [2.0], [3.0]], [0, 0, 1, 1])
    >>> model.predict([[0.5], [2.5]]), model.certificate_.converged
    (array([0, 1]), True)
    """

    _rules = LogisticClassifier._rules | {
        "C": STRENGTH | DEPRECATED,
        "l1_ratio": rules.NONE | rules.FRACTION,
    }

    penalty: str | None = "deprecated"
    _: KW_ONLY
    C: float = 1.0
    alpha: float = 1.0
    l1_ratio: float | None = 0.0
    intercept_scaling: float = 1

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to X, dense or sparse, and the class labels y."""
        with self._fitting() as context:
            samples, classes = classification_parts(self, X, y, sample_weight, context)
            samples = weighted(samples, self.class_weight, classes)
            history = History(context)
            problem = LogisticProblem(self, samples, len(classes))
            C, l1_ratio = strength_of(self)
            start = self._earlier_table(classes, problem)
            solution = problem.solve(C, l1_ratio, start, history)
            self._keep(problem.table(solution), classes)
            self.n_iter_ = np.array([solution.n_iter], np.int32)
            self.history_ = history.columns()
            self.plan_ = solution.plan
        self._conclude(solution.certificate)
        return self

    def _is_unpenalised(self) -> bool:
        return strength_of(self)[0] == inf

    def _likelihood(
        self, X: Any, y: Any, sample_weight: Any, offset: Any, context: Context
    ) -> tuple[str, Deviance, Samples]:
        if len(self.classes_) > 2:
            raise ValueError(f"summary takes two classes; this model has {len(self.classes_)}.")
        if self.class_weight is not None:
            raise ValueError(
                "class_weight makes the usual standard errors wrong; refit without it."
            )
        rows = classification_samples(self, X, y, sample_weight, context, self.classes_)[0]
        return "binomial", Logit(), replace(rows, y=rows.y.astype(np.float64))


def log_probabilities(scores: Array) -> Array:
    return log_expit(scores[:, None] * [-1, 1]) if scores.ndim == 1 else log_softmax(scores, axis=1)


def coefficient_table(model: Any) -> Array:
    coef, intercept = coefficients_of(model)
    return np.column_stack([coef, np.broadcast_to(intercept, len(coef))])


def strength_of(model: Any) -> tuple[float, float]:
    """The C and l1_ratio that a model sets or has chosen, in any of scikit-learn's spellings."""
    penalty = getattr(model, "penalty", "deprecated")
    if hasattr(model, "l1_ratio_"):
        C = reciprocal(model.alpha_) if hasattr(model, "alpha_") else model.C_
        return strength(penalty, np.ravel(C)[0], np.ravel(model.l1_ratio_)[0])
    C = model.C if spelling(model, "C", "alpha", 1) == "C" else reciprocal(model.alpha)
    return strength(penalty, C, model.l1_ratio)


def judge(
    model: Any, X: Any, y: Any, sample_weight: Any, tol: float, context: Context
) -> Certificate:
    """The certificate of a fitted LogisticRegression or LogisticRegressionCV, ours or not."""
    C, l1_ratio = strength_of(model)
    samples, classes = classification_parts(model, X, y, sample_weight, context, model.classes_)
    problem = LogisticProblem(model, weighted(samples, model.class_weight, classes), len(classes))
    return problem.assess(C, l1_ratio, coefficient_table(model), tol)
