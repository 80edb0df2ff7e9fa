"""Newton's equations H d = -g for a smooth objective: by Cholesky, or by conjugate gradient."""

from abc import ABC, abstractmethod
from functools import partial
from math import prod

import numpy as np

from fastsearch.data.matrix import Matrix
from fastsearch.data.samples import as_matrix
from fastsearch.linalg import cholesky
from fastsearch.losses.base import Expansion, Loss
from fastsearch.problems.smooth.hessian import (
    FLOAT32_JITTER,
    hessian,
    hessian_product,
    newton_step,
    with_mean_curvature,
)
from fastsearch.problems.smooth.objective import Objective, Point
from fastsearch.problems.smooth.rough import rough_product
from fastsearch.runtime.arrays import EPS, Array
from fastsearch.solvers import plan, tuning
from fastsearch.solvers.krylov import Product, solve_cg
from fastsearch.solvers.newton.factors import FactorPreconditioner
from fastsearch.solvers.newton.iteration import Progress

INVERSE_STEPS = 4  # That one preconditioner serves.
SHORT_STEP = 5e-3  # A relative decrease below this hardly changes the Hessian,
TINY_STEP = 1e-9  # and one below this leaves it right to four digits.
LEAST_SHARE = 1 / 14  # Of the rows. Sampling fewer saves little beside a pass over X.
EXACT_SHARE = 128  # Seven doublings past all the rows, float32 is given up too.
EXACT_RTOL = 1e-7  # It reaches the weak directions, which hide from a looser solve.


class Directions(ABC):
    """`unexplained` is the least relative decrement that the last `exact` step left out."""

    plan: plan.Plan
    unexplained = 0.0
    polishing = False  # Whether an optimum is proved to exist, and only digits are left to gain.

    @abstractmethod
    def __call__(self, point: Point, progress: Progress) -> Array: ...

    @abstractmethod
    def exact(self, point: Point, step: Array) -> Array:
        """The last step again, or a better one if that was too rough to prove anything."""


class Factored(Directions):
    """Early Hessians come from a sample of the rows, in float32, and serve twice once steps are
    short. Near the optimum the sample doubles each time, and a step that proves too long ends the
    sampling. A verdict that rests on the Hessian gets the exact one."""

    def __init__(self, objective: Objective, chosen: plan.Plan) -> None:
        self.plan = chosen
        self.objective = objective
        self.rows = np.flatnonzero(objective.norms)
        m, n = objective.samples.shape[0], len(self.rows)
        work = m * n * (n + 32) * prod(objective.loss.outputs) ** 2
        self.share = min(first_share(m, n), 1) if work > tuning.SMALL_GRAM else np.inf
        if not objective.is_penalised:  # A sample may miss a rare column, which has no ridge.
            self.share = max(self.share, 1)
        self.spare: Array | None = None
        self.H = np.zeros((0, 0))

    def __call__(self, point: Point, progress: Progress) -> Array:
        self.H = self._hessian(point, progress)
        return self._solve(point)

    def exact(self, point: Point, step: Array) -> Array:
        if self.share <= EXACT_SHARE:
            self.share, self.spare = np.inf, None
            step = self(point, Progress())
        self.unexplained = self._left_out(point, step)
        return step

    def _solve(self, point: Point) -> Array:
        objective = self.objective
        step = newton_step(objective, self.H.copy(), self.rows, objective.full_gradient(point))
        return objective.without_drift(step)

    def _left_out(self, point: Point, step: Array) -> float:
        """Along a direction that the solve took for flat, the curvature is below rounding error."""
        objective, norms = self.objective, self.objective.by_row(self.objective.norms[self.rows])
        gradient = point.gradient + objective.by_row(objective.l2) * (point.theta + step)
        residual = (
            self.H @ (step[self.rows] * norms).ravel() + (gradient[self.rows] / norms).ravel()
        )
        flat = 4 * len(self.H) * EPS * np.maximum(self.H.diagonal(), self.H.diagonal().mean())
        return float(residual @ (residual / (flat + 1e-290))) / (
            2 * point.value + objective.noise or 1
        )

    def _hessian(self, point: Point, progress: Progress) -> Array:
        if self.polishing and progress.decrease < TINY_STEP and self.share > EXACT_SHARE:
            return self.H
        spare, self.spare = self.spare, None
        near = progress.decrease < SHORT_STEP and not progress.damped
        if spare is not None and near and not self.objective.samples.is_remote:  # Steps cost more.
            return spare
        self.share *= np.inf if progress.damped else 1 + (progress.decrease < 0.1)
        if self.share > EXACT_SHARE:
            return hessian(self.objective, point, self.rows)
        share = self.share if self.share < 1 else np.inf
        H = self.spare = hessian(self.objective, point, self.rows, share, np.float32)
        H.flat[:: len(H) + 1] *= 1 + FLOAT32_JITTER
        return H


class Iterative(Directions):
    """Conjugate gradient in scaled variables, stopped early while the optimum is far.

    Two dearer methods take over for good, each once a solve has cost more products than it would:
    one inverted Gram matrix that preconditions every class, and then factoring the whole Hessian.
    Their costs are counted in products.
    """

    def __init__(
        self, objective: Objective, chosen: plan.Plan, inverse_cost: float, factor_cost: float
    ) -> None:
        self.plan = chosen
        self.objective = objective
        self.inverse_cost = inverse_cost
        self.factor_cost = factor_cost
        self.most_products = 0  # In one solve so far.
        slow = plan.Plan(plan.CHOLESKY, "conjugate gradient proved slower")
        self.fallback = Factored(objective, slow)
        self.inverse: Matrix | None = None
        self.of_factors = FactorPreconditioner(objective)
        self.age = 0
        self.decrease = np.inf
        self.share = first_share(*objective.samples.shape)
        self.rough = objective.is_penalised and bool(objective.loss.outputs)

    def exact(self, point: Point, step: Array) -> Array:
        """Conjugate gradient's decrement is a lower bound, so a Hessian that fits is factored."""
        if self.plan is self.fallback.plan or np.isfinite(self.factor_cost):
            self.most_products = int(self.factor_cost) + 1
            if self.plan is not self.fallback.plan:
                self.fallback.share = np.inf
                step = self(point, Progress())
            step = self.fallback.exact(point, step)
            self.unexplained = self.fallback.unexplained
            return step
        return self._solve(point, Progress(0.0), EXACT_RTOL)

    def __call__(self, point: Point, progress: Progress) -> Array:
        if self.most_products >= self.factor_cost:
            self.plan = self.fallback.plan
            self.fallback.polishing = self.polishing
            return self.fallback(point, progress)
        rtol = min(max(progress.decrease**0.25 / 4, progress.wanted**0.5 / 2, 1e-4), 0.25)
        return self._solve(point, progress, rtol)

    def _solve(self, point: Point, progress: Progress, rtol: float) -> Array:
        objective, context = self.objective, self.objective.samples.context
        curvature, weight = point.rows.total(_curvature_and_weight, objective.loss)
        scale = objective.by_row(self._scale(curvature / weight))
        product = self._product(point, progress, weight, rtol)
        ridge = objective.by_row(objective.l2)

        def multiply(v: Array) -> Array:
            d = scale * v
            result = product(d)
            result += np.multiply(ridge, d, out=d)
            return np.multiply(scale, result, out=result)

        b = objective.without_drift(-scale * objective.full_gradient(point))
        limit = int(min(self.factor_cost + 1, 10 * b.size + 10))
        inverse = self.of_factors.at(point, scale)
        if inverse is None and self.most_products > self.inverse_cost:
            inverse = self._preconditioner(point, scale)
        solution = solve_cg(multiply, b, rtol, limit, inverse, lambda x, r: context.expired)
        self.most_products = max(self.most_products, solution.iterations)
        return objective.without_drift(scale * (solution.x if solution.iterations else b))

    def _product(self, point: Point, progress: Progress, weight: float, rtol: float) -> Product:
        """Rough products, from more rows for a closer solve, until short steps stop shrinking."""
        before, self.decrease = self.decrease, progress.decrease
        if self.decrease < SHORT_STEP and (progress.damped or self.decrease > before / 2):
            self.rough = False
        if not self.rough:
            return partial(hessian_product, self.objective, point)
        self.share *= 8 if progress.damped else 1  # The sample may have missed a rare column.
        return rough_product(self.objective, point, weight, self.share * (0.15 / rtol) ** 2)

    def _scale(self, curvature: float) -> Array:
        """Between the Hessian's diagonal, which evens out the columns' sizes, and the ridge alone,
        which keeps together the many eigenvalues that it dominates."""
        norms = self.objective.norms
        diagonal = self.objective.l2 + max(curvature, 1e-16) / 10 * norms**2
        return np.where((norms > 0) & (diagonal > 0), diagonal, np.inf) ** -0.5

    def _preconditioner(self, point: Point, scale: Array) -> Product | None:
        if self.age % INVERSE_STEPS == 0:
            self.inverse = _shared_inverse(self.objective, point, scale[:, 0])
        inverse, rows, self.age = self.inverse, self.fallback.rows, self.age + 1
        if inverse is None:
            return None
        factors = 1 / (self.objective.norms[rows, None] * scale[rows])

        def apply(r: Array) -> Array:
            z = np.zeros_like(r)
            z[rows] = inverse.matvec(r[rows] * factors) * factors
            return z

        return apply


def first_share(m: int, n: int) -> float:
    """Of m rows, for a first Hessian in n unknowns."""
    return max((tuning.ROWS_PER_COLUMN * n + 1500) / m, LEAST_SHARE)


def _shared_inverse(objective: Objective, point: Point, scale: Array) -> Matrix | None:
    """Of one matrix that stands for every class's block, in the variables of `hessian`."""
    rows = np.flatnonzero(objective.norms)
    share = tuning.ROWS_PER_COLUMN / 2 * len(rows) / objective.samples.shape[0]
    norms, context = objective.norms[rows], objective.samples.context
    M = hessian(objective, with_mean_curvature(objective, point), rows, share, np.float32)
    floor = 1e-4 * (M.diagonal() + (scale[rows] * norms) ** -2)  # It outweighs the rounding.
    M.flat[:: len(M) + 1] += floor + objective.l2[rows] / norms**2
    factor = cholesky(M, context)
    return None if factor is None else as_matrix(factor.inverse(), context)


def _curvature_and_weight(part: Expansion, loss: Loss) -> tuple[float, float]:
    return loss.mean_curvature(part).sum(), part.weights.sum()


def choose(objective: Objective, solver: str) -> Directions:
    """The rule that `solver` names or, for "auto", the one that the shape makes cheaper."""
    n, K = int(np.count_nonzero(objective.norms)), prod(objective.loss.outputs)
    chosen, inverse_cost, factor_cost = plan.for_newton(
        objective.samples, n, K, solver, objective.loss.is_separable
    )
    if chosen.route == plan.CHOLESKY:
        return Factored(objective, chosen)
    return Iterative(objective, chosen, inverse_cost, factor_cost)
