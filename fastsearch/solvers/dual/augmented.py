"""Newton's method on a hinge whose corner is rounded over a band of slacks that narrows.

Around anchors a0, the multipliers a(u) = clip(a0 + c u / width, 0, c) are the derivative of a
rounded hinge, and only the rows strictly inside the band have curvature. Each stage minimises
that objective, then moves the anchors to a and narrows the band. This is the augmented Lagrangian
method, so it reaches the exact optimum at a finite width.
"""

from collections.abc import Iterator

import numpy as np

from fastsearch.data.matrix import Matrix
from fastsearch.linalg import cholesky
from fastsearch.linalg.cholesky import SERIAL_ORDER
from fastsearch.problems.hinge import Hinge, Judged, Pair
from fastsearch.runtime.arrays import Array
from fastsearch.solvers import plan, tuning
from fastsearch.solvers.krylov import solve_cg
from fastsearch.solvers.line_search import slope_root

FIRST_WIDTH = 4.0  # At w = 0 the band must hold the slack 1.
SQUARED_WIDTH = 0.5  # The squared hinge's multipliers are c u / this.
NARROWING = 4
STAGES = 30
GOOD_STAGE = 30  # A stage that divides the gap by this keeps its width, which is kinder to Newton.
STALLED = 1e-30  # A gain below this share of the objective is none.
ERROR_SHARE = 0.3  # A stage goes on until its own error is this small a share of the gap.
SEPARATED = 300  # An objective below this many times |w|^2 hints that the loss will vanish.
FORCING = 0.02  # The relative residual at which conjugate gradient has found a Newton step.
JITTER = 1e-13  # Rounding may dwarf the penalty's identity matrix.
JACOBI_SHARE = 0.01  # The share of the loss's diagonal that a preconditioner counts.


def newton_steps(problem: Hinge, start: Pair, tol: float, width: float = 1.0) -> Iterator[Judged]:
    """Better and better pairs, until rounding error takes over."""
    if problem.squared:
        yield from _squared_steps(problem, start, tol)
        return
    anchors = start.a if start.a.any() else problem.costs / 2
    width = width if start.w.any() else FIRST_WIDTH
    stage, before = _Stage(problem, anchors, width, start), np.inf
    for _ in range(STAGES):
        yield from stage.minimise(tol)
        width /= 1 if stage.gap < before / GOOD_STAGE else NARROWING
        before, guess = stage.gap, stage.curvature > 0
        stage = _Stage(problem, stage.pair.a, width, stage.pair)
        stage.step(guess)


def _squared_steps(problem: Hinge, start: Pair, tol: float) -> Iterator[Judged]:
    """The squared hinge is round already: its width is 1/2. But where the classes can be separated
    its slacks may be so small that each step meets one more row, and then wider bands go first."""
    stage = _Stage(problem, np.zeros_like(start.a), SQUARED_WIDTH, start)
    for step in stage.minimise(tol):
        yield step
        w, _, slack, _, _ = step.pair
        if step.certificate.primal < SEPARATED * (w @ w):
            # The multipliers will sum to about |w|^2. This width gives them slacks of 0.1.
            width = 0.1 * (problem.costs @ (slack > -1e-3)) / (w @ w)
            if width > NARROWING:
                break
    else:
        return
    anchors = np.zeros_like(slack)
    while 1 < width < np.inf:
        stage = _Stage(problem, anchors * (1 - SQUARED_WIDTH / width), width, stage.pair)
        yield from stage.minimise(tol)
        anchors, width = stage.pair.a, width / NARROWING**2
    yield from _Stage(problem, np.zeros_like(slack), SQUARED_WIDTH, stage.pair).minimise(tol)


class _Stage:
    """One stage's objective, and the current point with the multipliers that it calls for."""

    def __init__(self, problem: Hinge, anchors: Array, width: float, pair: Pair) -> None:
        self.problem, self.anchors, self.rates = problem, anchors, problem.costs / width
        self.kernels, self.gap = problem.X.context.kernels.hinge, np.inf
        self._move(pair)

    def minimise(self, tol: float) -> Iterator[Judged]:
        """Step until it is the band's width that keeps the gap above tol."""
        p = self.problem
        while True:
            promised, gained = self.step()
            yield (judged := p.confirmed(self.pair, tol))
            w, _, slack, a, dual_w = self.pair
            primal, error = judged.certificate.primal, (w - dual_w) @ (w - dual_w) / 2
            self.gap = self.kernels.totals(slack, a, p.costs, p.squared)[1]
            if is_stage_over(gained, min(promised, error), self.gap, float(w @ w), primal, tol):
                return

    def step(self, guess: Array | None = None) -> tuple[float, float]:
        """Take a step. Returns the decrease promised and that gained, both to first order.

        Moving the anchors throws many rows out of the band that the next step would bring back.
        Given the `guess` of which rows belong inside, the step treats just those as curved.
        """
        p, (w, b, slack, a, dual_w) = self.problem, self.pair
        gw, gb = w - dual_w, -(a @ p.signs) * p.fit_intercept
        if guess is None:
            dw, db = self._direction(self.curvature, gw, gb)
        else:
            change = np.where(guess, self.z, self.anchors) - a
            guessed = gw - p.dual_w(change), gb - change @ p.signs
            dw, db = self._direction(self.rates * guess, *guessed)
        descent = -(gw @ dw + gb * db)
        if not 0 < descent < np.inf:
            return 0.0, 0.0
        q = p.margins(dw, db)
        t = self._line_search(descent, float(dw @ dw), q)
        self._move(Pair(w + t * dw, b + t * db, slack - t * q, a, dual_w))
        return descent, t * descent

    def _move(self, pair: Pair) -> None:
        p, out = self.problem, np.empty((4, len(pair.a)))
        self.kernels.respond(pair.slack, self.anchors, self.rates, p.upper, p.signs, pair.a, out)
        self.z, a, change, self.curvature = out
        self.pair = pair._replace(a=a.copy(), dual_w=pair.dual_w + p.X.rmatvec(change, p.center))

    def _direction(self, curvature: Array, gw: Array, gb: float) -> tuple[Array, float]:
        """Centring the band's rows on their own mean takes b out of Newton's equations."""
        p, total = self.problem, curvature.sum()
        if total == 0:
            return -gw, -gb * p.fit_intercept / self.rates.max()
        if not p.fit_intercept:
            return -_solve(p.X, curvature, np.zeros(len(gw)), gw), 0.0
        shift = p.X.rmatvec(curvature, p.center) / total
        center = shift if p.center is None else p.center + shift
        dw = -_solve(p.X, curvature, center, gw - shift * gb)
        return dw, -gb / total - shift @ dw

    def _line_search(self, descent: float, square: float, q: Array) -> float:
        def slope_at(t: float) -> tuple[float, float]:
            rise, curvature = self.kernels.slope(self.z, self.rates, self.problem.upper, q, t)
            return t * square + rise - descent, curvature + square

        return slope_root(slope_at, descent, square)


def is_stage_over(
    gained: float, error: float, gap: float, square: float, primal: float, tol: float
) -> bool:
    """Whether steps gain nothing, or it is the band's width that keeps the rows' `gap` above tol.

    `error` bounds what more steps could gain, and `square` is |w|^2.
    """
    if not gained > STALLED * primal:
        return True
    return gap > (1 - ERROR_SHARE) * tol * primal and error <= ERROR_SHARE * min(gap, square)


def _solve(X: Matrix, curvature: Array, center: Array, g: Array) -> Array:
    """(I + Z' diag(curvature) Z)^-1 g for Z = X - center."""
    n, rows = len(g), np.flatnonzero(curvature)
    if n > SERIAL_ORDER:
        X.context.team.limit_blas()  # NumPy's and SciPy's pools would fight.
    if plan.solves_band_by_rows(len(rows), n):
        Z = (X.dense_rows(rows) - center) * curvature[rows, None] ** 0.5
        if (d := _solve_by_rows(Z, g)) is not None:
            return d
        if n > tuning.LARGEST_HINGE_SYSTEM:  # Conjugate gradient would fare no better.
            return _solve_in_row_space(Z, g)
    if n <= tuning.LARGEST_HINGE_SYSTEM:
        H = X.gram(curvature, np.arange(n), center, np.ones(n))
        H.flat[:: n + 1] += 1
        if (factor := cholesky(H, X.context, JITTER)) is not None:
            return factor.solve(g)
    if plan.copies_band(X, len(rows)):
        X, curvature = X.take_rows(rows), curvature[rows]
    diagonal = 1 + X.moments(curvature).squares * JACOBI_SHARE

    def multiply(v: Array) -> Array:
        return v + X.rmatvec(curvature * X.matvec(v, center), center)

    def stop(x: Array, residual: Array) -> bool:
        return X.context.expired

    return solve_cg(
        multiply, g, FORCING, 2 * min(n, len(rows)) + 20, lambda r: r / diagonal, stop
    ).x


def _solve_by_rows(Z: Array, g: Array) -> Array | None:
    """(I + Z'Z)^-1 g by Woodbury's identity, unless cancellation spoils that."""
    if (factor := cholesky(Z @ Z.T + np.eye(len(Z)))) is None:
        return None
    d, residual = np.zeros_like(g), g
    for _ in range(3):
        d += residual - factor.solve(Z @ residual) @ Z
        residual = g - d - (Z @ d) @ Z
        if residual @ residual <= 1e-4 * (g @ d):  # That bounds the error in the Hessian's norm.
            return d
    return None


def _solve_in_row_space(Z: Array, g: Array) -> Array:
    """The same by an orthogonal basis of the rows, which is dearer but loses no digits."""
    Q, R = np.linalg.qr(Z.T)
    U, singular, _ = np.linalg.svd(R)
    along = g @ Q
    rest = g - Q @ along
    rest -= Q @ (rest @ Q)  # The rows would magnify what rounding left along them.
    return rest + Q @ (U @ (along @ U / (1 + singular**2)))
