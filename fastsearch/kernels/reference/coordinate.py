"""Coordinate descent on q(w) + sum_j l1_j |w_j| + l2_j w_j^2 / 2, where q has Hessian H.

g is minus the gradient of q. In the textbook's terms alpha_j = H_jj and beta_j = -g_j - H_jj w_j,
and a coordinate moves to S_t(-beta_j / alpha_j) with t = l1_j / alpha_j.
"""

import numpy as np

from fastsearch.kernels import Array


class Factor:
    """What `descend` keeps between calls. Only the compiled one keeps a Cholesky factor."""

    def __init__(self, damping: float) -> None:
        self.damping = damping


def _minimiser(x: float, curvature: float, l1: float, positive: bool) -> float:
    if x > l1:
        return (x - l1) / curvature
    return (x + l1) / curvature if x < -l1 and not positive else 0.0


def descend(
    H: Array,
    w: Array,
    g: Array,
    l1: Array,
    l2: Array,
    positive: bool,
    tol: float,
    max_sweeps: int,
    factor: Factor,
) -> tuple[float, int]:
    """Improve w and keep g current. Returns the last sweep's largest violation, and the sweeps.

    It may return early, with neither limit reached, so that the caller can look at the clock.
    """
    for sweeps in range(1, min(max_sweeps, 6) + 1):
        if sweeps == 6:
            _newton(H, w, g, l1, l2, positive, factor.damping)
        violation = _sweep(H, w, g, l1, l2, positive)
        if violation <= tol:
            break
    return violation, sweeps


def _sweep(H: Array, w: Array, g: Array, l1: Array, l2: Array, positive: bool) -> float:
    worst = 0.0
    for j, alpha in enumerate(H.diagonal().tolist()):
        new = _minimiser(alpha * w[j] + g[j], alpha + l2[j], l1[j], positive)
        if new != w[j]:
            worst = max(worst, abs(new - w[j]) * (alpha + l2[j]))
            g -= (new - w[j]) * H[j]
            w[j] = new
    return worst


def _newton(
    H: Array, w: Array, g: Array, l1: Array, l2: Array, positive: bool, damping: float
) -> None:
    """Step to the minimum over the support with its signs held, dropping what reaches 0 first."""
    for _ in range(1 + 10**9 // (np.count_nonzero(w) + 1) ** 3):
        S = np.flatnonzero(w)
        downhill = g[S] - l1[S] * np.sign(w[S]) - l2[S] * w[S]
        d = np.linalg.solve(H[np.ix_(S, S)] + np.diag(l2[S] + damping), downhill)
        if not d @ downhill > 0:
            return
        crossing = (np.sign(w[S]) * d < 0) & ((l1[S] > 0) | positive)
        reach = np.divide(-w[S], d, out=np.full(len(S), np.inf), where=crossing)
        t = min(reach.min(), 1)
        step = np.where(reach <= t, -w[S], t * d)
        w[S] += step
        g -= step @ H[S]
        if t == 1:
            return


def sweep_columns(
    data: Array,
    indices: Array,
    indptr: Array,
    chosen: Array,
    center: Array,
    curvature: Array,
    g: Array,
    l1: Array,
    l2: Array,
    positive: bool,
    tol: float,
    w: Array,
    u: Array,
) -> float:
    """One sweep for H = A'A - center center', where A is CSC. Returns the largest violation.

    g stays that of the starting point. With d the move from there, u caches A d, which is the
    residual's change, and then <center, d>. Moves well within tol may be left out.
    """
    worst = 0.0
    for j in chosen:
        rows, a = indices[indptr[j] : indptr[j + 1]], data[indptr[j] : indptr[j + 1]]
        x = curvature[j] * w[j] + g[j] - a @ u[rows] + center[j] * u[-1]
        new = _minimiser(x, curvature[j] + l2[j], l1[j], positive)
        if new != w[j]:
            worst = max(worst, abs(new - w[j]) * (curvature[j] + l2[j]))
            u[rows] += (new - w[j]) * a
            u[-1] += (new - w[j]) * center[j]
            w[j] = new
    return worst


def excess(G: Array, alphas: Array, l1: Array, positive: bool) -> Array:
    """By how much each row of G exceeds alpha l1 at worst; column b of G goes with alphas[b]."""
    held = np.isinf(l1)
    pull = G if positive else np.abs(G)
    return np.where(held, -np.inf, (pull - np.outer(np.where(held, 0, l1), alphas)).max(axis=1))
