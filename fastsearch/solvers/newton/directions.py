"""Newton's equations H d = -g for a smooth objective: by Cholesky, or by conjugate gradient."""

from functools import partial
from math import prod

import numpy as np
from scipy.linalg import lapack

from fastsearch.data.dense import DenseMatrix
from fastsearch.data.samples import Samples
from fastsearch.problems.smooth.hessian import (
    hessian,
    hessian_product,
    newton_step,
    with_typical_curvature,
)
from fastsearch.problems.smooth.loss import SmoothLoss
from fastsearch.problems.smooth.objective import Expansion, Objective, Point
from fastsearch.problems.smooth.rough import rough_product
from fastsearch.runtime.arrays import Array
from fastsearch.solvers.krylov import Product, solve_cg
from fastsearch.solvers.newton.iteration import Progress

INVERSE_STEPS = 4  # That one preconditioner serves.
LARGEST_SYSTEM = 4096  # Unknowns, beyond which factoring would hold up Ctrl-C.
LARGEST_SENT = 1024  # Unknowns, up to which sending a Hessian beats a round for each product.
ROWS_PER_COLUMN = 16  # In the first sampled Hessian. Its relative error is about 1 / sqrt(that).
SHORT_STEP = 5e-3  # A relative decrease below this hardly changes the Hessian.
SMALL_GRAM = 1 << 22  # Multiply-adds, below which approximating a Hessian saves nothing.


class Economy:
    """Early Hessians come from a sample of the rows, in float32, and serve twice once steps are
    short. Near the optimum the sample doubles each time, and a step that proves too long ends the
    economy. With no penalty there is none, since the verdict then rests on the Hessian."""

    def __init__(self, objective: Objective) -> None:
        self.objective, self.rows = objective, np.flatnonzero(objective.norms)
        m, n = objective.samples.shape[0], len(self.rows)
        work = m * n * (n + 32) * prod(objective.loss.outputs) ** 2
        worthwhile = objective.is_penalised and work > SMALL_GRAM
        self.share = min(_first_share(m, n), 1) if worthwhile else np.inf
        self.spare: Array | None = None

    def hessian(self, point: Point, progress: Progress) -> Array:
        spare, self.spare = self.spare, None
        near = progress.decrease < SHORT_STEP and not progress.damped
        if spare is not None and near and not self.objective.samples.is_remote:  # Steps cost more.
            return spare
        self.share *= np.inf if progress.damped else 1 + (progress.decrease < 0.1)
        if self.share > 128:
            return hessian(self.objective, point, self.rows)
        H = hessian(
            self.objective, point, self.rows, self.share if self.share < 1 else np.inf, np.float32
        )
        H.flat[:: len(H) + 1] *= 1 + 1e-5  # This outweighs the rounding, so H stays definite.
        self.spare = H.copy()
        return H


class Factored(Economy):
    def __call__(self, point: Point, progress: Progress) -> Array:
        H, g = self.hessian(point, progress), self.objective.smooth_gradient(point)
        return without_drift(self.objective, newton_step(self.objective, H, self.rows, g))


class Iterative:
    """Conjugate gradient in scaled variables, stopped early while the optimum is far.

    Two dearer methods take over for good, each once a solve has cost more products than it would:
    one inverted Gram matrix that preconditions every class, and then factoring the whole Hessian.
    """

    def __init__(
        self, objective: Objective, sharing: float = np.inf, factoring: float = np.inf
    ) -> None:
        self.objective, self.sharing, self.factoring, self.most = objective, sharing, factoring, 0
        self.fallback = Factored(objective)
        self.inverse: DenseMatrix | None = None
        self.age, self.decrease, self.share = 0, np.inf, _first_share(*objective.samples.shape)
        self.rough = objective.is_penalised and bool(objective.loss.outputs)

    def __call__(self, point: Point, progress: Progress) -> Array:
        if self.most >= self.factoring:
            return self.fallback(point, progress)
        objective, context = self.objective, self.objective.samples.context
        curvature, weight = point.rows.total(_curvature_and_weight, objective.loss)
        scale = objective.by_row(self._scale(curvature / weight))
        rtol = min(max(progress.decrease**0.25 / 4, progress.wanted**0.5 / 2, 1e-4), 0.25)
        product = self._product(point, progress, weight, rtol)
        ridge = objective.by_row(objective.l2)

        def multiply(v: Array) -> Array:
            d = scale * v
            result = product(d)
            result += np.multiply(ridge, d, out=d)
            return np.multiply(scale, result, out=result)

        b = without_drift(objective, -scale * objective.smooth_gradient(point))
        limit = int(min(self.factoring + 1, 10 * b.size + 10))
        inverse = self._preconditioner(point, scale) if self.most > self.sharing else None
        solution = solve_cg(multiply, b, rtol, limit, inverse, lambda x, r: context.expired)
        self.most = max(self.most, solution.iterations)
        return without_drift(objective, scale * (solution.x if solution.iterations else b))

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


def _first_share(m: int, n: int) -> float:
    return max((ROWS_PER_COLUMN * n + 1500) / m, 1 / 14)


def _shared_inverse(objective: Objective, point: Point, scale: Array) -> DenseMatrix | None:
    """Of one matrix that stands for every class's block, in the variables of `hessian`."""
    rows = np.flatnonzero(objective.norms)
    share, norms = (
        ROWS_PER_COLUMN / 2 * len(rows) / objective.samples.shape[0],
        objective.norms[rows],
    )
    M = hessian(objective, with_typical_curvature(objective, point), rows, share, np.float32)
    floor = 1e-4 * (M.diagonal() + (scale[rows] * norms) ** -2)  # It outweighs the rounding.
    M.flat[:: len(M) + 1] += floor + objective.l2[rows] / norms**2
    factor, failed = lapack.dpotrf(M.T, clean=False, overwrite_a=True)
    if failed:
        return None
    root = lapack.dtrtri(factor, overwrite_c=True)[0]  # Two calls, with room for Ctrl-C between.
    context, inverse = objective.samples.context, lapack.dlauum(root, overwrite_c=True)[0].T
    context.kernels.gram.mirror(inverse, 0, len(inverse))
    return DenseMatrix(inverse, context)


def _curvature_and_weight(part: Expansion, loss: SmoothLoss) -> tuple[float, float]:
    return loss.typical(part.context.kernels, part.curvature).sum(), part.weights.sum()


def without_drift(objective: Objective, theta: Array) -> Array:
    """Remove, in place, the part that changes no loss. An optimum has none, except under L1."""
    v = objective.loss.invariant()
    if v is not None:
        theta -= np.outer((theta @ v) * (objective.l1 == 0), v)
    return theta


def choose(objective: Objective, solver: str) -> Factored | Iterative:
    """The rule that `solver` names or, for "auto", the one that the shape makes cheaper."""
    n, K = int(np.count_nonzero(objective.norms)), prod(objective.loss.outputs)
    fits = 0 < n * K <= LARGEST_SYSTEM
    if solver == "cg" or n == 0:
        return Iterative(objective)
    if (solver == "newton" and fits) or (objective.samples.is_remote and n * K <= LARGEST_SENT):
        return Factored(objective)
    product, gram = objective.samples.total(_nanoseconds, n, K)

    def products(grams: int, order: int) -> float:
        return (grams * gram + order**3 / 100 + 5 * order**2) / product

    cost = products(max(K * (K - 1) // 2, 1), n * K) if fits else np.inf
    sharing = 4 + 2 * products(1, n) if K > 1 and n <= LARGEST_SYSTEM else np.inf
    return (
        Factored(objective)
        if cost < (8 if K == 1 else 3)
        else Iterative(objective, sharing, 2 * cost)
    )


def _nanoseconds(part: Samples, n: int, K: int) -> tuple[float, float]:
    """Rough costs of one product with the Hessian, and of one weighted Gram matrix."""
    m, size = part.shape[0], part.X.size
    rows = min(m, 12 * ROWS_PER_COLUMN * n)
    if isinstance(part.X, DenseMatrix):
        gram = 6e4 + 12 * m + rows * (20 + n * (0.7 + n / 200))
        return 3e4 + size * (0.25 + K / 32) + 2 * m * K, gram
    return 4e4 + size * (1 + K / 4), 1e6 + size * (15 + size * rows / m**2 / 2)
