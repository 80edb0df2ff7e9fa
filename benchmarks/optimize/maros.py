"""Maros and Meszaros' convex quadratic programs, and the judge of an answer to one."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.io import loadmat
from scipy.optimize import Bounds, LinearConstraint

from fastsearch.runtime.arrays import Array

NO_LIMIT = 9e19  # The files write 1e20, some of them a little rounded.


class Program(NamedTuple):
    """Minimise x'Px / 2 + q'x + constant with lower <= (x, Ax) <= upper."""

    P: Any
    q: Array
    constant: float
    A: Any
    lower: Array
    upper: Array

    @classmethod
    def read(cls, path: Path) -> "Program":
        """A file's last n rows are the bounds."""
        data = loadmat(path)
        q, constant, lower, upper = (data[name].ravel().astype(float) for name in "qrlu")
        P, A = (sparse.csc_array(data[name], dtype=float) for name in "PA")
        lower[lower < -NO_LIMIT] = -np.inf
        upper[upper > NO_LIMIT] = np.inf
        n = len(q)
        return cls(P, q, constant[0], A[:-n], np.roll(lower, n), np.roll(upper, n))

    def arguments(self) -> dict[str, Any]:
        n = len(self.q)
        rows = LinearConstraint(self.A, self.lower[n:], self.upper[n:])
        bounds = Bounds(self.lower[:n], self.upper[:n])
        return {"P": self.P, "q": self.q, "constraints": rows, "bounds": bounds}

    def objective(self, x: Array) -> float:
        return float(x @ (self.P @ x) / 2 + self.q @ x + self.constant)

    def violation(self, x: Array) -> float:
        """The largest, relative to 1 plus its row's terms."""
        values = np.append(x, self.A @ x)
        terms = np.append(np.abs(x), abs(self.A) @ np.abs(x))
        breach = np.maximum(self.lower - values, values - self.upper)
        return float((breach / (1 + terms)).max(initial=0))
