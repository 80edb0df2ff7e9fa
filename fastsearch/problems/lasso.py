"""The duality gap of least squares with an elastic-net penalty h.

Any multiple s r of a residual is a dual point. With g = Z'r and the loss L = |r|^2 / 2,

    primal - dual = (1 - s)^2 L + h(z) + h*(s g) - <s g, z>.

In this form no two large numbers cancel, so gaps near the rounding error can be resolved.
"""

from dataclasses import dataclass, replace
from math import isnan

import numpy as np

from fastsearch.problems.certificate import Certificate, from_gap, without_bound
from fastsearch.problems.least_squares import SquaredLoss
from fastsearch.problems.penalty import Penalty
from fastsearch.runtime.arrays import Array

EPS = float(np.finfo(float).eps)
MAX_FREE = 4096  # More unpenalised columns than this are not projected out, so no bound is given.


@dataclass(frozen=True)
class Assessment:
    """Figures for the B points of a batch."""

    primal: Array
    gap: Array
    kkt_violation: Array  # In the units of X and y.
    violation: Array  # On columns of norm 1.
    excess: Array  # By how much each column's gradient passes its l1 bound, at worst.


class LassoProblem:
    """loss(z) + alpha h(z) for any alpha. `penalty` is given on w and kept on z."""

    def __init__(self, loss: SquaredLoss, penalty: Penalty) -> None:
        self.loss, self._unscaled, self.penalty = loss, penalty, penalty.rescaled(loss.scale)
        self.y_norm = np.sqrt(2 * loss.null_loss)
        self.rounding = 64 * EPS * loss.null_loss
        # Below this alpha a column's penalty drowns in its gradient's rounding error.
        strength = np.maximum(self.penalty.l1 / (1e-12 * self.y_norm or 1), self.penalty.l2 * 1e20)
        self._free_below = np.divide(
            1, strength, out=np.full(len(strength), np.inf), where=strength > 0
        )
        self._free_below[np.isinf(strength)] = -1
        self._any_free_below = self._free_below.max()
        self._inverse: tuple[Array, Array, Array] | None = None

    def has_free_columns(self, alpha: float | Array) -> Array:
        return alpha <= self._any_free_below

    def assess(self, alphas: Array, columns: Array, Z: Array, L: Array, G: Array) -> Assessment:
        """Judge the rows of Z, given on `columns`, from their losses L and gradients G."""
        excess = self._excess(alphas, G)
        penalty, z, g, relevant = self._restrict(alphas, columns, Z, G, excess)
        primal, violation = L + penalty.value(z), penalty.violation(z, g)
        gap = _gap(penalty, z, g, L)
        for b in np.flatnonzero(self.has_free_columns(alphas)):
            gap[b] = self._projected_gap(alphas[b], columns, Z[b], G[:, b])
        kkt = (violation * self.loss.norms[relevant]).max(axis=1, initial=0)
        return Assessment(
            primal, np.minimum(gap, primal), kkt, violation.max(axis=1, initial=0), excess
        )

    def converged(self, found: Assessment, tol: float) -> Array:
        stationary = found.violation <= tol * self.y_norm
        return np.where(
            np.isnan(found.gap), stationary, found.gap <= tol * found.primal + self.rounding
        )

    def certificate(self, found: Assessment, b: int, tol: float) -> Certificate:
        primal, gap, kkt = found.primal[b], found.gap[b], found.kkt_violation[b]
        if isnan(gap):
            relative = found.violation[b] / (self.y_norm or 1)
            return without_bound(primal, kkt, "relative gradient", relative, tol)
        return from_gap(primal, gap, kkt, tol, self.rounding)

    def certify(self, alpha: float, w: Array, b: float, tol: float) -> Certificate:
        """The certificate of any model, even one whose intercept is not the best for its w."""
        columns, Z = np.flatnonzero(w), (w * self.loss.norms)[None, w != 0]
        found = self.assess(np.array([alpha]), columns, Z, *self.loss.evaluate(columns, Z))
        extra = float(b - self.loss.intercept(w)) ** 2 / 2
        constant = np.where(self.loss.scale > 0, 0, w)  # z cannot express these.
        extra += self._unscaled.times(alpha).value(constant)
        if self.penalty.positive and w.min() < 0:
            extra = np.inf
        return self.certificate(
            replace(found, primal=found.primal + extra, gap=found.gap + extra), 0, tol
        )

    def _excess(self, alphas: Array, G: Array) -> Array:
        excess = self.loss.context.kernels.coordinate.excess
        return excess(np.ascontiguousarray(G), alphas, self.penalty.l1, self.penalty.positive)

    def _restrict(
        self, alphas: Array, columns: Array, Z: Array, G: Array, excess: Array
    ) -> tuple[Penalty, Array, Array, Array]:
        """Only columns that are in use or past their bound add to the gap."""
        used, outside = Z.any(axis=0), excess > 0
        outside[columns[used]] = False
        relevant = np.concatenate([columns[used], np.flatnonzero(outside)])
        z = np.zeros((len(Z), len(relevant)))
        z[:, : np.count_nonzero(used)] = Z[:, used]
        penalty = self.penalty.take(relevant).times(alphas[:, None])
        return penalty, z, np.ascontiguousarray(G[relevant].T), relevant

    def _projected_gap(self, alpha: float, columns: Array, z: Array, g: Array) -> float:
        """A dual point is orthogonal to the free columns: the residual once they are refitted."""
        full = np.zeros(len(g))
        full[columns] = z
        free = alpha <= self._free_below
        bound = self.penalty.positive & (full == 0) & (g <= 0)
        refitted = np.flatnonzero(free & ~bound)
        if len(refitted) > MAX_FREE:
            return np.nan
        step, moved = self._newton_step(refitted, g[refitted]), full.copy()
        moved[refitted] += step
        L, G = self.loss.evaluate(np.arange(len(g)), moved[None])
        h = G.T
        h[0, refitted] = 0
        h[0, free & (np.abs(h[0]) <= 16 * EPS * self.y_norm)] = 0
        penalty = self.penalty.times(np.array([[alpha]]))
        return float(step @ g[refitted] / 2 + _gap(penalty, full[None], h, L)[0])

    def _newton_step(self, columns: Array, g: Array) -> Array:
        if self._inverse is None or not np.array_equal(self._inverse[0], columns):
            values, vectors = np.linalg.eigh(self.loss.gram(columns))
            # Dropping the smallest eigenvalues would hide what is left to gain along them.
            self._inverse = columns, np.maximum(values, EPS * values.max(initial=1)), vectors
        _, values, vectors = self._inverse
        return vectors @ (g @ vectors / values)


def _gap(penalty: Penalty, z: Array, g: Array, L: Array) -> Array:
    s = penalty.feasible_scale(g)
    gap = (1 - s) ** 2 * L + penalty.gap(z, s[:, None] * g)
    return np.minimum(gap, penalty.gap(z, g)) if penalty.l2.any() else gap
