"""The linear program: minimise over theta the sum of max(low r, high r), for r = y - A theta.

Its dual maximises y'u over low <= u <= high with A'u = 0. An L1 penalty is one more row for each
coefficient, with the target 0.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
from scipy import linalg

from fastsearch.data.matrix import Matrix
from fastsearch.linalg import jittered_cholesky
from fastsearch.runtime.arrays import Array

FEASIBLE = 1e-12  # |A'u| is rounding error below this, for columns of unit spread and |u|_1 <= 1.
RANK_TOLERANCE = 1e-13  # A column of a QR factorisation that is this much shorter is dependent.
LEAST_DIAGONAL = 1e-200  # Lets a column of zeros be factored; its step is 0.

# For given weights W: from `pull` and u, the d and du = W (pull - A d) with A'(u + du) = 0.
NewtonSystem = Callable[[Array, Array], tuple[Array, Array]]


class Design(Protocol):
    """The matrix A."""

    size: int  # The work of one product.
    rounding: Array | float  # The error to expect in each entry of A'u.

    def matvec(self, theta: Array) -> Array: ...

    def rmatvec(self, u: Array) -> Array: ...

    def gram(self, weights: Array) -> Array: ...

    def newton_system(self, weights: Array) -> NewtonSystem | None: ...


class ImplicitDesign:
    """Some standardised columns of X and a last one of `constant`, which is 1 or 0; under them a
    few dense rows, `extra`; and then, if `penalised`, a row of the identity for each column.

    X has just those columns. If there are none, only its number of rows is read.
    """

    def __init__(
        self, X: Matrix, center: Array, scale: Array, constant: float, extra: Array, penalised: bool
    ) -> None:
        self.X = X
        self.center = center
        self.scale = scale
        self.constant = constant
        self.extra = extra
        self.penalised = np.arange(len(scale) * penalised)
        self.size = X.size + extra.size
        self.rounding = FEASIBLE * np.append(1 + np.abs(center * scale), 1)

    def matvec(self, theta: Array) -> Array:
        scores = np.full(self.X.shape[0], self.constant * theta[-1])
        if len(self.scale):
            scores += self.X.matvec(theta[:-1] * self.scale, self.center)
        return np.concatenate([scores, self.extra @ theta, theta[self.penalised]])

    def rmatvec(self, u: Array) -> Array:
        data, extra, penalty = self._split(u)
        out = extra @ self.extra
        if len(self.scale):
            out[:-1] += self.X.rmatvec(data, self.center) * self.scale
        out[-1] += self.constant * data.sum()
        out[self.penalised] += penalty
        return out

    def gram(self, weights: Array) -> Array:
        data, extra, penalty = self._split(weights)
        if len(columns := np.arange(len(self.scale))):
            G = self.X.bordered_gram(data, columns, self.center, self.scale, 1.0)
        else:
            G = np.array([[data.sum()]])
        G[-1] *= self.constant
        G[:, -1] *= self.constant
        if len(extra):
            G += (self.extra.T * extra) @ self.extra
        G[self.penalised, self.penalised] += penalty
        return G

    def newton_system(self, weights: Array) -> NewtonSystem | None:
        G = self.gram(weights)
        G.flat[:: len(G) + 1] += LEAST_DIAGONAL
        if (factor := jittered_cholesky(G, self.X.context)) is None:
            return None

        def solve(pull: Array, u: Array) -> tuple[Array, Array]:
            d = factor.solve(self.rmatvec(weights * pull + u))
            return d, weights * (pull - self.matvec(d))

        return solve

    def dense(self) -> Array:
        Z = (self.X.dense_rows(slice(None))[:, : len(self.scale)] - self.center) * self.scale
        Z = np.column_stack([Z, np.full(len(Z), self.constant)])
        return np.vstack([Z, self.extra, np.eye(len(self.penalised), Z.shape[1])])

    def _split(self, v: Array) -> tuple[Array, Array, Array]:
        m = self.X.shape[0]
        return v[:m], v[m : m + len(self.extra)], v[m + len(self.extra) :]


class OrthogonalDesign:
    """An orthogonal basis of A's columns, for where their Gram matrix has lost too many digits."""

    rounding: Array | float = FEASIBLE

    def __init__(self, A: Array) -> None:
        Q, R, order = linalg.qr(A, mode="economic", pivoting=True, overwrite_a=True)
        rank = np.count_nonzero(np.abs(R.diagonal()) > RANK_TOLERANCE * abs(R[0, 0]))
        self.Q = Q[:, :rank] * len(Q) ** 0.5
        self.size = self.Q.size
        self._R = R[:rank, :rank] / len(Q) ** 0.5
        self._order = order

    def matvec(self, theta: Array) -> Array:
        return self.Q @ theta

    def rmatvec(self, u: Array) -> Array:
        return u @ self.Q

    def gram(self, weights: Array) -> Array:
        return (self.Q.T * weights) @ self.Q

    def newton_system(self, weights: Array) -> NewtonSystem:
        root = np.sqrt(weights)
        Q, R = linalg.qr(self.Q * root[:, None], mode="economic", overwrite_a=True)

        def solve(pull: Array, u: Array) -> tuple[Array, Array]:
            explained = (root * pull + u / root) @ Q
            du = root * (root * pull - Q @ explained)
            # The weights span many orders of magnitude, so project once more.
            du -= root * (Q @ linalg.solve_triangular(R, self.rmatvec(u + du), trans="T"))
            return linalg.solve_triangular(R, explained), du

        return solve

    def original(self, theta: Array) -> Array:
        """The coefficients of A's columns that give the same scores."""
        out = np.zeros(len(self._order))
        out[self._order[: len(theta)]] = linalg.solve_triangular(self._R, theta)
        return out


class Solution(NamedTuple):
    theta: Array
    primal: float
    u: Array  # Feasible, to rounding error.
    dual: float
    active: Array | None = None  # At a vertex, whether each row's residual is 0.


@dataclass(frozen=True)
class Program:
    A: Design
    y: Array
    low: Array  # Negative.
    high: Array  # Positive.

    def residuals(self, theta: Array) -> Array:
        return self.y - self.A.matvec(theta)

    def value(self, residuals: Array) -> float:
        return float(np.maximum(self.low * residuals, self.high * residuals).sum())

    def is_feasible(self, u: Array) -> bool:
        return bool(np.all(np.abs(self.A.rmatvec(u)) <= self.A.rounding))
