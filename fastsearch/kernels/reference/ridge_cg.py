"""Conjugate gradient for least squares, many steps to a call."""

from collections.abc import Callable

import numpy as np
from scipy.sparse import csr_array

from fastsearch.kernels import Array
from fastsearch.kernels.reference import triangular
from fastsearch.kernels.reference.crew import Loop


class Hessian(Loop):
    """H = Z' diag(weights) Z, of order k, known by a function that multiplies by it."""

    def __init__(self, function: Callable[[Array], Array], k: int) -> None:
        self.multiply = function


class RowHessian(Hessian):
    """For Z = (X[:, columns] - center) * scale, where X is CSR and has n columns.

    A pass over it has so many `parts`.
    """

    def __init__(
        self,
        data: Array,
        indices: Array,
        indptr: Array,
        weights: Array,
        n: int,
        columns: Array,
        scale: Array,
        center: Array,
        parts: int,
    ) -> None:
        X = csr_array((data.astype(float), indices, indptr), (len(weights), n))[:, columns]

        def multiply(p: Array) -> Array:
            scores = weights * (X @ (p * scale) - center @ (p * scale))
            return (scores @ X - scores.sum() * center) * scale

        super().__init__(multiply, len(columns))


class Iteration:
    """From z = 0, minimise value - G'z + z'(H + diag(l2))z / 2.

    `terms` has the rows l2, a diagonal preconditioner and importance. If there are `heavy` columns,
    l2 is 0, and both sides of the equations are multiplied by I - H[:, heavy] B on them. `factor`
    is what `triangular.factor` gave for B's inverse.
    """

    def __init__(
        self,
        hessian: Hessian,
        terms: Array,
        G: Array,
        value: float,
        heavy: Array,
        factor: tuple[Array, Array, Array] | None,
    ) -> None:
        self.hessian = hessian
        self.terms = terms
        self.heavy = heavy
        self.factor = factor
        self.value = value
        self.z = np.zeros(len(G))
        self.G = G
        self.R = self._damped(G)
        self.p = self.R * terms[1]

    def run(self, tol: float, floor: float, log: Array) -> int:
        """Each step writes the value and sum importance G^2 / 2 to a row of `log`. They end once
        that sum is within tol value + floor, or `log` is full. Returns their number."""
        l2, diagonal, importance = self.terms
        for taken in range(len(log)):
            p, size = self.p, self.R @ (self.R * diagonal)
            Hp = self.hessian.multiply(p) + l2 * p
            Ap = self._damped(Hp)
            if not p @ Ap > 0:
                return taken
            step = size / (p @ Ap)
            self.value = max(self.value - step * (p @ self.G - step * (p @ Hp) / 2), 0)
            self.z += step * p
            self.G = self.G - step * Hp
            self.R = self.R - step * Ap
            self.p = self.R * diagonal + self.R @ (self.R * diagonal) / size * p
            log[taken] = self.value, (self.G * importance) @ self.G / 2
            if not log[taken, 1] > tol * self.value + floor:
                return taken + 1
        return len(log)

    def _damped(self, G: Array) -> Array:
        if self.factor is None:
            return G
        z = np.zeros(len(G))
        z[self.heavy] = triangular.solve(*self.factor, G[self.heavy])
        return G - self.hessian.multiply(z)
