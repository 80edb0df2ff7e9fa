"""A dual point from a loss's slope, for `problems.gap`.

A Newton step in the free variables corrects the slope so that it is orthogonal to their columns.
Cauchy and Schwarz bound what that does to the other correlations, so X is not read again.
"""

from dataclasses import dataclass, replace

import numpy as np

from fastsearch.data.samples import Parts
from fastsearch.linalg import solve_semidefinite
from fastsearch.losses.base import Expansion, Loss
from fastsearch.problems.gap import MOST_PINNED, ROUNDING, DualPoint
from fastsearch.problems.smooth.hessian import hessian, newton_step
from fastsearch.problems.smooth.objective import Objective, Point
from fastsearch.problems.smooth.passes import correlations, scores
from fastsearch.runtime.arrays import Array

ORTHOGONAL = 1e-9  # The most that a correction may leave, relative to the slope's norm.
EXACT_STEPS = 6  # From near the optimum, Newton's method reaches rounding error in fewer.


@dataclass(frozen=True)
class _Corrected(Expansion):
    correction: Array
    shortfall: float = (
        0.0  # Without a conjugate: loss(z') - u'(z' - z), where u is the slope at z'.
    )


class SlopeDual:
    """`size` and `radius` are the norms of the slope and its correction, for each score."""

    def __init__(
        self,
        objective: Objective,
        point: Point,
        free: Array,
        whole: bool = False,
        tilt: Array | float = 0.0,
    ) -> None:
        """If it will be wanted `whole`, with t = 1, one total over the rows serves. Without a
        conjugate, the free variables' gradient may be brought to minus `tilt` instead of 0."""
        loss = self._loss = objective.loss
        self._value = point.loss
        if loss.has_conjugate:
            step, left = free_step(objective, point, free)
            self._rows = point.rows.transform(_corrected, loss, step, objective.center)
        else:
            self._rows, left = _at_least_loss(objective, point, free, tilt)
        squares, gap = self._rows.total(
            _norms_and_gap, loss if whole and loss.has_conjugate else None
        )
        self._whole_gap = gap if whole else None
        self.size, self.radius = np.sqrt(squares)
        self._feasible = left <= ORTHOGONAL * self.size.max()

    def loss_gap(self, t: float) -> float:
        """Without a conjugate, f*(t u) <= t f*(u) + (1 - t) f*(0), where f*(0) <= 0."""
        if not self._feasible:
            return np.inf
        if self._loss.has_conjugate:
            known = self._whole_gap if t == 1 else None
            return self._rows.total(_fenchel_gap, self._loss, t) if known is None else known
        return self._value - t * self._rows.total(_shortfall)


class BalancedDual:
    """`SlopeDual` for rows in memory with one score and a conjugate, where only the intercept is
    free. A path needs one at each alpha, and the general form takes several times as long."""

    def __init__(self, objective: Objective, at: Expansion) -> None:
        self._loss = objective.loss
        self._at = at
        self._u = np.empty(len(at.slope))
        balance = at.context.kernels.slack.balance
        size, radius, left = balance(at.slope, self._loss.dual_weights(at), at.weights, self._u)
        self.radius = np.array([radius**0.5])
        self._feasible = abs(left) <= ORTHOGONAL * size**0.5 * objective.norms[-1]

    def loss_gap(self, t: float) -> float:
        return self._loss.fenchel_gap(self._at, t * self._u) if self._feasible else np.inf


def stepped_dual(objective: Objective, point: Point, rows: Array) -> DualPoint | None:
    """The slope after a Newton step in those rows of theta. Its `corr` is in theta's shape and
    units, and its `radius` is the rounding error for a column of norm 1."""
    loss, center = objective.loss, objective.center
    if not loss.has_conjugate or point.theta[rows].size > MOST_PINNED:
        return None
    parts = point.rows.transform(_corrected, loss, free_step(objective, point, rows)[0], center)
    gradient, squares = parts.total(_corrected_gradient, center)
    error = ROUNDING * squares.max() ** 0.5
    return DualPoint(-gradient, error, lambda t: parts.total(_fenchel_gap, loss, float(t)))


def free_step(objective: Objective, point: Point, free: Array) -> tuple[Array, float]:
    """Newton's step in those rows of theta alone, and the residual of its equations."""
    if not len(free):
        return objective.zeros(), 0.0
    if free[0] == len(objective.norms) - 1:
        return _intercept_step(objective, point)
    weighted = point._replace(rows=point.rows.transform(_with_dual_weights, objective.loss))
    H = hessian(objective, weighted, free)
    norms = objective.by_row(objective.norms[free])
    step = newton_step(objective, H.copy(), free, point.gradient)
    residual = H @ (step[free] * norms).ravel() + (point.gradient[free] / norms).ravel()
    return step, np.abs(residual).max()


def proves_an_optimum(objective: Objective, point: Point, step: Array) -> bool:
    """Whether a Newton step in the free variables shows that the loss cannot fall for ever."""
    return not point.rows.total(_count_receding, objective.loss, step, objective.center)


def _intercept_step(objective: Objective, point: Point) -> tuple[Array, float]:
    """The usual case of `free_step`, which small fits spend much of their time in."""
    H = point.rows.total(_summed_dual_weights, objective.loss)
    g = point.gradient[-1:].ravel()
    step, v = objective.zeros(), objective.loss.invariant()
    if v is None:
        step[-1] = move = -g[0] / H[0, 0] if H[0, 0] > 1e-280 else 0
        return step, abs(H[0, 0] * move + g[0]) / objective.norms[-1]
    step[-1] = -solve_semidefinite(H + H.trace() / len(v) * v * v[:, None], g)
    return step, np.abs(H @ step[-1] + g).max() / objective.norms[-1]


def _at_least_loss(
    objective: Objective, point: Point, free: Array, tilt: Array | float
) -> tuple[Parts, float]:
    """The slope where the free variables are at their best, and what is left of their gradient."""
    loss, center = objective.loss, objective.center
    total, moved = objective.zeros(), point._replace(gradient=point.gradient + tilt)
    if not len(free):
        return point.rows.transform(_moved, loss, total, center), 0.0
    norms = objective.by_row(objective.norms[free])
    left = np.inf
    for _ in range(EXACT_STEPS):
        total = total + free_step(objective, moved, free)[0]
        rows = point.rows.transform(_moved, loss, total, center)
        gradient, squares = rows.total(_free_gradient, free, center)
        gradient += tilt
        moved = point._replace(rows=rows, gradient=gradient)
        before, left = left, np.abs(gradient[free] / norms).max()
        if not ROUNDING * squares**0.5 < left < before:
            break
    return rows, left


def _with_dual_weights(part: Expansion, loss: Loss) -> Expansion:
    weights = loss.dual_weights(part)
    return part if weights is part.curvature else replace(part, curvature=weights)


def _summed_dual_weights(part: Expansion, loss: Loss) -> Array:
    return loss.summed_curvature(_with_dual_weights(part, loss))


def _corrected(part: Expansion, loss: Loss, step: Array, center: Array | None) -> _Corrected:
    correction = loss.hessian_product(_with_dual_weights(part, loss), scores(part.X, step, center))
    terms = part.scores, part.slope, part.curvature, part.value
    return _Corrected(part.X, part.y, part.weights, *terms, correction)


@np.errstate(over="ignore", invalid="ignore")
def _moved(part: Expansion, loss: Loss, step: Array, center: Array | None) -> _Corrected:
    dz = scores(part.X, step, center)
    at = loss.expand(part, part.scores + dz) if step.any() else part
    terms = at.scores, at.slope, at.curvature, at.value
    shortfall = at.value - float(np.vdot(at.slope, dz))
    return _Corrected(part.X, part.y, part.weights, *terms, at.slope - part.slope, shortfall)


@np.errstate(over="ignore", invalid="ignore")
def _free_gradient(part: _Corrected, free: Array, center: Array | None) -> tuple[Array, float]:
    squares = float(_squared_norms(part)[0].max())
    if free[0] < part.shape[1]:
        return correlations(part.X, part.slope, center), squares
    gradient = np.zeros((part.shape[1] + 1, *part.slope.shape[1:]))
    gradient[-1] = part.slope.sum(axis=0)
    return gradient, squares


def _corrected_gradient(part: _Corrected, center: Array | None) -> tuple[Array, Array]:
    return correlations(part.X, part.slope + part.correction, center), _squared_norms(part)[0]


def _squared_norms(part: _Corrected) -> Array:
    """Of the slope and its correction, for each score, in the norm dual to that of the columns."""
    squares = part.context.kernels.slack.dual_squares
    both = part.slope, part.correction
    return np.array([squares(u.reshape(len(u), -1), part.weights) for u in both])


def _norms_and_gap(part: _Corrected, loss: Loss | None) -> tuple[Array, float]:
    return _squared_norms(part), 0.0 if loss is None else _fenchel_gap(part, loss, 1.0)


def _fenchel_gap(part: _Corrected, loss: Loss, t: float) -> float:
    u = part.slope + part.correction
    u *= t
    return loss.fenchel_gap(part, u)


def _shortfall(part: _Corrected) -> float:
    return part.shortfall


def _count_receding(part: Expansion, loss: Loss, step: Array, center: Array | None) -> int:
    return loss.count_receding(part, scores(part.X, step, center))
