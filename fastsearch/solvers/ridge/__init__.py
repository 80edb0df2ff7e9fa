"""Ridge regression and least squares: choose a method for the data, run it, or judge a model."""

from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import numpy as np

from fastsearch.data.dense import DenseMatrix
from fastsearch.data.rows import is_mapped
from fastsearch.data.samples import Parts, Samples
from fastsearch.problems.certificate import Certificate, explain
from fastsearch.problems.ridge import RidgeProblem
from fastsearch.problems.schedule import InverseTime
from fastsearch.runtime.arrays import Array
from fastsearch.runtime.context import History
from fastsearch.solvers.ridge import iterative
from fastsearch.solvers.ridge.newton import ByColumns, ByRows, newton_steps

LARGEST_SYSTEM = 8192  # Unknowns, beyond which no Gram matrix is formed.
SMALL_SYSTEM = 1024  # Unknowns whose Gram matrix is cheap to hold or to send, whatever X is.
FEWEST_PASSES = 6  # What conjugate gradient costs at best.


class Fit(NamedTuple):
    """One target's answer."""

    w: Array
    b: float
    certificate: Certificate
    iterations: int
    method: str


@dataclass
class Solver:
    """For problems that differ at most in their targets and their penalty's strength."""

    method: str  # "auto", "newton", "cg", "gradient" or, for w >= 0, "coordinate"
    tol: float
    max_iter: int
    history: History
    learning_rate: float | InverseTime | None = None
    system: ByColumns | ByRows | None = None  # The last that Newton's method solved.
    _gram: Array | None = None

    def solve(self, problem: RidgeProblem, start: Array) -> list[Fit]:
        """`start` has a row of coefficients for each target."""
        shape, context = _Shape(problem), self.history.context
        if shape.unknowns > 100:  # Below that, LAPACK starts no threads.
            context.team.limit_blas()
        method = shape.cheapest if self.method == "auto" else self.method
        z = start * problem.loss.norms * (problem.scale > 0)
        if method == "newton":
            return self._newton(problem, shape, z)
        # Conjugate gradient gives way once it has cost more than the Newton step would.
        gives_way = self.method == "auto" and shape.unknowns <= LARGEST_SYSTEM
        limit = min(self.max_iter, int(5 * shape.passes)) if gives_way else self.max_iter
        fits = [self._iterate(problem.take([k]), z[k], method, limit) for k in range(len(z))]
        if gives_way and not (context.expired or all(fit.certificate.converged for fit in fits)):
            return self._newton(problem, shape, z)
        return fits

    def _newton(self, problem: RidgeProblem, shape: "_Shape", z: Array) -> list[Fit]:
        if shape.unknowns > LARGEST_SYSTEM:
            raise ValueError(
                f"solver='newton' would factor a matrix of {shape.unknowns} rows, and the limit is "
                f"{LARGEST_SYSTEM}; use solver='cg'."
            )
        context, steps = self.history.context, 0
        if context.expired or not shape.unknowns:
            point = problem.at(z)
            gaps = problem.gaps(point)
        else:
            self.system = ByRows(problem) if shape.by_rows else self._by_columns(problem)
            for point, gaps in islice(newton_steps(self.system), self.max_iter):
                steps += 1
                self.history.record(problem.factor * point.value.sum(), problem.factor * gaps.sum())
                if context.expired:
                    break
        W = point.z * problem.scale
        B = problem.intercept(W)
        if steps and isinstance(self.system, ByColumns) and not context.expired:
            W, B = self.system.polish(point, W, B)
        proofs = problem.certificates(point, gaps, self.tol)
        return [
            Fit(w, b, explain(proof, context.expired, steps == self.max_iter), steps, "newton")
            for w, b, proof in zip(W, B, proofs, strict=True)
        ]

    def _by_columns(self, problem: RidgeProblem) -> ByColumns:
        if self._gram is None or len(self._gram) != len(problem.columns):
            self._gram = problem.loss.gram(problem.columns)
        return ByColumns(problem, self._gram)

    def _iterate(self, problem: RidgeProblem, z: Array, method: str, limit: int) -> Fit:
        task = problem, z, self.tol, limit, self.history
        if method == "gradient":
            z, proof, steps = iterative.by_gradient(*task, self.learning_rate)
        elif method == "cg":
            z, proof, steps = iterative.by_cg(*task)
        else:
            z, proof, steps = iterative.by_coordinates(*task)
        w = z * problem.scale
        return Fit(w, problem.intercept(w)[0], proof, steps, method)


def assess(
    problem: RidgeProblem, w: Array, excess: Array, positive: bool, tol: float
) -> list[Certificate]:
    """The certificates of any coefficients w, whose model costs `excess` more than F(w)."""
    if positive:
        each = [iterative.nonnegative(problem.take([k])) for k in range(len(w))]
        offsets = np.sqrt(2 * excess)
        proofs = [
            lasso.certify(1.0, v, float(lasso.loss.intercept(v) + offset), tol)
            for lasso, v, offset in zip(each, w, offsets, strict=True)
        ]
        return [iterative.in_full_units(problem, proof) for proof in proofs]
    point, shape = problem.at(w * problem.loss.norms), _Shape(problem)
    gaps = problem.gaps(point)
    if shape.cheapest == "newton" and shape.unknowns and not shape.by_rows:
        _, gaps = ByColumns(problem, problem.loss.gram(problem.columns)).step(point)
    elif not (gaps + excess <= tol * point.value).all():  # The optimum's dual point is better.
        fits = Solver("auto", tol / 100, 1000, History(problem.samples.context)).solve(problem, w)
        duals = np.array([fit.certificate.dual for fit in fits]) / problem.factor
        gaps = np.fmin(gaps, point.value - duals)
    return problem.certificates(point._replace(value=point.value + excess), gaps + excess, tol)


class _Shape:
    """What Newton's step would cost on this problem."""

    def __init__(self, problem: RidgeProblem) -> None:
        self.m, self.n = problem.samples.shape[0], len(problem.columns)
        self.targets = len(problem.y_center)
        self.entries, self.factors = _storage(problem.samples)
        penalised = np.count_nonzero(problem.l2)
        self.by_rows = (
            not problem.samples.is_remote and self.m < self.n and penalised in (0, self.n)
        )
        self.unknowns = self.m if self.by_rows else self.n

    @property
    def passes(self) -> float:
        """The conjugate-gradient steps for each target that take as long, if X is sparse."""
        pairs = self.entries**2 / (self.n if self.by_rows else self.m)
        factoring = self.unknowns**3 / 100 + 10 * self.unknowns**2 + pairs / 2 + 2 * self.entries
        return factoring / (self.targets * (self.entries + 10_000))

    @property
    def cheapest(self) -> str:
        affordable = self.unknowns <= LARGEST_SYSTEM
        return "newton" if affordable and (self.factors or self.passes < FEWEST_PASSES) else "cg"


def _storage(samples: Parts) -> tuple[int, bool]:
    """The entries of X, and whether a Newton step is the cheaper whatever it costs in passes."""
    m, n = samples.shape
    if not isinstance(samples, Samples):
        return m * n, n <= SMALL_SYSTEM
    # The step holds about eight Gram matrices, which must be small beside a memory-mapped X.
    roomy = min(m, n) <= max(SMALL_SYSTEM, max(m, n) / 80) or not is_mapped(samples.X.array)
    return samples.X.size, isinstance(samples.X, DenseMatrix) and roomy
