"""The surface on which a point's active limits hold: its tangents, and the way back onto it."""

from typing import Any

import numpy as np
from scipy import sparse

from fastsearch.optimize.box import EPS
from fastsearch.optimize.lagrangian import Linearisation, Program
from fastsearch.optimize.model import MAX_DENSE
from fastsearch.optimize.subproblem import Quadratic, best_step, diagonal
from fastsearch.runtime.arrays import Array
from fastsearch.runtime.context import Context
from fastsearch.solvers.qp.systems import SparseSystem

DEPENDENT = 1e-9  # Rows of length 1 with a singular value below this are dependent.
SPARSE_DEPENDENT = 1e-14  # The same for its square, which is all that a sparse factor sees.
MAX_SINGULAR_WORK = 1e8  # Multiplications. A larger decomposition gives way to the sparse factor.
CORRECTIONS = 20


class Manifold:
    """The rows `active` are zero and the variables `held` stay put.

    Lengths are relative to `size`, and a tangent's coordinates are in those units.
    """

    def __init__(self, program: Program, at: Linearisation, active: Array, held: Array) -> None:
        self.program = program
        self.at = at
        self.active = active
        self.free = np.flatnonzero(~held)
        self.size = program.box.size(at.x)
        self.row_sizes = at.row_sizes(self.size)
        J = at.J[np.flatnonzero(active)][:, self.free] * self.size[self.free]
        self.norms = np.sqrt((J * J).sum(axis=1))
        self.norms[self.norms == 0] = 1.0
        J = J * (1 / self.norms)[:, None]
        small = min(J.shape) ** 2 * max(J.shape) <= MAX_SINGULAR_WORK
        self.solver = _Singular(J) if small or not sparse.issparse(J) else _Sparse(J)

    @property
    def is_point(self) -> bool:
        return self.solver.rank == len(self.free)

    def project(self, v: Array) -> Array:
        return self._whole(self.solver.project(v[self.free]))

    def basis(self) -> Array | None:
        """Orthonormal tangents, as rows. None if there are too many variables."""
        if len(self.free) > MAX_DENSE:
            return None
        axes = np.eye(len(self.free))
        values, vectors = np.linalg.eigh([self.solver.project(axis) for axis in axes])
        tangents = np.zeros(((values > 0.5).sum(), len(self.size)))
        tangents[:, self.free] = vectors.T[values > 0.5]
        return tangents

    def retract(self, x: Array) -> tuple[Array, Array, float, bool]:
        """A point of the surface near x that keeps the other limits too, by chord steps.

        Also gives the rows' values there, the relative violation left, and whether one of those
        other limits was in the way.
        """
        box, rows = self.program.box, self.program.rows
        inside = box.clip(x)
        blocked = bool((inside != x).any())
        best = None
        for _ in range(CORRECTIONS):
            c = rows.values(inside)
            misfit = np.where(self.active, np.abs(c), np.maximum(c, 0)) / self.row_sizes
            error = float(misfit.max(initial=0))
            if best is not None and not error < 0.7 * best[2]:
                break
            best = inside, c, error
            if not EPS < error < np.inf:
                break
            blocked = blocked or bool((misfit[~self.active] > 4 * EPS).any())
            x = inside + (self._projection(inside, c) if blocked else self._normal_step(c))
            inside = box.clip(x)
            if not blocked and (inside != x).any():
                blocked, best = True, (*best[:2], np.inf)
        assert best is not None
        return *best, blocked

    def _normal_step(self, c: Array) -> Array:
        return self.size * self._whole(self.solver.shortest(-c[self.active] / self.norms))

    def _projection(self, x: Array, c: Array) -> Array:
        at = self.at._replace(x=x, c=c, g=np.zeros_like(x))
        box = self.program.box
        guess = np.append((x >= box.upper) * 1 - (x <= box.lower), c > 0)
        form = Quadratic(diagonal(self.size**-2.0))
        step = best_step(self.program, at, form, guess, held=self.active)
        return 0 * x if step is None else step.d

    def _whole(self, part: Array) -> Array:
        v = np.zeros_like(self.size)
        v[self.free] = part
        return v


class _Singular:
    def __init__(self, J: Any) -> None:
        U, values, V = np.linalg.svd(J.toarray() if sparse.issparse(J) else J, full_matrices=False)
        self.rank: int | None = int((values > DEPENDENT).sum())
        self.V = V[: self.rank]
        self.U = U[:, : self.rank] / values[: self.rank]

    def project(self, v: Array) -> Array:
        """The part of v in J's null space."""
        return v - (self.V @ v) @ self.V

    def shortest(self, b: Array) -> Array:
        """The shortest solution of Jv = b."""
        return (b @ self.U) @ self.V


class _Sparse:
    """The same from a factor of [[I, J'], [J, 0]], which does not show the rank."""

    rank = None

    def __init__(self, J: Any) -> None:
        self.J = J = sparse.csr_array(J)
        self.m, self.n = J.shape
        with Context() as context:
            self.system = SparseSystem(sparse.eye_array(self.n), J, context)
            self.system.factor(np.append(np.zeros(self.n), np.full(self.m, -SPARSE_DEPENDENT)))

    def project(self, v: Array) -> Array:
        for _ in range(2):  # The second pass removes what the first's shift left.
            v = v - self.shortest(self.J @ v)
        return v

    def shortest(self, b: Array) -> Array:
        out = np.empty(self.n + self.m)
        self.system.solve(np.append(np.zeros(self.n), b), out, 0, out)
        return out[: self.n]
