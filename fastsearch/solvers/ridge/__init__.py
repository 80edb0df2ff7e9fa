"""Ridge regression and least squares: choose a method for the data, run it, or judge a model."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from fastsearch.data.samples import Parts, Samples
from fastsearch.linalg.cholesky import SERIAL_ORDER
from fastsearch.problems.certificate import Certificate, explain
from fastsearch.problems.ridge import Point, RidgeProblem
from fastsearch.problems.schedule import InverseTime
from fastsearch.runtime.arrays import Array
from fastsearch.runtime.context import History
from fastsearch.solvers.ridge import iterative, leave_one_out
from fastsearch.solvers.ridge.bound import Bound
from fastsearch.solvers.ridge.leave_one_out import Summary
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
        shape = _Shape(problem)
        context = self.history.context
        if shape.unknowns > SERIAL_ORDER:
            context.team.limit_blas()
        z = start * problem.loss.norms * (problem.scale > 0)
        best: list[Fit] = []
        for method, limit in self._attempts(shape):
            if method in ("rows", "columns"):
                fits = self._newton(problem, method == "rows", z)
            else:
                fits = self._iterate(problem, z, method, limit)
            best = list(map(_better, best, fits)) if best else fits
            if context.expired or all(fit.certificate.converged for fit in best):
                break
        return best

    def leave_one_out(self, problem: RidgeProblem, factors: Array, summary: Summary) -> Any:
        """A summary of the left-out residuals, for the problem's penalty times each factor."""
        shape = _Shape(problem)
        if shape.unknowns > LARGEST_SYSTEM:
            raise ValueError(
                f"Leaving one out would decompose a matrix of {shape.unknowns} rows, and the limit "
                f"is {LARGEST_SYSTEM}; pass cv=5."
            )
        if shape.unknowns > SERIAL_ORDER:
            self.history.context.team.limit_blas()
        if shape.by_rows:
            return leave_one_out.by_rows(problem, factors, summary)
        if not shape.n:
            return leave_one_out.by_intercept(problem, factors, summary)
        self.method = "newton"  # The Gram matrix is paid for.
        return leave_one_out.by_columns(self._by_columns(problem), factors, summary)

    def _attempts(self, shape: "_Shape") -> Iterator[tuple[str, int]]:
        """Methods with their most steps. Each gives way to the next if it proves too little."""
        affordable = shape.unknowns <= LARGEST_SYSTEM
        if self.method == "newton" and not affordable:
            raise ValueError(
                f"solver='newton' would factor a matrix of {shape.unknowns} rows, and the limit is "
                f"{LARGEST_SYSTEM}; use solver='cg'."
            )
        if self.method not in ("auto", "newton") or not affordable:
            yield "cg" if self.method == "auto" else self.method, self.max_iter
            return
        if self.method == "auto" and shape.cheapest == "cg":
            # Conjugate gradient gives way once it has cost more than the Newton step would.
            yield "cg", min(self.max_iter, int(5 * shape.passes))
        if shape.by_rows:
            yield "rows", self.max_iter
        yield "columns" if shape.n <= LARGEST_SYSTEM else "cg", self.max_iter

    def _newton(self, problem: RidgeProblem, by_rows: bool, z: Array) -> list[Fit]:
        context = self.history.context
        system: ByColumns | ByRows | None = None
        if len(problem.columns) and not context.expired:
            with context.abandonable():
                system = ByRows(problem) if by_rows else self._by_columns(problem)
        self.system = system
        steps = 0
        if system is None:
            point, gaps = Bound(problem, 0).gaps(problem, problem.at(z))
        else:
            for point, gaps in islice(newton_steps(system), self.max_iter):
                steps += 1
                self.history.record(problem.factor * point.value.sum(), problem.factor * gaps.sum())
                if context.expired:
                    break
        W = point.z * problem.scale
        B = problem.intercept(W)
        if isinstance(system, ByColumns) and system.needs_precision and not context.expired:
            point, lack = problem.precisely_at(point)
            step, gaps = system.step(point)
            W += step * problem.scale
            B += lack - (step * problem.scale) @ problem.loss.center
        proofs = problem.certificates(point, gaps, self.tol)
        return [
            Fit(w, b, explain(proof, context.expired, steps == self.max_iter), steps, "newton")
            for w, b, proof in zip(W, B, proofs, strict=True)
        ]

    def _by_columns(self, problem: RidgeProblem) -> ByColumns:
        if self._gram is None or len(self._gram) != len(problem.columns):
            self._gram = problem.loss.gram(problem.columns)
        return ByColumns(problem, problem.columns, self._gram)

    def _iterate(self, problem: RidgeProblem, z: Array, method: str, limit: int) -> list[Fit]:
        context = self.history.context
        # Gradient descent would never bring a gradient down to its rounding error.
        most = {"gradient": LARGEST_SYSTEM, "cg": SMALL_SYSTEM, "coordinate": 0}[method]
        bound = Bound(problem, most)
        histories = [History(context) for _ in z]

        def fit(k: int) -> Fit:
            target = problem.take([k])
            task = target, z[k], self.tol, limit, histories[k]
            if method == "gradient":
                found, proof, steps = iterative.by_gradient(*task, bound, self.learning_rate)
            elif method == "cg":
                found, proof, steps = iterative.by_cg(*task, bound)
            else:
                found, proof, steps = iterative.by_coordinates(*task)
            w = found * problem.scale
            return Fit(w, target.intercept(w)[0], proof, steps, method)

        each = map if problem.samples.is_remote else context.team.map
        fits = list(each(fit, range(len(z))))
        self.history.rows += [row for history in histories for row in history.rows]
        return fits


def _better(earlier: Fit, later: Fit) -> Fit:
    if later.certificate.converged or later.certificate.primal <= earlier.certificate.primal:
        return later
    return earlier


def assess(
    problem: RidgeProblem, w: Array, excess: Array, positive: bool, tol: float
) -> list[Certificate]:
    """The certificates of any coefficients w, whose model costs `excess` more than F(w)."""
    if positive:
        each = [iterative.nonnegative(problem.take([k])) for k in range(len(w))]
        proofs = [
            lasso.certify(1.0, v, tol, extra)
            for lasso, v, extra in zip(each, w, excess, strict=True)
        ]
        return [iterative.in_full_units(problem, proof) for proof in proofs]
    shape = _Shape(problem)
    bound = Bound(problem, SMALL_SYSTEM)
    point, gaps = bound.gaps(problem, bound.at(problem, w * problem.loss.norms))
    proofs = _with_excess(problem, point, gaps, excess, tol)
    if all(proof.converged for proof in proofs):
        return proofs
    if shape.cheapest == "newton" and shape.unknowns and not shape.by_rows:
        system = ByColumns(problem, problem.columns, problem.loss.gram(problem.columns))
        return _with_excess(problem, point, system.step(point)[1], excess, tol)
    # The optimum's dual point is better. Where it has none, its objective is the least one known.
    fits = Solver("auto", tol / 100, 10_000, History(problem.samples.context)).solve(problem, w)
    found = [fit.certificate for fit in fits]
    least = np.array([c.primal if np.isnan(c.dual) and c.converged else c.dual for c in found])
    gaps = np.fmin(gaps, point.value - least / problem.factor)
    return _with_excess(problem, point, gaps, excess, tol)


def _with_excess(
    problem: RidgeProblem, point: Point, gaps: Array, excess: Array, tol: float
) -> list[Certificate]:
    # A perfect gradient proves nothing about a wrong intercept.
    gaps = np.where(np.isnan(gaps) & (excess > tol * point.value), point.value, gaps)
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
        # A certificate would factor these columns in any case.
        self.factors |= not penalised and self.n <= SMALL_SYSTEM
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
    roomy = min(m, n) <= max(SMALL_SYSTEM, max(m, n) / 80) or not samples.X.is_mapped
    return samples.X.size, roomy and not samples.X.is_sparse
