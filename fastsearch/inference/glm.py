"""Inference for a generalised linear model, by the conventions of R's glm and sandwich."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import gammaln, xlogy

from fastsearch.data.samples import Samples
from fastsearch.inference.covariance import Covariance, invert
from fastsearch.inference.design import Design
from fastsearch.inference.optimum import Fitted, Likelihood, Optimum, settle
from fastsearch.inference.sandwich import Errors, classical_variances, leverages, sandwich_variances
from fastsearch.inference.summary import Summary, tabulate
from fastsearch.losses.base import Expansion
from fastsearch.losses.deviance import Deviance, per_weight
from fastsearch.runtime.arrays import Array

UNIT_DISPERSION = ("binomial", "poisson", "negative_binomial")
FULL_LEVERAGE = 1 - 1e-8  # Such a row has a coefficient to itself, and a residual of 0.


@dataclass
class DevianceLikelihood(Likelihood):
    loss: Deviance

    def information(self, at: Expansion) -> Array:
        """Fisher's: the expected curvature, which is the curvature where y is its mean."""
        return self.loss.expand(replace(at, y=self.loss.mean(at.scores)), at.scores).curvature

    def invert(self, at: Expansion, fitted: Fitted) -> tuple[Design, Covariance]:
        h = self.information(at)
        design = Design(at.X, h, fitted.free, fitted.intercept, centred=fitted.intercept)
        return design, invert(design, design.gram(h), lambda E: E * h[:, None], h.sum())

    def without_receding(self, at: Expansion, change: Array) -> Samples | None:
        """Near an optimum no step removes much of a row's slope, unless its loss has no least
        value. Leaving those rows out makes the coefficients that are infinite unidentified."""
        monotone = self.loss.monotone_rows(at.y) & (at.weights > 0)
        receding = monotone & (2 * at.curvature * change * -np.sign(at.slope) >= np.abs(at.slope))
        if not receding.any():
            return None
        if not (weights := at.weights * ~receding).any():
            raise ValueError(f"No coefficient has a finite estimate: {self.loss.no_optimum}.")
        return replace(self.rows, weights=weights)


def summarise(
    family: str, loss: Deviance, rows: Samples, fitted: Fitted, errors: Errors
) -> Summary:
    likelihood = DevianceLikelihood(loss, rows)
    optimum = settle(likelihood, fitted)
    at = optimum.at
    m = float(rows.weights.sum())
    freedom = m - optimum.rank
    estimated = family not in UNIT_DISPERSION
    if freedom <= 0 and (estimated or errors.cov_type != "nonrobust"):
        raise ValueError(
            f"{optimum.rank} coefficients on {m:g} rows leave nothing to estimate their errors "
            "from. A row of weight s counts as s rows."
        )
    dispersion = _pearson(loss, at) / freedom if estimated else 1.0
    clusters = errors.count(rows.weights)
    if errors.cov_type == "nonrobust":
        variances = dispersion * classical_variances(optimum.design, optimum.inverse)
    else:
        variances = _robust_variances(likelihood, optimum, errors)
    if errors.cov_type == "HC1":
        variances *= m / freedom
    elif clusters:
        variances *= clusters / (clusters - 1) * (m - 1) / freedom
    return tabulate(
        fitted,
        optimum,
        variances,
        family=family,
        cov_type=errors.cov_type,
        n_clusters=clusters,
        n_rows=m,
        df_residual=freedom,
        distribution="t" if estimated else "z",
        dispersion=dispersion,
        deviance=2 * at.value,
        aic=np.nan
        if estimated and loss.name == "poisson"
        else _minus_twice_log_likelihood(loss, at) + 2 * (optimum.rank + estimated),
    )


def _robust_variances(likelihood: DevianceLikelihood, optimum: Optimum, errors: Errors) -> Array:
    at, design, inverse = optimum.at, optimum.design, optimum.inverse
    residuals = per_weight(at.slope, at.weights)
    if errors.cov_type == "HC3":
        hat = leverages(design, inverse, per_weight(likelihood.information(at), at.weights))
        residuals = residuals / np.where(hat < FULL_LEVERAGE, 1 - hat, np.inf)
    return sandwich_variances(design, inverse, errors.mixing(at.weights, residuals))


def _pearson(loss: Deviance, at: Expansion) -> float:
    counted = at.weights > 0
    mean = loss.mean(at.scores[counted])
    return float(at.weights[counted] @ ((at.y[counted] - mean) ** 2 / loss.variance(mean)))


def _minus_twice_log_likelihood(loss: Deviance, at: Expansion) -> float:
    """The deviance, and what a perfect fit would leave. As in R, a dispersion is taken to be the
    deviance over the rows. NaN for the Tweedie densities that have no closed form."""
    y = at.y[at.weights > 0]
    s = at.weights[at.weights > 0]
    m = s.sum()
    deviance = 2 * at.value
    if loss.name == "binomial":
        choices = gammaln(s + 1) - gammaln(s * y + 1) - gammaln(s * (1 - y) + 1)
        return deviance - 2 * float(choices.sum() + s @ (xlogy(y, y) + xlogy(1 - y, 1 - y)))
    if loss.name == "poisson":
        return deviance - 2 * float(s @ (xlogy(y, y) - y - gammaln(y + 1)))
    if loss.name == "negative_binomial":
        theta = vars(loss)["theta"]
        choices = gammaln(y + theta) - gammaln(theta) - gammaln(y + 1)
        perfect = choices + xlogy(y, y / (y + theta)) - theta * np.log1p(y / theta)
        return deviance - 2 * float(s @ perfect)
    if loss.name == "tweedie":
        return np.nan
    if deviance <= 0:
        return -np.inf
    if loss.name == "gaussian":
        return float(m * (np.log(2 * np.pi * deviance / m) + 1))
    shape = m / deviance
    return float(m - 2 * m * (shape * np.log(shape) - shape - gammaln(shape)) + 2 * s @ np.log(y))
