"""Coordinate ascent on the duals of K linear SVMs that share their rows.

X comes as the three arrays of CSR. A dense X has no `indices`, and `center` is subtracted from
its rows. There may be twice as many rows as X has lines, and then they go through X twice.
"""

import numpy as np

from fastsearch.kernels import Array
from fastsearch.kernels.reference.hinge import terms

HINGE, SQUARED_HINGE, CRAMMER_SINGER = range(3)
ROW_BYTES = 8  # With K > 1, each row of W is padded to a multiple of this.
FEWEST = 256  # Extra sweeps end with fewer than one row in this many.


def row_squares(data: Array, indices: Array, indptr: Array, center: Array, out: Array) -> None:
    for i in range(len(out)):
        x = _line(data, indices, indptr, center, i)[1]
        out[i] = x @ x


def ascend(
    data: Array,
    indices: Array,
    indptr: Array,
    center: Array,
    squares: Array,
    goals: Array,
    costs: Array,
    kind: int,
    settings: Array,
    rows: Array,
    tol: float,
    most_visits: float,
    seed: int,
    a: Array,
    W: Array,
    state: Array,
    violations: Array,
) -> int:
    """Go in rounds over `rows` until each gap is within tol of its dual. Returns the visits made.

    `squares` are the lines', `goals` the margins at which the rows' losses vanish, and `costs` have
    the rows' signs in each machine. `state` has the rows b, sum a y, the dual and the gap that the
    last round met. A row's entry in `violations` is its largest usable slope or, if bounds stop
    every move, minus the least slope. `settings` holds:

    rho         the intercept acts as a column of this squared value.
    relaxation  the factor on each exact step.
    reach       a round visits the rows within this many typical violations of a move, or within
                the intercept's last step. The others are taken to have come that much nearer.
    focus       extra sweeps visit the rows beyond this many typical violations.
    radius      what sum a y squared adds to twice the gap.
    part        the share of all the rows that `rows` are.
    """
    rho, relaxation, reach, focus, radius, part = settings
    b, excess, dual, gap = state
    K = len(b)
    visits = 0
    while True:
        level = max(reach * _typical(violations[rows]), np.abs(rho * excess).max())
        near = violations[rows] >= -level
        violations[rows[~near]] += level
        chosen = rows[near]
        gap[:] = 0
        first = True
        while len(chosen) and (first or len(chosen) * FEWEST > len(rows)):
            seed = _shuffle(chosen, seed)
            for i in chosen:
                line = i % len(squares)
                columns, x = _line(data, indices, indptr, center, line)
                scores = x @ W[columns, :K] + b
                row = scores, max(squares[line] + rho, 1e-150), relaxation, costs[i], a[i]
                if kind == CRAMMER_SINGER:
                    steps, share, gain, violations[i] = _simplex_step(*row)
                else:
                    steps, share, gain, violations[i] = _box_step(*row, goals[i], kind)
                W[columns, :K] += np.outer(x, steps)
                state += [rho * steps, steps, gain, share * first]
            visits += len(chosen)
            first = False
            chosen = chosen[violations[chosen] > focus * _typical(violations[chosen])]
        visits += 1 + len(rows) // 32
        b += part * rho * excess
        infeasible = part * radius * excess**2 / 2
        gap += infeasible.sum() * (np.arange(K) == 0) if kind == CRAMMER_SINGER else infeasible
        if visits >= most_visits or not (gap > tol * dual).any():
            return visits


def _box_step(
    scores: Array, square: float, relaxation: float, costs: Array, a: Array, goal: float, kind: int
) -> tuple[Array, Array, Array, float]:
    """Move a. Returns the changes in a y, the shares of the gaps, the gains and the violation."""
    squared = kind == SQUARED_HINGE
    c = np.abs(costs)
    y = np.where(costs > 0, 1.0, -1.0)
    _, gap, ascent, violation = terms(goal - y * scores, a, c, squared)
    curvature = square + squared / np.where(c > 0, 2 * c, 1)
    top = np.where(c > 0, np.inf, 0) if squared else c
    new = np.clip(a + relaxation * ascent / curvature, 0, top)
    change = new - a
    a[:] = new
    gain = change * (ascent - change * curvature / 2)
    return y * change, gap, gain, np.where(violation > 0, violation, -np.abs(ascent)).max()


def _simplex_step(
    scores: Array, square: float, relaxation: float, costs: Array, a: Array
) -> tuple[Array, Array, Array, float]:
    """The same for Crammer and Singer's a, which sums to 0 and is at most max(costs, 0).

    The first machine holds the gap and the gain of them all.
    """
    first = np.arange(len(a)) == 0
    margins = scores - (costs > 0)
    shares = np.maximum(costs, 0) - a
    top = margins.max()
    held = margins.min(where=shares > 0, initial=np.inf)
    if not held < top:
        return 0 * a, 0 * a, 0 * a, margins.max(where=shares <= 0, initial=-np.inf) - top
    gap = shares @ (top - margins)
    moved = shares + relaxation / square * (margins - top)
    new = np.maximum(costs, 0) - project(moved[None], np.abs(costs[:1]))[0]
    steps = new - a
    a[:] = new
    return steps, gap * first, -steps @ (margins + steps * square / 2) * first, top - held


def compress(A: Array) -> tuple[Array, Array, Array]:
    """A's nonzero entries as the arrays of CSR. Its rows are contiguous."""
    starts = np.append(0, np.count_nonzero(A, axis=1).cumsum())
    return A[A != 0], A.nonzero()[1].astype(np.int32), starts.astype(np.int32)


def project(Z: Array, totals: Array) -> Array:
    """For each row of Z, the nearest point that is >= 0 and sums to its total."""
    Z = Z - Z.max(axis=1, keepdims=True)
    sums = np.sort(Z, axis=1)[:, ::-1].cumsum(axis=1) - totals[:, None]
    return np.maximum(Z - (sums / np.arange(1, Z.shape[1] + 1)).max(axis=1, keepdims=True), 0)


def _line(
    data: Array, indices: Array, indptr: Array, center: Array, i: int
) -> tuple[Array | slice, Array]:
    span = slice(indptr[i], indptr[i + 1])
    if len(center):
        return slice(None), data[span] - center
    return indices[span], data[span].astype(float)


def _shuffle(rows: Array, state: int) -> int:
    for k in range(len(rows) - 1, 0, -1):
        state = (state * 6364136223846793005 + 1442695040888963407) % 2**64
        other = (state >> 33) * (k + 1) >> 31
        rows[k], rows[other] = rows[other], rows[k]
    return state


def _typical(violations: Array) -> float:
    """The root mean square of those that are positive."""
    positive = violations[violations > 0]
    return float(positive @ positive / max(len(positive), 1)) ** 0.5
