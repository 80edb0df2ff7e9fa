"""Newton's method for L2 logistic regression: loss(Z W) + sum_j ridge_j |W_j|^2 / 2.

The last column of Z is all ones, and its row of W, the intercepts, pays no penalty. W has K
columns: one for two classes, and otherwise one for each.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from fastsearch.kernels import Array
from fastsearch.kernels.reference import logistic
from fastsearch.kernels.reference.crew import Loop

MOST_PRODUCTS = 250  # In one step.
FACTORED_COLUMNS = 100
PATIENCE = 3  # Steps in a row that lower neither the objective nor its gradient.
ROUNDING = 1e-13  # Of the objective, relative to itself.


class Design(NamedTuple):
    Z: Any
    K: int


def dense_design(X: Array, rows: Array, center: Array, scale: Array, K: int, parts: int) -> Design:
    """Z = [(X - center) * scale, 1][rows]. Each row of X must be contiguous.

    A pass over it may be cut into so many `parts`.
    """
    return Design(np.column_stack([(X[rows] - center) * scale, np.ones(len(rows))]), K)


def sparse_design(
    data: Array,
    indices: Array,
    indptr: Array,
    rows: Array,
    places: Array,
    scale: Array,
    K: int,
    parts: int,
) -> Design:
    """The same for CSR, with no centre. Column j goes to places[j], which rise; -1 drops it."""
    X = sparse.csr_array((data, indices, indptr), (len(indptr) - 1, len(places)))
    kept = X[rows][:, places >= 0] * scale
    return Design(sparse.hstack([kept, np.ones((len(rows), 1))], format="csr"), K)


class Newton(Loop):
    """For labels y and positive weights s that sum to 1.

    Z's columns have deviation 1 about `center`. A row of W whose entry in `norms` is 0 stays at 0.
    There is room for `most_factors` square matrices of Z's columns: 0, 1 or K.
    """

    loss: float

    def __init__(
        self, design: Design, y: Array, s: Array, center: Array, norms: Array, most_factors: int
    ) -> None:
        self.Z, self.K = design
        self.y = y
        self.s = s
        self.center = center[:, None]
        self.norms = norms[:, None]
        self.may_factor = most_factors == self.K and len(norms) <= FACTORED_COLUMNS

    def start_at(self, W: Array) -> None:
        self.W = W.copy()

    def coefficients(self) -> Array:
        return self.W.copy()

    def penalise(self, ridge: Array) -> None:
        """Set the ridge. From a path's third on, this may move W the way that the last two went."""
        self.ridge = np.append(ridge, 0)[:, None]
        self.idle = 0
        self._evaluate()

    @np.errstate(all="ignore")
    def run(self, tol: float, most: int) -> tuple[float, float, float, int]:
        """Take at most so many steps, until the relative gap is within tol or progress stops.

        Return the objective, a bound on the gap, the largest gradient in the centred columns times
        their `norms`, and the steps taken.
        """
        steps = 0
        while (gap := self._gap()) > tol * self.value and steps < most and self.idle < PATIENCE:
            value, size = self.value, np.abs(self.gradient).max()
            self._take(self._step())
            gained = self.value < (1 - ROUNDING) * value or np.abs(self.gradient).max() < 0.9 * size
            self.idle = 0 if gained else self.idle + 1
            steps += 1
        centred = self.gradient - self.center * self.gradient[-1]
        return self.value, gap, np.abs(centred * self.norms).max(), steps

    def _evaluate(self) -> None:
        z = self.Z @ self.W
        slope, self.curvature = np.empty_like(z), np.empty_like(z)
        if self.K == 1:
            self.loss = logistic.binary(z[:, 0], self.y, self.s, slope[:, 0], self.curvature[:, 0])
        else:
            self.loss = logistic.softmax(z, self.y, self.s, slope, self.curvature)
        self.value = self.loss + float(np.vdot(self.ridge * self.W, self.W)) / 2
        self.gradient = (self.Z.T @ slope + self.ridge * self.W) * (self.norms > 0)

    def _change_in_slope(self, dz: Array) -> Array:
        if self.K == 1:
            return self.curvature * dz
        logistic.softmax_hessian_product(self.curvature, dz)
        return dz

    def _gap(self) -> float:
        """The dual point is the slope, corrected by a Newton step d in the intercepts so that it
        sums to 0. The loss's share, a Kullback-Leibler divergence, is at most the chi-squared one,
        d'Hd."""
        gradient, divergence = self.gradient, 0.0
        if self.norms[-1]:
            links = self.curvature.T @ (self.curvature / self.s[:, None]) * (1 - np.eye(self.K))
            H = np.diag(links.sum(axis=1) if self.K > 1 else self.curvature.sum(axis=0)) - links
            free, d = slice(max(self.K - 1, 1)), np.zeros(self.K)
            try:
                d[free] = -np.linalg.solve(H[free, free], gradient[-1, free])
            except np.linalg.LinAlgError:
                return self.value
            if not np.ptp(np.append(d, 0)) < 1:  # A probability might turn negative.
                return self.value
            divergence = -d @ gradient[-1]
            gradient = gradient + self.Z.T @ self._change_in_slope(np.tile(d, (len(self.y), 1)))
        penalised = self.ridge[:, 0] > 0
        gap = (gradient[penalised] ** 2 / self.ridge[penalised]).sum() / 2 + divergence
        return float(np.fmin(gap, self.value))

    def _step(self) -> Array:
        """Conjugate gradient, preconditioned by the Hessian's block within each class."""
        moves, Z, D = self.norms > 0, self.Z, self.curvature
        if self.K > 1:
            D = D * (D @ (1 - np.eye(self.K))) / self.s[:, None]
        diagonal = (Z * Z).T @ D + self.ridge + ~moves + 1e-300
        if self.may_factor:
            blocks = np.array([sparse.csr_array(Z.T @ (Z * d[:, None])).toarray() for d in D.T])
            blocks *= moves * moves.T
            np.einsum("kjj->jk", blocks)[:] = diagonal * (1 + 1e-10)
            inverses = np.linalg.inv(blocks)

        def precondition(r: Array) -> Array:
            u = np.einsum("kij,jk->ik", inverses, r) if self.may_factor else r / diagonal
            return u - u.mean(axis=1, keepdims=True) * (self.K > 1)

        x, r = np.zeros_like(self.W), -self.gradient
        p = precondition(r)
        first = ru = np.vdot(r, p)
        for _ in range(MOST_PRODUCTS):
            Hp = (Z.T @ self._change_in_slope(Z @ p) + self.ridge * p) * moves
            if not (np.vdot(p, Hp) > 0 and ru > 1e-4 * first):
                break
            length = ru / np.vdot(p, Hp)
            x, r = x + length * p, r - length * Hp
            before, ru = ru, np.vdot(r, u := precondition(r))
            p = u + ru / before * p
        return x

    def _take(self, step: Array) -> None:
        W, value = self.W, self.value
        for t in [*0.5 ** np.arange(40), None]:
            self.W = W if t is None else W + t * step
            self._evaluate()
            if self.value <= (1 + ROUNDING) * value:
                break
