"""Coordinate descent on q(w) + sum_j l1_j |w_j| + l2_j w_j^2 / 2, where q has Hessian H.

The rows of `terms` are l1, l2 and the lower and upper bounds. The correlations `corr` are minus the
gradient of q. In the textbook's terms alpha_j = H_jj and beta_j = -corr_j - H_jj w_j, and a
coordinate moves to S_t(-beta_j / alpha_j) with t = l1_j / alpha_j.
"""

from math import copysign
from typing import Protocol

import numpy as np

from fastsearch.kernels import Array
from fastsearch.kernels.reference.crew import Loop
from fastsearch.kernels.reference.elastic_net import value, violations

MAX_STEPS = 30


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


class RowLoss(Protocol):
    """A loss of the scores offset + constant w[0] + a'w[1:], or offset + a'w with no constant."""

    rows: Array  # The scores, the slope and the curvature.
    weights: Array
    offset: Array  # It may be empty.
    constant: float
    labels: Array  # If there are any, the loss is their logistic one, and needs no call.
    separable: bool  # If not, there is no constant.
    shared: bool  # Whether each part should call `derivatives` for its own rows.

    def derivatives(self, top: int, stop: int) -> float:
        """The loss of those rows. It writes their slope and curvature."""

    def fix_hessian(self) -> None:
        """At the present scores, for a loss that is not separable."""

    def hessian_products(self, places: Array, factor: float) -> Array:
        """A multiple of its products with those rows of a, in their layout and type."""

    def is_late(self) -> bool: ...


class ProximalSteps(Loop):
    """Proximal Newton steps on columns that are float32 if `single`. They fail where their model
    would have a `size` of more than `limit` coordinates."""

    def __init__(self, loss: RowLoss, single: bool, limit: int, parts: int) -> None:
        self.size = 0
        self._of = loss
        self._rows = loss.rows
        self._intercept = np.full((int(loss.constant != 0), len(loss.weights)), loss.constant)
        self._limit = limit

    def follow(
        self,
        a: Array,
        W: Array,
        corr: Array,
        terms: Array,
        alphas: Array,
        tol: float,
        before: Array | None,
        ratios: Array | None,
        most_support: float,
    ) -> int:
        """As the function `follow`, until the steps fail or a support passes `most_support`.

        On a path, each move may be guessed as its entry of `ratios` times the one before it, and
        `before` has the two points that precede the first. A last step may then go unchecked.
        Without them, corr is exact at W[0], and corrects the rounding of the columns.
        """
        A = np.concatenate([self._intercept, a])
        self._loss(A, W[0])
        defect = corr + A @ self._rows[1] if ratios is None else 0 * corr
        for done, alpha in enumerate(alphas):
            own = terms * np.array([[alpha or 1], [alpha], [1], [1]])
            if not (alpha > 0 and self._solve(A, W[done], corr, defect, own, tol)):
                return done
            W[done + 1 : done + 2] = W[done]
            if np.count_nonzero(W[done]) > most_support:
                break
        return done + 1

    def _loss(self, A: Array, w: Array) -> float:
        self._rows[0] = w @ A + (self._of.offset if len(self._of.offset) else 0)
        return self._of.derivatives(0, A.shape[1])

    def _solve(
        self, A: Array, w: Array, corr: Array, defect: Array, terms: Array, tol: float
    ) -> bool:
        for _ in range(MAX_STEPS):
            before = self._loss(A, w) + value(terms, w)
            corr[:] = defect - A @ self._rows[1]
            violation = violations(terms, w, corr)
            if (worst := violation.max()) <= tol:
                return True
            S = np.flatnonzero((w != 0) | (violation > 0))
            self.size = len(S)
            if len(S) > self._limit or not before + worst < np.inf or self._of.is_late():
                return False
            if self._of.separable:
                products = A[S] * self._rows[2]
            else:
                self._of.fix_hessian()
                products = self._of.hessian_products(S, 1.0)
            H, own, slope = products @ A[S].T.astype(float), w[S], corr[S]
            H.flat[:: len(H) + 1] += 1e-10 * self._rows[2].sum() / self._of.weights.sum()
            enough = max(worst / 100, tol / 2)
            for _ in range(MAX_STEPS):
                if descend(H, own, slope, terms[:, S], enough, 6, Factor(1e-14))[0] <= enough:
                    break
            end = w.copy()
            end[S] = own
            d = end - w
            promise = max(corr @ d + value(terms, w) - value(terms, end), 0)
            for t in 0.5 ** np.arange(MAX_STEPS):
                new = end if t == 1 else w + t * d
                after = self._loss(A, new) + value(terms, new) - t * defect @ d
                if after <= before * (1 + 1e-13) - 0.1 * t * promise:
                    w[:] = new
                    break
            else:
                return False
        return False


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
