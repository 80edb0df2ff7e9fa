"""Newton's equations H d = -g for a smooth objective: by Cholesky, or by conjugate gradient."""

import numpy as np

from fastsearch.data.dense import DenseMatrix
from fastsearch.data.samples import Samples
from fastsearch.problems.smooth.hessian import hessian, hessian_product, newton_step
from fastsearch.problems.smooth.objective import Expansion, Objective, Point
from fastsearch.runtime.arrays import Array
from fastsearch.solvers.krylov import solve_cg
from fastsearch.solvers.newton.iteration import Progress

LARGEST_SYSTEM = 6000  # Unknowns, beyond which no Hessian is formed.
ROWS_PER_COLUMN = 48  # In the first sampled Hessian. Its relative error is about 1 / sqrt(that).
SMALL_GRAM = 1 << 22  # Multiply-adds, below which approximating a Hessian saves nothing.


class Economy:
    """Early Hessians come from a sample of the rows, in float32. The sample doubles at each step,
    and a step that proves too long ends the economy. With no penalty there is none, since the
    verdict then rests on the Hessian."""

    def __init__(self, objective: Objective) -> None:
        self.objective, self.rows = objective, np.flatnonzero(objective.norms)
        m, n = objective.samples.shape[0], len(self.rows)
        worthwhile = objective.is_penalised and m * n * n > SMALL_GRAM
        self.share = min(ROWS_PER_COLUMN * n / m, 1) if worthwhile else np.inf

    def hessian(self, point: Point, progress: Progress) -> Array:
        share = np.inf if progress.damped else self.share
        self.share = 2 * share
        if share > 128:
            return hessian(self.objective, point, self.rows)
        H = hessian(self.objective, point, self.rows, share, np.float32)
        H.flat[:: len(H) + 1] *= 1 + 1e-5  # This outweighs the rounding, so H stays definite.
        return H


class Factored(Economy):
    def __call__(self, point: Point, progress: Progress) -> Array:
        H, g = self.hessian(point, progress), self.objective.smooth_gradient(point)
        return without_drift(self.objective, newton_step(self.objective, H, self.rows, g))


class Iterative:
    """Conjugate gradient in scaled variables, stopped early while the optimum is far.

    Once a solve needs more than `budget` products, factoring takes over for good.
    """

    def __init__(self, objective: Objective, budget: float = np.inf) -> None:
        self.objective, self.budget, self.fallback = objective, budget, Factored(objective)

    def __call__(self, point: Point, progress: Progress) -> Array:
        if self.budget == 0:
            return self.fallback(point, progress)
        objective, context = self.objective, self.objective.samples.context
        scale = objective.by_row(self._scale(point))
        ridge = objective.by_row(objective.l2)

        def multiply(v: Array) -> Array:
            d = scale * v
            product = hessian_product(objective, point, d)
            product += np.multiply(ridge, d, out=d)
            return np.multiply(scale, product, out=product)

        rtol = min(max(progress.decrease**0.25 / 4, progress.wanted**0.5 / 2, 1e-4), 0.25)
        b = without_drift(objective, -scale * objective.smooth_gradient(point))
        limit = int(min(self.budget, 10 * b.size + 10))
        solution = solve_cg(multiply, b, rtol, limit, stop=lambda x, r: context.expired)
        if solution.iterations >= self.budget:
            self.budget = 0
        return without_drift(objective, scale * (solution.x if solution.iterations else b))

    def _scale(self, point: Point) -> Array:
        """Between the Hessian's diagonal, which evens out the columns' sizes, and the ridge alone,
        which keeps together the many eigenvalues that it dominates."""
        curvature, weight = point.rows.total(_curvature_and_weight)
        diagonal = self.objective.l2 + DIAGONAL * curvature / weight * self.objective.norms**2
        return np.where(self.objective.norms * (diagonal > 0) > 0, diagonal, np.inf) ** -0.5


DIAGONAL = 0.1


def _curvature_and_weight(part: Expansion) -> tuple[float, float]:
    """The slopes' size stands for the curvature's, whose storage is the loss's own affair."""
    return np.abs(part.slope).sum() / part.slope[0].size / 2, part.weights.sum()


def without_drift(objective: Objective, theta: Array) -> Array:
    """Remove, in place, the part that changes no loss. An optimum has none, except under L1."""
    v = objective.loss.invariant()
    if v is not None:
        theta -= np.outer((theta @ v) * (objective.l1 == 0), v)
    return theta


def choose(objective: Objective, solver: str) -> Factored | Iterative:
    n, K = np.count_nonzero(objective.norms), int(np.prod(objective.loss.outputs))
    if solver == "cg" or not 0 < n * K <= LARGEST_SYSTEM:
        return Iterative(objective)
    if solver == "newton":
        return Factored(objective)
    product, gram = objective.samples.total(_nanoseconds, n, K)
    factoring = max(K * (K - 1) // 2, 1) * gram + (n * K) ** 3 / 100 + 5 * (n * K) ** 2
    products = factoring / product
    return Factored(objective) if products < 8 else Iterative(objective, 2 * products)


def _nanoseconds(part: Samples, n: int, K: int) -> tuple[float, float]:
    """Rough costs of one product with the Hessian, and of one weighted Gram matrix."""
    m, size = part.shape[0], part.X.size
    rows = min(m, 4 * ROWS_PER_COLUMN * n)
    if isinstance(part.X, DenseMatrix):
        return 4e4 + size * (0.25 + K / 16), 8e4 + rows * n * (0.7 + n / 200)
    return 4e4 + size * (1 + K / 4), 1e6 + size * (15 + size * rows / m**2 / 2)
