"""L2 logistic regression on an X small enough to copy, where the interpreter would take most of a
step's time. One compiled loop holds the copy, the point and the preconditioner along a path."""

from math import log, prod

import numpy as np

from fastsearch.data.samples import Samples
from fastsearch.losses.logistic import Logistic, Softmax
from fastsearch.problems.certificate import explain, from_gap
from fastsearch.problems.gap import ROUNDING
from fastsearch.problems.linear import LinearProblem
from fastsearch.problems.smooth.datafit import SmoothFit
from fastsearch.runtime.arrays import Array
from fastsearch.runtime.context import History
from fastsearch.solvers import plan
from fastsearch.solvers.solution import Effort, Solution

# Of the ridge over a column's squared norm. Beyond these, float32 cannot steer.
LEAST_RIDGE = 1e-13
MOST_RIDGE = 1e15
FAR = 30  # Deviations from 0, beyond which a sparse column's mean takes too many of its digits.
# A tol below the first asks for the coefficients' digits, which come as the gap's square root. The
# loop then aims below tol, by up to the second.
TIGHT = 1e-6
LEAST_MARGIN = 1e-4
MOST_STEPS = 50  # For one alpha. Ten or so are usual, so more are a crawl.
CALL_WORK = 1 << 22  # Entries times classes times steps, which bounds one compiled call.


class SmallLogistic:
    """Its weights sum to 1, and its columns have deviation 1. Sparse ones are not centred."""

    @classmethod
    def of(cls, problem: LinearProblem, start: Array | None) -> "SmallLogistic | None":
        """None unless X is small, and each of its columns is under a ridge."""
        fit, penalty = problem.datafit, problem.penalty_on_columns
        assert isinstance(fit, SmoothFit)
        objective, samples = fit.objective, fit.samples
        if type(objective.loss) not in (Logistic, Softmax) or not isinstance(samples, Samples):
            return None
        if not (penalty.is_smooth and plan.is_small_logistic(samples, fit.width)):
            return None
        used = (objective.norms[:-1] > 0) & (penalty.l1 == 0)
        if not (used.any() and penalty.l2[used].all()):
            return None
        if (lines := samples.X.unsorted_rows()) is None and samples.X.size < prod(samples.shape):
            return None  # A dense copy would be larger than the plan allowed for.
        center = None if lines is None else objective.center
        if center is not None and (np.abs(center) > FAR * fit.spread)[used].any():
            return None
        return cls(problem, fit, samples, lines, used, start)

    def __init__(
        self,
        problem: LinearProblem,
        fit: SmoothFit,
        samples: Samples,
        lines: tuple[Array, Array, Array] | None,
        used: Array,
        start: Array | None,
    ) -> None:
        objective, X, kernels = fit.objective, samples.X, fit.context.kernels.logistic_newton
        self._problem = problem
        self._fit = fit
        self._weight = samples.weights.sum()
        self._places = np.append(used | (lines is None), True).nonzero()[0]
        columns, rows = self._places[:-1], samples.weights.nonzero()[0]
        norms = (objective.norms * np.append(used, True))[self._places]
        inverse = 1 / np.where(norms > 0, norms, np.inf)
        self._scale = inverse * self._weight**0.5
        with np.errstate(over="ignore"):
            self._ridge = problem.penalty_on_columns.l2[columns] * inverse[:-1] * inverse[:-1]
        self._range = self._ridge[norms[:-1] > 0].min(), self._ridge.max()
        center = np.zeros(len(used)) if objective.center is None else objective.center
        self._offsets = np.zeros(len(norms))  # The centre that the copy lacks.
        self._parts = plan.logistic_parts(X, len(columns), fit.width)
        shape = self._scale[:-1], fit.width, self._parts
        factors = plan.logistic_factors(len(norms), fit.width)
        if lines is not None:
            lines = (factors and X.sparse_rows()) or lines  # A Gram matrix's triangle needs order.
            self._offsets[:-1] = center[columns] * self._scale[:-1]
            # Among rows of like length, the processor foresees where each ends.
            rows = rows[np.diff(lines[2]).astype(np.uint16)[rows].argsort(kind="stable")]
            places = np.full(len(used), -1)
            places[columns] = np.arange(len(columns))
            Z = kernels.sparse_design(*lines, rows, places, *shape)
        else:
            Z = kernels.dense_design(X.dense_rows(slice(None)), rows, center, *shape)
        self._newton = kernels.Newton(
            Z,
            samples.y[rows],
            samples.weights[rows] / self._weight,
            self._offsets,
            norms * self._weight**0.5,
            factors,
        )
        self._steps_in_call = max(CALL_WORK // (X.size * fit.width), 1)
        self._doubtful = start is not None
        self.start_at(start)

    def start_at(self, values: Array | None) -> None:
        objective = self._fit.objective
        if values is None:
            W = np.zeros((len(self._places), self._fit.width))
            W[-1] = objective.loss.best_constant(objective.samples) if objective.norms[-1] else 0
            objective.without_drift(W[-1:])
        else:
            W = objective.without_drift(values.reshape(-1, self._fit.width)[self._places])
            W /= np.where(self._scale > 0, self._scale, np.inf)[:, None]
            W[-1] -= np.einsum("j,jk", self._offsets, W)
        self._newton.start_at(W)

    def suits(self, alpha: float) -> bool:
        least, most = map(float, self._range)
        return alpha * least > LEAST_RIDGE and alpha * most < MOST_RIDGE

    def solve(self, alpha: float, effort: Effort, history: History | None) -> tuple[Solution, bool]:
        """The solution, and whether float32 stopped its progress."""
        if self._parts == 1:
            return self._solve(alpha, effort, history)
        with self._fit.context.team.helping(self._newton, self._parts - 1):
            return self._solve(alpha, effort, history)

    def _solve(
        self, alpha: float, effort: Effort, history: History | None
    ) -> tuple[Solution, bool]:
        newton, context = self._newton, self._fit.context
        tol = max(effort.tol, ROUNDING) * max(min(effort.tol / TIGHT, 1) ** 2, LEAST_MARGIN)
        newton.penalise(alpha * self._ridge)
        # Where scores are large and wrong the curvature vanishes, and Newton's steps are lost.
        if self._doubtful and not newton.loss <= log(max(self._fit.width, 2)):
            self.start_at(None)
            newton.penalise(alpha * self._ridge)
        self._doubtful = False
        C, steps = self._problem.factor(alpha), 0
        most = self._steps_in_call if history is None else 1
        while True:
            allowed = (
                0 if context.expired else min(most, effort.max_iter - steps, MOST_STEPS - steps)
            )
            value, gap, violation, taken = newton.run(tol, allowed)
            primal, gap = C * self._weight * value, C * self._weight * gap
            steps += taken
            if taken and history is not None:
                history.record(primal, gap)
            if gap <= tol * primal or taken < most:
                break
        proof = from_gap(primal, gap, C * violation, effort.tol, ROUNDING * primal)
        proof = explain(proof, context.expired, steps >= effort.max_iter)
        loss = self._weight * newton.loss
        solution = Solution(
            alpha, slice(None), self._values(), proof, steps, loss, plan.SMALL_LOGISTIC
        )
        return solution, not (proof.converged or context.expired or steps >= effort.max_iter)

    def _values(self) -> Array:
        W = self._newton.coefficients()
        W[-1] += np.einsum("j,jk", self._offsets, W)
        W *= self._scale[:, None]
        if len(W) > len(self._fit.spread):
            return W.ravel()
        theta = np.zeros((len(self._fit.spread) + 1, W.shape[1]))
        theta[self._places] = W
        return theta.ravel()
