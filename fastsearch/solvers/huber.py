"""Huber's regression: what its scale needs around the engine, which fits the coefficients."""

from dataclasses import replace

import numpy as np

from fastsearch.data.samples import Parts, Samples
from fastsearch.losses.huber import OUTLIER_CURVATURE, Huber, sums_within
from fastsearch.penalties.elastic_net import elastic_net
from fastsearch.problems.certificate import Certificate, explain, from_gap
from fastsearch.problems.linear import LinearProblem
from fastsearch.problems.smooth.datafit import SmoothFit
from fastsearch.runtime.arrays import EPS, Array
from fastsearch.runtime.context import History
from fastsearch.solvers.engine import solve
from fastsearch.solvers.solution import Effort, Solution

# Where half of the rows can be fitted exactly the best scale is 0, and the loss has kinks. So the
# scale has a floor, which falls for as long as the scale rests on it.
FIRST_FLOOR = 0.01  # Of the mean loss with no coefficients.
WARM_FLOOR = 0.01  # Of that, at the least, from a warm start.
FLOOR_STEP = 0.1
STEPS_AT_A_FLOOR = 100  # More would crawl on rounding error, and the next floor goes on anyway.
# Along an edge that is nearly level, the outliers' made-up curvature keeps the steps short. So it
# is cut whenever a floor's steps run out.
DAMPING_STEP = 0.01
LEAST_DAMPING = 1e-8
BRACKET = 0.02  # Of the scale, on each side of it.
LEAST_FLOOR = 1e-14  # Of the size of y. Residuals below it are rounding error.
STEPS_AT_A_SCALE = 2  # On Dask. A fit for a scale that will still move need not be exact.
MOST_SCALES = 100


class HuberFit:
    """The loss on those rows, plus alpha |w|^2 / 2."""

    def __init__(self, samples: Parts, epsilon: float, alpha: float, fit_intercept: bool) -> None:
        self.samples = samples
        self.alpha = alpha
        self.weight, size = samples.total(_size_of_y).tolist()
        self.least_floor = LEAST_FLOOR * (size / self.weight or 1)
        self.loss = Huber(epsilon, self.least_floor)
        self.datafit = SmoothFit.of(samples, self.loss, fit_intercept)
        self.ceiling = self.datafit.null_loss / self.weight  # The objective exceeds sigma sum s.
        self.noise = 10 * self.least_floor * self.weight  # The objective's rounding error.
        center = self.datafit.objective.center
        if isinstance(samples, Samples) and center is not None:
            used = self.datafit.norms[:-1] > 0
            cancellation = samples.X.cancellation(center[used] / self.datafit.spread[used])
            self.noise += EPS * cancellation * self.datafit.null_loss

    def with_floor(
        self, floor: float, fixed: bool = False, damping: float = OUTLIER_CURVATURE
    ) -> LinearProblem:
        ceiling = floor if fixed else max(self.ceiling, 2 * floor)
        loss = Huber(self.loss.epsilon, floor, ceiling, damping)
        objective = replace(self.datafit.objective, loss=loss, noise=self.noise)
        penalty = elastic_net(self.samples.shape[1], 0.0)
        return LinearProblem(SmoothFit(objective, self.datafit.spread), penalty)

    def model(self, solution: Solution) -> tuple[Array, float]:
        w, b = self.datafit.split(solution.dense(self.datafit.size))
        return w.copy(), float(b)

    def scale(self, w: Array, b: float) -> float:
        sizes = self.samples.transform(_with_residual_sizes, w, b)
        return self.loss.scale_from(lambda limit: sizes.total(_sums_within, limit))

    def beyond(self, w: Array, b: float, limit: float) -> Array:
        """Whether each row's residual exceeds the limit."""
        sizes = self.samples.transform(_with_residual_sizes, w, b)
        return np.concatenate(sizes.total(_beyond, limit))

    def solve(self, effort: Effort, start: Array | None, history: History) -> Solution:
        route = self._by_turns if self.samples.is_remote else self._on_falling_floors
        return route(effort, start, history)

    def _by_turns(self, effort: Effort, start: Array | None, history: History) -> Solution:
        """At a fixed scale the loss is a sum over rows, so scale and coefficients take turns.

        It ends where the coefficients need no step at their own best scale. The engine's dual point
        then breaks the scale's constraint by at most gap / sigma, which costs that times the best
        scale; and that is under primal / sum s.
        """
        context = self.samples.context
        values = self.datafit.objective.null_model() if start is None else start
        steps = 0
        for _ in range(MOST_SCALES):
            w, b = self.datafit.split(values)
            sigma = self.scale(w, b)
            factor = max(self._primal(w, b, sigma) / (self.weight * sigma), 1)
            some = Effort(effort.tol / factor, min(effort.max_iter - steps, STEPS_AT_A_SCALE))
            solution = solve(self.with_floor(sigma, fixed=True), self.alpha, some, values, history)
            values = solution.dense(self.datafit.size)
            steps += solution.n_iter
            if not solution.n_iter:
                break
        own = solution.certificate
        if np.isnan(own.gap) and not solution.n_iter and sigma > self.least_floor:  # No penalty.
            return replace(solution, n_iter=steps)
        bound = 0.0 if solution.n_iter else np.fmax(own.primal - factor * own.gap, 0)
        proof = self.certificate(*self.model(solution), bound, own.kkt_violation, effort.tol)
        proof = explain(proof, context.expired, steps >= effort.max_iter)
        return replace(solution, certificate=proof, n_iter=steps)

    def _on_falling_floors(self, effort: Effort, start: Array | None, history: History) -> Solution:
        context = self.samples.context
        floor = FIRST_FLOOR * self.ceiling
        if start is not None:
            floor = min(floor, max(self.scale(*self.datafit.split(start)) / 2, WARM_FLOOR * floor))
        steps = 0
        bound = 0.0
        share = 1.0  # Of the objective with a floor, that which is left without it.
        earlier = np.inf  # The objective at the last floor.
        damping = OUTLIER_CURVATURE
        while True:
            floor = max(floor, self.least_floor)
            left = Effort(share * effort.tol / 2, min(effort.max_iter - steps, STEPS_AT_A_FLOOR))
            solution = solve(
                self.with_floor(floor, damping=damping), self.alpha, left, start, history
            )
            steps += solution.n_iter
            own = solution.certificate
            w, b = self.model(solution)
            clearance = self.scale(w, b) - floor
            chords = [(own.gap, clearance), (earlier - own.dual, floor / FLOOR_STEP - floor)]
            bound = np.fmax(bound, own.dual - floor * self._steepest(chords))
            if clearance > 0 and own.gap > 0 and not (own.converged or context.expired):
                bound = max(bound, self._bracketed(solution, floor + clearance, left.tol))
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
            if solution.n_iter == STEPS_AT_A_FLOOR and damping > LEAST_DAMPING:
                damping *= DAMPING_STEP
                continue
            earlier = (
                own.primal if clearance <= 0 and floor * FLOOR_STEP > self.least_floor else np.inf
            )
            floor *= FLOOR_STEP
            share = proof.primal / (proof.primal + floor * self.weight)

    def _bracketed(self, near: Solution, sigma: float, tol: float) -> float:
        """A lower bound for where the optimum hardly depends on the scale, which stalls the steps.
        It is convex in the scale. So if it is higher on both sides of sigma, it can fall between
        them by no more than it rises."""
        effort, start = Effort(tol / 1000, STEPS_AT_A_FLOOR), near.dense(self.datafit.size)
        middle, *sides = (
            solve(self.with_floor(scale, fixed=True), self.alpha, effort, start).certificate
            for scale in sigma * (1 + BRACKET * np.array([0, -1, 1]))
        )
        if not all(side.dual >= middle.primal for side in sides):
            return 0.0
        return 2 * middle.dual - max(side.primal for side in sides)

    def certificate(
        self, w: Array, b: float, dual: float, violation: float, tol: float
    ) -> Certificate:
        primal = self._primal(w, b, self.scale(w, b))
        return from_gap(primal, primal - dual, violation, tol, 10 * self.noise)

    def _primal(self, w: Array, b: float, sigma: float) -> float:
        loss = self.samples.total(_loss, Huber(self.loss.epsilon, sigma, sigma), w, b)
        return loss + self.alpha * float(w @ w) / 2

    def _steepest(self, chords: list[tuple[float, float]]) -> float:
        """How fast the optimum can fall as the scale goes under its floor. It is convex in the
        scale, so no faster than it rises along any chord (rise, run) above the floor."""
        return max(min([self.weight, *(rise / run for rise, run in chords if run > 0)]), 0)


def _size_of_y(part: Samples) -> Array:
    return np.array([part.weights.sum(), (part.weights * np.abs(part.y)).sum()])


def _with_residual_sizes(part: Samples, w: Array, b: float) -> Samples:
    return replace(part, y=np.abs(part.y - part.X.matvec(w) - b))


def _sums_within(part: Samples, limit: float) -> Array:
    return sums_within(part.y, part.weights, limit)


def _beyond(part: Samples, limit: float) -> list[Array]:
    return [part.y > limit]


def _loss(part: Samples, loss: Huber, w: Array, b: float) -> float:
    return loss.expand(part, part.X.matvec(w) + b).value
