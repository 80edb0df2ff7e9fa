"""`HuberRegressor`, and the judge of a fitted one."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from fastsearch.data.samples import Samples
from fastsearch.estimators.base import linear_scores, regression_samples
from fastsearch.estimators.options import TOL, EngineModel, regulariser_of
from fastsearch.estimators.parts import Regressor, lazy_on_dask
from fastsearch.linalg.cholesky import EPS
from fastsearch.losses.huber import Huber
from fastsearch.problems.certificate import Certificate, explain, from_gap
from fastsearch.problems.linear import LinearProblem
from fastsearch.problems.smooth.datafit import SmoothFit
from fastsearch.runtime import rules
from fastsearch.runtime.arrays import Array
from fastsearch.runtime.context import Context, History
from fastsearch.solvers.engine import solve
from fastsearch.solvers.solution import Effort, Solution

# Where half of the rows can be fitted exactly the best scale is 0, and the loss has kinks. So the
# scale has a floor, which falls for as long as the scale rests on it.
FIRST_FLOOR = 0.01  # Of the mean loss with no coefficients.
WARM_FLOOR = 0.01  # Of that, at the least, from a warm start.
FLOOR_STEP = 0.1
STEPS_AT_A_FLOOR = 100  # More would crawl on rounding error, and the next floor goes on anyway.
LEAST_FLOOR = 1e-14  # Of the size of y. Residuals below it are rounding error.


@dataclass(kw_only=True, repr=False, eq=False)
class HuberRegressor(Regressor, EngineModel):
    """Linear regression in which large residuals count by their size, not by their square.

    With sample weights s and the residuals r = y - Xw - b, it minimises over w, b and sigma::

        sum_i s_i (sigma + sigma H(r_i / sigma)) + alpha |w|^2

    where H(t) is t^2 up to |t| = epsilon, and 2 epsilon |t| - epsilon^2 beyond.

    Parameters
    ----------
    epsilon : float, default=1.35
        At least 1. The smaller it is, the more rows count as outliers.
    alpha : float, default=0.0001
        The penalty's strength.
    fit_intercept : bool, default=True
        Whether to fit b.

    Attributes
    ----------
    intercept_ : float
    scale_ : float
        sigma.
    outliers_ : ndarray of shape (n_samples,)
        Whether each training row's residual exceeds epsilon sigma.

    Examples
    --------
    >>> from fastsearch import HuberRegressor
    >>> X, y = [[0], [1], [2], [3], [4], [5]], [0.1, 0.9, 2.1, 30, 3.9, 5.1]
    >>> model = HuberRegressor().fit(X, y)
    >>> model.coef_.round(1), bool(model.outliers_[3])
    (array([1.]), True)
    """

    _rules = EngineModel._rules | {"epsilon": rules.number(1), "max_iter": rules.integer(0)}

    epsilon: float = 1.35
    alpha: float = 0.0001
    fit_intercept: bool = True

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to X, which may be dense, sparse or a frame."""
        with self._fitting() as context:
            samples = regression_samples(self, X, y, sample_weight, context, reset=True)
            problem = _Problem(self, samples)
            history = History(context)
            start = self._earlier(problem.with_floor(problem.least_floor))
            solution = problem.solve(self._effort(), start, history)
            self.coef_, self.intercept_ = problem.model(solution)
            residuals = problem.residuals(self.coef_, self.intercept_)
            self.scale_ = problem.loss.scale(residuals, samples.weights)
            self.outliers_ = np.abs(residuals) > self.epsilon * self.scale_
            self.n_iter_ = solution.n_iter
            self.history_ = history.columns()
            self.plan_ = solution.plan
        self._conclude(solution.certificate)
        return self

    @lazy_on_dask
    def predict(self, X: Any) -> Array:
        """X coef_ + intercept_."""
        return linear_scores(self, X)


class _Problem:
    """The problem of a model, ours or scikit-learn's, on those rows."""

    def __init__(self, model: Any, samples: Samples) -> None:
        self.samples = samples
        self.weight = float(samples.weights.sum())
        self.least_floor = LEAST_FLOOR * (
            np.average(np.abs(samples.y), weights=samples.weights) or 1
        )
        self.loss = Huber(model.epsilon, self.least_floor)
        self.alpha = 2 * model.alpha  # The engine's penalty is half the square.
        self.datafit = SmoothFit.of(samples, self.loss, model.fit_intercept)
        self.ceiling = self.datafit.null_loss / self.weight  # The objective exceeds sigma sum s.
        self.regulariser = regulariser_of(model)
        self.noise = 10 * self.least_floor * self.weight  # The objective's rounding error.
        center = self.datafit.objective.center
        if samples.X.is_sparse and center is not None:  # Its products are centred afterwards.
            offsets = np.abs(center / self.datafit.spread)[self.datafit.norms[:-1] > 0]
            self.noise += EPS * offsets.max(initial=0) * self.datafit.null_loss

    def with_floor(self, floor: float) -> LinearProblem:
        objective = replace(
            self.datafit.objective,
            loss=Huber(self.loss.epsilon, floor, self.ceiling),
            noise=self.noise,
        )
        return self.regulariser.problem(SmoothFit(objective, self.datafit.spread))

    def model(self, solution: Solution) -> tuple[Array, float]:
        w, b = self.datafit.split(solution.dense(self.datafit.size))
        return w.copy(), float(b)

    def residuals(self, w: Array, b: float) -> Array:
        return self.samples.y - self.samples.X.matvec(w) - b

    def solve(self, effort: Effort, start: Array | None, history: History) -> Solution:
        context = self.samples.context
        floor = FIRST_FLOOR * self.ceiling
        if start is not None:
            floor = min(floor, max(self._scale(*self.datafit.split(start)) / 2, WARM_FLOOR * floor))
        steps = 0
        bound = 0.0
        share = 1.0  # Of the objective with a floor, that which is left without it.
        earlier = np.inf  # The objective at the last floor.
        while True:
            floor = max(floor, self.least_floor)
            left = Effort(share * effort.tol / 2, min(effort.max_iter - steps, STEPS_AT_A_FLOOR))
            solution = solve(self.with_floor(floor), self.alpha, left, start, history)
            steps += solution.n_iter
            own = solution.certificate
            w, b = self.model(solution)
            clearance = self._scale(w, b) - floor
            chords = [(own.gap, clearance), (earlier - own.dual, floor / FLOOR_STEP - floor)]
            bound = np.fmax(bound, own.dual - floor * self._steepest(chords))
            proof = self.certificate(w, b, bound, own.kkt_violation, effort.tol)
            # With no penalty there is no dual point, and Newton's decrement judges instead.
            exact = clearance > 0 or floor * self.weight <= effort.tol * own.primal
            if np.isnan(own.gap) and exact and not proof.converged:
                proof = own
            spent = steps >= effort.max_iter
            if proof.converged or spent or context.expired or floor == self.least_floor:
                proof = proof if proof is own else explain(proof, context.expired, spent)
                return replace(solution, certificate=proof, n_iter=steps)
            start = solution.dense(self.datafit.size)
            earlier = (
                own.primal if clearance <= 0 and floor * FLOOR_STEP > self.least_floor else np.inf
            )
            floor *= FLOOR_STEP
            share = proof.primal / (proof.primal + floor * self.weight)

    def certificate(
        self, w: Array, b: float, dual: float, violation: float, tol: float
    ) -> Certificate:
        loss = self.loss.expand(self.samples, self.samples.X.matvec(w) + b).value
        primal = loss + self.alpha * (w @ w) / 2
        return from_gap(primal, primal - dual, violation, tol, 10 * self.noise)

    def _scale(self, w: Array, b: float) -> float:
        return self.loss.scale(self.residuals(w, b), self.samples.weights)

    def _steepest(self, chords: list[tuple[float, float]]) -> float:
        """How fast the optimum can fall as the scale goes under its floor. It is convex in the
        scale, so no faster than it rises along any chord (rise, run) above the floor."""
        return max(min([self.weight, *(rise / run for rise, run in chords if run > 0)]), 0)


def judge(model: Any, X: Any, y: Any, sample_weight: Any, tol: float | None) -> Certificate:
    """At the best scale for the model's residuals. The bound is that of a fit that starts there."""
    tol = TOL if tol is None else tol
    w = np.asarray(model.coef_, np.float64)
    b = float(model.intercept_)
    if not np.isfinite(np.append(w, b)).all():
        raise ValueError("The model's coef_ or intercept_ holds NaN or infinity.")
    with Context(getattr(model, "backend", "auto"), None) as context:
        problem = _Problem(model, regression_samples(model, X, y, sample_weight, context))
        effort = Effort(tol / 10, EngineModel.max_iter)
        best = problem.solve(effort, problem.datafit.join(w, b), History(context)).certificate
        bound = best.primal if np.isnan(best.dual) and best.converged else best.dual
        return problem.certificate(w, b, np.fmax(bound, 0), best.kkt_violation, tol)
