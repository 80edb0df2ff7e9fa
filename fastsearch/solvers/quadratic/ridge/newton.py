"""Newton's method on a quadratic: one step solves it, and any more only mend rounding error.

The step needs the Gram matrix of the columns or, if X is wide, the smaller one of the rows.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import cast

import numpy as np
from numpy.typing import DTypeLike

from fastsearch.data.samples import Samples
from fastsearch.linalg import Cholesky, cholesky
from fastsearch.linalg.pseudo_inverse import PseudoInverse, invert_gram
from fastsearch.problems.ridge import Point, RidgeProblem
from fastsearch.runtime.arrays import EPS, Array

TILE = 1 << 17  # Entries of a product with X that are worth a pass of their own.
LEAST_ROUGH_EIGENVALUE = 2e-4  # Above this, float32 moves a step or a gap by about 1% at most.
NEGLIGIBLE = 1e-9  # A relative step this small leaves an error of about its square.
SETTLED = 1e-12  # The relative error that the steps on a float32 matrix may leave.
SMALL_PIVOT = 1e-5  # A step divides the gradient's rounding error by the pivots. Here it shows.


class ByColumns:
    """z += H^-1 G on those columns, given the loss's Hessian there. It may raise `OutOfTime`."""

    rough = False

    def __init__(self, problem: RidgeProblem, columns: Array, gram: Array) -> None:
        self.problem = problem
        self.columns = columns
        loss = problem.loss
        l2 = problem.l2[columns]
        self.unit = (1 + l2) ** -0.5  # It gives H a diagonal of ones.
        H = gram
        if l2.any():
            H = gram * self.unit
            H *= self.unit[:, None]
            H.flat[:: len(H) + 1] += l2 / (1 + l2)
        noise = 4 * EPS * np.abs(loss.center * loss.scale)[columns] * self.unit
        units = problem.scale[columns] * self.unit
        self.inverse = invert_gram(H, self._probe, units, noise, loss.context)
        self.rank = self.inverse.rank
        # A small matrix with the singular values of the centred, weighted X. It holds no rows.
        self.root = partial(_root, self.inverse, loss.norms[columns] * loss.weight**0.5)

    def solve(self, G: Array) -> Array:
        """H^-1 G on the columns and 0 elsewhere, for each row of G."""
        dz = np.zeros_like(G)
        dz[:, self.columns] = self.inverse.solve((G[:, self.columns] * self.unit).T).T * self.unit
        return dz

    def step(self, point: Point) -> tuple[Array, Array]:
        """The step from the point, and what it would gain for each target."""
        dz = self.solve(point.G)
        return dz, (point.G * dz).sum(axis=1) / 2

    @property
    def needs_precision(self) -> bool:
        return bool(self.inverse.least_pivot < SMALL_PIVOT)

    def _probe(self, V: Array) -> tuple[Array, Array]:
        p = self.problem
        dz = V * self.unit[:, None]
        scale = p.scale[self.columns, None]
        W = np.zeros((len(p.scale), V.shape[1]))
        W[self.columns] = dz * scale
        shrinkage = dz * p.l2[self.columns, None]
        products, inner = p.samples.total(_column_probe, W, p.loss.center)
        products = (products[self.columns] * scale + shrinkage) * self.unit[:, None]
        return products, inner + dz.T @ shrinkage


def _root(inverse: Cholesky | PseudoInverse, scale: Array | float) -> Array:
    return inverse.root() * scale


class ByRows:
    """w = D^2 X'a, where (X D^2 X' + ridge) a = y and ridge / D^2 is the penalty on w.

    It needs every column penalised or none, and the rows in one part. It starts from w = 0.
    With `rough`, it tries a float32 matrix first.
    """

    def __init__(self, problem: RidgeProblem, rough: bool) -> None:
        self.problem, l2 = problem, problem.l2[problem.columns]
        self.ridge, self.D = l2.min(), np.zeros(len(problem.scale))
        scale = problem.scale[problem.columns]
        self.D[problem.columns] = scale * np.sqrt(self.ridge / l2) if self.ridge else scale.min()
        context = problem.loss.context
        factor = cholesky(self._matrix(np.float32), context, single=True) if rough else None
        self.rough = factor is not None and factor.least_eigenvalue() > LEAST_ROUGH_EIGENVALUE
        ones = np.ones(problem.samples.shape[0])
        if factor is not None and self.rough:
            self.inverse: Cholesky | PseudoInverse = factor
        else:
            noise = 4 * EPS * np.linalg.norm(self.D * problem.loss.center) / len(ones) ** 0.5
            self.inverse = invert_gram(
                self._matrix(float), self._probe, ones, noise * ones, context
            )
        self.a = np.zeros((len(problem.y_center), len(ones)))
        self.rank = self.inverse.rank
        self.root = partial(_root, self.inverse, problem.loss.weight**0.5 / self.D.max())

    def _matrix(self, dtype: DTypeLike) -> Array:
        p = self.problem
        rows = cast(Samples, p.samples)
        K = rows.X.row_gram(p.loss.center, self.D, dtype)
        roots = np.sqrt(rows.weights).astype(K.dtype)
        K *= roots
        K *= roots[:, None]
        K.flat[:: len(K) + 1] += self.ridge
        # Centring leaves K only the ridge along the weights' roots. No residual has a part there,
        # so curvature may be added, which spares the factorisation its pivoting.
        self._lift = roots * (bool(self.ridge and p.has_intercept) * K.diagonal().mean()) ** 0.5
        if self._lift.any():
            K += np.outer(self._lift, self._lift)
        return K

    def step(self, point: Point) -> tuple[Array, Array]:
        """As for the columns. Here ridge * a is a dual point, whose gap is its distance from r."""
        p = self.problem
        r = p.samples.total(_root_weighted_residuals, point.z * p.scale, p.loss.center)
        r -= self.ridge * self.a
        da = self.inverse.solve(r.T)
        self.a += da.T
        dz = p.samples.total(_row_sums, da, p.loss.center).T * self.D * (self.D * p.loss.norms)
        # With no penalty, K may have lost the small columns among the large, and bounds nothing.
        return dz, (r * r).sum(axis=1) / 2 if self.ridge else np.full(len(r), np.nan)

    def _probe(self, V: Array) -> tuple[Array, Array]:
        p = self.problem
        products, inner = p.samples.total(_row_probe, V, self.D, p.loss.center)
        added = self.ridge * V + np.outer(self._lift, self._lift @ V)
        return products + added, inner + V.T @ added


def newton_steps(system: ByColumns | ByRows) -> Iterator[tuple[Point, Array]]:
    """Points with their gaps, while the corrections shrink."""
    problem, last = system.problem, np.inf
    point = problem.at(np.zeros((len(problem.y_center), len(problem.scale))))
    step, _ = system.step(point)
    while True:
        point = problem.at(point.z + step)
        step, gaps = system.step(point)
        size = relative_size(step, point.z)
        settled = is_settled(size, min(last, 1), system.rough)
        if settled:  # The step lowers F by less than F's rounding error, so it needs no pass.
            point = point._replace(z=point.z + step)
        yield point, gaps
        if settled or not size < last / 2:
            return
        last = size


def relative_size(step: Array, z: Array) -> float:
    """The largest over the targets, which are the rows."""
    return (np.abs(step).max(axis=1) / np.abs(z).max(axis=1, initial=1e-300)).max()


def is_settled(size: float, last: float, rough: bool) -> bool:
    """Whether a step of that relative size, after one of the `last`, leaves no error to mend."""
    return size <= NEGLIGIBLE or (rough and size * size <= SETTLED * last)


def _column_probe(part: Samples, W: Array, center: Array) -> tuple[Array, Array]:
    """X' S X W and its product with W', from a few vectors' worth of X W at a time."""
    (m, n), k = part.shape, W.shape[1]
    height = max(4 * m // k, TILE // k, 1)
    products, inner = np.zeros((n, k)), np.zeros((k, k))
    for start in range(0, m, height):
        part.context.checkpoint()
        at = slice(start, start + height)
        X = part.X if height >= m else part.X.take_rows(at)
        Y = X.matvec(W, center)
        weighted = Y * part.weights[at, None]
        products += X.rmatvec(weighted, center)
        inner += Y.T @ weighted
    return products, inner


def _row_probe(part: Samples, V: Array, D: Array, center: Array) -> tuple[Array, Array]:
    Y = _row_sums(part, V, center) * D[:, None]
    return part.X.matvec(Y * D[:, None], center) * np.sqrt(part.weights)[:, None], Y.T @ Y


def _row_sums(part: Samples, a: Array, center: Array) -> Array:
    return _each(partial(part.X.rmatvec, center=center), a * np.sqrt(part.weights)[:, None])


def _root_weighted_residuals(part: Samples, W: Array, center: Array) -> Array:
    fitted = _each(partial(part.X.matvec, center=center), W.T) if W.any() else 0
    return (part.y.reshape(len(part.y), -1) - fitted).T * np.sqrt(part.weights)


def _each(product: Callable[[Array], Array], V: Array) -> Array:
    """A lone column goes as a vector, which is centred exactly and costs less."""
    return product(V[:, 0])[:, None] if V.shape[1] == 1 else product(V)
