"""Positive definite estimates B of a Lagrangian's Hessian, by BFGS with Powell's damping."""

from abc import ABC, abstractmethod
from collections import deque

import numpy as np
from scipy import sparse

from fastsearch.optimize.subproblem import Quadratic
from fastsearch.runtime.arrays import Array

MAX_WHOLE = 300  # Variables, beyond which a dense B would make every subproblem dense and slow.
MEMORY = 6
DAMPING = 0.2  # The least share of its curvature that B keeps along a step.
SHRINKING = 0.3  # The least share of the whole of B that an update keeps,
FIRST_SHRINKING = 1e-4  # and the first, whose B is a mere guess.
LINEAR = 1e-5  # A change of gradient below this share of the expected one is no curvature.
SOFTENING = 0.1  # What is left of B after a step that met none.


class Estimate(ABC):
    """It starts as diag(`first`), and takes its scale from the first step that meets curvature."""

    def __init__(self, first: Array) -> None:
        self.first = first
        self.scaled = False

    def update(self, s: Array, y: Array) -> None:
        """Make Bs = y for the step s and the change y of the gradient, as nearly as is safe."""
        Bs = self.times(s)
        sBs, sy = s @ Bs, s @ y
        if not (0 < sBs < np.inf and np.isfinite(sy)):
            return
        if y @ (y / self.first) <= LINEAR**2 * (Bs @ (Bs / self.first)):
            self.multiply(SOFTENING)  # Softening along s alone would ruin B's conditioning.
            return
        if sy > 0 and (sy < sBs or not self.scaled):
            # BFGS is slow to unlearn too much curvature, so shrink the whole (Oren and Luenberger).
            ratio = max(sy / sBs, SHRINKING if self.scaled else FIRST_SHRINKING)
            self.multiply(ratio)
            Bs, sBs = ratio * Bs, ratio * sBs
            self.scaled = True
        if sy < DAMPING * sBs:
            share = (1 - DAMPING) * sBs / (sBs - sy)
            y = share * y + (1 - share) * Bs
        self.add(s, y, Bs)

    @abstractmethod
    def times(self, v: Array) -> Array: ...

    @abstractmethod
    def multiply(self, factor: float) -> None: ...

    @abstractmethod
    def add(self, s: Array, y: Array, Bs: Array) -> None: ...

    @abstractmethod
    def form(self) -> Quadratic: ...


class Whole(Estimate):
    def __init__(self, first: Array) -> None:
        super().__init__(first)
        self.B = np.diag(first)

    def times(self, v: Array) -> Array:
        return self.B @ v

    def multiply(self, factor: float) -> None:
        self.B *= factor

    def add(self, s: Array, y: Array, Bs: Array) -> None:
        vectors = np.array([y / (s @ y) ** 0.5, Bs / (s @ Bs) ** 0.5])
        self.B += vectors.T @ (vectors * [[1], [-1]])

    def form(self) -> Quadratic:
        return Quadratic(self.B)


class Limited(Estimate):
    """B = R'R for R = diag(root) + U'V, from the last few steps."""

    def __init__(self, first: Array) -> None:
        super().__init__(first)
        self.root = np.sqrt(first)
        self.pairs: deque[tuple[Array, Array]] = deque(maxlen=MEMORY)
        self.U = self.V = np.zeros((0, len(first)))

    def times(self, v: Array) -> Array:
        return self._transposed(self._factor(v))

    def multiply(self, factor: float) -> None:
        self.root = self.root * factor**0.5
        self.V = self.V * factor**0.5
        self.pairs = deque(((s, y * factor) for s, y in self.pairs), MEMORY)

    def add(self, s: Array, y: Array, Bs: Array) -> None:
        self.pairs.append((s, y))
        self.root = np.sqrt(self.first * (s @ y) / (s @ (self.first * s)))
        self.U = self.V = self.U[:0]
        for s, y in self.pairs:
            u = self._factor(s)
            u /= np.linalg.norm(u)
            v = y / (s @ y) ** 0.5 - self._transposed(u)
            self.U, self.V = np.vstack([self.U, u]), np.vstack([self.V, v])

    def form(self) -> Quadratic:
        if not self.pairs:
            return Quadratic(sparse.diags_array(self.root**2))
        R = sparse.hstack([sparse.diags_array(self.root), sparse.coo_array(self.U.T)], "csr")
        return Quadratic(R.T @ R, self.V)

    def _factor(self, v: Array) -> Array:
        return self.root * v + (self.V @ v) @ self.U

    def _transposed(self, v: Array) -> Array:
        return self.root * v + (self.U @ v) @ self.V


def estimate(first: Array) -> Estimate:
    return Whole(first) if len(first) <= MAX_WHOLE else Limited(first)
