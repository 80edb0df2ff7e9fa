"""Coordinate descent on q(w) + sum_j l1_j |w_j| + l2_j w_j^2 / 2, where q has Hessian H.

The rows of `terms` are l1, l2 and the lower and upper bounds. The correlations `corr` are minus the
gradient of q. In the textbook's terms alpha_j = H_jj and beta_j = -corr_j - H_jj w_j, and a
coordinate moves to S_t(-beta_j / alpha_j) with t = l1_j / alpha_j.
"""

from math import copysign

import numpy as np

from fastsearch.kernels import Array


class Factor:
    """What `descend` keeps between calls. Only the compiled one keeps a Cholesky factor."""

    def __init__(self, damping: float) -> None:
        self.damping = damping


def minimiser(x: float, curvature: float, terms: Array) -> float:
    l1, l2, lower, upper = terms
    w = copysign(abs(x) - l1, x) / (curvature + l2) if abs(x) > l1 else 0.0
    return min(max(w, lower), upper)


def descend(
    H: Array, w: Array, corr: Array, terms: Array, tol: float, max_sweeps: int, factor: Factor
) -> tuple[float, int]:
    """Improve w and keep corr current. Returns the last sweep's largest violation, and the sweeps.

    It may return early, with neither limit reached, so that the caller can look at the clock.
    """
    for sweeps in range(1, min(max_sweeps, 6) + 1):
        if sweeps == 6:
            _newton(H, w, corr, terms, factor.damping)
        violation = _sweep(H, w, corr, terms)
        if violation <= tol:
            break
    return violation, sweeps


def follow(
    H: Array,
    W: Array,
    corr: Array,
    terms: Array,
    alphas: Array,
    tol: float,
    max_sweeps: int,
    factor: Factor,
) -> int:
    """`descend` from W[0] under each positive alpha times the penalty in turn, into the rows of W.

    Returns how many it finished. The next row is then the point that corr belongs to.
    """
    for done, alpha in enumerate(alphas):
        own = terms * np.array([[alpha or 1], [alpha], [1], [1]])
        if not (alpha > 0 and descend(H, W[done], corr, own, tol, max_sweeps, factor)[0] <= tol):
            return done
        W[done + 1 : done + 2] = W[done]
    return len(alphas)


def _sweep(H: Array, w: Array, corr: Array, terms: Array) -> float:
    worst = 0.0
    for j, alpha in enumerate(H.diagonal().tolist()):
        new = minimiser(alpha * w[j] + corr[j], alpha, terms[:, j])
        if new != w[j]:
            worst = max(worst, abs(new - w[j]) * (alpha + terms[1, j]))
            corr -= (new - w[j]) * H[j]
            w[j] = new
    return worst


def _newton(H: Array, w: Array, corr: Array, terms: Array, damping: float) -> None:
    """Step to the minimum over the support with its signs held, dropping what meets a kink."""
    for _ in range(1 + 10**9 // (np.count_nonzero(w) + 1) ** 3):
        S = np.flatnonzero((w != 0) & (terms[2] < w) & (w < terms[3]))
        l1, l2, lower, upper = terms[:, S]
        downhill = corr[S] - l1 * np.sign(w[S]) - l2 * w[S]
        d = np.linalg.solve(H[np.ix_(S, S)] + np.diag(l2 + damping * H.diagonal()[S]), downhill)
        if not d @ downhill > 0:
            return
        kink = np.where(d > 0, upper, lower)
        kink[(l1 > 0) & (np.sign(w[S]) * kink < 0)] = 0
        reach = np.divide(kink - w[S], d, out=np.full(len(S), np.inf), where=d != 0)
        t = min(reach.min(), 1)
        new = np.where(reach <= t, kink, w[S] + t * d)
        corr -= (new - w[S]) @ H[S]
        w[S] = new
        if t == 1:
            return
