"""Inference for Cox's model, by the conventions of R's coxph."""

from dataclasses import dataclass

import numpy as np

from fastsearch.data.samples import Samples
from fastsearch.inference.covariance import Covariance, invert
from fastsearch.inference.design import Design, blocks
from fastsearch.inference.optimum import Fitted, Likelihood, Optimum, settle
from fastsearch.inference.sandwich import Errors, classical_variances
from fastsearch.inference.summary import Summary, tabulate
from fastsearch.losses.base import Expansion
from fastsearch.losses.cox import LARGEST_EXPONENT, Cox
from fastsearch.runtime.arrays import Array

SCAN_TEMPORARIES = 8  # Arrays of the scores' size that the score residuals hold at once.


@dataclass
class PartialLikelihood(Likelihood):
    loss: Cox

    def invert(self, at: Expansion, fitted: Fitted) -> tuple[Design, Covariance]:
        design = Design(at.X, at.curvature, fitted.free, intercept=False, centred=True)
        k = len(design.rest)
        G = np.empty((k, k))
        for some in blocks(k, at.shape[0]):
            columns = np.equal.outer(np.arange(design.size), design.rest[some]).astype(float)
            G[:, some] = design.rmatvec(self.loss.hessian_product(at, design.matvec(columns)))[
                design.rest
            ]
        gram = np.empty(0), np.empty((0, k)), G
        return design, invert(
            design, gram, lambda E: self.loss.hessian_product(at, E), at.curvature.sum()
        )

    def without_receding(self, at: Expansion, change: Array) -> None:
        if self.loss.count_receding(at, change):
            raise ValueError(
                "The partial likelihood is monotone, so some coefficients have no finite estimate. "
                "Drop or merge the columns that fit's warning names."
            )


class ScoreResiduals:
    """Each row's share of the score along a column v: its distance from the risk set's mean of v
    at its event, less that distance times its hazard at every event that it was at risk for.

    Under Efron's rule the k-th of d tied events sees k / d of each of them gone.
    """

    def __init__(self, loss: Cox, at: Expansion) -> None:
        sets = loss.sets
        self.order = sets.order
        low, high = sets.extremes(at.context.kernels, at.scores, at.weights)
        middle = np.maximum((low + high) / 2, high - LARGEST_EXPONENT / 2)[sets.strata]
        self.risk = np.exp(np.minimum(at.scores - middle, LARGEST_EXPONENT / 2))[self.order, None]
        self.weights = at.weights[self.order, None]
        self.events = (sets.events * (at.weights > 0))[self.order, None]
        self.strata = sets.strata[self.order]
        self.starts = sets.ties[:, 0]
        self.tie = np.repeat(np.arange(len(sets.ties)), sets.ties[:, 2] - self.starts)
        self.first = self.starts[self.tie]
        self.last = sets.ties[self.tie, 2] - 1
        self.tied = np.maximum(self._over_tie(self.events), 1)
        before = np.cumsum(self.events, axis=0) - self.events
        self.gone = loss.efron * (before - before[self.first]) / self.tied
        self.totals = np.where(self.events > 0, self._at_risk(np.ones_like(self.risk)), 1)
        self.hazard = (
            self.events * self._over_tie(self.weights * self.events) / self.tied / self.totals
        )
        self.exposure = self._while_at_risk(self.hazard)

    def __call__(self, V: Array) -> Array:
        V = V[self.order]
        means = self._at_risk(V) / self.totals
        observed = self.events * (V - self._over_tie(self.events * means) / self.tied)
        expected = self.risk * (V * self.exposure - self._while_at_risk(self.hazard * means))
        out = np.empty_like(V)
        out[self.order] = observed - expected
        return out

    def _over_tie(self, V: Array) -> Array:
        return np.add.reduceat(V, self.starts)[self.tie]

    def _at_risk(self, V: Array) -> Array:
        """At each event, the sum of V times the risk, over the rows that are left."""
        V = V * self.weights * self.risk
        return _running_sums(V, self.strata)[self.last] - self.gone * self._over_tie(
            V * self.events
        )

    def _while_at_risk(self, V: Array) -> Array:
        """For each row, the sum of V over the events, each times the share of the row then left."""
        earlier = _running_sums(V[::-1], self.strata[::-1])[::-1][self.first]
        return earlier - self.events * self._over_tie(self.gone * V)


def _running_sums(V: Array, strata: Array) -> Array:
    """Cumulative sums that restart in each stratum. Subtracting the earlier strata's total would
    cancel a small risk set's digits, so the sums double their reach instead."""
    if strata[0] == strata[-1]:
        return np.cumsum(V, axis=0)
    out = V.copy()
    reach = 1
    while (same := strata[reach:] == strata[:-reach]).any():
        out[reach:] += out[:-reach] * same[:, None]
        reach *= 2
    return out


def summarise(loss: Cox, rows: Samples, fitted: Fitted, errors: Errors) -> Summary:
    if errors.cov_type == "HC3":
        raise ValueError("Cox's model has no HC3 errors; cov_type='HC0' gives its robust ones.")
    optimum = settle(PartialLikelihood(loss, rows), fitted)
    m = float(rows.weights.sum())
    clusters = errors.count(rows.weights)
    if errors.cov_type == "nonrobust":
        variances = classical_variances(optimum.design, optimum.inverse)
    else:
        variances = _robust_variances(loss, optimum, errors)
    if errors.cov_type == "HC1":
        variances *= m / (m - optimum.rank) if m > optimum.rank else np.nan
    return tabulate(
        fitted,
        optimum,
        variances,
        family="cox",
        cov_type=errors.cov_type,
        n_clusters=clusters,
        n_rows=m,
        df_residual=m - optimum.rank,
        distribution="z",
        dispersion=1.0,
        deviance=2 * optimum.at.value,
        aic=2 * (optimum.at.value + optimum.rank),
    )


def _robust_variances(loss: Cox, optimum: Optimum, errors: Errors) -> Array:
    """The sum of squares of each row's, or cluster's, influence on the coefficient."""
    at, design, inverse = optimum.at, optimum.design, optimum.inverse
    residuals = ScoreResiduals(loss, at)
    mix = errors.mixing(at.weights, 1.0)
    in_units = design.in_units(inverse.root)
    variances = np.empty(design.size)
    for some in blocks(design.size, SCAN_TEMPORARIES * at.shape[0]):
        influences = mix @ residuals(design.matvec(inverse.root @ in_units[some].T))
        variances[some] = np.square(influences).sum(axis=0)
    return variances
